#include "compiler/causality/adjustment.hpp"

#include "compiler/independence/searches.hpp"
#include "runtime/support/distinct.hpp"

namespace sepset::causality {
namespace {

namespace role = structure::role;

Nodes find_mediators(const Problem& problem) {
  const Flags exposed = flags_of(problem.dag, problem.exposures);
  Flags between = descendants_of(problem.dag, problem.exposures);
  const Flags above = ancestors_of(problem.dag, problem.outcomes, exposed);
  for (Node n = 0; n < between.size(); ++n) between[n] &= above[n];
  return nodes_of(between);
}

Dag cut_first_edges(const Problem& problem, const Nodes& mediators) {
  const Dag& dag = problem.dag;
  const Flags exposed = flags_of(dag, problem.exposures);
  const Flags mediates = flags_of(dag, mediators);
  return {dag.variables(), Lists(dag.size(), [&](auto add) {
            for (Node n = 0; n < dag.size(); ++n) {
              for (const Node parent : dag.parents(n)) {
                if ((exposed[parent] & mediates[n]) == 0) add(n, parent);
              }
            }
          })};
}

// The minimal separators of a source and a sink (Kloks and Kratsch 1998). The first lies next to
// the source. Each other one comes from an earlier one, when a member joins the source's side.
class SeparatorWalk {
 public:
  explicit SeparatorWalk(const structure::Hubs& hubs)
      : hubs_(hubs),
        in_separator_(hubs.of_variable.size()),
        in_the_way_(hubs.of_variable.size()),
        seen_(hubs.of_variable.size()),
        flooded_(hubs.members.size()),
        beyond_(hubs.members.size()) {}

  Nodes first() {
    for (const Node v : hubs_.members[hubs_.source]) in_the_way_.mark(v);
    return flood(flooded_);
  }

  void stand_at(const Nodes& separator) {
    in_separator_.clear();
    in_the_way_.clear();
    for (const Node v : separator) in_separator_.mark(v);
    flood(beyond_);
    tried_ = {};
  }

  // Nothing if the member is next to the sink, or has the neighbours of one that was tried.
  std::optional<Nodes> step_over(Node member) {
    const auto hubs = hubs_.of_variable[member];
    if (std::ranges::find(hubs, hubs_.sink) != hubs.end()) return std::nullopt;
    in_the_way_.clear();
    Nodes neighbours;
    for (const Node hub : hubs) {
      if (!beyond_.has(hub)) continue;
      for (const Node v : hubs_.members[hub]) {
        if (!in_separator_.has(v) && in_the_way_.mark(v)) neighbours.push_back(v);
      }
    }
    if (const Index before = tried_.size(); tried_.add(neighbours) < before) return std::nullopt;
    return flood(flooded_);
  }

 private:
  // The variables at which a flood from the sink stops.
  Nodes flood(Marks& flooded) {
    Nodes shore;
    flooded.clear();
    seen_.clear();
    flooded.mark(hubs_.sink);
    for (stack_ = {hubs_.sink}; !stack_.empty();) {
      const Node hub = stack_.back();
      stack_.pop_back();
      for (const Node v : hubs_.members[hub]) {
        if (!seen_.mark(v)) continue;
        if (in_separator_.has(v) || in_the_way_.has(v)) {
          shore.push_back(v);
          continue;
        }
        for (const Node next : hubs_.of_variable[v]) {
          if (flooded.mark(next)) stack_.push_back(next);
        }
      }
    }
    return as_set(std::move(shore));
  }

  const structure::Hubs& hubs_;
  Marks in_separator_;
  Marks in_the_way_;
  Marks seen_;
  Marks flooded_;
  Marks beyond_;  // the hubs on the sink's side of the separator
  DistinctLists<Node> tried_;
  Nodes stack_;
};

// Until `found` has more than `limit`.
void add_separators(const structure::Hubs& hubs, std::size_t limit, DistinctLists<Node>& found,
                    const Context& context) {
  SeparatorWalk walk(hubs);
  found.add(walk.first());
  for (Index i = 0; i < found.size() && found.size() <= limit; ++i) {
    const Nodes separator(found[i].begin(), found[i].end());
    walk.stand_at(separator);
    for (const Node member : separator) {
      context.throw_if_stopped();
      if (const std::optional<Nodes> next = walk.step_over(member)) found.add(*next);
      if (found.size() > limit) return;
    }
  }
}

}  // namespace

BackDoor::BackDoor(const Problem& problem)
    : problem_(problem),
      mediators_(find_mediators(problem)),
      forbidden_(descendants_of(problem.dag, mediators_, flags_of(problem.dag, problem.exposures))),
      graph_(cut_first_edges(problem, mediators_)) {}

structure::Roles BackDoor::roles(const Nodes& set) const {
  structure::Roles roles = structure::blank_roles(graph_);
  for (const Node x : problem_.exposures) roles[x] = role::kLeft;
  for (const Node y : problem_.outcomes) roles[y] = role::kRight;
  for (const Node z : set) roles[z] = role::kGiven;
  return roles;
}

Nodes BackDoor::canonical_set() const {
  const Nodes sides = set_union(problem_.exposures, problem_.outcomes);
  Nodes set = set_difference(nodes_of(ancestors_of(graph_, sides)), sides);
  std::erase_if(set, [&](Node n) { return problem_.observed[n] == 0 || forbids(n); });
  return set;
}

// The outcomes are the source: a set near them leaves more of the exposures' variation to use.
structure::Roles BackDoor::roles_for_cuts() const {
  structure::Roles roles = structure::blank_roles(graph_);
  for (Node n = 0; n < graph_.variables(); ++n) {
    if (problem_.observed[n] == 0 || forbids(n)) roles[n] = role::kExcluded;
  }
  for (const Node y : problem_.outcomes) roles[y] = role::kLeft;
  for (const Node x : problem_.exposures) roles[x] = role::kRight;
  return roles;
}

std::optional<Nodes> BackDoor::smallest_set(const Context& context) const {
  return structure::minimum_vertex_cut(graph_, roles_for_cuts(), context);
}

AdjustmentSets BackDoor::minimal_sets(std::size_t limit, const Context& context) const {
  const std::optional<Nodes> smallest = smallest_set(context);
  if (!smallest) return {};
  DistinctLists<Node> found;
  found.add(*smallest);
  structure::Roles roles = roles_for_cuts();
  structure::mark_ancestors(graph_, role::kSide, roles);
  add_separators(structure::merge_families(graph_, roles), limit, found, context);

  AdjustmentSets result{.complete = found.size() <= limit};
  for (Index i = 0; i < found.size() && i < limit; ++i) {
    result.sets.emplace_back(found[i].begin(), found[i].end());
  }
  std::sort(result.sets.begin() + 1, result.sets.end(), [](const Nodes& a, const Nodes& b) {
    return a.size() != b.size() ? a.size() < b.size() : a < b;
  });
  return result;
}

}  // namespace sepset::causality
