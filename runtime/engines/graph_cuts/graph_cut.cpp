#include "runtime/engines/graph_cuts/graph_cut.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "runtime/engines/graph_cuts/binary_term.hpp"
#include "runtime/engines/graph_cuts/edge_residuals.hpp"
#include "runtime/engines/graph_cuts/max_flow.hpp"
#include "runtime/engines/graph_cuts/wide_cuts.hpp"
#include "runtime/pairwise/solution.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset {
namespace pairwise {
namespace {

constexpr std::string_view kCut = "the graph cut";

// A label that its own node forbids is forbidden here too, whatever the edge says about it.
BinaryTerm term_of(const ListModel& model, const ListModel::Edge& edge) {
  BinaryTerm term{};
  for (const int x : {0, 1}) {
    for (const int y : {0, 1}) {
      const bool allowed =
          model.unary(edge.from)[x] < kInfinity && model.unary(edge.to)[y] < kInfinity;
      term[x][y] = allowed ? edge.energy(x, y) : kInfinity;
    }
  }
  return term;
}

CutTerm exact_cut_term(const BinaryTerm& term) {
  for (const int x : {0, 1}) {
    for (const int y : {0, 1}) {
      if (term[x][y] < kInfinity) return cut_term(term, x, y);
    }
  }
  throw NoAnswer::impossible();
}

bool all_submodular(const ListModel& model) {
  return std::ranges::all_of(
      model.edges(), [&](const ListModel::Edge& edge) { return submodular(term_of(model, edge)); });
}

template <int kDirections>
bool all_submodular(const GridModel<kDirections>& model) {
  const auto attracts = [](double weight) { return weight >= 0; };
  return std::ranges::all_of(model.lattice().directions, [&](const Lattice::Direction& d) {
    return std::ranges::all_of(d.all_weights(), attracts);
  });
}

FlowNetwork<ListTopology> network_for(const ListModel& model, const Context& context) {
  context.require_memory(FlowNetwork<ListTopology>::bytes(model.topology()), kCut);
  return FlowNetwork(model.topology());
}

template <int kDirections>
using GridNetwork = FlowNetwork<GridTopology<kDirections>, EdgeResiduals<kDirections>>;

template <int kDirections>
GridNetwork<kDirections> network_for(const GridModel<kDirections>& model, const Context& context) {
  context.require_memory(GridNetwork<kDirections>::bytes(model.topology()), kCut);
  return {model.topology(), EdgeResiduals<kDirections>(model)};
}

// Sets the capacities of p's arcs, and returns what its edges add to its excess.
double fill_arcs(const ListModel& model, Node p, FlowNetwork<ListTopology>& network) {
  double excess = 0;
  for (unsigned a = 0; a < model.topology().degree(p); ++a) {
    const ListModel::Edge& edge = model.edges()[model.edge_index(p, a)];
    const CutTerm term = exact_cut_term(term_of(model, edge));
    excess += edge.from == p ? term.first : term.second;
    network.capacity(p, a) = edge.from == p ? term.forth : term.back;
  }
  return excess;
}

template <int kDirections>
double fill_arcs(const GridModel<kDirections>& model, Node p, GridNetwork<kDirections>& network) {
  for (unsigned a = 0; a < model.topology().directions(); ++a) {
    network.capacity(p, a) = model.topology().head(p, a) == p ? 0 : model.pair(p, a).weight;
  }
  return 0;
}

// False if it was stopped.
template <class M>
bool cut(const M& model, Labels& labels, const Context& context) {
  auto network = network_for(model, context);
  const auto fill = [&](Node begin, Node end, std::vector<Node>& members) {
    for (Node p = begin; p < end; ++p) {
      network.excess(p) = model.unary(p)[1] - model.unary(p)[0] + fill_arcs(model, p, network);
      // Forced both ways.
      if (std::isnan(network.excess(p))) throw NoAnswer::impossible();
    }
    members.resize(end - begin);
    std::iota(members.begin(), members.end(), begin);
  };
  const bool finished = network.solve(fill, context);
  labels.resize(model.topology().size());
  for (Node p = 0; p < labels.size(); ++p) labels[p] = network.with_sink(p) ? 1 : 0;
  return finished;
}

}  // namespace

bool is_cut(const Model& model) {
  if (node_count(model) == 0) return true;
  return most_labels(model) == 2 &&
         std::visit([](const auto& m) { return all_submodular(m); }, model);
}

Incumbent minimum_cut(const Model& model, const Context& context) {
  context.report("graph cut", 0);
  Incumbent best;
  best.stopped = !std::visit([&](const auto& m) { return cut(m, best.labels, context); }, model);
  best.energy = energy(model, best.labels, context);
  if (!best.stopped) best.bound = best.energy;
  return best;
}

}  // namespace pairwise

Solution solve_graph_cut(const FactorGraph& graph, const Task& /*task*/,
                         const GraphCutOptions& /*options*/, const Context& context) {
  using namespace pairwise;
  std::optional<Model> model = pairwise_model(graph, context);
  if (model && is_cut(*model)) {
    return to_solution(graph, *model, minimum_cut(*model, context),
                       {.engine = GraphCutOptions::kName}, context);
  }
  model.reset();
  for (const VariableBlock& block : graph.blocks) {
    if (block.role != VariableBlock::Role::declared || block.cardinality <= 2) continue;
    for (VarId v = block.range.first; v < block.range.end(); ++v) {
      if (graph.clamp_of(v) != kFree) continue;
      throw NoAnswer(NoAnswer::Reason::unsupported,
                     fmt::format("graph_cut needs variables of two states, and this model has one "
                                 "of {}; use auto, trws or expansion",
                                 block.cardinality));
    }
  }
  WideCuts cuts = require_wide_cuts(graph, GraphCutOptions::kName, context);
  if (!cuts.binary()) {
    throw NoAnswer(NoAnswer::Reason::unsupported,
                   "graph_cut needs each long term to depend on nothing but a count; use auto or "
                   "expansion");
  }
  Solution roof = cuts.roof_dual();
  if (roof.summary.exact) return roof;
  context.throw_if_stopped();
  throw NoAnswer(NoAnswer::Reason::unsupported,
                 "graph_cut needs submodular terms, or roof duality to decide every variable, and "
                 "here it leaves some open; use auto, which goes on from those that it decides");
}

bool suits_graph_cut(const FactorGraph& graph, const Context& context) {
  const auto model = pairwise::pairwise_model(graph, context);
  return model && is_cut(*model);
}

}  // namespace sepset
