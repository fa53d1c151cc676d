#include "runtime/learning/likelihood/gaussian_stack.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/formula/kernels.hpp"
#include "runtime/formula/special.hpp"
#include "runtime/graph/columns.hpp"

namespace sepset::learning {
namespace {

// As a spread nears 0, rounding swamps ln det H, and an ascent would chase the noise. So the
// diagonal is changed by more than its rounding, in the direction that lowers the likelihood.
constexpr double kDiagonalAllowance = 0x1p-49;

double log_of_product(std::span<const double> factors) {
  double sum = 0;
  double product = 1;
  for (const double factor : factors) {
    product *= factor;
    if (product < 1e-60 || product > 1e60) sum += std::log(std::exchange(product, 1));
  }
  return sum + std::log(product);
}

}  // namespace

void GaussianStack::add_branch(std::span<const double> record) {
  const auto branch = static_cast<Index>(constants_.size());
  constants_.push_back(record[0]);
  slice_of_.resize(forms_->size(), kNone);
  for (std::size_t at = 1; at < record.size(); ++rows_) {
    const auto f = static_cast<Index>(record[at++]);
    const GaussianForm& form = (*forms_)[f];
    if (slice_of_[f] == kNone) {
      slice_of_[f] = static_cast<Index>(slices_.size());
      slices_.push_back({f});
    }
    Slice& slice = slices_[slice_of_[f]];
    slice.branches.push_back(branch);
    for (std::size_t k = 0; k < form.unknowns(); ++k)
      slice.unknowns.push_back(starts_.back() + static_cast<Index>(record[at++]));
    for (std::size_t k = 0; k < form.features().size(); ++k)
      slice.rows.features.push_back(record[at++]);
  }
  starts_.push_back(starts_.back() + components_.back().unknowns);
}

bool GaussianStack::is_full() const {
  constexpr std::size_t kRows = 1U << 13;
  constexpr std::size_t kRowsPerForm = 256;
  return rows_ >= std::max(kRows, kRowsPerForm * slices_.size());
}

void GaussianStack::find_pattern() {
  const Index size = starts_.back();
  const auto for_each_pair = [&](const Slice& slice, GaussianForm::Pair pair, auto visit) {
    const std::size_t width = (*forms_)[slice.form].unknowns();
    for (std::size_t at = 0; at < slice.unknowns.size(); at += width) {
      const auto [low, high] =
          std::minmax(slice.unknowns[at + pair.first], slice.unknowns[at + pair.second]);
      visit(high, low);
    }
  };
  pattern_ = sparse::pattern_of(size, [&](auto add) {
    for (const Slice& slice : slices_) {
      for (const GaussianForm::Pair pair : (*forms_)[slice.form].pairs()) {
        if (pair.first != pair.second) for_each_pair(slice, pair, add);
      }
    }
  });
  for (Slice& slice : slices_) {
    for (const GaussianForm::Pair pair : (*forms_)[slice.form].pairs()) {
      Buffer<VarId> entries;
      entries.reserve(slice.branches.size());
      for_each_pair(slice, pair, [&](Index row, Index column) {
        entries.push_back(pattern_.place(row, column));
      });
      slice.rows.entries.push_back(compact_column(0, std::move(entries)));
    }
  }
}

void GaussianStack::plan(const Context& context) {
  double bytes = 64.0 * starts_.back();
  for (const Slice& slice : slices_) {
    const GaussianForm& form = (*forms_)[slice.form];
    const std::size_t each = 16 + 8 * (form.features().size() + form.pairs().size());
    bytes += static_cast<double>(each * slice.branches.size());
  }
  context.require_memory(bytes, "the integrals of the fit");
  find_pattern();
  for (Slice& slice : slices_) {
    const GaussianForm& form = (*forms_)[slice.form];
    const std::size_t count = slice.rows.count = slice.branches.size();
    for (std::size_t k = 0; k < form.unknowns(); ++k) {
      Buffer<VarId> own(count);
      for (std::size_t i = 0; i < count; ++i) own[i] = slice.unknowns[i * form.unknowns() + k];
      slice.rows.unknowns.push_back(compact_column(0, std::move(own)));
    }
    slice.unknowns = {};
    const std::size_t width = form.features().size();
    Buffer<double> features(count * width);
    for (std::size_t i = 0; i < count; ++i) {
      for (std::size_t k = 0; k < width; ++k)
        features[k * count + i] = slice.rows.features[i * width + k];
    }
    slice.rows.features = std::move(features);
    work_ += form.setup() + form.work() * static_cast<double>(count);
  }
  slice_of_ = {};
  work_ += 3 * cholesky_.emplace(pattern_, context).work();
}

// One pass over a stack. Its steps throw FitFailure.
class GaussianStack::Solver {
 public:
  Solver(const GaussianStack& stack, std::span<const double> values, const Context& context)
      : stack_(stack),
        values_(values),
        context_(context),
        cholesky_(stack.cholesky_.value()),
        hessian_(stack.pattern_.rows.size(), 0.0),
        means_(stack.starts_.back(), 0.0) {
    std::size_t most = 0;
    for (const Slice& slice : stack.slices_) most = std::max(most, slice.rows.count);
    per_row_.assign(most + formula::kWidestVector, 1.0);
  }

  void run(Want want, Pass& pass) {
    pass.allowance += factor();
    find_means();
    Buffer<double> shares = find_log_z();
    weigh(shares, want, pass);
    for (const Slice& slice : stack_.slices_) {
      if (want == Want::statistics) break;
      std::ranges::transform(slice.branches, per_row_.begin(), [&](Index b) { return shares[b]; });
      form_of(slice).sums(want).run(space_of(slice), per_row_.data(), pass.sums);
    }
  }

 private:
  [[nodiscard]] const GaussianForm& form_of(const Slice& slice) const {
    return (*stack_.forms_)[slice.form];
  }
  [[nodiscard]] formula::Space space_of(const Slice& slice) const {
    return form_of(slice).space_of(slice.rows, {values_, means_.data(), covariances_.data()});
  }
  [[nodiscard]] Index diagonal(Index unknown) const { return stack_.pattern_.starts[unknown]; }

  // Calls visit(component, its first branch, its first unknown, the end of its unknowns).
  template <class Visit>
  void for_each_component(Visit visit) const {
    Index branch = 0;
    for (const Component& component : stack_.components_) {
      visit(component, branch, stack_.starts_[branch], stack_.starts_[branch + component.branches]);
      branch += component.branches;
    }
  }

  [[nodiscard]] FitFailure failure(FitFailure::Cause cause, const Component& component) const {
    FitFailure made(cause);
    if (component.line > 0) made.line = component.line;
    made.variable = component.variable;
    made.values.assign(values_.begin(), values_.end());
    return made;
  }

  // Into per_row_.
  void fill(const Slice& slice) {
    if (form_of(slice).fill(space_of(slice), per_row_.data(), context_)) return;
    FitFailure invalid = failure(FitFailure::Cause::invalid, {});
    invalid.factors = &form_of(slice).factors() - stack_.problem_->factors.data();
    throw FitFailure(invalid);
  }

  [[noreturn]] void fail_at(Index unknown) {
    std::ranges::fill(means_, 0.0);
    for (const Slice& slice : stack_.slices_) fill(slice);
    const Component* blamed = stack_.components_.data();
    for_each_component([&](const Component& component, Index, Index begin, Index end) {
      if (begin <= unknown && unknown < end) blamed = &component;
    });
    throw failure(
        blamed->weight < 0 ? FitFailure::Cause::no_normalizer : FitFailure::Cause::improper,
        *blamed);
  }

  void allow_for_rounding(Buffer<double>& matrix) const {
    for_each_component([&](const Component& component, Index, Index begin, Index end) {
      const double factor = 1 + std::copysign(kDiagonalAllowance, component.weight);
      for (Index u = begin; u < end; ++u) matrix[diagonal(u)] *= factor;
    });
  }

  // Returns what the allowance costs.
  double factor() {
    for (const Slice& slice : stack_.slices_)
      form_of(slice).curvatures().run(space_of(slice), per_row_.data(), hessian_);
    allow_for_rounding(hessian_);
    if (!cholesky_.factor(hessian_)) fail_at(cholesky_.failed_row());
    covariances_ = cholesky_.selected_inverse();
    allow_for_rounding(covariances_);  // which gives the allowance its slope
    double cost = 0;
    for_each_component([&](const Component& component, Index, Index begin, Index end) {
      double share = 0;  // 1 for each direction that only the allowance holds
      for (Index u = begin; u < end; ++u)
        share += kDiagonalAllowance * hessian_[diagonal(u)] * covariances_[diagonal(u)];
      if (!(share < 0.25)) fail_at(begin);
      cost += std::abs(component.weight) * share / 2;
    });
    return cost;
  }

  // Newton's steps. One is exact but for rounding, which the next removes.
  void find_means() {
    constexpr int kMostSteps = 12;
    constexpr double kSquaredError = 1e-14;  // in standard deviations
    Buffer<double> step(means_.size());
    for (int k = 0; k < kMostSteps; ++k) {
      std::ranges::fill(step, 0.0);
      for (const Slice& slice : stack_.slices_)
        form_of(slice).slopes().run(space_of(slice), per_row_.data(), step);
      cholesky_.solve(step);
      double error = 0;
      for (Index u = 0; u < step.size(); ++u) {
        means_[u] -= step[u];
        const double force = kDiagonalAllowance * hessian_[diagonal(u)] * step[u];
        error += force * force * covariances_[diagonal(u)];
      }
      // At worst, all errors pull the same way.
      if (!(error * static_cast<double>(step.size()) > kSquaredError)) return;
    }
  }

  // Per branch.
  Buffer<double> find_log_z() {
    const Buffer<double> pivots = cholesky_.pivots();
    Buffer<double> log_z(stack_.constants_.size());
    for (std::size_t b = 0; b < log_z.size(); ++b) {
      const Index count = stack_.starts_[b + 1] - stack_.starts_[b];
      log_z[b] = count * formula::special::kLogRootTwoPi - stack_.constants_[b] -
                 log_of_product(std::span(pivots).subspan(stack_.starts_[b], count)) / 2;
    }
    for (const Slice& slice : stack_.slices_) {
      fill(slice);
      for (std::size_t i = 0; i < slice.rows.count;) {
        const Index branch = slice.branches[i];
        double energy = 0;
        for (; i < slice.rows.count && slice.branches[i] == branch; ++i) energy += per_row_[i];
        log_z[branch] -= energy;
      }
    }
    return log_z;
  }

  // Each branch's ln Z becomes its weight in the sums.
  void weigh(Buffer<double>& numbers, Want want, Pass& pass) const {
    for_each_component([&](const Component& component, Index branch, Index, Index) {
      const std::span<double> own(&numbers[branch], component.branches);
      double log_z = std::ranges::max(own);
      if (log_z == -kInfinity) throw failure(FitFailure::Cause::impossible, component);
      double total = 1;
      if (own.size() == 1) {
        own[0] = 1;
      } else {
        total = 0;
        for (double& number : own) total += number = std::exp(number - log_z);
        log_z += std::log(total);
      }
      pass.score.log_likelihood += component.weight * log_z;
      const double weight = want == Want::gradient ? component.weight : std::abs(component.weight);
      for (double& number : own) number = want == Want::reach ? weight : weight * number / total;
    });
  }

  const GaussianStack& stack_;
  std::span<const double> values_;
  const Context& context_;
  sparse::Cholesky cholesky_;
  Buffer<double> hessian_;
  Buffer<double> means_;
  Buffer<double> covariances_;
  Buffer<double> per_row_;  // ones, until the means are found
};

void GaussianStack::add_to(Pass& pass, std::span<const double> values, Want want,
                           const Context& context) const {
  context.throw_if_stopped();
  try {
    Solver(*this, values, context).run(want, pass);
  } catch (const FitFailure& failure) {
    pass.failure = failure;
  }
}

}  // namespace sepset::learning
