#include "runtime/engines/exact/forward.hpp"

#include <algorithm>
#include <numeric>

#include "runtime/elimination/tables/kernels.hpp"
#include "runtime/graph/sparse_tables.hpp"
#include "runtime/graph/timeline.hpp"
#include "runtime/options.hpp"
#include "runtime/support/memory.hpp"
#include "runtime/support/range_watch.hpp"

namespace sepset {
namespace {

// Each step has one target, the factors on it alone, and one table from the target before.
class Forward {
 public:
  Forward(const FactorGraph& graph, const Task& task, const Context& context)
      : graph_(graph),
        timeline_(*task.timeline),
        chain_(task.targets[0]),
        states_(graph.block_of(chain_.first).cardinality),
        context_(context) {}

  // False if the graph is of another kind.
  bool find_moves() {
    for (VarId t = 0; t < chain_.count; ++t) {
      const VarId v = chain_.first + t;
      if (timeline_.asked_at[v] != t || graph_.clamp_of(v) != kFree) return false;
    }
    moves_.assign(chain_.count, nullptr);
    bool fits = true;
    for_each_factor(
        [&](const FactorGroup& group, std::size_t i, std::span<const VarId> scope, Index step) {
          const VarId v = chain_.first + step;
          const bool energies = group.tables.scale == Tables::Scale::energy;
          fits = fits && !group.tables.sparsity && scope.back() == v && scope.size() <= 2;
          if (scope.size() == 1) {
            on_energies_ = on_energies_ || energies;
            return;
          }
          fits = fits && step > 0 && scope[0] == v - 1 && !energies && moves_[step] == nullptr;
          if (fits) moves_[step] = group.tables.stored(i).data();
        });
    return fits && std::count(moves_.begin(), moves_.end(), nullptr) == 1;
  }

  // No value if a number leaves the range of a double.
  std::optional<Buffer<double>> run() {
    constexpr std::size_t kEntriesAtOnce = 4096;
    std::atomic<bool> out_of_range = false;
    Buffer<double> rows(chain_.count * states_, on_energies_ ? 0.0 : 1.0);
    {
      const RangeWatch watch(kAnyRangeError, out_of_range);
      gather_evidence(rows);
    }
    std::vector<double> belief(states_);
    std::vector<double> predicted(states_, 1.0);
    const std::size_t stride = 1 + kEntriesAtOnce / states_;
    for (std::size_t begin = 0; begin < chain_.count && !out_of_range; begin += stride) {
      context_.throw_if_stopped();
      const std::size_t end = std::min<std::size_t>(begin + stride, chain_.count);
      if (on_energies_ && !to_weights({&rows[begin * states_], (end - begin) * states_}))
        return std::nullopt;
      const RangeWatch watch(kAnyRangeError, out_of_range);
      for (std::size_t t = begin; t < end; ++t) {
        if (t > 0) predict(belief.data(), moves_[t], predicted.data());
        if (!update(predicted.data(), &rows[t * states_], belief.data())) return std::nullopt;
      }
    }
    if (out_of_range) return std::nullopt;
    return rows;
  }

 private:
  // Those that arrive.
  template <class Visit>
  void for_each_factor(Visit visit) const {
    const Index* arrivals = timeline_.arrivals.data();
    for (const FactorGroup& group : graph_.groups) {
      for_each_scope(group.scope, group.count, [&](std::size_t i, std::span<const VarId> scope) {
        if (arrivals[i] != kNone) visit(group, i, scope, arrivals[i]);
      });
      arrivals += group.count;
    }
  }

  void gather_evidence(Buffer<double>& rows) const {
    for_each_factor(
        [&](const FactorGroup& group, std::size_t i, std::span<const VarId> scope, Index step) {
          if (scope.size() > 1) return;
          double* const row = &rows[step * states_];
          const double* const table = group.tables.stored(i).data();
          if (!on_energies_) {
            for (std::size_t s = 0; s < states_; ++s) row[s] *= table[s];
          } else if (group.tables.scale == Tables::Scale::energy) {
            const double multiplier = group.tables.multiplier(i);
            for (std::size_t s = 0; s < states_; ++s) row[s] += multiplier * table[s];
          } else {
            for (std::size_t s = 0; s < states_; ++s) row[s] -= std::log(table[s]);
          }
        });
  }

  // False if a weight would be lost, or a row has none.
  [[nodiscard]] bool to_weights(std::span<double> rows) const {
    constexpr double kLeastLog = -700;
    bool lost = false;
    for (std::size_t at = 0; at < rows.size(); at += states_) {
      const std::span<double> row = rows.subspan(at, states_);
      double least = kInfinity;
      for (const double energy : row) least = std::min(least, energy);
      if (least == kInfinity) return false;
      for (double& value : row) value = least - value;
    }
    for (const double value : rows) lost |= value < kLeastLog && value > -kInfinity;
    exact::exponentiate(rows.data(), rows.size(), rows.data());
    return !lost;
  }

  void predict(const double* belief, const double* move, double* predicted) const {
    constexpr std::size_t kWorthVectors = 4;
    if (states_ >= kWorthVectors) {
      exact::vector_times_matrix(belief, move, states_, predicted);
      return;
    }
    for (std::size_t to = 0; to < states_; ++to) {
      double sum = 0;
      for (std::size_t from = 0; from < states_; ++from)
        sum += belief[from] * move[from * states_ + to];
      predicted[to] = sum;
    }
  }

  // The row's likelihoods become the posterior. The next step seldom has to wait for the division.
  bool update(const double* predicted, double* row, double* belief) const {
    constexpr double kFarFromOne = 0x1p32;
    for (std::size_t s = 0; s < states_; ++s) belief[s] = predicted[s] * row[s];
    const double total = std::reduce(belief, belief + states_);
    for (std::size_t s = 0; s < states_; ++s) row[s] = belief[s] / total;
    if (total > kFarFromOne || total < 1 / kFarFromOne) std::copy_n(row, states_, belief);
    return total > 0;
  }

  const FactorGraph& graph_;
  const Timeline& timeline_;
  VarRange chain_;
  std::size_t states_;
  const Context& context_;
  std::vector<const double*> moves_;  // per step but the first
  bool on_energies_ = false;          // the evidence is added up as such
};

}  // namespace

std::optional<Solution> filter_chain(const FactorGraph& graph, const Task& task,
                                     const Context& context) {
  if (task.targets.size() != 1 || task.targets[0].count != task.timeline->steps) return {};
  const VarRange chain = task.targets[0];
  const VariableBlock& block = graph.block_of(chain.first);
  const double entries = static_cast<double>(chain.count) * block.cardinality;
  if (chain.end() > block.range.end() ||
      (entries + chain.count) * sizeof(double) > memory_left(context)) {
    return {};
  }
  // The junction tree sweeps a sparse table, but a small one is quicker written out.
  constexpr std::size_t kSmallMove = 4096;
  std::optional<FactorGraph> dense;
  for (std::size_t g = 0; g < graph.groups.size(); ++g) {
    const Tables& tables = graph.groups[g].tables;
    if (!tables.sparsity || tables.size > kSmallMove || tables.layout != Tables::Layout::shared)
      continue;
    if (!dense) dense = graph;
    dense->groups[g].tables = expanded(tables);
  }
  Forward forward(dense ? *dense : graph, task, context);
  std::optional<Buffer<double>> posteriors = forward.find_moves() ? forward.run() : std::nullopt;
  if (!posteriors) return {};
  return Solution{.summary = {.engine = JtOptions::kName,
                              .exact = true,
                              .clique_entries = entries * block.cardinality},
                  .probabilities = std::move(*posteriors)};
}

}  // namespace sepset
