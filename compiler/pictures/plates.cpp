#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "compiler/pictures/canvas.hpp"
#include "runtime/support/units.hpp"

namespace sepset::pictures {
namespace {

bool is_name_byte(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return std::isalnum(byte) != 0 || c == '_' || byte >= 0x80;
}

// What stands in the brackets after each mention of `name` in a statement: "t - 1", "t".
std::vector<std::string_view> subscripts(std::string_view statement, const std::string& name) {
  constexpr std::size_t kSearched = 2000;  // bytes; a table can run to megabytes
  const std::string_view text = statement.substr(0, kSearched);
  const std::string opening = name + "[";
  std::vector<std::string_view> found;
  for (auto at = text.find(opening); at != text.npos; at = text.find(opening, at + 1)) {
    if (at > 0 && (is_name_byte(text[at - 1]) || text[at - 1] == '.')) continue;
    const std::size_t begin = at + opening.size();
    std::size_t end = begin;
    for (int depth = 1; end < text.size(); ++end) {
      if (text[end] == '[') ++depth;
      if (text[end] == ']' && --depth == 0) break;
    }
    found.push_back(text.substr(begin, end - begin));
  }
  return found;
}

// "i" and "i, j", but not "t - 1", "0" or "r.item[k]".
bool is_bare_index(std::string_view subscript) {
  bool in_name = false;
  for (const char c : subscript) {
    if (!is_name_byte(c) && c != ',' && c != ' ') return false;
    if (!in_name && std::isdigit(static_cast<unsigned char>(c)) != 0) return false;
    in_name = is_name_byte(c);
  }
  return true;
}

// A plate for each axis, or for each run of axes that go by one name, as a grid's two do.
std::vector<std::string> plate_labels(const Variable& variable) {
  std::vector<std::string> labels;
  const std::vector<Axis>& axes = variable.axes;
  for (std::size_t i = 0; i < axes.size();) {
    const std::string& text = axes[i].text;
    const bool literal = text.empty() || text == std::to_string(axes[i].size);
    std::string sizes;
    for (; i < axes.size() && axes[i].text == text; ++i) {
      sizes += (sizes.empty() ? "" : " × ") + format_count(axes[i].size);
    }
    labels.push_back(literal ? sizes : fmt::format("{} ({})", text, sizes));
  }
  return labels;
}

// The terms of one statement, which are several where its scope is ragged.
struct Statement {
  const Term* first = nullptr;
  std::size_t count = 0;
  std::set<std::size_t> declarations;
};

class PlateDrawer {
 public:
  PlateDrawer(Canvas& canvas, const Model& model)
      : canvas_(canvas), picture_(canvas.picture), model_(model) {}

  void draw() {
    add_declarations();
    for (const Term& term : model_.terms) {
      // In a .sep file, every instance has the same declarations as the first.
      const std::size_t distinct = term.tables ? term.count : std::min<std::size_t>(term.count, 1);
      for_each_scope(term.scope, distinct,
                     [&](std::size_t, std::span<const VarId> scope) { add_instance(term, scope); });
    }
    for (const Statement& statement : statements_) add_statement(statement);
  }

 private:
  void add_declarations() {
    std::map<std::string, int> uses;
    for (const Variable& variable : model_.variables) {
      for (const std::string& label : plates_of_.emplace_back(plate_labels(variable)))
        ++uses[label];
    }
    for (std::size_t d = 0; d < plates_of_.size(); ++d) {
      // With the most used plate outermost, the fewest have to be drawn twice.
      std::ranges::sort(plates_of_[d], [&](const auto& a, const auto& b) {
        return uses[a] != uses[b] ? uses[a] > uses[b] : a < b;
      });
      canvas_.add_variable({d});
      picture_.nodes[d].box = box_for(plates_of_[d]);
    }
  }

  std::optional<std::size_t> box_for(const std::vector<std::string>& outermost_first) {
    std::optional<std::size_t> box;
    for (const std::string& label : outermost_first) {
      const std::size_t plate = plates_.try_emplace(label, plates_.size()).first->second;
      const auto [entry, added] = boxes_.try_emplace({box, plate}, picture_.boxes.size());
      if (added) picture_.boxes.push_back({label, plate, box});
      box = entry->second;
    }
    return box;
  }

  void add_instance(const Term& term, std::span<const VarId> scope) {
    if (scope.empty()) return;
    const std::size_t last = model_.declaration_of(scope.back());
    std::map<std::size_t, std::size_t> others;  // and how many elements of each
    for (const VarId v : scope.first(scope.size() - term.row)) ++others[model_.declaration_of(v)];
    if (term.has_child()) {
      for (const auto& [parent, elements] : others) add_arrow(term, parent, last, elements > 1);
    } else if (term.kind == Term::Kind::undirected && (!term.tables || scope.size() != 2)) {
      Statement& statement = statement_of(term);
      statement.count += term.tables ? 1 : term.count;
      for (const auto& other : others) statement.declarations.insert(other.first);
      statement.declarations.insert(last);
    } else {
      const bool hidden = term.kind == Term::Kind::confounded;
      canvas_.connect(others.begin()->first, last,
                      hidden ? EdgeKind::confounded : EdgeKind::undirected);
    }
  }

  Statement& statement_of(const Term& term) {
    std::size_t position = statements_.size();
    if (!term.tables && term.span.source != nullptr) {
      position =
          statement_at_.try_emplace({term.span.text().data(), term.plates}, position).first->second;
    }
    if (position == statements_.size()) {
      canvas_.require_room(static_cast<double>(picture_.nodes.size() + position + 1), 0);
      statements_.push_back({.first = &term});
    }
    return statements_[position];
  }

  // A bare arrow means "the same index" inside a plate and "all of them" across plates. Any other
  // is labelled with the parent as it was written: z[t - 1].
  void add_arrow(const Term& term, std::size_t parent, std::size_t child, bool several) {
    Picture::Edge& edge = canvas_.connect(parent, child, EdgeKind::directed);
    const Variable& variable = model_.variables[parent];
    if (variable.axes.empty()) return;
    const auto own = subscripts(term.span.text(), model_.variables[child].name);
    std::string_view own_index;
    if (!own.empty()) own_index = term.kind == Term::Kind::arrow ? own.back() : own.front();
    const bool same_box = picture_.nodes[parent].box == picture_.nodes[child].box;
    const bool shares_plates = std::ranges::all_of(plates_of_[parent], [&](const auto& plate) {
      return std::ranges::count(plates_of_[child], plate) > 0;
    });
    // Plain indices say nothing new where they are some of the child's, or run over a whole plate.
    const bool plain_is_implied = !same_box && shares_plates != several;
    for (const std::string_view index : subscripts(term.span.text(), variable.name)) {
      if ((same_box && index == own_index) || (plain_is_implied && is_bare_index(index))) continue;
      const std::string line = shorten(fmt::format("{}[{}]", variable.name, index), 32);
      if (edge.label.find(line) != std::string::npos || edge.label.ends_with("\n…")) continue;
      const bool full = std::ranges::count(edge.label, '\n') == 2;
      edge.label += (edge.label.empty() ? "" : "\n") + (full ? "…" : line);
    }
    if (edge.label.empty() && shares_plates && several) edge.label = "several";
  }

  // A term with an instance for each element of an array that it mentions shares that array's box.
  void add_statement(const Statement& statement) {
    const Term& term = *statement.first;
    Picture::Node node{.kind = NodeKind::term,
                       .name = fmt::format("term {}", ++terms_drawn_),
                       .label = statement_label(term)};
    if (!term.plates.empty()) {
      const auto twin = std::ranges::find_if(statement.declarations, [&](std::size_t d) {
        return once_per_element(term, statement.count, d);
      });
      node.box =
          twin != statement.declarations.end() ? picture_.nodes[*twin].box : box_for(term.plates);
    }
    const std::size_t position = canvas_.add_node(std::move(node));
    for (const std::size_t d : statement.declarations) {
      canvas_.connect(position, d, EdgeKind::undirected);
    }
  }

  // Whether one column, and no other, runs through the declaration in step with the instances.
  [[nodiscard]] bool once_per_element(const Term& term, std::size_t count, std::size_t d) const {
    const VarRange range = model_.variables[d].range;
    if (model_.variables[d].axes.empty() || count != range.count) return false;
    const auto inside = [&](const IndexColumn& column) { return range.contains(column[0]); };
    if (std::ranges::count_if(term.scope, inside) != 1) return false;
    const IndexColumn& column = *std::ranges::find_if(term.scope, inside);
    return column[0] == range.first && column[term.count - 1] == range.first + term.count - 1;
  }

  Canvas& canvas_;
  Picture& picture_;
  const Model& model_;
  std::vector<std::vector<std::string>> plates_of_;  // each declaration, outermost first
  std::map<std::string, std::size_t> plates_;
  std::map<std::pair<std::optional<std::size_t>, std::size_t>, std::size_t> boxes_;
  std::vector<Statement> statements_;
  // By where it starts in the source, and by its plates, of which each of its sums has its own.
  std::map<std::pair<const char*, std::vector<std::string>>, std::size_t> statement_at_;
  std::size_t terms_drawn_ = 0;
};

}  // namespace

void draw_plates(Canvas& canvas, const Model& model) { PlateDrawer(canvas, model).draw(); }

}  // namespace sepset::pictures
