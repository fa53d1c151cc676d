#include <fmt/core.h>

#include <algorithm>

#include "compiler/api/structure.hpp"
#include "compiler/api/writers/pieces.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/diagnostics/utf8.hpp"

namespace sepset {
namespace {

std::string network_json(const LearnedNetwork& network) {
  JsonWriter json;
  const auto write_edges = [&](std::string_view key, bool all) {
    json.key(key).begin_array(kLines);
    for (const LearnedNetwork::Edge& edge : network.edges) {
      if (!all && !edge.reversible) continue;
      json.strings({network.nodes[edge.parent].name, network.nodes[edge.child].name});
    }
    json.end();
  };
  json.begin_result().key("kind").string("network");
  json.key("method").string(kStructureMethodNames[static_cast<int>(network.settings.method)]);
  json.key("score_name").string(kStructureScoreNames[static_cast<int>(network.settings.score)]);
  json.key("score").number(network.score).key("free_parameters").number(network.free_parameters);
  json.key("exact").boolean(network.blanks == 0);
  json.key("cases").number(network.cases).key("blanks").number(network.blanks);
  json.key("stopped").boolean(network.stopped).key("variables").begin_array(kLines);
  for (const auto& [name, domain] : network.nodes) {
    json.begin_object().key("name").string(name);
    std::vector<std::string> states(domain.size());
    for (State state = 0; state < domain.size(); ++state) states[state] = domain.text(state);
    (domain.finite() ? json.key("states").strings(states) : json.key("states").null()).end();
  }
  json.end().key("ignored").strings(network.ignored);
  write_edges("edges", true);
  write_edges("reversible", false);
  json.key("gains").begin_array();
  for (const LearnedNetwork::Edge& edge : network.edges) json.number(edge.gain);
  return json.end().end().finish();
}

}  // namespace

std::string network_report(const LearnedNetwork& network, OutputFormat format) {
  if (is_json(format)) return network_json(network);
  std::string text =
      fmt::format("{} among {}, from {} ({}{})\n", counted(network.edges.size(), "edge"),
                  counted(network.nodes.size(), "variable"), counted(network.cases, "case"),
                  kStructureMethodNames[static_cast<int>(network.settings.method)],
                  network.stopped ? ", stopped early: the best so far" : "");
  TextTable table("lrl");
  if (!network.edges.empty()) table.add({"edge", "gain"});
  std::vector<bool> joined(network.nodes.size());
  for (const LearnedNetwork::Edge& edge : network.edges) {
    joined[edge.parent] = joined[edge.child] = true;
    table.add({printable(network.nodes[edge.parent].name + " -> " + network.nodes[edge.child].name),
               fmt::format("{:.1f}", edge.gain), edge.reversible ? "reversible" : ""});
  }
  text += table.str();

  const auto list = [&](std::string_view title, FunctionRef<bool(std::size_t)> belongs) {
    std::string names;
    for (std::size_t v = 0; v < network.nodes.size(); ++v) {
      if (belongs(v)) names += (names.empty() ? "" : ", ") + printable(network.nodes[v].name);
    }
    if (!names.empty()) text += fmt::format("{}: {}\n", title, names);
  };
  list("without an edge", [&](std::size_t v) { return !joined[v]; });
  list("measurements", [&](std::size_t v) { return !network.nodes[v].domain.finite(); });
  text += fmt::format("{} {:.2f}, with {}\n",
                      network.settings.score == StructureScore::bic ? "BIC" : "BDeu", network.score,
                      counted(network.free_parameters, "free parameter"));
  if (network.blanks > 0) {
    text += fmt::format("the score and the gains are approximate: they count {} as filled in\n",
                        counted(network.blanks, "blank"));
  }
  return text;
}

}  // namespace sepset
