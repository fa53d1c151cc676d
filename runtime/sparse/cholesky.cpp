#include "runtime/sparse/cholesky.hpp"

#include <cmath>

#include "runtime/sparse/layout.hpp"
#include "runtime/sparse/ordering.hpp"

namespace sepset::sparse {
namespace {

constexpr double kRoundingOfPivot = 0x1p-49;  // as a share of its diagonal entry
constexpr Index kMostWaiting = 16;
constexpr double kCheapWork = 6;  // per entry of the matrix
constexpr double kImpliedConstraint = -1e-9;

// Each constraint comes right after its variables. Every leading block is then regular, and so no
// pivoting is needed. One with an anchor need not wait for a hub, where all would pile up.
Buffer<Index> positions_of(std::span<const Index> order, const SymmetricMatrix& pattern,
                           std::span<const Index> anchors) {
  const auto variables = static_cast<Index>(order.size());
  Buffer<Index> positions(variables + anchors.size(), 0);
  for (Index k = 0; k < variables; ++k) positions[order[k]] = k;
  if (anchors.empty()) return positions;
  for (Index j = 0; j < variables; ++j) {
    const Index last = pattern.starts[j + 1] - 1;
    const bool is_hub =
        last > pattern.starts[j] + kMostWaiting && pattern.rows[last - kMostWaiting] >= variables;
    for (Index e = last; pattern.rows[e] >= variables; --e) {
      const Index row = pattern.rows[e];
      const Index anchor = anchors[row - variables];
      if (!is_hub || anchor == j || anchor == kNone)
        positions[row] = std::max(positions[row], positions[j]);
    }
  }
  const Lists merged = Lists::by_key(positions, std::max<Index>(variables, 1));
  for (Index k = 0; k < pattern.size(); ++k) positions[merged.items()[k]] = k;
  return positions;
}

std::unique_ptr<Layout> cheapest_layout(const SymmetricMatrix& pattern,
                                        std::span<const Index> anchors, bool banded,
                                        const Context& context) {
  const auto variables = static_cast<Index>(pattern.size() - anchors.size());
  const auto given = static_cast<double>(pattern.rows.size());
  std::unique_ptr<Layout> best;
  const auto consider = [&](std::unique_ptr<Layout> other) {
    if (!best || other->work + other->scratch < best->work) best = std::move(other);
    context.throw_if_stopped();
  };
  // Finding another order would take longer.
  const auto is_cheap = [&](double each) { return best->work <= each * given; };
  const std::span neighbours(pattern.rows.data(), variables == 0 ? 0 : pattern.starts[1]);
  consider(skyline_layout(
      pattern, positions_of(interleaved_order(neighbours, variables), pattern, anchors)));
  if (is_cheap(kCheapWork)) return best;
  const Lists graph = graph_of(pattern, variables);
  consider(skyline_layout(pattern, positions_of(banded_order(graph), pattern, anchors)));
  if (banded || is_cheap(2 * kCheapWork)) return best;
  Buffer<Index> positions = positions_of(minimum_degree_order(graph), pattern, anchors);
  consider(anchors.empty() ? supernodal_layout(pattern, graph, std::move(positions))
                           : supernodal_layout(pattern, graph_of(pattern, pattern.size()),
                                               std::move(positions)));
  return best;
}

}  // namespace

struct Cholesky::Plan {
  Context context;
  std::unique_ptr<Layout> layout;
  Buffer<Index> places;         // in the factor, of the matrix's entries
  Buffer<double> pivot_bounds;  // of the constraints
  bool in_natural_order = false;

  // Calls pass(x) on the numbers in the order of elimination.
  template <class Pass>
  void permuted(std::span<double> numbers, Buffer<double>& scratch, Pass pass) const {
    if (in_natural_order) return pass(numbers.data());
    const Index* const positions = layout->positions.data();
    scratch.resize(numbers.size());
    for (std::size_t i = 0; i < numbers.size(); ++i) scratch[positions[i]] = numbers[i];
    pass(scratch.data());
    for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = scratch[positions[i]];
  }
};

Cholesky::Cholesky(const SymmetricMatrix& pattern, const Context& context,
                   std::span<const Index> anchors)
    : Cholesky(cheapest_layout(pattern, anchors, false, context), pattern, context, anchors) {}

std::optional<Cholesky> Cholesky::for_doubled(const SymmetricMatrix& pattern,
                                              const Context& context,
                                              std::span<const Index> anchors, double most_work) {
  constexpr double kSlowdown = 20;
  std::unique_ptr<Layout> layout = cheapest_layout(pattern, anchors, true, context);
  const double bytes = layout->entries * (sizeof(Doubled) + sizeof(double));
  if (kSlowdown * layout->work > most_work || 2 * bytes > static_cast<double>(context.memory_bytes))
    return std::nullopt;
  return Cholesky(std::move(layout), pattern, context, anchors);
}

std::optional<Cholesky> Cholesky::for_chain(Index size, EachBatch each_batch,
                                            const Context& context) {
  double given = size;
  each_batch([&](const Batch& batch) { given += static_cast<double>(batch.rows.size()); });
  Buffer<Index> positions = positions_of(chain_order(each_batch, size), {}, {});
  std::unique_ptr<Layout> layout = skyline_layout(each_batch, std::move(positions));
  if (layout->work > kCheapWork * given) return std::nullopt;
  return Cholesky(std::move(layout), {}, context, {});
}

Cholesky::Cholesky(std::unique_ptr<Layout> layout, const SymmetricMatrix& pattern,
                   const Context& context, std::span<const Index> anchors) {
  const auto plan = std::make_shared<Plan>();
  plan->context = context;
  plan->layout = std::move(layout);
  require_entries(plan->layout->entries + plan->layout->scratch, sizeof(double), context);
  if (pattern.size() == plan->layout->positions.size())
    plan->places = plan->layout->prepare(pattern);
  plan->layout->diagonal.resize(plan->layout->positions.size());
  for (Index j = 0; j < pattern.size(); ++j)
    plan->layout->diagonal[plan->layout->positions[j]] = plan->places[pattern.starts[j]];
  for (const Index anchor : anchors) {
    plan->pivot_bounds.push_back(anchor == kNone ? kImpliedConstraint
                                                 : -std::numeric_limits<double>::min());
  }
  plan->in_natural_order = std::ranges::is_sorted(plan->layout->positions);
  plan_ = plan;
}

double Cholesky::work() const { return 20 + plan_->layout->work; }
double Cholesky::solve_work() const {
  return 10 + plan_->layout->entries + 6 * static_cast<double>(plan_->layout->diagonal.size());
}
std::string_view Cholesky::method() const { return plan_->layout->name(); }

void Cholesky::bound_pivots(double rounding) {
  const Plan& plan = *plan_;
  const std::size_t size = plan.layout->diagonal.size();
  reciprocals_.resize(size);
  for (std::size_t k = 0; k < size; ++k) {
    const double bound = rounding * factor_[plan.layout->diagonal[k]];
    reciprocals_[k] = bound > 0 ? bound : 0;
  }
  for (std::size_t row = size - plan.pivot_bounds.size(); const double bound : plan.pivot_bounds)
    reciprocals_[plan.layout->positions[row++]] = bound;
}

bool Cholesky::factor(std::span<const double> values, std::span<const double> shift) {
  const Plan& plan = *plan_;
  factor_.assign(static_cast<std::size_t>(plan.layout->entries), 0.0);
  for (std::size_t e = 0; e < plan.places.size(); ++e) factor_[plan.places[e]] = values[e];
  return factor_assembled(shift);
}

void Cholesky::assemble(EachBatch each_batch) {
  const Layout& layout = *plan_->layout;
  factor_.assign(static_cast<std::size_t>(layout.entries), 0.0);
  each_batch([&](const Batch& batch) {
    for_each_placed(batch, layout.positions, [&](std::size_t k, Index i, Index j) {
      factor_[layout.diagonal[i] - (i - j)] += batch.values[k];
    });
  });
}

bool Cholesky::factor_assembled(std::span<const double> diagonal) {
  const Plan& plan = *plan_;
  for (std::size_t i = 0; i < diagonal.size(); ++i)
    factor_[plan.layout->diagonal[plan.layout->positions[i]]] += diagonal[i];
  bound_pivots(kRoundingOfPivot);
  Pivots pivots{reciprocals_.data()};
  plan.layout->eliminate(factor_.data(), pivots, plan.context);
  failed_ = pivots.failed;
  return failed_ == kNone;
}

bool Cholesky::factor_doubled(std::span<const Doubled> values) {
  const Plan& plan = *plan_;
  Buffer<Doubled> matrix(static_cast<std::size_t>(plan.layout->entries), 0.0);
  for (std::size_t e = 0; e < plan.places.size(); ++e) matrix[plan.places[e]] = values[e];
  factor_.resize(matrix.size());
  std::ranges::transform(matrix, factor_.begin(), &Doubled::high);
  bound_pivots(kRoundingOfPivot * kRoundingOfPivot);
  Pivots pivots{reciprocals_.data()};
  plan.layout->eliminate_doubled(matrix.data(), pivots, plan.context);
  std::ranges::transform(matrix, factor_.begin(), &Doubled::high);
  failed_ = pivots.failed;
  return failed_ == kNone;
}

void Cholesky::solve(std::span<double> b) {
  plan_->permuted(b, permuted_, [&](double* x) {
    plan_->layout->forward(factor_.data(), x);
    for (std::size_t k = 0; k < b.size(); ++k) x[k] *= reciprocals_[k];
    plan_->layout->backward(factor_.data(), x);
  });
}

void Cholesky::colour(std::span<double> noise) {
  plan_->permuted(noise, permuted_, [&](double* x) {
    for (std::size_t k = 0; k < noise.size(); ++k) x[k] *= std::sqrt(reciprocals_[k]);
    plan_->layout->backward(factor_.data(), x);
  });
}

double Cholesky::log_determinant() const {
  // A logarithm only where the product would leave the range of a double.
  const auto is_moderate = [](double x) { return x > 1e-150 && x < 1e150; };
  double sum = 0;
  double product = 1;
  for (const double reciprocal : reciprocals_) {
    const double size = std::abs(reciprocal);
    if (is_moderate(size)) {
      product *= size;
    } else if (size != 0) {
      sum += std::log(size);
    }
    if (!is_moderate(product)) sum += std::log(std::exchange(product, 1));
  }
  return -(sum + std::log(product));
}

Buffer<double> Cholesky::inverse() const {
  const Plan& plan = *plan_;
  plan.context.require_memory((2 * plan.layout->entries + plan.layout->scratch) * sizeof(double),
                              "the variances of the hidden numbers");
  Buffer<double> entries = factor_;
  plan.layout->invert(entries.data(), reciprocals_.data(), plan.context);
  return entries;
}

Buffer<double> Cholesky::selected_inverse() {
  const Buffer<double> entries = inverse();
  Buffer<double> selected(plan_->places.size());
  for (std::size_t e = 0; e < selected.size(); ++e) selected[e] = entries[plan_->places[e]];
  return selected;
}

void Cholesky::read_diagonal(std::span<const double> entries, Buffer<double>& diagonal) const {
  const Layout& layout = *plan_->layout;
  diagonal.resize(layout.positions.size());
  for (std::size_t i = 0; i < diagonal.size(); ++i)
    diagonal[i] = entries[layout.diagonal[layout.positions[i]]];
}

Buffer<double> Cholesky::inverse_diagonal() const& {
  Buffer<double> diagonal;
  read_diagonal(inverse(), diagonal);
  return diagonal;
}

Buffer<double> Cholesky::inverse_diagonal() && {
  const Plan& plan = *plan_;
  plan.context.require_memory(plan.layout->scratch * sizeof(double),
                              "the variances of the hidden numbers");
  Buffer<double> entries = std::move(factor_);
  plan.layout->invert(entries.data(), reciprocals_.data(), plan.context);
  read_diagonal(entries, reciprocals_);
  return std::move(reciprocals_);
}

Buffer<double> Cholesky::failed_direction() const {
  Buffer<double> direction(reciprocals_.size(), 0.0);
  Buffer<double> scratch;
  plan_->permuted(direction, scratch, [&](double* x) {
    x[failed_] = 1;
    plan_->layout->backward(factor_.data(), x);
  });
  return direction;
}

Index Cholesky::failed_row() const {
  const Buffer<Index>& positions = plan_->layout->positions;
  return static_cast<Index>(std::ranges::find(positions, failed_) - positions.begin());
}

Buffer<double> Cholesky::pivots() const {
  Buffer<double> found(reciprocals_.size());
  for (std::size_t i = 0; i < found.size(); ++i)
    found[i] = 1 / reciprocals_[plan_->layout->positions[i]];
  return found;
}

}  // namespace sepset::sparse
