#include "runtime/engines/exact/tree/calibration.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/elimination/tables/tile.hpp"
#include "runtime/support/range_watch.hpp"

namespace sepset::exact {
namespace {

constexpr double kLongPlan = 1 << 27;

}  // namespace

Calibration::Calibration(const Problem& problem, const Plan& plan, const Potentials& potentials,
                         const Context& context)
    : problem_(problem),
      plan_(plan),
      potentials_(potentials),
      context_(context),
      workspaces_(plan.walks, context),
      evidence_(problem.indicators, kFree),
      changed_(problem.indicators, 0),
      memory_(table_memory(plan.run_entries + plan.scratch_entries)),
      divisors_(plan.nodes.size()) {
  workspaces_.threaded = plan.entries >= kThreadedPlan;
  workspaces_.large_room = std::span(memory_).subspan(plan.run_entries);
  if (!workspaces_.threaded) return;
  // The first touch of a huge page is slow, and threads that share a small message would both wait.
  constexpr std::size_t kPage = (std::size_t{2} << 20) / sizeof(double);
  workspaces_.share(std::min(plan.run_entries, 16 * kPage), kPage,
                    [&](std::size_t begin, std::size_t /*end*/) { memory_[begin] = 0; });
}

double Calibration::collect(bool maximize_all) {
  maximize_all_ = maximize_all;
  for (;; scale_ = Scale::log) {
    loaded_ = &potentials_.on(scale_, context_);
    if (!loaded_->in_range) continue;
    if (loaded_->log_factor == -kInfinity) return -kInfinity;
    workspaces_.watched = scale_ == Scale::linear ? kAnyRangeError : 0;
    workspaces_.out_of_range.store(false, std::memory_order_relaxed);
    for (Index i = 0; i < problem_.indicators; ++i) set_indicator(i);
    run_pass(true);
    if (!workspaces_.out_of_range) break;
  }
  return static_cast<double>(loaded_->log_factor +
                             log_value({0, static_cast<Index>(plan_.nodes.size())}));
}

double Calibration::recollect(Plan::Range tree, double& work) {
  context_.throw_if_stopped();
  Flags stale(tree.end - tree.begin, 0);
  workspaces_.with_workspace([&](Workspace& workspace) {
    for (Index n = tree.begin; n < tree.end; ++n) {
      const Node& node = plan_.nodes[n];
      std::uint8_t& is_stale = stale[n - tree.begin];
      for (const Operand& input : plan_.operands_of(node).first(node.inputs)) {
        if (input.is_child()) is_stale |= stale[input.source - tree.begin];
        if (input.kind != Operand::Kind::indicator) continue;
        const Index indicator = input.source - problem_.first_indicator();
        if (changed_[indicator] == 0) continue;
        set_indicator(indicator);
        is_stale = 1;
      }
      work += 2 * node.operands;
      if (is_stale == 0) continue;
      collect_node(n, workspace);
      // Each input costs a pass over the clique, and work_of() allows for a few.
      constexpr Index kFewInputs = 3;
      const Index passes = (std::max(node.inputs, kFewInputs) - kFewInputs) / kFewInputs;
      work += plan_.work_of(node) + static_cast<double>(passes * plan_.entries_of(node));
    }
  });
  if (workspaces_.out_of_range) {
    const auto rest = [&] {
      return loaded_->log_factor + log_value({0, tree.begin}) +
             log_value({tree.end, static_cast<Index>(plan_.nodes.size())});
    };
    const long double before = rest();
    scale_ = Scale::log;
    collect(maximize_all_);
    log_shift_ = rest() - before;
  }
  return static_cast<double>(log_value(tree) + log_shift_);
}

// The roots' messages, times all that was divided out on the way.
long double Calibration::log_value(Plan::Range nodes) const {
  long double total = 0;
  bool zero = false;  // kept apart, because arithmetic on an infinite long double is slow
  const auto add = [&](double value) {
    zero = zero || value == zero_on(scale_);
    if (!zero && value != one_on(scale_))
      total += scale_ == Scale::linear ? std::log(value) : value;
  };
  for (Index n = nodes.begin; n < nodes.end; ++n) {
    add(divisors_[n]);
    const Operand& message = plan_.message_of(plan_.nodes[n]);
    if (message.axes == 0) add(memory_[message.table]);
  }
  return zero ? -kInfinity : total;
}

// Products here are probabilities, so one that underflows is too small to matter.
void Calibration::distribute() {
  workspaces_.watched &= FE_OVERFLOW;
  run_pass(false);
  if (!workspaces_.out_of_range) return;
  scale_ = Scale::log;
  collect();
  run_pass(false);
}

void Calibration::set_indicator(Index indicator) {
  const Index v = problem_.indicated(indicator);
  const State position = evidence_[indicator];
  double* const table = &memory_[plan_.own_tables[indicator]];
  std::fill_n(table, problem_.graph.cardinality[v],
              position == kFree ? one_on(scale_) : zero_on(scale_));
  if (position != kFree) table[position] = one_on(scale_);
  changed_[indicator] = 0;
}

void Calibration::run_range(Plan::Range range, bool inwards) {
  if (workspaces_.out_of_range) return;
  context_.throw_if_stopped();
  workspaces_.with_workspace([&](Workspace& workspace) {
    if (inwards) {
      for (Index n = range.begin; n < range.end; ++n) collect_node(n, workspace);
    } else {
      for (Index n = range.end; n-- > range.begin;) distribute_node(n, workspace);
    }
  });
}

void Calibration::run_pass(bool inwards) {
  const auto run_branches = [&] {
    workspaces_.share(plan_.branches.size(), 1, [&](std::size_t begin, std::size_t end) {
      for (std::size_t b = begin; b < end; ++b) run_range(plan_.branches[b], inwards);
    });
  };
  if (inwards) run_branches();
  const std::size_t count = plan_.trunk.size();
  for (std::size_t i = 0; i < count; ++i) {
    if (plan_.entries > kLongPlan) {
      context_.report(inwards ? "collecting" : "distributing",
                      static_cast<double>(i) / static_cast<double>(count));
    }
    run_range(plan_.trunk[inwards ? i : count - 1 - i], inwards);
  }
  if (!inwards) run_branches();
}

Contraction Calibration::contraction_of(const Node& node) const {
  Contraction contraction{.shape = plan_.shape_of(node), .scale = scale_};
  contraction.inputs.reserve(node.inputs + 1);
  for (const Operand& input : plan_.operands_of(node).first(node.inputs)) {
    if (node.sweep != kNone && &input == plan_.operands_of(node).data()) continue;
    contraction.inputs.push_back({table_of(input), &plan_.walks[input.walk], input.axes});
  }
  return contraction;
}

void Calibration::contract(const Node& node, const Contraction& contraction, Workspace& workspace) {
  if (node.sweep == kNone) {
    workspaces_.contract(contraction, workspace);
    return;
  }
  contract_sparse(contraction, plan_.sparse_input(node, table_of(plan_.operands_of(node).front())),
                  workspaces_, context_);
}

void Calibration::collect_node(Index n, Workspace& workspace) {
  const Node& node = plan_.nodes[n];
  divisors_[n] = one_on(scale_);
  if (node.silent) return;
  const Operand& message = plan_.message_of(node);
  const Walk& walk = plan_.walks[message.walk];
  double* const table = &memory_[message.table];
  const Reduce reduce = node.maximizes || maximize_all_ ? Reduce::max : Reduce::sum;
  std::size_t size = walk.portion;
  if (node.one_tile) {
    workspace.tile.start(scale_);
    for (const Operand& input : plan_.operands_of(node).first(node.inputs)) {
      workspace.tile.multiply(plan_.walks[input.walk], table_of(input));
    }
    workspace.tile.reduce(walk, reduce, false, table);
  } else {
    Contraction contraction = contraction_of(node);
    contraction.reduce = reduce;
    contraction.outputs.push_back({table, &walk, message.axes});
    contract(node, contraction, workspace);
    size = entries_on(contraction.shape, message.axes);
  }
  divisors_[n] = rescale({table, size}, scale_, node.loosely_scaled);
}

void Calibration::distribute_node(Index n, Workspace& workspace) {
  const Node& node = plan_.nodes[n];
  if (!node.wanted) return;
  const std::span<const Operand> operands = plan_.operands_of(node);
  const Operand& message = operands.back();
  const Walk& walk = plan_.walks[message.walk];
  double* const from_parent = &memory_[message.table];
  if (message.axes == 0) {
    const double certain = 1;
    divide(scale_, &certain, divisors_[n], 1, from_parent);
  }

  // The parent's message comes last, so that the partial products are those of collect().
  if (!node.one_tile) {
    Contraction contraction = contraction_of(node);
    contraction.inputs.push_back({from_parent, &walk, message.axes});
    if (node.silent) contraction.scale = Scale::linear;
    contraction.to_weights = true;
    for (const Operand& output : operands) {
      if (!output.receives()) continue;
      const bool divides = output.kind == Operand::Kind::wanted_child;
      contraction.outputs.push_back({&memory_[output.table], &plan_.walks[output.walk], output.axes,
                                     divides, divides ? divisors_[output.source] : 1});
    }
    contract(node, contraction, workspace);
    return;
  }

  Tile& tile = workspace.tile;
  tile.start(node.silent ? Scale::linear : scale_);
  for (const Operand& input : operands.first(node.inputs)) {
    tile.multiply(plan_.walks[input.walk], table_of(input));
  }
  tile.multiply(walk, from_parent);
  tile.to_weights(walk.tile);
  for (const Operand& output : operands) {
    if (!output.receives()) continue;
    const Walk& onto = plan_.walks[output.walk];
    const bool divides = output.kind == Operand::Kind::wanted_child;
    double* const table = &memory_[output.table];
    tile.reduce(onto, Reduce::sum, false, divides ? tile.spare() : table);
    if (divides) divide(scale_, tile.spare(), divisors_[output.source], onto.portion, table);
  }
}

}  // namespace sepset::exact
