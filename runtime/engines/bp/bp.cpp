#include "runtime/engines/bp/bp.hpp"

#include <algorithm>
#include <atomic>
#include <cfenv>

#include "runtime/engines/bp/messages.hpp"
#include "runtime/fixed_point.hpp"
#include "runtime/grid_kernels/suitability.hpp"
#include "runtime/reduced_graph/feasible.hpp"
#include "runtime/reduced_graph/moves.hpp"
#include "runtime/support/indexed_heap.hpp"
#include "runtime/support/parallel.hpp"
#include "runtime/support/range_watch.hpp"

namespace sepset {
namespace reduced {
namespace {

using Arithmetic = Messages::Arithmetic;

// Runs the schedules, in one arithmetic.
class Propagation {
 public:
  Propagation(const ReducedGraph& graph, const Traversal& traversal, const BpOptions& options,
              Arithmetic arithmetic, const Context& context)
      : graph_(graph),
        traversal_(traversal),
        settings_(bp_settings(options, arithmetic == Arithmetic::min_sum)),
        arithmetic_(arithmetic),
        context_(context),
        grain_(graph.sweep_grain()),
        scratch_(graph) {
    if (traversal.forest && !options.damping) {
      settings_.damping = 0;
      settings_.damps_late = false;
    }
    watch([&] { messages_ = Messages::make(graph, arithmetic, parallel(), context); });
  }

  // Whether probabilities proved too narrow, so that the results are worthless.
  [[nodiscard]] bool underflowed() const { return underflowed_; }

  Summary run() {
    const bool as_asked =
        parallel() || settings_.damping > 0 || settings_.tolerance == 0 || settings_.iterations < 2;
    if (!traversal_.forest || as_asked) {
      iterate();
    } else {
      summary_.iterations = 2;
      summary_.converged = true;
    }
    // A forest has one fixed point, which iterating only comes near.
    if (traversal_.forest && *summary_.converged) {
      watch([&] { pass_twice(); });
      summary_.converged = summary_.exact = !summary_.stopped;
    }
    return summary_;
  }

  Buffer<double> marginals(const VarRanges& targets) const {
    Buffer<double> result;
    for_each_variable(targets, [&](VarId v) {
      const std::size_t states = graph_.states(v);
      result.resize(result.size() + states);
      const std::span<double> belief = std::span(result).last(states);
      messages_->belief_energies(v, belief.data());
      to_probabilities(belief);
    });
    return result;
  }

  double log_z() {
    long double total = -graph_.constant_energy;
    watch([&] {
      for (VarId v = 0; v < graph_.variable_count(); ++v) {
        total += messages_->bethe_term(v, scratch_);
      }
    });
    return static_cast<double>(total);
  }

  // Each variable's best state by itself.
  std::vector<State> best_beliefs() {
    std::vector<State> states(graph_.variable_count());
    for (VarId v = 0; v < states.size(); ++v) {
      messages_->belief_energies(v, scratch_.vector.data());
      states[v] = least_state(std::span(scratch_.vector).first(graph_.states(v)));
    }
    return states;
  }

  // Each variable's best state given those before it. This uses up the messages.
  std::vector<State> decide() {
    std::vector<State> states(graph_.variable_count());
    for (const VarId v : traversal_.order) states[v] = messages_->decide(v, scratch_);
    return states;
  }

 private:
  [[nodiscard]] bool parallel() const { return settings_.schedule == Schedule::parallel; }

  void watch(FunctionRef<void()> work) {
    const RangeWatch range(arithmetic_ == Arithmetic::probabilities ? FE_UNDERFLOW : 0,
                           underflowed_);
    work();
  }

  bool halted() {
    summary_.stopped = summary_.stopped || context_.should_stop();
    return summary_.stopped || underflowed_;
  }

  void pass_twice() {
    const std::vector<VarId>& order = traversal_.order;
    // Deciding is max-product's way down.
    const std::size_t steps = (arithmetic_ == Arithmetic::min_sum ? 1 : 2) * order.size();
    for (std::size_t step = 0; step < steps; ++step) {
      if ((step + 1) % grain_ == 0) {
        if (halted()) return;
        context_.report(BpOptions::kName, static_cast<double>(step) / static_cast<double>(steps));
      }
      const bool down = step >= order.size();
      const VarId v = order[down ? step - order.size() : order.size() - 1 - step];
      messages_->pass(v, traversal_.parent[v], down, scratch_);
    }
  }

  void iterate() {
    order_ = graph_.linked_variables();
    const bool by_residual = settings_.schedule == Schedule::residual;
    VariableQueue queue(by_residual ? graph_.variable_count() : 0);
    const auto sweep = [&](double damping) -> std::optional<double> {
      settings_.damping = damping;
      double residual = 0;
      if (parallel()) {
        residual = sweep_in_parallel();
      } else {
        watch([&] { residual = by_residual ? sweep_by_residual(queue) : sweep_in_order(); });
      }
      if (summary_.stopped || underflowed_) return std::nullopt;
      return residual;
    };
    summary_ = iterate_to_fixed_point(settings_, BpOptions::kName, sweep, context_);
  }

  // To and fro, so that news crosses a chain in one sweep whichever way it has to go.
  double sweep_in_order() {
    double residual = 0;
    for (std::size_t begin = 0; begin < order_.size() && !halted(); begin += grain_) {
      const auto part = std::span(order_).subspan(begin, std::min(grain_, order_.size() - begin));
      residual = std::max(residual, messages_->update(part, settings_.damping, scratch_));
    }
    std::ranges::reverse(order_);
    return residual;
  }

  double sweep_in_parallel() {
    std::vector<double> residuals(order_.size() / grain_ + 1);
    parallel_for(context_, order_.size(), grain_, [&](std::size_t begin, std::size_t end) {
      if (context_.should_stop()) return;
      Messages::Scratch scratch(graph_);
      watch([&] {
        residuals[begin / grain_] = messages_->update(std::span(order_).subspan(begin, end - begin),
                                                      settings_.damping, scratch);
      });
    });
    if (!halted()) messages_->publish();
    return *std::max_element(residuals.begin(), residuals.end());
  }

  // Residual BP (Elidan, McGraw and Koller 2006) over variables: next comes the one whose
  // neighbours have changed most, per message that it costs. Only a sweep over all of them can show
  // convergence, so one follows whenever the queue runs dry.
  double sweep_by_residual(VariableQueue& queue) {
    const auto visit = [&](VarId v) {
      const double change = messages_->update({&v, 1}, settings_.damping, scratch_);
      if (settings_.converged_at(change)) return change;
      const auto raise = [&](VarId u, double by) {
        queue.set(u, queue.priority(u) + by / static_cast<double>(graph_.links_of(u).size()));
      };
      graph_.for_each_neighbour(v, [&](VarId u) { raise(u, change); });
      if (settings_.damping > 0) raise(v, settings_.damping * change);
      return change;
    };
    std::size_t updates = 0;
    const auto go_on = [&] { return updates++ % grain_ != 0 || !halted(); };
    for (std::size_t sent = 0; !queue.empty();) {
      if (sent >= graph_.edges.size() || !go_on()) return kInfinity;
      const VarId v = queue.pop();
      visit(v);
      sent += graph_.links_of(v).size();
    }
    double residual = 0;
    for (std::size_t i = 0; i < order_.size() && go_on(); ++i) {
      residual = std::max(residual, visit(order_[i]));
    }
    return residual;
  }

  const ReducedGraph& graph_;
  const Traversal& traversal_;
  FixedPointSettings settings_;
  Arithmetic arithmetic_;
  const Context& context_;
  std::size_t grain_;
  Messages::Scratch scratch_;
  std::unique_ptr<Messages> messages_;
  std::vector<VarId> order_;
  std::atomic<bool> underflowed_ = false;
  Summary summary_{.engine = BpOptions::kName};
};

// The best of the ways to read the messages, and of `known`, which is feasible or empty.
std::vector<State> decode(const ReducedGraph& graph, Propagation& propagation,
                          std::vector<State> known, const Context& context) {
  std::vector<State> separate = propagation.best_beliefs();
  std::vector<State> best = propagation.decide();
  if (known.empty() && graph.energy(separate) < kInfinity) known = separate;
  if (known.empty()) {
    make_feasible(graph, best, context);
  } else if (!try_make_feasible(graph, best, context) || graph.energy(known) < graph.energy(best)) {
    best = std::move(known);
  }
  return graph.energy(separate) < graph.energy(best) ? separate : best;
}

}  // namespace
}  // namespace reduced

Solution general_bp(const FactorGraph& graph, const Task& task, const BpOptions& options,
                    const Context& context) {
  using reduced::Arithmetic;
  const reduced::ReducedGraph model = reduced::reduce(graph, context);
  const reduced::Traversal traversal = reduced::traverse(model);
  // Arc consistency proves a forest possible. With loops, messages can settle where nothing is.
  const bool needs_witness = !traversal.forest && model.has_zeros;
  std::vector<State> witness;
  if (needs_witness) witness = reduced::quick_witness(model, context);

  Solution solution;
  if (task.kind == Task::Kind::map) {
    reduced::Propagation propagation(model, traversal, options, Arithmetic::min_sum, context);
    solution.summary = propagation.run();
    solution.states = solution.summary.exact
                          ? propagation.decide()
                          : reduced::decode(model, propagation, std::move(witness), context);
    solution.energy = energy_of(graph, solution.states);
    return solution;
  }
  const bool has_springs =
      std::ranges::any_of(model.tables, [&](const auto& table) { return model.is_spring(table); });
  for (const Arithmetic arithmetic : {Arithmetic::probabilities, Arithmetic::logarithms}) {
    if (has_springs && arithmetic == Arithmetic::probabilities) continue;
    reduced::Propagation propagation(model, traversal, options, arithmetic, context);
    if (propagation.underflowed()) continue;
    solution.summary = propagation.run();
    if (task.kind == Task::Kind::log_z) {
      solution.log_z = propagation.log_z();
    } else {
      solution.probabilities = propagation.marginals(task.targets);
    }
    if (propagation.underflowed()) continue;
    if (needs_witness && witness.empty()) {
      witness = propagation.best_beliefs();
      reduced::make_feasible(model, witness, context);
    }
    break;
  }
  return solution;
}

Solution solve_bp(const FactorGraph& graph, const Task& task, const BpOptions& options,
                  const Context& context) {
  return grids::on_grid_or_graph(grid_bp, general_bp, graph, task, options, context);
}

}  // namespace sepset
