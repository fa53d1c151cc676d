#include "runtime/dispatch/combine.hpp"

#include <algorithm>
#include <functional>

#include "runtime/options.hpp"

namespace sepset {
namespace {

using Kind = Task::Kind;

template <class T, class Choose>
std::optional<T> merged(std::optional<T> a, std::optional<T> b, Choose choose) {
  if (a && b) return choose(*a, *b);
  return a ? a : b;
}

class Combiner {
 public:
  Combiner(const FactorGraph& graph, const Task& task, std::span<const PieceSolution> pieces)
      : graph_(graph),
        task_(task),
        pieces_(pieces),
        states_(graph.cardinalities()),
        place_(graph.variable_count()) {}

  Buffer<double> marginals() {
    std::size_t size = 0;
    for_each_variable(task_.targets,
                      [&](VarId v) { place_[v] = std::exchange(size, size + states_[v]); });
    Buffer<double> all(size, 0.0);
    for_each_clamped_target([&](VarId v, State state) { all[place_[v] + state] = 1; });
    for (const auto& [targets, solution] : pieces_) {
      const double* next = solution.probabilities.data();
      for (const VarId v : targets) {
        std::copy_n(next, states_[v], &all[place_[v]]);
        next += states_[v];
      }
    }
    return all;
  }

  Buffer<double> joint() {
    std::size_t size = 1;
    for_each_variable(task_.targets, [&](VarId v) { size *= states_[v]; });
    Buffer<double> table(size, 1.0);
    for_each_variable(task_.targets, [&](VarId v) { place_[v] = size /= states_[v]; });
    const auto multiply = [&](std::span<const VarId> targets, std::span<const double> factor) {
      for (std::size_t row = 0; row < table.size(); ++row) {
        std::size_t entry = 0;
        for (const VarId v : targets) entry = entry * states_[v] + row / place_[v] % states_[v];
        table[row] *= factor[entry];
      }
    };
    for_each_clamped_target([&](VarId v, State state) {
      std::vector<double> certain(states_[v]);
      certain[state] = 1;
      multiply({&v, 1}, certain);
    });
    for (const auto& [targets, solution] : pieces_) multiply(targets, solution.probabilities);
    return table;
  }

  // A sampler that was stopped has fewer rows than were asked for.
  std::vector<State> rows(std::size_t count) {
    std::size_t width = 0;
    for_each_variable(task_.targets, [&](VarId v) { place_[v] = width++; });
    for (const auto& [targets, solution] : pieces_) {
      if (!targets.empty()) count = std::min(count, solution.states.size() / targets.size());
    }
    std::vector<State> all(count * width);
    for_each_clamped_target([&](VarId v, State state) {
      for (std::size_t row = 0; row < count; ++row) all[row * width + place_[v]] = state;
    });
    for (const auto& [targets, solution] : pieces_) {
      const State* next = solution.states.data();
      for (std::size_t row = 0; row < count; ++row) {
        for (const VarId v : targets) all[row * width + place_[v]] = *next++;
      }
    }
    return all;
  }

 private:
  template <class Visit>
  void for_each_clamped_target(Visit visit) const {
    for_each_variable(task_.targets, [&](VarId v) {
      if (graph_.clamp_of(v) != kFree) visit(v, graph_.clamp_of(v));
    });
  }

  const FactorGraph& graph_;
  const Task& task_;
  std::span<const PieceSolution> pieces_;
  std::vector<State> states_;
  Buffer<std::size_t> place_;  // of each target in the answer: an offset, a stride or a column
};

// An exact energy is its own bound. There is a bound if some piece gave one and all have one.
void add_energies(Solution& whole, double constant, std::span<const PieceSolution> pieces) {
  long double energy = constant;
  long double bound = constant;
  bool any_bound = false;
  for (const PieceSolution& piece : pieces) {
    const Solution& part = piece.solution;
    energy += part.energy;
    bound += part.lower_bound.value_or(part.summary.exact ? part.energy : -kInfinity);
    any_bound = any_bound || part.lower_bound;
  }
  whole.energy = static_cast<double>(energy);
  if (any_bound && bound > -kInfinity) whole.lower_bound = static_cast<double>(bound);
}

// An exact value is its own bound. Beside a standard error, bounds count as one that reaches both.
void add_log_z_errors(Solution& whole, double constant, std::span<const PieceSolution> pieces) {
  long double lower = -constant;
  long double upper = -constant;
  double variance = 0;
  for (const PieceSolution& piece : pieces) {
    const Solution& part = piece.solution;
    const double low = part.lower_bound.value_or(part.summary.exact ? part.log_z : -kInfinity);
    const double high = part.upper_bound.value_or(part.summary.exact ? part.log_z : kInfinity);
    lower += low;
    upper += high;
    const double reach = std::max(part.log_z - low, high - part.log_z);
    variance += std::pow(part.summary.standard_error.value_or(reach), 2);
  }
  if (whole.summary.exact) return;
  if (lower > -kInfinity) whole.lower_bound = static_cast<double>(lower);
  if (upper < kInfinity) whole.upper_bound = static_cast<double>(upper);
  if (whole.summary.standard_error && variance < kInfinity) {
    whole.summary.standard_error = std::sqrt(variance);
  } else {
    whole.summary.standard_error.reset();
  }
}

// The errors of a product add up, and those of marginals stand side by side.
std::optional<double> error_of_probabilities(Kind kind, std::span<const PieceSolution> pieces) {
  std::optional<double> total;
  for (const PieceSolution& piece : pieces) {
    const Summary& summary = piece.solution.summary;
    if (summary.exact) continue;
    if (!summary.standard_error) return std::nullopt;
    total = kind == Kind::joint ? std::hypot(total.value_or(0), *summary.standard_error)
                                : std::max(total.value_or(0), *summary.standard_error);
  }
  return total;
}

}  // namespace

bool takes_name(const Summary& so_far, const Summary& next) {
  return !so_far.sampled && (so_far.exact || !next.exact);
}

Summary combine_summaries(const Summary& first, const Summary& second) {
  const auto larger = [](auto a, auto b) { return std::max(a, b); };
  const auto smaller = [](auto a, auto b) { return std::min(a, b); };
  return {.engine = takes_name(first, second) ? second.engine : first.engine,
          .exact = first.exact && second.exact,
          .stopped = first.stopped || second.stopped,
          .sampled = first.sampled || second.sampled,
          .converged = merged(first.converged, second.converged, smaller),
          .iterations = merged(first.iterations, second.iterations, larger),
          .r_hat = merged(first.r_hat, second.r_hat, larger),
          .ess = merged(first.ess, second.ess, smaller),
          .clique_entries = merged(first.clique_entries, second.clique_entries, std::plus{}),
          .standard_error = merged(first.standard_error, second.standard_error, larger)};
}

Solution combine_solutions(const FactorGraph& graph, const Task& task, double constant_energy,
                           std::span<const PieceSolution> pieces) {
  Solution whole{.summary = {.engine = JtOptions::kName, .exact = true}};
  long double log_z = -constant_energy;
  for (const PieceSolution& piece : pieces) {
    whole.summary = combine_summaries(whole.summary, piece.solution.summary);
    log_z += piece.solution.log_z;
  }
  Combiner combiner(graph, task, pieces);
  switch (task.kind) {
    case Kind::marginals:
      whole.probabilities = combiner.marginals();
      whole.summary.standard_error = error_of_probabilities(task.kind, pieces);
      break;
    case Kind::joint:
      whole.probabilities = combiner.joint();
      whole.summary.standard_error = error_of_probabilities(task.kind, pieces);
      break;
    case Kind::log_z:
      whole.log_z = static_cast<double>(log_z);
      add_log_z_errors(whole, constant_energy, pieces);
      break;
    case Kind::map:
      whole.states = combiner.rows(1);
      add_energies(whole, constant_energy, pieces);
      break;
    case Kind::sample:
      whole.states = combiner.rows(task.count);
      break;
  }
  return whole;
}

}  // namespace sepset
