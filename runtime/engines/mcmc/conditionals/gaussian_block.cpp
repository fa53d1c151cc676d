#include "runtime/engines/mcmc/conditionals/gaussian_block.hpp"

#include <cmath>
#include <numeric>

#include "runtime/distributions/draws.hpp"
#include "runtime/engines/mcmc/conditionals/factors.hpp"
#include "runtime/engines/mcmc/conditionals/tally.hpp"
#include "runtime/sparse/cholesky.hpp"

namespace sepset::continuous::conditionals {
namespace {

using distributions::draw_normal;

// The block's energy, sorted by the cheapest way to its gradient and Hessian.
struct GaussianParts {
  struct Scaled {
    const Piece* piece;
    Scalar factor;  // the same for all instances
    const Terms* terms;
  };

  std::vector<Piece> pieces;
  std::vector<const Terms*> fixed;  // read only the block and data
  std::vector<Scaled> scaled;       // such terms, times a factor that changes
  std::vector<Combination> separate;
  std::vector<const Terms*> general;
  double size = 0;          // mentions of the block's variables
  double general_size = 0;  // pairs of them

  GaussianParts(TermIndex& index, std::span<const VarId> variables)
      : pieces(index.pieces(each_alone(variables))) {
    for (const Piece& piece : pieces) {
      const auto width = static_cast<double>(piece.columns.size());
      size += static_cast<double>(piece.count) * width;
      if (add_products(piece)) continue;
      std::optional<Combination> own =
          combination_of(piece, index.density, static_cast<Index>(variables.size()));
      if (own && std::ranges::all_of(own->terms, [](const Weighted& term) {
            return term.statistic.exponent == 1 || term.statistic.exponent == 2;
          })) {
        separate.push_back(*std::move(own));
        continue;
      }
      general.push_back(
          with_formula(piece, part_reading(index.builder(), piece.terms->formula, piece.columns)));
      general_size += static_cast<double>(piece.count) * width * width / 2;
    }
  }

 private:
  bool add_products(const Piece& piece) {
    constexpr std::size_t kMostScaled = 64;
    formula::Builder& builder = piece.store->builder;
    const Scalar energy = piece.terms->formula;
    const auto in_block = [&](const formula::Node& node) {
      return is_leaf(node) && std::ranges::binary_search(piece.columns, node.slot);
    };
    const Dependence on_rest(energy,
                             [&](const formula::Node& n) { return is_leaf(n) && !in_block(n); });
    const Dependence on_own(
        energy, [&](const formula::Node& n) { return in_block(n) || varies(piece, n); });
    std::vector<Factors> sums;
    for (const std::optional<Factors>& own : factors_of(
             builder, addends_of(energy, Dependence(energy, piece.columns)), on_rest, on_own)) {
      if (!own) return false;
      const Factors next =
          own->first.constant()
              ? Factors{1.0, builder.make(formula::Op::multiply, {own->first, own->second})}
              : *own;
      const auto at = std::ranges::find(sums, next.first, &Factors::first);
      if (at == sums.end()) {
        sums.push_back(next);
      } else {
        at->second = builder.make(formula::Op::add, {at->second, next.second});
      }
    }
    const auto changing =
        std::ranges::count_if(sums, [](Factors f) { return !f.first.constant(); });
    if (scaled.size() + changing > kMostScaled) return false;
    for (const auto& [factor, formula] : sums) {
      const Terms* const terms = with_formula(piece, formula);
      factor.constant() ? fixed.push_back(terms) : scaled.push_back({&piece, factor, terms});
    }
    return true;
  }
};

// With H the Hessian and g the gradient at a centre, x is Normal(centre - H^-1 g, H^-1).
class GaussianBlock final : public Copyable<GaussianBlock> {
 public:
  GaussianBlock(const TermIndex& index, std::span<const VarId> members, const GaussianParts& parts)
      : Copyable(members, "Gaussian block"),
        pieces_(std::make_shared<const std::vector<Piece>>(parts.pieces)),
        centre_(members.size()),
        gradient_(members.size()),
        noise_(members.size()) {
    const auto size = static_cast<Index>(members.size());
    if (!parts.fixed.empty()) summaries_.push_back({Quadratic(parts.fixed, index)});
    for (const GaussianParts::Scaled& part : parts.scaled) {
      summaries_.push_back({Quadratic({&part.terms, 1}, index),
                            Tape(first_of(*part.piece), {&part.factor, 1}, index.context)});
    }
    if (!parts.separate.empty())
      work +=
          tally_.emplace(index, parts.separate, size, Statistic{Statistic::Kind::power, 1}).work();
    if (!parts.general.empty()) {
      work +=
          expansion_.emplace(parts.general, members, index.density.variable_count(), index.context)
              .work();
    }
    for (const Piece& piece : parts.pieces) {
      for (const IndexColumn& column : piece.scope) {
        if (is_single(column) && index.density.support_of(column) == Support::positive &&
            std::ranges::count(scales_, column[0]) == 0)
          scales_.push_back(column[0]);
      }
    }
    lay_out();
    if (matrix_.rows.size() == size) {
      method = "conjugate normal";
    } else {
      cholesky_.emplace(matrix_, index.context);
      work += cholesky_->work() + 2 * cholesky_->solve_work();
    }
    work += 8.0 * size + static_cast<double>(matrix_.rows.size());
  }

  void apply(Chain& chain) override {
    double* const point = chain.point.data();
    chain.work += work;
    ++moves_;
    assemble(point);
    if (!is_centre_near()) centre_on(chain);
    const auto finite = [](double x) { return std::isfinite(x); };
    // If no term is to blame, a sum has overflowed, and the other variables have to move first.
    if (!std::ranges::all_of(gradient_, finite)) return require_values(*pieces_, point);
    if (!cholesky_) return draw_one_by_one(point, chain.random);
    if (factor()) {
      draw_all(chain);
    } else if (!draw_singular(chain)) {
      return give_up(chain);
    }
    failures_ = 0;
  }

 private:
  struct Summary {
    Quadratic sum;
    std::optional<Tape> factor;
    std::vector<Index> rows;    // per unknown of the sum
    std::vector<Index> places;  // per entry of its Hessian
  };

  template <class Visit>
  static void for_each_entry(const sparse::SymmetricMatrix& matrix, Visit visit) {
    for (Index j = 0; j < matrix.size(); ++j) {
      for (Index e = matrix.starts[j]; e < matrix.starts[j + 1]; ++e) visit(matrix.rows[e], j);
    }
  }

  void lay_out() {
    for (Summary& summary : summaries_) {
      for (const VarId v : summary.sum.unknowns())
        summary.rows.push_back(std::ranges::lower_bound(variables, v) - variables.begin());
      work += summary.sum.work() + (summary.factor ? summary.factor->work() : 0);
    }
    matrix_ = sparse::pattern_of(static_cast<Index>(variables.size()), [&](auto add) {
      for (const Summary& summary : summaries_) {
        for_each_entry(summary.sum.hessian(),
                       [&](Index i, Index j) { add(summary.rows[i], summary.rows[j]); });
      }
      if (expansion_) for_each_entry(expansion_->hessian(), add);
    });
    matrix_.values.resize(matrix_.rows.size());
    for (Summary& summary : summaries_) {
      for_each_entry(summary.sum.hessian(), [&](Index i, Index j) {
        summary.places.push_back(matrix_.place(summary.rows[i], summary.rows[j]));
      });
    }
    if (!expansion_) return;
    for_each_entry(expansion_->hessian(),
                   [&](Index i, Index j) { places_.push_back(matrix_.place(i, j)); });
  }

  void assemble(double* point) {
    double* const values = matrix_.values.data();
    std::ranges::fill(matrix_.values, 0.0);
    std::ranges::fill(gradient_, 0.0);
    for (Summary& summary : summaries_) {
      double factor = 1;
      if (summary.factor) summary.factor->run(point, [&] { factor = (*summary.factor)[0][0]; });
      const double* const slopes = summary.sum.gradient().data();
      const double* const own = summary.sum.hessian().values.data();
      for (std::size_t j = 0; j < summary.rows.size(); ++j)
        gradient_[summary.rows[j]] += factor * slopes[j];
      for (std::size_t e = 0; e < summary.places.size(); ++e)
        values[summary.places[e]] += factor * own[e];
    }
    if (tally_) {
      tally_->run(point);
      for (Index j = 0; j < matrix_.size(); ++j) {
        values[matrix_.starts[j]] += 2 * tally_->second(j);
        gradient_[j] += tally_->first(j) + 2 * tally_->second(j) * centre_[j];
      }
    }
    if (!expansion_) return;
    for (Index j = 0; j < matrix_.size(); ++j)
      noise_[j] = std::exchange(point[variables[j]], centre_[j]);
    expansion_->expand(point);
    for (Index j = 0; j < matrix_.size(); ++j) {
      point[variables[j]] = noise_[j];
      gradient_[j] += expansion_->gradient()[j];
    }
    for (std::size_t e = 0; e < places_.size(); ++e)
      values[places_[e]] += expansion_->hessian().values[e];
  }

  // The centre has no effect but on the digits that cancel.
  [[nodiscard]] bool is_centre_near() const {
    constexpr double kMostSquaredDeviations = 1e10;
    bool near = true;
    for (Index j = 0; j < matrix_.size(); ++j) {
      near &=
          gradient_[j] * gradient_[j] <= kMostSquaredDeviations * matrix_.values[matrix_.starts[j]];
    }
    return near;
  }

  void centre_on(Chain& chain) {
    double* const point = chain.point.data();
    for (std::size_t j = 0; j < variables.size(); ++j) centre_[j] = point[variables[j]];
    for (Summary& summary : summaries_) chain.work += summary.sum.centre_on(point);
    assemble(point);
  }

  // Factors the matrix, and finds a row whose pivot has too few digits left.
  Index weak_row(std::span<const double> shift) {
    constexpr double kLeastPivot = 1e-12;  // as a share of its diagonal entry
    if (!cholesky_->factor(matrix_.values, shift)) return cholesky_->failed_row();
    const Buffer<double> pivots = cholesky_->pivots();
    for (Index j = 0; j < matrix_.size(); ++j) {
      if (pivots[j] < kLeastPivot * matrix_.values[matrix_.starts[j]]) return j;
    }
    return kNone;
  }

  bool factor() {
    if (matrix_.values == factored_) return true;
    factored_.clear();
    if (weak_row({}) != kNone) return false;
    factored_ = matrix_.values;
    return true;
  }

  void draw_all(Chain& chain) {
    for (double& z : noise_) z = draw_normal(chain.random);
    cholesky_->colour(noise_);
    cholesky_->solve(gradient_);
    for (std::size_t j = 0; j < variables.size(); ++j)
      chain.point[variables[j]] = centre_[j] + (noise_[j] - gradient_[j]);
  }

  // Rounding has taken a weak prior out of the matrix, as with collinear predictors. The rows that
  // fail are pinned while the others are drawn. Then each moves, and takes the others along.
  bool draw_singular(Chain& chain) {
    constexpr std::size_t kMostPins = 32;
    constexpr double kStiffness = 1e32;
    centre_on(chain);
    std::vector<double> shift(variables.size());
    std::vector<Index> pins;
    for (Index row = weak_row(shift); row != kNone; row = weak_row(shift)) {
      chain.work += cholesky_->work();
      const double pin = kStiffness * matrix_.values[matrix_.starts[row]];
      if (pins.size() == kMostPins || shift[row] > 0 || !std::isnormal(pin) || pin < 0)
        return false;
      shift[pins.emplace_back(row)] = pin;
    }
    draw_all(chain);
    return std::ranges::all_of(pins, [&](Index row) {
      // Its length is a standard deviation of the row's variable, given all others.
      std::vector<double> direction(variables.size());
      direction[row] = std::sqrt(kStiffness) * std::sqrt(shift[row]);
      cholesky_->solve(direction);
      return draw_along(direction, chain);
    });
  }

  // The curvature comes from slopes at two far points, which go back to the data and keep their
  // digits.
  bool draw_along(std::span<const double> direction, Chain& chain) {
    constexpr double kFar = 1e13;
    constexpr double kLeastCurvature = 1e-25;
    const auto slope_here = [&] {
      centre_on(chain);
      chain.work += work;
      return std::inner_product(direction.begin(), direction.end(), gradient_.begin(), 0.0);
    };
    const double slope = slope_here();
    const std::vector<double> home = centre_;
    const auto move_by = [&](double step) {
      for (std::size_t j = 0; j < variables.size(); ++j)
        chain.point[variables[j]] = home[j] + step * direction[j];
    };
    move_by(kFar);
    const double curvature = (slope_here() - slope) / kFar;
    const bool held = curvature > kLeastCurvature && std::isfinite(curvature);
    move_by(held ? draw_normal(chain.random) / std::sqrt(curvature) - slope / curvature : 0);
    return held;
  }

  // A proper posterior has states at which even that fails, but not only those.
  void give_up(Chain& chain) {
    constexpr std::size_t kMostFailures = 20;
    constexpr double kExtreme = 1e8;
    centre_on(chain);
    ++failures_;
    if (failures_ < kMostFailures || failures_ < moves_ / 2 || cholesky_->factor(matrix_.values))
      return draw_one_by_one(chain.point.data(), chain.random);
    const Buffer<double> direction = cholesky_->failed_direction();
    const double largest =
        std::abs(std::ranges::max(direction, {}, [](double d) { return std::abs(d); }));
    // A spread that has collapsed is the likelier cause.
    std::vector<VarId> loose = scales_;
    std::erase_if(loose,
                  [&](VarId v) { return std::abs(std::log(chain.point[v])) < std::log(kExtreme); });
    for (std::size_t j = 0; j < direction.size(); ++j) {
      if (std::abs(direction[j]) > 1e-3 * largest) loose.push_back(variables[j]);
    }
    refuse_improper(std::move(loose));
  }

  void draw_one_by_one(double* point, Random& random) {
    for (Index j = 0; j < matrix_.size(); ++j) {
      const Index diagonal = matrix_.starts[j];
      const double precision = matrix_.values[diagonal];
      if (precision <= 0) refuse_improper({variables[j]});
      double slope = gradient_[j];
      for (Index e = diagonal + 1; e < matrix_.starts[j + 1]; ++e) {
        const Index i = matrix_.rows[e];
        slope += matrix_.values[e] * (point[variables[i]] - centre_[i]);
      }
      const double offset = draw_normal(random) / std::sqrt(precision) - slope / precision;
      point[variables[j]] = centre_[j] + offset;
      for (Index e = diagonal + 1; e < matrix_.starts[j + 1]; ++e)
        gradient_[matrix_.rows[e]] += matrix_.values[e] * offset;
    }
  }

  std::shared_ptr<const std::vector<Piece>> pieces_;
  std::vector<VarId> scales_;  // the positive numbers that its terms share
  std::vector<Summary> summaries_;
  std::optional<Tally> tally_;
  std::optional<Expansion> expansion_;
  std::vector<Index> places_;  // per entry of its Hessian
  sparse::SymmetricMatrix matrix_;
  std::optional<sparse::Cholesky> cholesky_;  // unless the matrix is diagonal
  Buffer<double> factored_;
  std::vector<double> centre_;
  std::vector<double> gradient_;
  std::vector<double> noise_;
  std::size_t moves_ = 0;
  std::size_t failures_ = 0;  // in a row
};

}  // namespace

std::unique_ptr<Update> gaussian_block(TermIndex& index, std::span<const VarId> variables) {
  // A block mixes so much better that it may take this many nanoseconds for each mention.
  constexpr double kMostWorkEach = 500;
  constexpr double kAlwaysCheap = 1e6;
  const GaussianParts parts(index, variables);
  const double limit = std::max(kAlwaysCheap, kMostWorkEach * parts.size);
  if (parts.general_size * 10 > limit) return nullptr;
  try {
    auto block = std::make_unique<GaussianBlock>(index, variables, parts);
    return block->work <= limit ? std::move(block) : nullptr;
  } catch (const NoAnswer& refusal) {
    if (refusal.reason() != NoAnswer::Reason::too_large) throw;
    return nullptr;
  }
}

}  // namespace sepset::continuous::conditionals
