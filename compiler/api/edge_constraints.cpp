#include "compiler/api/edge_constraints.hpp"

#include <fmt/core.h>

#include <numeric>

#include "compiler/diagnostics/phrases.hpp"
#include "compiler/diagnostics/utf8.hpp"
#include "runtime/learning/structure/scores.hpp"
#include "runtime/support/topological_order.hpp"

namespace sepset {
namespace {

class ConstraintReader {
 public:
  ConstraintReader(const std::vector<LearnedNetwork::Node>& nodes,
                   const std::vector<std::string>& ignored)
      : nodes_(nodes), ignored_(ignored), constraints_(static_cast<Index>(nodes.size())) {
    for (const auto& node : nodes) names_.push_back(node.name);
  }

  structure::Constraints read(const LearnOptions& options) {
    std::vector<std::vector<bool>> barred(names_.size(), std::vector<bool>(names_.size()));
    for (const std::string& text : options.forbidden) {
      for_each_arc(text, [&](Index a, Index b) { barred[b][a] = true; });
    }
    for (const std::string& text : options.required) {
      for_each_arc(text, [&](Index a, Index b) { require(a, b, barred[b][a]); });
    }
    for (Index b = 0; b < names_.size(); ++b) {
      for (Index a = 0; a < names_.size(); ++a) {
        if (barred[b][a] || measures_states(a, b)) constraints_.forbidden[b].push_back(a);
      }
    }
    constraints_.max_parents = options.settings.max_parents.value_or(names_.size());
    check_cycles();
    for (Index v = 0; v < names_.size(); ++v) check_family(v, options.settings.method);
    return std::move(constraints_);
  }

 private:
  [[nodiscard]] bool measures_states(Index parent, Index child) const {
    return !nodes_[parent].domain.finite() && nodes_[child].domain.finite();
  }

  void require(Index a, Index b, bool barred) {
    const std::string edge = names_[a] + " -> " + names_[b];
    if (barred) throw InputError(fmt::format("the edge '{}' is both required and forbidden", edge));
    if (measures_states(a, b)) {
      throw InputError(
          fmt::format("the required edge '{}' leads from measurements to states", edge),
          "only the other direction can be learned; or group the measurements into a few states");
    }
    structure::Set& parents = constraints_.required[b];
    if (!structure::contains(parents, a)) parents = structure::with(parents, a);
  }

  void check_cycles() const {
    const std::vector<Index> cycle = order_topologically(constraints_.required).cycle;
    if (cycle.empty()) return;
    std::string path;
    for (const Index v : cycle) path += names_[v] + " -> ";
    throw InputError("the required edges form a cycle: " + path + names_[cycle[0]]);
  }

  void check_family(Index v, StructureMethod method) const {
    const structure::Set& parents = constraints_.required[v];
    const auto refuse = [&](const std::string& why) {
      throw InputError(fmt::format("'{}' is required to have {}, but {}", names_[v],
                                   counted(parents.size(), "parent"), why));
    };
    if (method == StructureMethod::tree && parents.size() > 1) refuse("in a tree it has at most 1");
    if (parents.size() > constraints_.max_parents) {
      refuse(fmt::format("may have at most {}", constraints_.max_parents));
    }
    double cells = std::max<State>(nodes_[v].domain.size(), 1);
    for (const Index parent : parents) cells *= std::max<State>(nodes_[parent].domain.size(), 1);
    if (cells > structure::kLargestTable) {
      refuse("a learned table is limited to " + counted(structure::kLargestTable, "cell"));
    }
  }

  // As it is, or in backticks.
  static std::string bare(std::string_view side) {
    side = trimmed(side);
    const bool quoted = side.size() > 1 && side.starts_with('`') && side.ends_with('`');
    return std::string(quoted ? side.substr(1, side.size() - 2) : side);
  }

  [[nodiscard]] structure::Set find(const std::string& name) const {
    if (const auto v = find_column(names_, name)) return {static_cast<Index>(*v)};
    structure::Set all(name == "*" ? names_.size() : 0);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }

  // A name may itself hold an arrow.
  void for_each_arc(std::string_view text, FunctionRef<void(Index, Index)> visit) const {
    std::optional<std::string> stranger;
    for (auto at = text.find("->"); at != std::string_view::npos; at = text.find("->", at + 1)) {
      const std::string left = bare(text.substr(0, at));
      const std::string right = bare(text.substr(at + 2));
      const structure::Set parents = find(left);
      const structure::Set children = find(right);
      if (parents.empty() || children.empty()) {
        stranger = parents.empty() ? left : right;
        continue;
      }
      if (parents.size() == 1 && parents == children) {
        throw InputError(fmt::format("the edge '{}' leads from a column to itself", text));
      }
      for (const Index a : parents) {
        for (const Index b : structure::without(children, a)) visit(a, b);
      }
      return;
    }
    if (!stranger) {
      throw InputError(fmt::format("'{}' is not an edge", text),
                       "write 'a->b', in quotes if it goes through a shell");
    }
    if (find_column(ignored_, *stranger)) {
      throw InputError(
          fmt::format("the edge '{}' names column '{}', which is left out", text, *stranger));
    }
    throw InputError(fmt::format("there is no column '{}' for the edge '{}'", *stranger, text),
                     spelling_hint(*stranger, names_));
  }

  const std::vector<LearnedNetwork::Node>& nodes_;
  const std::vector<std::string>& ignored_;
  std::vector<std::string> names_;
  structure::Constraints constraints_;
};

}  // namespace

structure::Constraints read_constraints(const LearnOptions& options,
                                        const std::vector<LearnedNetwork::Node>& nodes,
                                        const std::vector<std::string>& ignored) {
  return ConstraintReader(nodes, ignored).read(options);
}

}  // namespace sepset
