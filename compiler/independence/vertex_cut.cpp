#include <algorithm>

#include "compiler/independence/searches.hpp"
#include "runtime/support/disjoint_sets.hpp"

namespace sepset::structure {
namespace {

// Dinic's maximum flow, where a hub passes any amount and a variable one unit, from its entry to
// its exit. The residual graph is implicit: a variable only records the hubs that its unit comes
// from and goes to. Nodes are numbered 2v for an entry, 2v + 1 for an exit, and then the hubs.
class UnitFlow {
 public:
  explicit UnitFlow(const Hubs& hubs)
      : hubs_(hubs),
        first_hub_(2 * hubs.of_variable.size()),
        source_(first_hub_ + hubs.source),
        sink_(first_hub_ + hubs.sink),
        units_(hubs.of_variable.size()),
        level_(std::size_t{first_hub_} + hubs.members.size()) {}

  std::vector<VarId> minimum_cut(const Context& context) {
    while (assign_levels()) {
      context.throw_if_stopped();
      push_blocking_flow();
    }
    std::vector<VarId> cut;
    for (VarId v = 0; v < units_.size(); ++v) {
      if (level_[2 * v] != kNone && level_[2 * v + 1] == kNone) cut.push_back(v);
    }
    return cut;
  }

 private:
  struct Unit {
    Node from = kNone;
    Node to = kNone;
  };

  // Offers the residual arcs of `n` from number `arc` on, until `take` accepts the head of one.
  // Returns that head, leaving `arc` at it, or kNone.
  template <class Take>
  Node scan(Node n, std::uint32_t& arc, Take take) const {
    if (n >= first_hub_) {
      for (const auto members = hubs_.members[n - first_hub_]; arc < members.size(); ++arc) {
        const VarId v = members[arc];
        if (take(2 * v)) return 2 * v;
        if (units_[v].to == n && take(2 * v + 1)) return 2 * v + 1;
      }
      return kNone;
    }
    const Unit unit = units_[n / 2];
    if (n % 2 == 0) {
      const Node head = unit.from == kNone ? n + 1 : unit.from;
      return take(head) ? head : kNone;
    }
    for (const auto hubs = hubs_.of_variable[n / 2]; arc < hubs.size(); ++arc) {
      if (take(first_hub_ + hubs[arc])) return first_hub_ + hubs[arc];
    }
    return unit.from != kNone && take(n - 1) ? n - 1 : kNone;
  }

  // Distances from the source. False if the sink is out of reach.
  bool assign_levels() {
    std::ranges::fill(level_, kNone);
    level_[source_] = 0;
    std::vector<Node> current;
    std::vector<Node> next{source_};
    for (Node distance = 1; !next.empty() && level_[sink_] == kNone; ++distance) {
      current.swap(next);
      next.clear();
      for (const Node n : current) {
        std::uint32_t arc = 0;
        scan(n, arc, [&](Node head) {
          if (level_[head] == kNone) {
            level_[head] = distance;
            next.push_back(head);
          }
          return false;
        });
      }
    }
    return level_[sink_] != kNone;
  }

  void push_blocking_flow() {
    arcs_.assign(level_.size(), 0);
    std::vector<Node> path{source_};
    while (!path.empty()) {
      const Node n = path.back();
      if (n == sink_) {
        augment(path);
        path.resize(1);
        continue;
      }
      const Node wanted = level_[n] + 1;
      const Node head = scan(n, arcs_[n], [&](Node to) { return level_[to] == wanted; });
      if (head != kNone) {
        path.push_back(head);
      } else {
        level_[n] = kNone;  // a dead end
        path.pop_back();
      }
    }
  }

  // An arc that undoes flow needs no action of its own: the arc beside it overwrites the record.
  void augment(const std::vector<Node>& path) {
    for (std::size_t i = 0; i + 1 < path.size(); ++i) {
      const Node tail = path[i];
      const Node head = path[i + 1];
      if (tail >= first_hub_) {
        if (head % 2 == 0) units_[head / 2].from = tail;
      } else if (tail % 2 == 1) {
        if (head >= first_hub_) {
          units_[tail / 2].to = head;
        } else {
          units_[tail / 2] = {};
        }
      }
    }
  }

  const Hubs& hubs_;
  Node first_hub_;
  Node source_;
  Node sink_;
  std::vector<Unit> units_;
  Buffer<Node> level_;
  Buffer<std::uint32_t> arcs_;  // where each node's scan has got to
};

}  // namespace

Hubs merge_families(const Dag& dag, const Roles& roles) {
  const auto present = [&](Node n) { return (roles[n] & role::kAncestor) != 0; };
  const auto can_cut = [&](Node n) {
    return dag.is_variable(n) && (roles[n] & (role::kSide | role::kGiven | role::kExcluded)) == 0;
  };
  // A family goes by the number of its child. Two more sets stand for the sides.
  const Node left = dag.size();
  const Node right = left + 1;
  DisjointSets sets(right + 1);
  for (Node n = 0; n < dag.size(); ++n) {
    if (!present(n) || can_cut(n) || (roles[n] & role::kGiven) != 0) continue;
    if ((roles[n] & role::kSide) != 0) sets.unite(n, (roles[n] & role::kLeft) != 0 ? left : right);
    for (const Node child : dag.children(n)) {
      if (present(child)) sets.unite(n, child);
    }
  }

  Hubs hubs{.source = sets.find(left), .sink = sets.find(right)};
  if (hubs.source == hubs.sink) return hubs;
  hubs.of_variable = Lists(dag.variables(), [&](auto add) {
    for (VarId v = 0; v < dag.variables(); ++v) {
      if (!present(v) || !can_cut(v)) continue;
      if (!dag.parents(v).empty()) add(v, sets.find(v));
      for (const Node child : dag.children(v)) {
        if (present(child)) add(v, sets.find(child));
      }
    }
  });
  hubs.members = hubs.of_variable.inverse(right + 1);
  return hubs;
}

std::optional<std::vector<VarId>> minimum_vertex_cut(const Dag& dag, Roles roles,
                                                     const Context& context) {
  mark_ancestors(dag, role::kSide | role::kEvidence, roles);
  const Hubs hubs = merge_families(dag, roles);
  if (hubs.source == hubs.sink) return std::nullopt;
  return UnitFlow(hubs).minimum_cut(context);
}

}  // namespace sepset::structure
