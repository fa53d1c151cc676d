#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "runtime/engines/exact/exact.hpp"
#include "runtime/engines/exact/planner.hpp"
#include "runtime/options.hpp"
#include "runtime/support/function_ref.hpp"
#include "runtime/support/no_answer.hpp"
#include "runtime/support/units.hpp"

// The definition of every answer, written out: it shares no reasoning with the other engines.
namespace sepset {
namespace {

using Kind = Task::Kind;
using States = std::span<const State>;

constexpr double kMostWork = 4e9;  // joint states, times variables and factors

void require_short(const FactorGraph& graph) {
  double states = 1;
  for (const VariableBlock& block : graph.blocks) {
    for (VarId v = block.range.first; v < block.range.end() && std::isfinite(states); ++v) {
      if (graph.clamp_of(v) == kFree) states *= block.cardinality;
    }
  }
  const auto size = static_cast<double>(graph.variable_count() + graph.factor_count());
  if (states * size <= kMostWork) return;
  throw NoAnswer(NoAnswer::Reason::too_large,
                 fmt::format("enumerate would visit {} joint states, and its limit for a model of "
                             "this size is {}; use jt, or auto, which can approximate",
                             format_count(states), format_count(std::floor(kMostWork / size))));
}

class Enumeration {
 public:
  Enumeration(const FactorGraph& graph, const Context& context)
      : network_(graph), context_(context) {
    std::vector<Index> depth_of(network_.variable_count(), 0);
    for (VarId v = 0; v < depth_of.size(); ++v) {
      if (graph.clamp_of(v) != kFree || network_.cardinality[v] == 1) continue;
      free_.push_back(v);
      depth_of[v] = static_cast<Index>(free_.size());
    }
    std::vector<Index> depths(network_.scopes.size(), 0);
    for (Index f = 0; f < depths.size(); ++f) {
      for (const VarId v : network_.scopes[f]) depths[f] = std::max(depths[f], depth_of[v]);
    }
    complete_at_ = Lists::by_key(depths, static_cast<Index>(free_.size() + 1));

    find_offsets();
    for_each_state([&](States, double energy) { least_ = std::min(least_, energy); });
    if (least_ == kInfinity) throw NoAnswer::impossible();
    for_each_weight([&](States, double weight) { total_ += weight; });
  }

  Solution solve(const Task& task) {
    Solution solution{.summary = {.engine = EnumerateOptions::kName, .exact = true}};
    if (task.kind == Kind::log_z)
      solution.log_z = static_cast<double>(std::log(total_) - least_ - constant_);
    if (task.kind == Kind::marginals) solution.probabilities = marginals(task.targets);
    if (task.kind == Kind::joint) solution.probabilities = joint(task.targets);
    if (task.kind == Kind::map) maximize(task, solution);
    if (task.kind == Kind::sample) solution.states = samples(task);
    return solution;
  }

 private:
  // Each term's least value is kept apart, since a large one would round the other terms.
  void find_offsets() {
    constant_ = network_.graph.constant_energy;
    offsets_.assign(network_.scopes.size(), kInfinity);
    for (Index f = 0; f < offsets_.size(); ++f) {
      const Tables& tables = network_.group(f).tables;
      for (std::size_t place = 0; place < tables.numbers(0).size(); ++place) {
        offsets_[f] = std::min(offsets_[f], tables.energy_at(network_.place_in_group(f), place));
      }
      if (offsets_[f] == kInfinity) throw NoAnswer::impossible();
      constant_ += offsets_[f];
    }
  }

  // Calls visit(states, energy less constant_) for each joint state of positive weight.
  void for_each_state(FunctionRef<void(States, double)> visit) {
    states_.resize(network_.variable_count());
    for (VarId v = 0; v < states_.size(); ++v) states_[v] = std::max(0, network_.graph.clamp_of(v));
    descend(0, 0, visit);
  }

  void descend(Index depth, double energy, FunctionRef<void(States, double)> visit) {
    if (++steps_ % 65536 == 0) context_.throw_if_stopped();
    for (const Index f : complete_at_[depth]) {
      std::size_t entry = 0;
      for (const VarId v : network_.scopes[f]) entry = entry * network_.cardinality[v] + states_[v];
      energy += network_.group(f).tables.energy(network_.place_in_group(f), entry) - offsets_[f];
    }
    if (energy == kInfinity) return;
    if (depth == free_.size()) {
      visit(states_, energy);
      return;
    }
    const VarId v = free_[depth];
    for (states_[v] = 0; states_[v] < network_.cardinality[v]; ++states_[v]) {
      descend(depth + 1, energy, visit);
    }
  }

  // The same with weights, of which the largest is 1.
  void for_each_weight(FunctionRef<void(States, double)> visit) {
    for_each_state([&](States states, double energy) { visit(states, std::exp(least_ - energy)); });
  }

  Buffer<double> marginals(const VarRanges& targets) {
    std::size_t size = 0;
    for_each_variable(targets, [&](VarId v) { size += network_.cardinality[v]; });
    Buffer<double> result(size, 0.0);
    for_each_weight([&](States states, double weight) {
      double* marginal = result.data();
      for_each_variable(targets, [&](VarId v) {
        marginal[states[v]] += weight;
        marginal += network_.cardinality[v];
      });
    });
    double* marginal = result.data();
    for_each_variable(targets, [&](VarId v) {
      normalize({marginal, marginal + network_.cardinality[v]});
      marginal += network_.cardinality[v];
    });
    return result;
  }

  static void normalize(std::span<double> weights) {
    const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (double& weight : weights) weight /= sum;
  }

  [[nodiscard]] Buffer<double> table_over(const VarRanges& targets, double value) const {
    std::size_t size = 1;
    for_each_variable(targets, [&](VarId v) { size *= network_.cardinality[v]; });
    context_.require_memory(static_cast<double>(size * sizeof(double)), "the targets' table");
    Buffer<double> table(size, value);
    return table;
  }

  [[nodiscard]] std::size_t entry_in(const VarRanges& targets, States states) const {
    std::size_t entry = 0;
    for_each_variable(targets,
                      [&](VarId v) { entry = entry * network_.cardinality[v] + states[v]; });
    return entry;
  }

  Buffer<double> summed_weights(const VarRanges& targets) {
    Buffer<double> result = table_over(targets, 0.0);
    for_each_weight(
        [&](States states, double weight) { result[entry_in(targets, states)] += weight; });
    return result;
  }

  Buffer<double> joint(const VarRanges& targets) {
    Buffer<double> result = summed_weights(targets);
    normalize(result);
    return result;
  }

  // ln of the same. The weight of a state far down the ranks may be past the range of a double.
  Buffer<double> summed_logs(const VarRanges& targets) {
    Buffer<double> peaks = table_over(targets, -kInfinity);
    for_each_state([&](States states, double energy) {
      double& peak = peaks[entry_in(targets, states)];
      peak = std::max(peak, least_ - energy);
    });
    Buffer<double> sums = table_over(targets, 0.0);
    for_each_state([&](States states, double energy) {
      const std::size_t entry = entry_in(targets, states);
      sums[entry] += std::exp(least_ - energy - peaks[entry]);
    });
    for (std::size_t i = 0; i < peaks.size(); ++i) peaks[i] += std::log(sums[i]);
    return peaks;
  }

  void maximize(const Task& task, Solution& solution) {
    VarRanges open;
    for_each_variable(task.targets, [&](VarId v) {
      if (network_.graph.clamp_of(v) == kFree) append_variable(open, v);
    });
    const Buffer<double> table = task.ranks() ? summed_logs(open) : summed_weights(open);
    std::vector<std::size_t> best(std::min(task.count, table.size()));
    std::ranges::partial_sort_copy(std::views::iota(std::size_t{0}, table.size()), best,
                                   [&](std::size_t a, std::size_t b) {
                                     return std::pair(table[b], a) < std::pair(table[a], b);
                                   });
    for (const std::size_t entry : best) {
      const double log_weight = task.ranks() ? table[entry] : std::log(table[entry]);
      if (log_weight == -kInfinity) break;
      const auto energy = static_cast<double>(constant_ + least_ - log_weight);
      if (entry == best.front()) solution.energy = energy;
      if (task.ranks()) solution.energies.push_back(energy);
      std::size_t stride = table.size();
      for_each_variable(task.targets, [&](VarId v) {
        State state = network_.graph.clamp_of(v);
        if (state == kFree) {
          stride /= network_.cardinality[v];
          state = static_cast<State>(entry / stride % network_.cardinality[v]);
        }
        solution.states.push_back(state);
      });
    }
  }

  // Each sample is a point on the line of all weights, laid end to end.
  std::vector<State> samples(const Task& task) {
    context_.require_memory(16 * static_cast<double>(task.count), "sampling");
    std::vector<std::pair<double, std::size_t>> points(task.count);
    const Random random = Random(context_.seed).keyed(task.stream);
    for (std::size_t s = 0; s < task.count; ++s) points[s] = {random.uniform_at(s), s};
    std::ranges::sort(points);
    const std::size_t width = count_variables(task.targets);
    std::vector<State> result(task.count * width);
    auto next = points.begin();
    long double passed = 0;
    for_each_weight([&](States states, double weight) {
      passed += weight;
      for (; next != points.end() && next->first * total_ < passed; ++next) {
        State* out = result.data() + next->second * width;
        for_each_variable(task.targets, [&](VarId v) { *out++ = states[v]; });
      }
    });
    return result;
  }

  exact::Network network_;
  const Context& context_;
  std::vector<VarId> free_;
  Lists complete_at_;  // per number of free variables set: the factors that this completes
  std::vector<State> states_;
  std::size_t steps_ = 0;
  std::vector<double> offsets_;  // per factor
  long double constant_ = 0;
  double least_ = kInfinity;
  long double total_ = 0;
};

}  // namespace

std::vector<Solution> solve_enumerate(const FactorGraph& graph, std::span<const Task> tasks,
                                      const EnumerateOptions& /*options*/, const Context& context) {
  require_short(graph);
  context.require_memory(exact::answer_bytes(graph, tasks), "the answer");
  Enumeration enumeration(graph, context);
  std::vector<Solution> solutions;
  solutions.reserve(tasks.size());
  for (const Task& task : tasks) solutions.push_back(enumeration.solve(task));
  return solutions;
}

}  // namespace sepset
