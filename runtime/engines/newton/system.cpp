#include "runtime/engines/newton/system.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "runtime/density/calculus.hpp"
#include "runtime/density/expansion.hpp"
#include "runtime/density/field_expansion.hpp"
#include "runtime/density/request.hpp"
#include "runtime/sparse/cholesky.hpp"
#include "runtime/sparse/conjugate_gradients.hpp"

namespace sepset::continuous::newton {
namespace {

// A Hessian as a sparse matrix, with a dense block for each simplex.
class MatrixSystem : public System {
 public:
  bool factor(std::span<const double> shift) override {
    if (!cholesky_) cholesky_.emplace(matrix_, objective_.context());
    return cholesky_->factor(matrix_.values, shift);
  }
  bool solve(std::span<double> b, double /*accuracy*/) override {
    cholesky_->solve(b);
    return true;
  }

 protected:
  explicit MatrixSystem(Objective& objective) : objective_(objective) {}

  void take(const sparse::SymmetricMatrix& hessian, const Point& point) {
    const auto for_each_entry = [&](auto visit) {
      for (Index j = 0; j < hessian.size(); ++j) {
        for (Index e = hessian.starts[j]; e < hessian.starts[j + 1]; ++e) visit(e, j);
      }
    };
    if (matrix_.size() == 0) {
      auto entries = static_cast<double>(hessian.rows.size());
      for (const Objective::Simplex row : objective_.simplexes())
        entries += 0.5 * row.size * row.size;
      sparse::require_entries(entries, 20, objective_.context());
      matrix_ = sparse::pattern_of(hessian.size(), [&](auto add) {
        for_each_entry([&](Index e, Index j) { add(hessian.rows[e], j); });
        for (const Objective::Simplex row : objective_.simplexes()) for_each_pair(row, add);
      });
    }
    if (objective_.simplexes().empty()) {
      matrix_.values = hessian.values;
    } else {
      matrix_.values.assign(matrix_.rows.size(), 0.0);
      for_each_entry([&](Index e, Index j) {
        matrix_.values[matrix_.place(hessian.rows[e], j)] = hessian.values[e];
      });
    }
    diagonal.resize(hessian.size());
    for (Index j = 0; j < hessian.size(); ++j) diagonal[j] = hessian.values[hessian.starts[j]];
    for (const Objective::Simplex row : objective_.simplexes()) hold_sum(row, point);
  }

  Objective& objective_;

 private:
  template <class Visit>
  static void for_each_pair(Objective::Simplex row, Visit visit) {
    for (Index j = row.first; j < row.first + row.size; ++j) {
      for (Index i = j; i < row.first + row.size; ++i) visit(i, j);
    }
  }

  // A stiff spring on the sum. Every move normalizes the row, so what the spring gives only slows
  // the descent a little, and does not change where it ends.
  void hold_sum(Objective::Simplex row, const Point& point) {
    constexpr double kStiffness = 1e3;
    const double* const p = &point[objective_.unknowns()[row.first]];
    double multiplier = 0;
    double size = 0;
    for (Index k = 0; k < row.size; ++k) {
      multiplier += p[k] * gradient[row.first + k];
      size += p[k] * (p[k] * std::abs(diagonal[row.first + k]) + std::abs(gradient[row.first + k]));
    }
    for (Index k = 0; k < row.size; ++k) gradient[row.first + k] -= multiplier;
    for_each_pair(
        row, [&](Index i, Index j) { matrix_.values[matrix_.place(i, j)] += kStiffness * size; });
  }

  sparse::SymmetricMatrix matrix_;
  std::optional<sparse::Cholesky> cholesky_;
};

class SparseSystem : public MatrixSystem {
 public:
  explicit SparseSystem(Objective& objective)
      : MatrixSystem(objective),
        expansion_(pointers_to(objective.groups()), objective.unknowns(), objective.point_size(),
                   objective.context()) {}

  void expand(Point& point) override {
    expansion_.expand(point.data());
    gradient.assign(expansion_.gradient().begin(), expansion_.gradient().end());
    take(expansion_.hessian(), point);
  }

 private:
  Expansion expansion_;
};

// A recursion ties all the unknowns together, so the Hessian is dense. Its columns are central
// differences of the exact gradient.
class RecursiveSystem : public MatrixSystem {
 public:
  explicit RecursiveSystem(Objective& objective) : MatrixSystem(objective) {
    constexpr std::size_t kMostUnknowns = 2000;
    const auto size = static_cast<Index>(objective.unknowns().size());
    if (size > kMostUnknowns) {
      throw Failure(NoAnswer::Reason::too_large,
                    fmt::format("with a recursive definition, as in {{term}}, newton takes at most "
                                "{} hidden numbers, and this map has {}; give the defined "
                                "variables a distribution with '~' in place of their noise",
                                kMostUnknowns, size),
                    {}, objective.density().definitions[0].origin);
    }
    hessian_ = sparse::pattern_of(size, [&](auto add) {
      for (Index j = 0; j < size; ++j) {
        for (Index i = j; i < size; ++i) add(i, j);
      }
    });
    for (const Terms& terms : objective.groups()) {
      std::vector<Scalar> formulas;
      std::vector<std::uint32_t>& columns = columns_.emplace_back();
      for (const Slope& slope : slopes_of(builder_, terms.formula)) {
        formulas.push_back(slope.value);
        columns.push_back(slope.column);
      }
      tapes_.emplace_back(terms, formulas, objective.context());
    }
  }

  void expand(Point& point) override {
    constexpr double kDifference = 1e-6;
    const std::span<const VarId> unknowns = objective_.unknowns();
    hessian_.values.assign(hessian_.rows.size(), 0.0);
    for (Index j = 0; j < unknowns.size() && !objective_.context().should_stop(); ++j) {
      const double x = point[unknowns[j]];
      const double h = std::max(kDifference * objective_.scale(point, j), 0x1p-52 * std::abs(x));
      for (const double step : {h, -h}) {
        point[unknowns[j]] = x + step;
        find_gradient(point);
        for (Index i = j; i < unknowns.size(); ++i)
          hessian_.values[hessian_.starts[j] + i - j] += gradient[i] / (2 * step);
      }
      point[unknowns[j]] = x;
    }
    find_gradient(point);
    take(hessian_, point);
  }

 private:
  void find_gradient(Point& point) {
    std::optional<Definer>& definer = objective_.definer();
    if (definer) definer->define(point.data());
    slopes_.assign(point.size(), 0.0);
    for (std::size_t g = 0; g < tapes_.size(); ++g) {
      Tape& tape = tapes_[g];
      tape.run(point.data(), [&] {
        for (std::size_t k = 0; k < columns_[g].size(); ++k)
          tape.scatter(k, tape.plate().scope[columns_[g][k]], slopes_.data());
      });
    }
    if (definer) definer->pull_back(point.data(), slopes_.data());
    gradient.clear();
    for (const VarId v : objective_.unknowns()) gradient.push_back(slopes_[v]);
  }

  formula::Builder builder_;
  std::vector<Tape> tapes_;
  std::vector<std::vector<std::uint32_t>> columns_;  // of each tape's outputs
  Buffer<double> slopes_;                            // per variable
  sparse::SymmetricMatrix hessian_;
};

// Hands over to a SparseSystem for good if the terms or the iteration turn out not to suit.
class FieldSystem : public System {
 public:
  FieldSystem(Objective& objective, FieldExpansion field)
      : objective_(objective), field_(std::move(field)) {
    for (const VarId v : objective.unknowns())
      rows_.push_back(static_cast<Index>(field_.row_of(v)));
  }

  void expand(Point& point) override {
    if (!general_ && !field_.expand(point.data())) hand_over();
    if (general_) {
      general_->expand(point);
      gradient = general_->gradient;
      diagonal = general_->diagonal;
      return;
    }
    point_ = point;
    const sparse::Stencil& hessian = field_.hessian();
    for (std::size_t layer = 0; layer < hessian.layers; ++layer) {
      full_.resize(hessian.size());
      std::ranges::copy(hessian.at(layer, layer, 0), &full_[layer * hessian.sites()]);
    }
    gradient.resize(rows_.size());
    diagonal.resize(rows_.size());
    gather(full_, diagonal);
    gather(field_.gradient(), gradient);
  }

  bool factor(std::span<const double> shift) override {
    if (general_) return general_->factor(shift);
    shift_.assign(shift.begin(), shift.end());
    solver_.reset();
    solver_ = sparse::ConjugateGradients::of(
        field_.hessian(), shift.empty() ? shift : spread(shift), objective_.context());
    // A multigrid cannot tell a matrix of great contrasts from a singular one.
    if (solver_ || shift.empty() || is_evenly_scaled(shift)) return solver_.has_value();
    return take_up();
  }

  bool solve(std::span<double> b, double accuracy) override {
    if (solver_ && solver_->solve_roughly(spread(b), accuracy)) {
      gather(full_, b);
      return true;
    }
    if (solver_ && (!solver_->ran_out() || !take_up())) return false;
    return general_->solve(b, accuracy);
  }

 private:
  [[nodiscard]] bool is_evenly_scaled(std::span<const double> shift) const {
    constexpr double kWidestRange = 1e10;
    double least = kInfinity;
    double most = 0;
    for (std::size_t i = 0; i < shift.size(); ++i) {
      least = std::min(least, std::abs(diagonal[i]) + shift[i]);
      most = std::max(most, std::abs(diagonal[i]) + shift[i]);
    }
    const bool damped = shift[0] >= 1e-3 * std::abs(diagonal[0]);
    return !damped || most <= kWidestRange * least;
  }

  void hand_over() {
    solver_.reset();
    field_.take_hessian();
    general_ = std::make_unique<SparseSystem>(objective_);
  }
  // In the middle of a step.
  bool take_up() {
    hand_over();
    general_->expand(point_);
    return general_->factor(shift_);
  }

  std::span<double> spread(std::span<const double> values) {
    full_.assign(field_.hessian().size(), 0.0);
    for (std::size_t i = 0; i < rows_.size(); ++i) full_[rows_[i]] = values[i];
    return full_;
  }
  void gather(std::span<const double> from, std::span<double> to) const {
    for (std::size_t i = 0; i < rows_.size(); ++i) to[i] = from[rows_[i]];
  }

  Objective& objective_;
  FieldExpansion field_;
  Buffer<Index> rows_;  // per unknown
  Buffer<double> full_;
  Point point_;
  Buffer<double> shift_;
  std::optional<sparse::ConjugateGradients> solver_;
  std::unique_ptr<System> general_;
};

}  // namespace

std::unique_ptr<System> system_for(Objective& objective) {
  if (objective.definer()) return std::make_unique<RecursiveSystem>(objective);
  if (objective.simplexes().empty()) {
    VarRanges unknowns;
    for (const VarId v : objective.unknowns()) append_variable(unknowns, v);
    std::optional<FieldExpansion> field = FieldExpansion::of(
        pointers_to(objective.groups()), objective.density().arrays, unknowns, objective.context());
    if (field) return std::make_unique<FieldSystem>(objective, std::move(*field));
  }
  return std::make_unique<SparseSystem>(objective);
}

}  // namespace sepset::continuous::newton
