#include "runtime/elimination/blocks/block_order.hpp"

#include <algorithm>

#include "runtime/support/indexed_heap.hpp"

namespace sepset::reduced {
namespace {

// Elimination on scopes alone. A scope is a factor's, or the separator that a variable left.
class BlockOrderer {
 public:
  BlockOrderer(const ReducedGraph& graph, std::span<const VarId> members, const OrderLimits& limits)
      : graph_(graph),
        limits_(limits),
        waiting_(graph.variable_count()),
        seen_(graph.variable_count()),
        head_(graph.variable_count(), kNone),
        tail_(graph.variable_count(), kNone),
        used_(graph.factor_count()),
        queue_(graph.variable_count()),
        widest_(limits.bucket) {
    for (const Table& table : graph.tables) widest_ = std::max(widest_, allowance(table));
    for (const VarId v : members) {
      waiting_[v] = true;
      for (const Link link : graph.links_of(v)) attach(v, link.factor);
    }
    for (const VarId v : members) rank(v);
  }

  std::vector<VarId> run(const Context& context) {
    std::vector<VarId> order;
    double total = 0;
    for (std::size_t step = 1; !queue_.empty(); ++step) {
      if (step % 4096 == 0) context.throw_if_stopped();
      const VarId v = queue_.pop();
      if (!waiting_[v]) continue;
      const Cost cost = cost_of(v);
      if (cost.fits) {
        total += cost.cells + cost.rows;
        if (total > limits_.total) break;
        eliminate(v);
        order.push_back(v);
      } else if (limits_.dispensable.empty()) {
        break;
      } else {
        leave_out_near(v);
      }
    }
    return order;
  }

 private:
  struct Node {
    std::uint32_t scope;
    std::uint32_t next;
  };

  struct Cost {
    double rows = 1;
    double cells = 0;
    bool fits = false;
  };

  // Twice what a sparse table holds, so that a chain of running totals is always one block.
  [[nodiscard]] double allowance(const Table& table) const {
    constexpr std::size_t kSmallTable = 128;  // a larger dense one earns no more
    const bool listed = table.sparse && (table.runs == nullptr || limits_.long_runs);
    return 2 * static_cast<double>(listed ? table.allowed : std::min(table.entries(), kSmallTable));
  }

  // At the end of the list: a hub's cost_of() then ends early, on its factors' distinct variables.
  void attach(VarId v, std::uint32_t scope) {
    (head_[v] == kNone ? head_[v] : nodes_[tail_[v]].next) = nodes_.size();
    tail_[v] = nodes_.size();
    nodes_.push_back({scope, kNone});
  }

  // Calls visit(scope) on v's unused scopes while that returns true, and unlinks the used ones.
  template <class Visit>
  void for_each_scope_at(VarId v, Visit visit) {
    std::uint32_t previous = kNone;
    for (std::uint32_t n = head_[v]; n != kNone; n = nodes_[n].next) {
      if (!used_[nodes_[n].scope]) {
        if (!visit(nodes_[n].scope)) return;
        previous = n;
        continue;
      }
      (previous == kNone ? head_[v] : nodes_[previous].next) = nodes_[n].next;
      if (tail_[v] == n) tail_[v] = previous;
    }
  }

  // Lists v's waiting neighbours in near_, until they have more than `most` joint states.
  double list_neighbours(VarId v, double most) {
    near_.clear();
    double rows = 1;
    const auto meet = [&](VarId u) {
      if (u == v || !waiting_[u] || seen_[u]) return;
      seen_[u] = true;
      near_.push_back(u);
      rows *= graph_.states(u);
    };
    for_each_scope_at(v, [&](std::uint32_t scope) {
      if (scope < graph_.factor_count()) {
        for (const Edge& edge : graph_.scope(scope)) meet(edge.variable);
      } else {
        for (const VarId u : separators_[scope - graph_.factor_count()]) meet(u);
      }
      return rows <= most;
    });
    for (const VarId u : near_) seen_[u] = false;
    return rows;
  }

  Cost cost_of(VarId v) {
    Cost cost{.rows = list_neighbours(v, widest_)};
    if (cost.rows > widest_) return cost;
    double limit = limits_.bucket;
    double density = 1;
    double sparsest = 1;
    for_each_scope_at(v, [&](std::uint32_t f) {
      if (f >= graph_.factor_count()) return false;
      const Table& table = graph_.table_of(f);
      limit = std::max(limit, allowance(table));
      if (!table.sparse || table.density() >= sparsest) return true;
      density = sparsest = table.density();
      for (const Edge& edge : graph_.scope(f)) {
        if (!waiting_[edge.variable]) density *= edge.states;
      }
      return true;
    });
    cost.cells = cost.rows * graph_.states(v) * std::min(density, 1.0);
    cost.fits = near_.empty() || std::max(cost.rows, cost.cells) <= limit;
    return cost;
  }

  void rank(VarId v) {
    const Cost cost = cost_of(v);
    queue_.set(v, cost.fits ? 1 / cost.rows : -std::min(cost.rows, 2 * widest_));
  }

  void rank_neighbours() {
    to_rank_ = near_;
    for (const VarId u : to_rank_) rank(u);
  }

  // Follows cost_of(v).
  void eliminate(VarId v) {
    waiting_[v] = false;
    for (std::uint32_t n = head_[v]; n != kNone; n = nodes_[n].next) used_[nodes_[n].scope] = true;
    if (near_.size() > 1) {
      for (const VarId u : near_) attach(u, used_.size());
      used_.push_back(false);
      separators_.add(near_);
    }
    rank_neighbours();
  }

  // Follows cost_of(v).
  void leave_out_near(VarId v) {
    VarId choice = v;
    for (const VarId u : near_) {
      if (limits_.dispensable[u] > limits_.dispensable[choice]) choice = u;
    }
    waiting_[choice] = false;
    list_neighbours(choice, kInfinity);
    rank_neighbours();
  }

  const ReducedGraph& graph_;
  const OrderLimits& limits_;
  std::vector<bool> waiting_;
  std::vector<bool> seen_;
  std::vector<std::uint32_t> head_;
  std::vector<std::uint32_t> tail_;
  std::vector<Node> nodes_;
  std::vector<bool> used_;  // per scope: the factors, and then the separators
  ListsOf<VarId, std::size_t> separators_;
  VariableQueue queue_;
  double widest_;  // no bucket with more rows fits
  std::vector<VarId> near_;
  std::vector<VarId> to_rank_;
};

}  // namespace

std::vector<VarId> order_block(const ReducedGraph& graph, std::span<const VarId> members,
                               const OrderLimits& limits, const Context& context) {
  return BlockOrderer(graph, members, limits).run(context);
}

exact::Hypergraph hypergraph_of(const ReducedGraph& graph, std::span<const VarId> members,
                                std::span<const Index> place, std::span<const Index> factors) {
  exact::Hypergraph shape;
  for (const VarId v : members) shape.add_variable(graph.states(v));
  for (const Index f : factors) {
    for (const Edge& edge : graph.scope(f)) {
      if (place[edge.variable] != kNone) shape.edges.push(place[edge.variable]);
    }
    shape.edges.close();
  }
  return shape;
}

}  // namespace sepset::reduced
