// One pass over a GaussianStack.
#include <algorithm>
#include <cmath>

#include "runtime/formula/kernels.hpp"
#include "runtime/formula/special.hpp"
#include "runtime/learning/likelihood/gaussian_stack.hpp"

namespace sepset::learning {
namespace {

// As a spread nears 0, rounding swamps ln det H, and an ascent would chase the noise. So the
// diagonal is changed by more than its rounding, in the direction that lowers the likelihood.
constexpr double kDiagonalAllowance = 0x1p-49;

// Of its absolute value.
double log_of_product(std::span<const double> factors) {
  double sum = 0;
  double product = 1;
  for (const double factor : factors) {
    product *= std::abs(factor);
    if (product < 1e-60 || product > 1e60) sum += std::log(std::exchange(product, 1));
  }
  return sum + std::log(product);
}

}  // namespace

// Its steps throw FitFailure.
class GaussianStack::Solver {
 public:
  Solver(const GaussianStack& stack, std::span<const double> values, const Context& context)
      : stack_(stack),
        values_(values),
        context_(context),
        is_curved_(stack.components_[0].is_curved),
        cholesky_(stack.cholesky_.value()),
        means_(stack.pattern_.size(), 0.0) {
    std::size_t most = 0;
    for (const Slice& slice : stack.slices_) most = std::max(most, slice.rows.count);
    ones_.assign(most + formula::kWidestVector, 1.0);
    per_row_.resize(ones_.size());
  }

  void run(std::optional<GaussianForm::Job> job, Pass& pass) {
    is_curved_ ? find_modes() : factor();
    pass.allowance += invert();
    if (!is_curved_) find_means();
    Buffer<double> shares = find_log_z();
    weigh(shares, job, pass);
    if (!job) return;
    // The modes move with the parameters, and H with them.
    const bool shifts = is_curved_ && job == Job::gradient;
    if (shifts) cholesky_.solve(extras_ = per_unknown(Job::skew));
    for (const Slice& slice : stack_.slices_) {
      std::ranges::transform(slice.branches, per_row_.begin(), [&](Index b) { return shares[b]; });
      const formula::Space space = space_of(slice);
      form_of(slice)[*job].run(space, per_row_.data(), pass.sums);
      if (shifts) form_of(slice)[Job::shift].run(space, per_row_.data(), pass.sums);
    }
  }

 private:
  using Job = GaussianForm::Job;
  using Cause = FitFailure::Cause;

  [[nodiscard]] const GaussianForm& form_of(const Slice& slice) const {
    return (*stack_.forms_)[slice.form];
  }
  [[nodiscard]] formula::Space space_of(const Slice& slice) const {
    return form_of(slice).space_of(slice.rows,
                                   {values_, means_.data(), covariances_.data(), extras_.data()});
  }
  [[nodiscard]] Index diagonal(Index unknown) const { return stack_.pattern_.starts[unknown]; }
  void add(Job job, const Slice& slice, std::span<double> sums) const {
    form_of(slice)[job].run(space_of(slice), ones_.data(), sums);
  }
  [[nodiscard]] Buffer<double> per_unknown(Job job) const {
    Buffer<double> sums(means_.size(), 0.0);
    for (const Slice& slice : stack_.slices_) add(job, slice, sums);
    return sums;
  }

  // Calls visit(component, its first branch, its first unknown, the end of its unknowns).
  template <class Visit>
  void for_each_component(Visit visit) const {
    Index branch = 0;
    for (const Component& component : stack_.components_) {
      visit(component, branch, stack_.starts_[branch], stack_.starts_[branch + component.branches]);
      branch += component.branches;
    }
  }
  [[nodiscard]] const Component& component_of(Index unknown) const {
    const Index first_multiplier = stack_.starts_.back();
    const bool is_multiplier = unknown >= first_multiplier;
    const Buffer<Index>& starts = is_multiplier ? stack_.multiplier_starts_ : stack_.starts_;
    const Index place = unknown - (is_multiplier ? first_multiplier : 0);
    const Component* found = stack_.components_.data();
    for_each_component([&](const Component& component, Index branch, Index, Index) {
      if (starts[branch] <= place) found = &component;
    });
    return *found;
  }

  [[noreturn]] void fail(Cause cause, const Component& component,
                         const Slice* slice = nullptr) const {
    FitFailure failure(cause);
    if (component.line > 0) failure.line = component.line;
    if (slice != nullptr)
      failure.factors = &form_of(*slice).factors() - stack_.problem_->factors.data();
    failure.variable = component.variable;
    failure.values.assign(values_.begin(), values_.end());
    throw FitFailure(failure);
  }
  [[noreturn]] void fail_at(Index unknown) {
    find_energies(true);
    const Component& component = component_of(unknown);
    fail(component.weight < 0 ? Cause::no_normalizer : Cause::improper, component);
  }

  // Per branch.
  Buffer<double> find_energies(bool must_have_values) {
    Buffer<double> energies(stack_.constants_.size(), 0.0);
    for (const Slice& slice : stack_.slices_) {
      if (!form_of(slice).fill(space_of(slice), per_row_.data(), context_) && must_have_values)
        fail(Cause::invalid, {}, &slice);
      for (std::size_t i = 0; i < slice.rows.count;) {
        const Index branch = slice.branches[i];
        double energy = 0;
        for (; i < slice.rows.count && slice.branches[i] == branch; ++i) energy += per_row_[i];
        energies[branch] += energy;
      }
    }
    return energies;
  }

  void allow_for_rounding(Buffer<double>& matrix) const {
    for_each_component([&](const Component& component, Index, Index begin, Index end) {
      const double factor = 1 + std::copysign(kDiagonalAllowance, component.weight);
      for (Index u = begin; u < end; ++u) matrix[diagonal(u)] *= factor;
    });
  }

  // Rounding is least if a definition is about as stiff as the terms beside it.
  void scale_definitions() {
    const auto stiffness = [&](Index u) { return std::sqrt(hessian_[diagonal(u)]); };
    double usual = 0;
    for (Index u = 0; u < stack_.starts_.back(); ++u) usual = std::fmax(usual, stiffness(u));
    extras_.resize(means_.size());
    for (const Slice& slice : stack_.slices_) {
      if (!form_of(slice).factors().is_definition) continue;
      for_each_scope(slice.rows.unknowns, slice.rows.count,
                     [&](std::size_t, std::span<const VarId> own) {
                       double scale = usual > 0 ? usual : 1;
                       for (const Index u : own) scale = stiffness(u) > 0 ? stiffness(u) : scale;
                       extras_[own.back()] = scale;
                     });
    }
  }

  void factor() {
    hessian_.assign(stack_.pattern_.rows.size(), 0.0);
    for (const bool definitions : {false, true}) {
      if (definitions && !stack_.anchors_.empty()) scale_definitions();
      for (const Slice& slice : stack_.slices_) {
        if (form_of(slice).factors().is_definition == definitions)
          add(Job::curvatures, slice, hessian_);
      }
    }
    allow_for_rounding(hessian_);
    if (cholesky_.factor(hessian_)) return;
    if (is_curved_) require_convex();
    fail_at(cholesky_.failed_row());
  }

  // Returns what the allowance costs.
  double invert() {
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
    for (int k = 0; k < kMostSteps; ++k) {
      Buffer<double> step = per_unknown(Job::slopes);
      cholesky_.solve(step);
      double error = 0;
      for (Index u = 0; u < step.size(); ++u) {
        means_[u] -= step[u];
        const double force = kDiagonalAllowance * hessian_[diagonal(u)] * step[u];
        error += force * force * covariances_[diagonal(u)];
      }
      if (std::isnan(error)) {  // the term to blame must not get that from its neighbours
        std::ranges::fill(means_, 0.0);
        find_energies(true);
        fail(Cause::invalid, {});
      }
      // At worst, all errors pull the same way. What is defined has no variance to show them.
      const bool is_sure = k > 0 || stack_.anchors_.empty();
      if (is_sure && !(error * static_cast<double>(step.size()) > kSquaredError)) return;
    }
  }

  // With a second peak, Laplace's approximation would be worthless.
  void require_convex() const {
    for (const Slice& slice : stack_.slices_) {
      if (!form_of(slice).is_curved()) continue;
      Buffer<double> faults(means_.size(), 0.0);
      add(Job::concavity, slice, faults);
      const auto fault = std::ranges::find_if(faults, [](double count) { return count > 0; });
      if (fault != faults.end())
        fail(Cause::not_gaussian, component_of(fault - faults.begin()), &slice);
    }
  }

  // Newton's steps, each halved in the branches where it leads up. Ends with H factored there.
  void find_modes() {
    constexpr int kMostSteps = 100;
    require_convex();
    Buffer<double> energies = find_energies(true);
    double last = kInfinity;
    for (int k = 0; k < kMostSteps; ++k) {
      context_.throw_if_stopped();
      factor();
      Buffer<double> step = per_unknown(Job::slopes);
      cholesky_.solve(step);
      double size = 0;  // squared, in standard deviations
      for (Index u = 0; u < step.size(); ++u)
        size = std::max(size, step[u] * step[u] * hessian_[diagonal(u)]);
      if (size < 1e-20 || (size < 1e-10 && size > last / 4)) return require_convex();
      last = size;
      descend(step, energies);
    }
    fail(Cause::invalid, {});
  }

  void descend(Buffer<double>& step, Buffer<double>& energies) {
    constexpr int kMostHalvings = 60;
    const Buffer<double> from = means_;
    const Buffer<double> before = energies;
    bool rose = true;
    for (int k = 0; k < kMostHalvings && std::exchange(rose, false); ++k) {
      for (Index u = 0; u < step.size(); ++u) means_[u] = from[u] - step[u];
      energies = find_energies(false);
      for (std::size_t b = 0; b < energies.size(); ++b) {
        if (energies[b] <= before[b] + 1e-9 * (1 + std::abs(before[b]))) continue;
        rose = true;
        for (Index u = stack_.starts_[b]; u < stack_.starts_[b + 1]; ++u) step[u] /= 2;
      }
    }
  }

  // Per branch.
  Buffer<double> find_log_z() {
    Buffer<double> log_z = find_energies(true);
    const Buffer<double> pivots = cholesky_.pivots();
    const auto add_pivots = [&](const Buffer<Index>& starts, Index first) {
      for (std::size_t b = 0; b < log_z.size(); ++b) {
        const auto own = std::span(pivots).subspan(first + starts[b], starts[b + 1] - starts[b]);
        log_z[b] += static_cast<double>(own.size()) * formula::special::kLogRootTwoPi -
                    log_of_product(own) / 2;
      }
    };
    for (std::size_t b = 0; b < log_z.size(); ++b) log_z[b] = -log_z[b] - stack_.constants_[b];
    add_pivots(stack_.starts_, 0);
    if (stack_.anchors_.empty()) return log_z;
    // An observed definition that the others imply has no density.
    const auto implied =
        std::ranges::find_if(pivots, [](double pivot) { return std::isinf(pivot); });
    if (implied != pivots.end()) fail(Cause::defined, component_of(implied - pivots.begin()));
    add_pivots(stack_.multiplier_starts_, stack_.starts_.back());
    return log_z;
  }

  // Each branch's ln Z becomes its weight in the sums.
  void weigh(Buffer<double>& numbers, std::optional<Job> job, Pass& pass) const {
    for_each_component([&](const Component& component, Index branch, Index, Index) {
      const std::span<double> own(&numbers[branch], component.branches);
      double log_z = std::ranges::max(own);
      if (log_z == -kInfinity) fail(Cause::impossible, component);
      double total = 1;
      if (own.size() == 1) {
        own[0] = 1;
      } else {
        total = 0;
        for (double& number : own) total += number = std::exp(number - log_z);
        log_z += std::log(total);
      }
      pass.score.log_likelihood += component.weight * log_z;
      const double weight = job == Job::gradient ? component.weight : std::abs(component.weight);
      for (double& number : own) number = job == Job::reach ? weight : weight * number / total;
    });
  }

  const GaussianStack& stack_;
  std::span<const double> values_;
  const Context& context_;
  bool is_curved_;
  sparse::Cholesky cholesky_;
  Buffer<double> hessian_;
  Buffer<double> means_;
  Buffer<double> covariances_;
  Buffer<double> extras_;
  Buffer<double> ones_;
  Buffer<double> per_row_;
};

void GaussianStack::add_to(Pass& pass, std::span<const double> values,
                           std::optional<GaussianForm::Job> job, const Context& context) const {
  context.throw_if_stopped();
  try {
    Solver(*this, values, context).run(job, pass);
  } catch (const FitFailure& failure) {
    if (failure.cause == FitFailure::Cause::not_gaussian) throw;
    pass.failure = failure;
  }
}

}  // namespace sepset::learning
