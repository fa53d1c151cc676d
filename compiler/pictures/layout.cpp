#include <algorithm>
#include <cmath>
#include <set>

#include "compiler/diagnostics/utf8.hpp"
#include "compiler/model/diagram.hpp"
#include "compiler/pictures/canvas.hpp"

namespace sepset::pictures {
namespace {

// For each declaration, how far apart two of its elements in one term can be; 0 if none ever are.
std::vector<VarId> reaches(const Model& model) {
  std::vector<VarId> reach(model.variables.size(), 0);
  for (const Term& term : model.terms) {
    if (term.scope.empty()) continue;
    for_each_scope(term.scope, term.count, [&](std::size_t, std::span<const VarId> scope) {
      const VarId last = scope.back();
      const std::size_t d = model.declaration_of(last);
      for (const VarId v : scope) {
        if (!model.variables[d].range.contains(v)) continue;
        reach[d] = std::max(reach[d], v > last ? v - last : last - v);
      }
    });
  }
  return reach;
}

// For each node that is not a variable, the nodes that it is joined to.
std::vector<std::vector<std::size_t>> neighbours_of_terms(const Picture& picture) {
  std::vector<std::vector<std::size_t>> neighbours(picture.nodes.size());
  for (const Picture::Edge& edge : picture.edges) {
    neighbours[std::max(edge.from, edge.to)].push_back(std::min(edge.from, edge.to));
  }
  return neighbours;
}

// Scalars apart, only two-dimensional arrays of one shape, and one of them tied to itself.
bool is_lattice(const Picture& picture, const Model& model, const std::vector<VarId>& reach) {
  std::set<std::pair<std::size_t, std::size_t>> shapes;
  for (const Variable& variable : model.variables) {
    if (variable.axes.empty()) continue;
    if (variable.axes.size() != 2) return false;
    shapes.emplace(variable.axes[0].size, variable.axes[1].size);
  }
  return shapes.size() == 1 && *std::ranges::max_element(reach) > 0 &&
         std::ranges::count(picture.nodes, NodeKind::hidden, &Picture::Node::kind) == 0;
}

// One unit per site. Each further array is a layer, shifted down and to the right.
void pin_variables(Picture& picture, const Model& model) {
  const auto layers = std::ranges::count_if(
      model.variables, [](const Variable& variable) { return !variable.axes.empty(); });
  double shift = 0;
  double scalars = 0;
  for (const Variable& variable : model.variables) {
    const std::span nodes(picture.nodes.data() + variable.range.first, variable.range.count);
    if (variable.axes.empty()) {
      nodes[0].x = 0.5 + scalars++;
      nodes[0].y = 1;
      continue;
    }
    const std::size_t cols = variable.axes[1].size;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      const std::size_t row = i / cols;
      nodes[i].x = static_cast<double>(i % cols) + shift;
      nodes[i].y = -static_cast<double>(row) - shift;
    }
    shift += 1.0 / static_cast<double>(layers);
  }
  picture.site_spacing = std::max(1.25, 0.85 * static_cast<double>(layers));
}

// A term sits amid its variables, or beside its only one, and moves aside where that is taken.
void pin_terms(Picture& picture, VarId variables) {
  constexpr double kCell = 0.08;
  std::set<std::pair<long, long>> taken;
  const auto claim = [&](const Picture::Node& node) {
    return taken.emplace(std::lround(node.x / kCell), std::lround(node.y / kCell)).second;
  };
  const auto neighbours = neighbours_of_terms(picture);
  for (std::size_t n = 0; n < picture.nodes.size(); ++n) {
    Picture::Node& node = picture.nodes[n];
    if (n >= variables) {
      const auto count = static_cast<double>(neighbours[n].size());
      for (const std::size_t v : neighbours[n]) {
        node.x += picture.nodes[v].x / count;
        node.y += picture.nodes[v].y / count;
      }
      if (count == 1) {
        node.x -= 0.32;
        node.y += 0.32;
      }
    }
    while (!claim(node) && n >= variables) node.y += 2 * kCell;
  }
  const bool between = std::any_of(neighbours.begin() + variables, neighbours.end(),
                                   [](const auto& list) { return list.size() > 1; });
  if (between) picture.site_spacing *= 1.3;
}

// A chain reads from left to right, with the terms that join its links between them.
void level_chains(Picture& picture, const Model& model, const std::vector<VarId>& reach) {
  std::map<std::size_t, std::vector<std::size_t>> rows;
  const auto neighbours = neighbours_of_terms(picture);
  for (std::size_t n = 0; n < picture.nodes.size(); ++n) {
    const bool variable = n < model.variable_count();
    const std::vector<std::size_t> ends = variable ? std::vector{n, n} : neighbours[n];
    if (ends.size() != 2 || std::max(ends[0], ends[1]) >= model.variable_count()) continue;
    const std::size_t d = model.declaration_of(static_cast<VarId>(ends[0]));
    if (reach[d] == 1 && model.variables[d].range.contains(static_cast<VarId>(ends[1]))) {
      rows[d].push_back(n);
    }
  }
  for (auto& row : rows) picture.rows.push_back(std::move(row.second));
}

// dagitty's `pos="x,y"`, whose y runs down the page.
std::optional<std::array<double, 2>> position_of(const Diagram::Node& node) {
  std::string_view text;
  for (const auto& [key, value] : node.attributes) {
    if (key == "pos" && value) text = *value;
  }
  const std::size_t comma = text.find(',');
  if (comma == std::string_view::npos) return std::nullopt;
  const std::optional<double> x = parse_number(trimmed(text.substr(0, comma)));
  const std::optional<double> y = parse_number(trimmed(text.substr(comma + 1)));
  return x && y ? std::optional(std::array{*x, -*y}) : std::nullopt;
}

// The author's own layout, if it places every node, enlarged until no two of them touch.
bool pin_as_drawn(Picture& picture, const Diagram& diagram) {
  constexpr std::size_t kMostNodes = 1000;  // every pair is looked at
  constexpr double kMostSitesAcross = 100;
  const std::size_t count = diagram.nodes.size();
  if (count != picture.nodes.size() || count < 2 || count > kMostNodes) return false;
  std::vector<std::array<double, 2>> places;
  double nearest = kInfinity;
  double furthest = 0;
  for (std::size_t n = 0; n < count; ++n) {
    const auto place = position_of(diagram.nodes[n]);
    if (!place || diagram.nodes[n].name != picture.nodes[n].name) return false;
    for (const auto& [x, y] : places) {
      const double apart = std::max(std::abs(x - (*place)[0]), std::abs(y - (*place)[1]));
      nearest = std::min(nearest, apart);
      furthest = std::max(furthest, apart);
    }
    places.push_back(*place);
  }
  if (furthest / kMostSitesAcross >= nearest) return false;
  for (std::size_t n = 0; n < count; ++n) {
    picture.nodes[n].x = (places[n][0] - places[0][0]) / nearest;
    picture.nodes[n].y = (places[n][1] - places[0][1]) / nearest;
  }
  picture.layout = Picture::Layout::pinned;
  picture.site_spacing = 1.5 + 1 / (furthest / nearest);  // a small graph has room for its arrows
  return true;
}

}  // namespace

void arrange(Picture& picture, const Model& model) {
  if (model.marks.diagram && pin_as_drawn(picture, *model.marks.diagram)) return;
  const std::vector<VarId> reach = reaches(model);
  if (is_lattice(picture, model, reach)) {
    picture.layout = Picture::Layout::pinned;
    pin_variables(picture, model);
    pin_terms(picture, model.variable_count());
    return;
  }
  level_chains(picture, model, reach);
  const bool has_arrows = std::ranges::any_of(
      model.terms, [](const Term& term) { return term.has_child() && term.scope.size() > 1; });
  // Springs make room for a wide label by stretching every edge.
  const bool has_labels =
      std::any_of(picture.nodes.begin() + model.variable_count(), picture.nodes.end(),
                  [](const Picture::Node& node) { return !node.label.empty(); });
  if (!has_arrows && !has_labels && picture.rows.empty()) picture.layout = Picture::Layout::springs;
}

}  // namespace sepset::pictures
