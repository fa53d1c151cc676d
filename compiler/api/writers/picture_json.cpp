#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "compiler/api/writers.hpp"
#include "compiler/api/writers/json_writer.hpp"
#include "compiler/model/diagram.hpp"
#include "runtime/support/function_ref.hpp"

namespace sepset {
namespace {

using NodeKind = Picture::Node::Kind;
using EdgeKind = Picture::Edge::Kind;
using Observed = Picture::Node::Observed;

// A pair that is joined in several ways is listed once.
void write_edges(JsonWriter& json, const Picture& picture, std::string_view key,
                 FunctionRef<bool(const Picture::Edge&)> wanted, bool even_if_empty = false) {
  if (!even_if_empty && std::ranges::none_of(picture.edges, wanted)) return;
  std::set<std::pair<std::size_t, std::size_t>> listed;
  json.key(key).begin_array();
  for (const Picture::Edge& edge : picture.edges) {
    const bool reversed = edge.kind != EdgeKind::directed && listed.contains({edge.to, edge.from});
    if (!wanted(edge) || reversed || !listed.emplace(edge.from, edge.to).second) continue;
    json.strings({picture.nodes[edge.from].name, picture.nodes[edge.to].name});
  }
  json.end();
}

void write_plates(JsonWriter& json, const Picture& picture) {
  std::map<std::string, std::vector<std::string>> plates;
  for (const Picture::Node& node : picture.nodes) {
    for (auto box = node.box; box; box = picture.boxes[*box].parent) {
      plates[picture.boxes[*box].label].push_back(node.name);
    }
  }
  if (plates.empty()) return;
  json.key("plates").begin_object(kLines);
  for (const auto& [label, names] : plates) json.key(label).strings(names);
  json.end();
}

void write_cliques(JsonWriter& json, const Picture& picture) {
  if (picture.nodes.empty() || picture.nodes[0].kind != NodeKind::clique) return;
  json.key("cliques").begin_object(kLines);
  for (const auto& node : picture.nodes) json.key(node.name).strings(node.members);
  json.end().key("separators").begin_array();
  for (const Picture::Edge& edge : picture.edges) json.strings(edge.members);
  json.end();
}

void write_posteriors(JsonWriter& json, const Picture& picture) {
  const auto has_bars = [](const Picture::Node& node) { return !node.bars.empty(); };
  if (std::ranges::none_of(picture.nodes, has_bars)) return;
  json.key("posteriors").begin_object(kLines);
  for (const Picture::Node& node : picture.nodes) {
    if (!has_bars(node)) continue;
    json.key(node.name).begin_object();
    for (const Picture::Bar& bar : node.bars) json.key(bar.state).number(bar.probability);
    json.end();
  }
  json.end();
}

void write_estimates(JsonWriter& json, const Picture& picture) {
  const auto is_estimated = [](const Picture::Node& node) {
    return node.value.find(" ± ") != std::string::npos && node.observed == Observed::no;
  };
  if (std::ranges::none_of(picture.nodes, is_estimated)) return;
  json.key("estimates").begin_object(kLines);
  for (const Picture::Node& node : picture.nodes) {
    if (is_estimated(node)) json.key(node.name).string(node.value);
  }
  json.end();
}

}  // namespace

std::string to_json(const Picture& picture) {
  JsonWriter json;
  const auto write_nodes = [&](std::string_view key, FunctionRef<bool(const Picture::Node&)> wanted,
                               bool even_if_empty = false) {
    std::vector<std::string> names;
    for (const Picture::Node& node : picture.nodes) {
      if (wanted(node)) names.push_back(node.name);
    }
    if (even_if_empty || !names.empty()) json.key(key).strings(names);
  };
  json.begin_object(kLines).key("view").string(kViewNames[static_cast<std::size_t>(picture.view)]);
  write_nodes("nodes", [](const auto&) { return true; }, true);
  write_edges(json, picture, "edges", [](const auto&) { return true; }, true);
  constexpr std::array<std::string_view, 4> kEdgeKeys{"directed", "undirected", "confounded",
                                                      "married"};
  for (std::size_t kind = 0; kind < kEdgeKeys.size(); ++kind) {
    write_edges(json, picture, kEdgeKeys[kind],
                [&](const auto& edge) { return edge.kind == EdgeKind(kind); });
  }
  write_nodes("variables", [](const auto& node) { return node.kind == NodeKind::variable; });
  write_nodes("observed", [](const auto& node) { return node.observed == Observed::wholly; });
  write_nodes("partly_observed",
              [](const auto& node) { return node.observed == Observed::partly; });
  write_nodes("deterministic", [](const auto& node) { return node.deterministic; });
  write_nodes("highlighted", [](const auto& node) { return node.highlighted; });
  for (std::size_t k = 0; k < kMarkKinds.size(); ++k) {
    write_nodes(kMarkKinds[k].name, [&](const auto& node) { return (node.marks >> k & 1U) != 0; });
  }
  write_plates(json, picture);
  write_cliques(json, picture);
  write_posteriors(json, picture);
  write_estimates(json, picture);
  if (!picture.caption.empty()) json.key("caption").strings(picture.caption);
  return json.end().finish();
}

}  // namespace sepset
