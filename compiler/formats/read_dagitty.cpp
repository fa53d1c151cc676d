// dagitty's graph language: `dag { x [exposure]  x -> {m y} <- z  x <-> y [pos="0,1"] }`.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "compiler/diagnostics/unicode.hpp"
#include "compiler/formats/diagrams.hpp"
#include "compiler/formats/scanner.hpp"
#include "compiler/limits.hpp"
#include "runtime/support/topological_order.hpp"

namespace sepset::formats {
namespace {

// Its strings have escapes of their own, so to the scanner a quote is only a mark.
constexpr Lexicon kDagitty{
    .punctuation = "{}[]=<>-@+\"'()", .ignored = ";,", .line_comment = '#', .c_comments = true};

// A longer edge comes before one that it starts with.
constexpr std::array<std::string_view, 9> kDagittyEdges{"<->", "<-@", "@->", "--@", "@--",
                                                        "@-@", "->",  "<-",  "--"};

constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kOtherGraphs{
    {{"pdag", "a partially directed graph"},
     {"mag", "a maximal ancestral graph"},
     {"pag", "a partial ancestral graph"},
     {"graph", "an undirected graph"},
     {"digraph", "a directed graph that may have cycles"}}};

constexpr std::array<std::pair<std::string_view, std::string_view>, 9> kMarkAliases{
    {{"e", "exposure"},
     {"source", "exposure"},
     {"o", "outcome"},
     {"target", "outcome"},
     {"l", "latent"},
     {"u", "latent"},
     {"unobserved", "latent"},
     {"a", "adjusted"},
     {"s", "selected"}}};

const MarkKind* find_mark(std::string_view key) {
  std::string name = lower_case(key);
  for (const auto& [alias, meaning] : kMarkAliases) {
    if (name == alias) name = meaning;
  }
  const auto* kind = std::ranges::find(kMarkKinds, name, &MarkKind::name);
  return kind == kMarkKinds.end() ? nullptr : kind;
}

bool is_graph_type(const Token& token) {
  return token.is("dag") ||
         std::ranges::any_of(kOtherGraphs, [&](const auto& kind) { return token.is(kind.first); });
}

class DagittyReader {
 public:
  DagittyReader(Input& input, const SharedSource& source)
      : input_(input), source_(*source), scanner_(*source, kDagitty), model_(input.new_model()) {
    model_.sources.push_back(source);
  }

  Model read() && {
    const bool braced = read_heading();
    read_statements(0);
    if (braced) scanner_.expect('}');
    if (const Token more = peek(); !more.at_end()) {
      if (is_graph_type(more)) fail(more.span, "a second graph starts here, but a file holds one");
      fail_expected(more, "the end of the file");
    }
    if (model_.variables.empty()) fail({&source_, 0, 0}, "the file declares no variable");
    require_no_cycle();
    for (const MarkKind& kind : kMarkKinds) make_set(model_.marks.*kind.variables);
    model_.marks.diagram = std::make_shared<const Diagram>(std::move(diagram_));
    return std::move(model_);
  }

 private:
  struct Id {
    std::string text;
    Span span;
    bool quoted = false;

    [[nodiscard]] bool is(std::string_view word) const { return !quoted && text == word; }
  };

  // What stands at one end of an edge: a variable, or those between braces.
  struct Operand {
    std::vector<VarId> members;
    Span span;
  };

  static void make_set(std::vector<VarId>& variables) {
    std::ranges::sort(variables);
    variables.erase(std::ranges::unique(variables).begin(), variables.end());
  }

  Token peek() {
    const std::string_view before = scanner_.rest();
    scanner_.skip_blanks();
    const std::string_view skipped = before.substr(0, before.size() - scanner_.rest().size());
    if (skipped.find_first_of("#/") != std::string_view::npos) diagram_.commented = true;
    return scanner_.peek();
  }

  bool accept(char mark) { return peek().is(mark) && scanner_.accept(mark); }

  // dagitty also takes the statements alone, if there is an arrow among them.
  bool read_heading() {
    const std::string_view text = source_.text;
    const std::size_t start = scanner_.position();
    if (peek().is("strict")) scanner_.next();
    if (const Token type = peek(); is_graph_type(type)) {
      scanner_.next();
      if (peek().is('"') || peek().is_name()) diagram_.name = read_id("a name").text;
      if (accept('{')) {
        for (const auto& [word, meaning] : kOtherGraphs) {
          if (!type.is(word)) continue;
          fail(type.span, fmt::format("a '{}', {}, is not supported", word, meaning),
               "only a 'dag' is read, with the edges '->', '<-' and '<->'");
        }
        return true;
      }
    }
    diagram_.name.clear();
    scanner_.seek(start);
    if (text.find("->") != text.npos || text.find("<-") != text.npos) return false;
    refuse_old_form();
    fail_expected(peek(), "'dag {'");
  }

  // It starts with a line for each variable, such as `body%20mass E @0.1,0.5`.
  void refuse_old_form() {
    const Token name = scanner_.next();
    const Token status = scanner_.peek();
    scanner_.seek(name.span.begin);
    if (!status.is_name() || status.text.find_first_not_of("1EOAU") != std::string::npos) return;
    fail(join(name.span, status.span), "dagitty's old 'model text data' form is not supported",
         "paste it into the model code at dagitty.net, which rewrites it as 'dag { ... }'");
  }

  // Only \" is an escape, and a backslash at the end of a line joins the next.
  Span read_string(std::string& text) {
    const std::string_view rest = scanner_.rest();
    std::size_t i = 1;
    for (; i < rest.size() && rest[i] != '"' && rest[i] != '\n' && rest[i] != '\r'; ++i) {
      const std::string_view after = rest.substr(i + 1);
      const std::size_t line_ends = rest[i] == '\\' ? after.find_first_not_of("\r\n") : 0;
      if (line_ends > 0) {
        i += std::min(line_ends, after.size());
      } else {
        text += rest[i] == '\\' && after.starts_with('"') ? rest[++i] : rest[i];
      }
    }
    if (i >= rest.size() || rest[i] != '"') fail(peek().span, "this string is never closed");
    return scanner_.take(i + 1).span;
  }

  Id read_id(std::string_view what) {
    const Token first = peek();
    Id id{.span = first.span, .quoted = first.is('"')};
    if (id.quoted) {
      do {
        if (!peek().is('"')) fail_expected(peek(), "a string");
        id.span = join(id.span, read_string(id.text));
      } while (accept('+'));
    } else if (first.is_name()) {
      id.text = scanner_.next().text;
    } else if (first.is('\'') || first.is('(') || first.is(')') || first.is('-') || first.is('+')) {
      fail(first.span, fmt::format("expected {}, found {}", what, quote(first.text)),
           "a name with such a character, or with a space, goes in double quotes");
    } else {
      fail_expected(first, what);
    }
    if (unicode::find_invalid(id.text) != std::string::npos) fail(id.span, "this is not UTF-8");
    if (printable(id.text) != id.text) fail(id.span, "this text holds a control character");
    return id;
  }

  // A number may stand without quotes: `beta=-1e-3`.
  std::string read_value() {
    peek();
    const std::string_view rest = scanner_.rest();
    const std::string_view word = rest.substr(0, rest.find_first_not_of("0123456789.eE+-"));
    if (word.find_first_of("+-") == std::string_view::npos) return read_id("a value").text;
    return std::string(scanner_.take(word.size()).text);
  }

  Diagram::Attributes read_attributes(std::optional<VarId> node = {}) {
    Diagram::Attributes attributes;
    while (accept('[')) {
      while (!accept(']')) {
        const Id key = read_id("an attribute or ']'");
        input_.admit_bytes(2 * sizeof(Diagram::Attribute));
        Diagram::Attribute& attribute = attributes.emplace_back(Diagram::Attribute{key.text});
        if (accept('=')) attribute.value = read_value();
        if (node) note_mark(*node, attribute, key.span);
        if (!node && !attribute.value && find_mark(key.text) != nullptr) {
          fail(key.span, fmt::format("{} marks a variable, but stands after none", quote(key.text)),
               fmt::format("attributes after an edge are the edge's; write 'NAME [{}]' by itself",
                           key.text));
        }
      }
    }
    return attributes;
  }

  void note_mark(VarId v, Diagram::Attribute& attribute, Span span) {
    constexpr std::size_t kMostWarnings = 10;  // finding a place takes a scan of the file
    const MarkKind* kind = find_mark(attribute.key);
    if (kind == nullptr) {
      if (attribute.value || ++unknown_marks_ > kMostWarnings) return;
      std::vector<std::string> names;
      names.reserve(kMarkKinds.size());
      for (const MarkKind& known : kMarkKinds) names.emplace_back(known.name);
      input_.warn(warning_at(
          span,
          fmt::format("{} is none of dagitty's marks, and has no effect", quote(attribute.key)),
          spelling_hint(attribute.key, names)));
      return;
    }
    // dagitty would mark the variable even with `latent=false`.
    if (const std::string value = lower_case(attribute.value.value_or("1"));
        value != "1" && value != "true") {
      fail(span, fmt::format("{} marks a variable as {}, and takes no value", quote(attribute.key),
                             kind->name));
    }
    attribute = {std::string(kind->name)};
    (model_.marks.*kind->variables).push_back(v);
  }

  static void append(Diagram::Attributes& to, const Diagram::Attributes& more) {
    to.insert(to.end(), more.begin(), more.end());
  }

  VarId variable(const Id& id) {
    if (const auto known = model_.find(id.text)) return static_cast<VarId>(*known);
    if (id.text.empty()) fail(id.span, "a variable needs a name");
    input_.admit_variable(1, id.span);
    diagram_.nodes.push_back({id.text});
    return static_cast<VarId>(model_.add_variable({.name = id.text, .span = id.span}));
  }

  Operand read_group(std::size_t depth) {
    const Span open = scanner_.next().span;
    if (depth >= limits::kNesting) {
      fail(open, fmt::format("these braces are nested past the limit of {}", limits::kNesting));
    }
    std::vector<VarId> members = read_statements(depth + 1);
    make_set(members);
    const Span close = peek().span;
    scanner_.expect('}');
    return {std::move(members), join(open, close)};
  }

  // Returns the variables that they mention.
  std::vector<VarId> read_statements(std::size_t depth) {
    std::vector<VarId> mentioned;
    for (Token first = peek(); !first.at_end() && !first.is('}'); first = peek()) {
      if (first.is('{')) {
        read_edges(read_group(depth), depth, mentioned);
        continue;
      }
      const Id id = read_id("a variable");
      if (accept('=')) {
        diagram_.attributes.push_back({id.text, read_value()});
      } else if (id.is("graph") && peek().is('[')) {
        append(diagram_.attributes, read_attributes());
      } else if ((id.is("node") && peek().is('[')) || id.is("subgraph")) {
        fail(id.span, fmt::format("Graphviz's '{}' statement is not part of dagitty", id.text),
             "a variable of that name goes in double quotes");
      } else if (is_graph_type(first) && peek().is('{')) {
        fail(id.span, "a graph starts here, but not at the start of the file",
             "remove what comes before it, or put a '#' before each such line");
      } else if (const VarId v = variable(id); peek().is('[')) {
        mentioned.push_back(v);
        append(diagram_.nodes[v].attributes, read_attributes(v));
      } else {
        read_edges({{v}, id.span}, depth, mentioned);
      }
    }
    return mentioned;
  }

  std::optional<Token> accept_edge() {
    peek();
    for (const std::string_view edge : kDagittyEdges) {
      if (!scanner_.rest().starts_with(edge)) continue;
      const Token token = scanner_.take(edge.size());
      if (edge != "--" && edge.find('@') == std::string_view::npos) return token;
      fail(token.span,
           fmt::format("the edge '{}', whose direction is left open, is not supported", edge),
           "a 'dag' has the edges '->', '<-' and '<->'");
    }
    return std::nullopt;
  }

  // A chain of any length, whose attributes belong to each of its edges.
  void read_edges(Operand left, std::size_t depth, std::vector<VarId>& mentioned) {
    std::vector<std::size_t> edges;
    mentioned.insert(mentioned.end(), left.members.begin(), left.members.end());
    while (const std::optional<Token> edge = accept_edge()) {
      Operand right;
      if (peek().is('{')) {
        right = read_group(depth);
      } else {
        const Id id = read_id("a variable");
        right = {{variable(id)}, id.span};
      }
      constexpr double kBytesPerEdge = sizeof(Term) + 2 * sizeof(IndexColumn) + 160;
      input_.admit_bytes(kBytesPerEdge * static_cast<double>(left.members.size()) *
                         static_cast<double>(right.members.size()));
      const bool backward = edge->text == "<-";
      for (const VarId a : left.members) {
        input_.throw_if_stopped();
        for (const VarId b : right.members) {
          edges.push_back(add_edge({backward ? b : a, backward ? a : b, edge->text == "<->"},
                                   join(left.span, right.span)));
        }
      }
      mentioned.insert(mentioned.end(), right.members.begin(), right.members.end());
      left = std::move(right);
    }
    if (edges.empty()) return;
    const std::size_t start = scanner_.position();
    const Diagram::Attributes attributes = read_attributes();
    input_.admit_bytes(static_cast<double>(edges.size()) *
                       static_cast<double>(attributes.size() * sizeof(Diagram::Attribute) +
                                           (attributes.empty() ? 0 : scanner_.position() - start)));
    for (const std::size_t e : edges) append(diagram_.edges[e].attributes, attributes);
  }

  std::size_t add_edge(Diagram::Edge edge, Span span) {
    const bool swapped = edge.confounded && edge.from > edge.to;
    const auto [at, fresh] = edges_.try_emplace(
        {swapped ? edge.to : edge.from, swapped ? edge.from : edge.to, edge.confounded},
        diagram_.edges.size());
    if (!fresh) return at->second;
    // `a <-> a` is how a structural equation model writes a variance. It joins nothing.
    if (!edge.confounded || edge.from != edge.to) {
      model_.terms.push_back(
          {.kind = edge.confounded ? Term::Kind::confounded : Term::Kind::arrow,
           .scope = {IndexColumn::single(edge.from), IndexColumn::single(edge.to)},
           .span = span});
    }
    diagram_.edges.push_back(std::move(edge));
    return at->second;
  }

  void require_no_cycle() const {
    const std::vector<VarId> cycle = find_cycle(model_.variable_count(), [&](EdgeSink add) {
      for (const Diagram::Edge& edge : diagram_.edges) {
        if (!edge.confounded) add(edge.from, edge.to);
      }
    });
    if (cycle.empty()) return;
    const auto closing = std::ranges::find_if(model_.terms, [&](const Term& term) {
      return term.has_child() && term.scope[0][0] == cycle.back() && term.scope[1][0] == cycle[0];
    });
    fail(closing->span, "the graph has a directed cycle: " + cycle_text(model_, cycle));
  }

  Input& input_;
  const Source& source_;
  Scanner scanner_;
  Model model_;
  Diagram diagram_;
  std::map<std::tuple<VarId, VarId, bool>, std::size_t> edges_;
  std::size_t unknown_marks_ = 0;
};

}  // namespace

Model read_dagitty(Input& input) { return DagittyReader(input, unwrap_r_call(input)).read(); }

}  // namespace sepset::formats
