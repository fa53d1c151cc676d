#include <fmt/format.h>

#include <algorithm>

#include "runtime/recognition/lattice.hpp"
#include "runtime/recognition/table_family.hpp"
#include "runtime/support/disjoint_sets.hpp"
#include "runtime/support/lists.hpp"
#include "runtime/support/memory.hpp"
#include "runtime/support/units.hpp"

namespace sepset {
namespace {

using Lines = std::vector<std::string>;

void add_once(Lines& lines, std::string line) {
  if (std::ranges::find(lines, line) == lines.end()) lines.push_back(std::move(line));
}

struct WeightRange {
  double lowest = kInfinity;
  double highest = -kInfinity;

  void add(double weight) {
    if (weight == 0) return;
    lowest = std::min(lowest, weight);
    highest = std::max(highest, weight);
  }
  [[nodiscard]] bool empty() const { return lowest > highest; }
};

// "Potts edges with weights, submodular", "truncated linear (metric) pairs"
std::string describe_terms(Interaction interaction, WeightRange weights, std::string_view noun) {
  const bool repels = weights.lowest < 0;
  if (repels) interaction.metric = interaction.semimetric = false;
  std::string line = fmt::format("{} {}", describe(interaction), noun);
  if (weights.lowest != weights.highest) line += " with weights";
  if (repels && interaction.form != Interaction::Form::general) {
    line += weights.highest < 0 ? ", repulsive" : ", some repulsive";
  }
  if (interaction.labels == 2 && !repels) line += ", submodular";
  return line;
}

Lines describe_lattice(const Lattice& lattice) {
  const Grid& grid = lattice.grid;
  Lines lines{fmt::format("{} grid, {}-connected{}, {} labels", fmt::join(grid.shape(), " x "),
                          grid.connect, grid.wrap ? ", wrapped" : "", lattice.labels)};
  for (const Lattice::Direction& direction : lattice.directions) {
    WeightRange weights;
    for (const double weight : direction.all_weights()) weights.add(weight);
    if (!weights.empty()) add_once(lines, describe_terms(direction.interaction, weights, "edges"));
  }
  const bool odd_ring = (grid.wraps_slices() && grid.slices % 2 == 1) ||
                        (grid.wraps_rows() && grid.height() % 2 == 1) ||
                        (grid.wraps_cols() && grid.cols % 2 == 1);
  if (grid.connect <= 6 && !odd_ring) lines.emplace_back("two-colourable");
  return lines;
}

// Nothing for a group whose tables do not interact, or are not multiples of one table.
void describe_pairs(const FactorGroup& group, Lines& lines) {
  const Tables& tables = group.tables;
  const bool packed = tables.layout == Tables::Layout::packed;
  recognition::TableFamily family(group.shape[0]);
  std::vector<double> energies(tables.size);
  const recognition::TableFit* fit = nullptr;
  WeightRange weights;
  for (std::size_t i = 0; i < group.count; ++i) {
    if (packed || i == 0) {
      for (std::size_t e = 0; e < tables.size; ++e)
        energies[e] = recognition::unscaled_energy(tables, i, e);
      fit = family.fit(energies);
      if (fit == nullptr) return;
    }
    weights.add(fit->weight * tables.multiplier(i));
  }
  if (!weights.empty()) add_once(lines, describe_terms(family.interaction(), weights, "pairs"));
}

// Takes the edges of a graph, repeats included, and finds if it is two-colourable or a chain.
class ShapeFinder {
 public:
  explicit ShapeFinder(VarId count)
      : colours_(2 * std::size_t{count}), neighbours_(count, {kNone, kNone}) {}

  void add_edge(VarId a, VarId b) {
    if (neighbours_[a][0] == b || neighbours_[a][1] == b) return;
    ++edges_;
    add_neighbour(a, b);
    add_neighbour(b, a);
    if (colours_.find(2 * a) == colours_.find(2 * b)) two_colourable_ = chains_ = false;
    if (!colours_.unite(2 * a, 2 * b + 1)) chains_ = false;
    colours_.unite(2 * a + 1, 2 * b);
  }

  void describe(Lines& lines) const {
    if (edges_ == 0) return;
    if (chains_) {
      const std::size_t count = linked_ - edges_;
      const std::string variables = format_count(static_cast<double>(linked_));
      lines.push_back(count == 1 ? fmt::format("chain of {} variables", variables)
                                 : fmt::format("{} chains, {} variables in all", count, variables));
    } else if (two_colourable_) {
      lines.emplace_back("two-colourable");
    }
  }

 private:
  void add_neighbour(VarId v, VarId other) {
    std::array<VarId, 2>& known = neighbours_[v];
    if (known[0] == kNone) ++linked_;
    if (known[1] == kNone) {
      known[known[0] == kNone ? 0 : 1] = other;
    } else {
      chains_ = false;
    }
  }

  DisjointSets colours_;  // 2 v + c stands for "v has colour c"; a set holds or fails together
  std::vector<std::array<VarId, 2>> neighbours_;
  std::size_t edges_ = 0;
  std::size_t linked_ = 0;  // variables with a neighbour
  bool chains_ = true;
  bool two_colourable_ = true;
};

// Nothing if a factor joins three free variables.
void describe_shape(const FactorGraph& graph, Lines& lines) {
  ShapeFinder shape(graph.variable_count());
  bool pairwise = true;
  for (const FactorGroup& group : graph.groups) {
    if (group.arity() < 2) continue;
    for_each_scope(group.scope, group.count, [&](std::size_t, std::span<const VarId> scope) {
      std::array<VarId, 2> ends{};
      std::size_t found = 0;
      for (const VarId v : scope) {
        if (graph.clamp_of(v) == kFree) ends[found++ % 2] = v;
      }
      pairwise = pairwise && found <= 2;
      if (pairwise && found == 2) shape.add_edge(ends[0], ends[1]);
    });
    if (!pairwise) return;
  }
  shape.describe(lines);
}

}  // namespace

std::vector<std::string> describe_structure(const FactorGraph& graph, const Context& context) {
  // Edges in one direction alone make chains, and those are better described as such.
  const auto has_edges = [](const Lattice::Direction& d) { return d.weights || d.weight != 0; };
  const auto lattice = recognize_lattice(graph, context);
  if (lattice && std::ranges::count_if(lattice->directions, has_edges) > 1) {
    return describe_lattice(*lattice);
  }
  Lines lines;
  describe_shape(graph, lines);
  for (const FactorGroup& group : graph.groups) {
    const bool square = group.arity() == 2 && group.shape[0] == group.shape[1];
    // Classifying takes a few copies of the table, and a description is not worth a refusal.
    const bool room =
        4.0 * static_cast<double>(group.tables.size * sizeof(double)) <= memory_left(context);
    constexpr std::size_t kMostExpanded = 1 << 16;
    if (group.tables.sparsity && group.tables.size > kMostExpanded) continue;
    if (square && room && group.shape[0] > 1 && !group.conditional) describe_pairs(group, lines);
  }
  return lines;
}

}  // namespace sepset
