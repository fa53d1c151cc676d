// A model's graph as a .dagitty file, and such a file's graph in our own language.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <unordered_set>

#include "compiler/diagnostics/unicode.hpp"
#include "compiler/formats/diagrams.hpp"
#include "compiler/formats/scanner.hpp"
#include "compiler/independence/dag.hpp"
#include "compiler/syntax/quote.hpp"

namespace sepset::formats {
namespace {

// dagitty has no escape for a backslash, so one at the end is kept from the quote by a joined line.
std::string dagitty_string(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) result += c == '"' ? "\\\"" : std::string(1, c);
  return result + (text.ends_with('\\') ? "\\\n\"" : "\"");
}

std::string dagitty_id(const std::string& name) {
  const auto plain = [](unsigned char c) {
    return c < 0x80 && (std::isalnum(c) != 0 || c == '_' || c == '.');
  };
  const bool keyword = name == "graph" || name == "node" || name == "subgraph";
  return !name.empty() && std::ranges::all_of(name, plain) && !keyword ? name
                                                                       : dagitty_string(name);
}

std::string attribute_text(const Diagram::Attribute& attribute) {
  return dagitty_id(attribute.key) +
         (attribute.value ? "=" + dagitty_string(*attribute.value) : "");
}

void end_statement(const Diagram::Attributes& attributes, Output& out) {
  if (!attributes.empty()) (out << " [").join(attributes, ",", attribute_text) << "]";
  out << "\n";
}

void name_nodes(const Model& model, Diagram& diagram, Warnings& warnings) {
  std::unordered_set<std::string_view> seen;
  for (VarId v = 0; v < diagram.nodes.size(); ++v) {
    const std::string& name = diagram.nodes[v].name = model.name_of(v);
    const Span span = model.variable_of(v).span;
    if (name.empty() || printable(name) != name) {
      fail(span, "a .dagitty file cannot spell an empty name, or one with a control character");
    }
    if (!seen.insert(name).second) {
      fail(span,
           fmt::format("two variables would both be called {} in a .dagitty file", quote(name)));
    }
    if (name == "graph" || name == "node") {
      warnings.push_back(warning_at(
          span, fmt::format("dagitty itself does not take a variable called '{}'", name)));
    }
  }
}

Diagram diagram_of(const Model& model, const Context& context, Warnings& warnings) {
  const structure::Dag dag(model, context);
  if (dag.first_term() < dag.size()) {
    fail(model.terms[dag.origin(dag.first_term())].span,
         "a .dagitty file holds a directed graph, but this term is undirected");
  }
  constexpr double kBytesPerItem = 160;
  context.require_memory(kBytesPerItem * static_cast<double>(dag.size() + dag.edges()),
                         "writing the file");
  Diagram diagram;
  diagram.nodes.resize(dag.variables());
  name_nodes(model, diagram, warnings);
  for (const MarkKind& kind : kMarkKinds) {
    for (const VarId v : model.marks.*kind.variables) {
      diagram.nodes[v].attributes.push_back({std::string(kind.name)});
    }
  }
  for (VarId v = 0; v < dag.variables(); ++v) {
    for (const VarId child : dag.children(v)) diagram.edges.push_back({v, child});
  }
  for (structure::Node n = dag.variables(); n < dag.size(); ++n) {
    diagram.edges.push_back({dag.children(n)[0], dag.children(n)[1], true});
  }
  return diagram;
}

std::string all_of_them(const std::vector<std::string>& items) {
  return list_some(items.size(), [&](std::size_t i) { return items[i]; });
}

void warn_of_lost_numbers(const Model& model, Warnings& warnings) {
  const auto has_domain = [](const Variable& variable) {
    return variable.domain.kind() != Domain::Kind::unspecified;
  };
  const auto has_numbers = [](const Term& term) { return term.tables || term.expression; };
  std::vector<std::string> lost;
  if (std::ranges::any_of(model.variables, has_domain)) lost.emplace_back("domains");
  if (std::ranges::any_of(model.terms, has_numbers)) lost.emplace_back("distributions");
  if (!model.evidence.mentioned().empty()) lost.emplace_back("evidence");
  if (!model.queries.empty()) lost.emplace_back("queries");
  if (!model.assertions.empty()) lost.emplace_back("assertions");
  if (model.marks.diagram && model.marks.diagram->commented) lost.emplace_back("comments");
  if (lost.empty()) return;
  warnings.push_back(warning_at(
      Location{.file = model.name},
      fmt::format("a .dagitty file holds only the graph, without the {}", all_of_them(lost))));
}

}  // namespace

void write_dagitty(const Model& model, Output& out, const Context& context, Warnings& warnings) {
  const std::shared_ptr<const Diagram> diagram =
      model.marks.diagram ? model.marks.diagram
                          : std::make_shared<const Diagram>(diagram_of(model, context, warnings));
  warn_of_lost_numbers(model, warnings);
  out << "dag " << (diagram->name.empty() ? "" : dagitty_id(diagram->name) + " ") << "{\n";
  for (const Diagram::Attribute& attribute : diagram->attributes) {
    const std::string text = attribute_text(attribute);
    out << (attribute.value ? text : "graph [" + text + "]") << "\n";
  }
  for (const Diagram::Node& node : diagram->nodes) {
    end_statement(node.attributes, out << dagitty_id(node.name));
  }
  for (const Diagram::Edge& edge : diagram->edges) {
    out << dagitty_id(diagram->nodes[edge.from].name) << (edge.confounded ? " <-> " : " -> ");
    end_statement(edge.attributes, out << dagitty_id(diagram->nodes[edge.to].name));
  }
  out << "}\n";
}

std::string sketch_source(const Model& model) {
  const std::string file = std::filesystem::path(model.name).filename().string();
  std::string text = fmt::format("# Converted from {}.\n\n", quote_string(file));
  for (VarId v = 0; v < model.variable_count(); ++v) {
    std::vector<std::string_view> marks;
    for (const MarkKind& kind : kMarkKinds) {
      if (std::ranges::binary_search(model.marks.*kind.variables, v)) marks.push_back(kind.name);
    }
    text += fmt::format("var {}{}{}\n", quote_name(model.name_of(v)), marks.empty() ? "" : "  # ",
                        fmt::join(marks, ", "));
  }
  if (!model.terms.empty()) text += "\n";
  for (const Term& term : model.terms) {
    text +=
        fmt::format("{} {} {}\n", quote_name(model.name_of(term.scope[0][0])),
                    term.has_child() ? "->" : "<->", quote_name(model.name_of(term.scope[1][0])));
  }
  return text;
}

void warn_of_lost_marks(const Model& model, std::string_view format, Warnings& warnings) {
  if (!model.marks.diagram) return;
  const Diagram& diagram = *model.marks.diagram;
  const auto warn = [&](const std::string& what) {
    warnings.push_back(
        warning_at(Location{.file = model.name}, fmt::format("{} cannot hold {}", format, what)));
  };
  std::vector<std::string> marks;
  for (const MarkKind& kind : kMarkKinds) {
    const std::vector<VarId>& marked = model.marks.*kind.variables;
    const auto name = [&](std::size_t i) { return quote(model.name_of(marked[i])); };
    if (!marked.empty())
      marks.push_back(fmt::format("{} ({})", kind.name, list_some(marked.size(), name)));
  }
  if (!marks.empty()) warn(fmt::format("the marks {}", fmt::join(marks, ", ")));

  std::set<std::string> keys;
  const auto note = [&](const Diagram::Attributes& attributes, bool of_node) {
    for (const auto& [key, value] : attributes) {
      if (!of_node || std::ranges::count(kMarkKinds, key, &MarkKind::name) == 0)
        keys.insert(quote(key));
    }
  };
  std::vector<std::string> rest;
  note(diagram.attributes, false);
  for (const Diagram::Node& node : diagram.nodes) note(node.attributes, true);
  for (const Diagram::Edge& edge : diagram.edges) note(edge.attributes, false);
  if (!keys.empty()) rest.push_back("the attributes " + all_of_them({keys.begin(), keys.end()}));
  if (!diagram.name.empty()) rest.push_back("the graph's name " + quote(diagram.name));
  const auto is_loop = [](const Diagram::Edge& edge) { return edge.from == edge.to; };
  if (std::ranges::any_of(diagram.edges, is_loop))
    rest.emplace_back("a '<->' from a variable to itself");
  if (diagram.commented) rest.emplace_back("the file's comments");
  if (!rest.empty()) warn(fmt::to_string(fmt::join(rest, ", or ")));
}

}  // namespace sepset::formats
