#include "runtime/pairwise/model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/pairwise/offsets.hpp"
#include "runtime/support/no_answer.hpp"
#include "runtime/support/overloaded.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset::pairwise {
namespace {

constexpr std::size_t kGrain = 4096;

template <class M>
double energy_of_nodes(const M& model, std::span<const State> labels, Node begin, Node end) {
  const auto& topology = model.topology();
  long double sum = 0;  // or one large term would round all that follow it
  for (Node p = begin; p < end; ++p) {
    double own = model.unary(p)[labels[p]];
    for (unsigned a = 0; a < topology.degree(p); ++a) {
      const Node q = topology.head(p, a);
      if (q > p) own += model.pair(p, a)(labels[p], labels[q]);
    }
    if (own == kInfinity) return own;
    sum += own;
  }
  return static_cast<double>(sum);
}

}  // namespace

std::optional<Model> pairwise_model(const FactorGraph& graph, const Context& context) {
  const std::optional<FactorGraph> lowered = without_offsets(graph, context);
  FactorGraph terms = lowered ? *lowered : graph;
  terms.constant_energy = 0;
  std::optional<Lattice> lattice = recognize_lattice(terms, context);
  if (lattice && (!lowered || remove_offsets(*lattice, context))) {
    if (lattice->grid.volume()) return GridModel<kVolume>(std::move(*lattice));
    if (lattice->grid.directions() == 2) return GridModel<2>(std::move(*lattice));
    return GridModel<4>(std::move(*lattice));
  }
  if (std::optional<ListModel> list = ListModel::from(terms, context)) return std::move(*list);
  return std::nullopt;
}

const Lattice* lattice_of(const Model& model) {
  return std::visit(Overloaded{[](const ListModel&) -> const Lattice* { return nullptr; },
                               [](const auto& grid) { return &grid.lattice(); }},
                    model);
}

Node node_count(const Model& model) {
  return std::visit([](const auto& m) { return m.topology().size(); }, model);
}

State most_labels(const Model& model) {
  return std::visit([](const auto& m) { return m.most_labels(); }, model);
}

double energy(const Model& model, std::span<const State> labels, const Context& context) {
  std::vector<double> sums(labels.size() / kGrain + 1, 0);
  parallel_for(context, labels.size(), kGrain, [&](std::size_t begin, std::size_t end) {
    sums[begin / kGrain] =
        std::visit([&](const auto& m) { return energy_of_nodes(m, labels, begin, end); }, model);
  });
  return static_cast<double>(std::accumulate(sums.begin(), sums.end(), 0.0L));
}

Labels cheapest_labels(const Model& model, const Context& context) {
  Labels labels(node_count(model));
  parallel_for(context, labels.size(), kGrain, [&](std::size_t begin, std::size_t end) {
    const auto choose = [&](const auto& m) {
      for (Node p = begin; p < end; ++p) {
        const double* least = std::min_element(m.unary(p), m.unary(p) + m.labels(p));
        if (*least == kInfinity) throw NoAnswer::impossible();
        labels[p] = static_cast<State>(least - m.unary(p));
      }
    };
    std::visit(choose, model);
  });
  return labels;
}

Labels starting_labels(const Model& model, const FactorGraph& graph, const Context& context) {
  Labels labels = cheapest_labels(model, context);
  std::visit(
      [&](const auto& m) {
        for (Node p = 0; graph.start && p < labels.size(); ++p) {
          const State given = graph.start_of(m.variable(p));
          if (given != kFree && m.unary(p)[given] < kInfinity) labels[p] = given;
        }
      },
      model);
  return labels;
}

std::vector<State> states_of(const Model& model, const FactorGraph& graph, Labels labels) {
  if (labels.size() == graph.variable_count()) return labels;
  std::vector<State> states(graph.variable_count());
  for (VarId v = 0; v < states.size(); ++v) states[v] = std::max(graph.clamp_of(v), 0);
  const auto scatter = [&](const auto& m) {
    for (Node p = 0; p < labels.size(); ++p) states[m.variable(p)] = labels[p];
  };
  std::visit(scatter, model);
  return states;
}

Labels labels_of(const Model& model, std::span<const State> states) {
  Labels labels(node_count(model));
  const auto gather = [&](const auto& m) {
    for (Node p = 0; p < labels.size(); ++p) labels[p] = states[m.variable(p)];
  };
  std::visit(gather, model);
  return labels;
}

double median_of_nonzero(std::vector<double> values) {
  std::erase(values, 0.0);
  if (values.empty()) return kInfinity;
  const auto middle = values.begin() + static_cast<std::ptrdiff_t>(values.size() / 2);
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

bool Incumbent::optimal() const {
  constexpr double kRounding = 1e-12;
  const double slack = std::min(kRounding * std::max(1.0, std::abs(energy)), kLargestGap);
  return energy < kInfinity && energy - bound <= slack;
}

void Incumbent::offer(const Model& model, Labels& candidate, const Context& context) {
  const double offered = pairwise::energy(model, candidate, context);
  if (offered >= energy && labels.size() == candidate.size()) return;
  energy = offered;
  labels.swap(candidate);
}

}  // namespace sepset::pairwise
