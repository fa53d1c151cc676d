#include "runtime/engines/exact/tree/plan.hpp"

#include <algorithm>
#include <functional>

#include "runtime/elimination/ordering/buckets.hpp"
#include "runtime/elimination/tables/tile.hpp"

namespace sepset::exact {
namespace {

using Role = Operand::Kind;

// A message this many times smaller than its clique is cheaper to store than the factors above it
// are to multiply in at full size.
constexpr double kMostJoined = 8;
constexpr std::size_t kGroupedClique = 2048;
constexpr std::ptrdiff_t kMostInputs = 1024;
constexpr std::ptrdiff_t kSmallHub = 12;
constexpr std::size_t kLargestHub = 1 << 16;  // entries: its parts each store as many
constexpr Index kFewInputs = 4;
constexpr std::size_t kLooseFrom = 4096;
constexpr double kCostOfASweep = 1500;  // in entries, to set up its loops

// The bits of `axes` that are in `within`, moved together.
AxisSet squeeze(AxisSet axes, AxisSet within) {
  AxisSet result = 0;
  for (int bit = 0; within != 0; within &= within - 1, ++bit) {
    if ((axes & within & -within) != 0) result |= AxisSet{1} << bit;
  }
  return result;
}

// A node before it is written down.
struct Draft {
  std::vector<Index> variables;  // fastest first
  std::vector<State> shape;
  std::vector<Operand> operands;
  AxisSet separator = 0;
  bool maximizes = false;
};

class Builder {
 public:
  Builder(const Reduction& reduction, const Problem& problem, const Buckets& buckets,
          const PlanOptions& options)
      : reduction_(reduction),
        problem_(problem),
        graph_(problem.graph),
        buckets_(buckets),
        join_buckets_(options.join_buckets),
        most_inputs_(options.small_hubs ? kSmallHub : kMostInputs),
        cliques_(find_cliques(buckets,
                              [&](Index b, Index child, Index bottom) {
                                const bool near =
                                    buckets.entries[bottom] <= kMostJoined * buckets.entries[b];
                                return maximizes(b) == maximizes(child) &&
                                       (buckets.is_swept(b) || (join_buckets_ && near));
                              })),
        node_of_(buckets.size()),
        axis_of_(graph_.size()) {}

  Plan build() {
    plan_.speed = choose_speeds(graph_, buckets_);
    find_query_homes();
    const std::size_t nodes = buckets_.size() + 16;
    plan_.nodes.reserve(nodes);
    plan_.operands.reserve(graph_.edges.size() + 2 * nodes);
    plan_.axes.reserve(buckets_.separators.total() + 2 * nodes);
    plan_.shapes.reserve(plan_.axes.capacity());
    for (Index root = 0; root < buckets_.size(); ++root) {
      if (buckets_.parent[root] == kNone) add_tree(root);
    }
    return std::move(plan_);
  }

 private:
  [[nodiscard]] bool maximizes(Index b) const { return problem_.maximized[buckets_.order[b]] != 0; }

  // One variable's posterior is read from the smallest clique that has it.
  void find_query_homes() {
    Buffer<Index> smallest(graph_.size(), kNone);
    for (Index b = 0; b < buckets_.size(); ++b) {
      if (cliques_.bottom[b] != b && !buckets_.is_swept(b)) continue;
      const auto offer = [&](Index v) {
        if (smallest[v] == kNone || buckets_.entries[b] < buckets_.entries[smallest[v]]) {
          smallest[v] = b;
        }
      };
      offer(buckets_.order[b]);
      for (const Index v : buckets_.separators[b]) offer(v);
    }
    Buffer<Index> homes(problem_.queries());
    for (Index p = 0; p < homes.size(); ++p) {
      const std::span<const Index> scope = graph_.edges[problem_.first_query() + p];
      homes[p] =
          cliques_.bottom[scope.size() == 1 ? smallest[scope[0]] : buckets_.first_bucket(scope)];
    }
    queries_ = Lists::by_key(homes, buckets_.size());
  }

  // In post-order, so that every clique's subtree is a range of nodes.
  void add_tree(Index root) {
    for (Index b = root;; b = buckets_.next_sibling[b]) {
      while (buckets_.first_child[b] != kNone) b = buckets_.first_child[b];
      for (;; b = buckets_.parent[b]) {
        if (cliques_.is_top(buckets_, b)) add_clique(b);
        if (b == root) return;
        if (buckets_.next_sibling[b] != kNone) break;
      }
    }
  }

  [[nodiscard]] AxisSet axes_of(std::span<const Index> scope) const {
    AxisSet axes = 0;
    for (const Index v : scope) axes |= AxisSet{1} << axis_of_[v];
    return axes;
  }

  [[nodiscard]] Operand child_operand(Index n, AxisSet axes) const {
    const Node& node = plan_.nodes[n];
    const Role kind = node.silent   ? Role::silent_child
                      : node.wanted ? Role::wanted_child
                                    : Role::child;
    return {.kind = kind, .axes = axes, .source = n};
  }

  void add_clique(Index top) {
    const Index bottom = cliques_.bottom[top];
    Draft& draft = draft_;
    draft.variables.assign(buckets_.separators[top].begin(), buckets_.separators[top].end());
    for (Index b = top; b != kNone; b = cliques_.below[b])
      draft.variables.push_back(buckets_.order[b]);
    std::ranges::sort(draft.variables, std::greater(), [&](Index v) { return plan_.speed[v]; });
    draft.shape.clear();
    for (const Index v : draft.variables) {
      axis_of_[v] = static_cast<std::uint8_t>(draft.shape.size());
      draft.shape.push_back(graph_.cardinality[v]);
    }
    draft.separator = axes_of(buckets_.separators[top]);
    draft.maximizes = maximizes(top);

    draft.operands.clear();
    const auto add_edge = [&](Role kind, Index edge) {
      draft.operands.push_back({.kind = kind, .axes = axes_of(graph_.edges[edge]), .source = edge});
    };
    for (Index b = top; b != kNone; b = cliques_.below[b]) {
      for (const Index edge : buckets_.edges[b]) {
        if (edge >= problem_.first_query()) break;
        add_edge(edge < problem_.first_indicator() ? Role::factor : Role::indicator, edge);
      }
      buckets_.for_each_child(b, [&](Index child) {
        if (child == cliques_.below[b]) return;
        draft.operands.push_back(
            child_operand(node_of_[child], axes_of(buckets_.separators[child])));
      });
    }
    for (const Index p : queries_[bottom]) add_edge(Role::query, problem_.first_query() + p);
    node_of_[top] = buckets_.is_swept(top) ? add_swept_node(draft) : add_node(draft);
  }

  // Goes through the listed entries of the sparsest factor, unless the whole clique costs less.
  Index add_swept_node(Draft& draft) {
    constexpr std::size_t kManyOperands = 8;
    std::vector<Operand>& operands = draft.operands;
    const auto density = [&](const Operand& o) {
      return o.kind == Role::factor ? graph_.density_of(o.source) : 1;
    };
    const auto sparsest = std::ranges::min_element(operands, {}, density);
    if (sparsest == operands.end() || density(*sparsest) == 1) return add_node(draft);
    const Operand swept = *sparsest;
    const Listing* const listing = reduction_.listing(problem_.factors[swept.source]);
    std::vector<std::uint8_t> axes;
    for (const Index v : graph_.edges[swept.source]) axes.push_back(axis_of_[v]);
    const auto find_work = [&] {
      std::vector<AxisSet> tables{draft.separator};
      for (const Operand& o : operands) {
        if (o.kind != Role::factor || o.source != swept.source) tables.push_back(o.axes);
      }
      return sparse_work(draft.shape, {listing, axes, nullptr}, tables);
    };
    double entries = 1;
    for (const State states : draft.shape) entries *= states;
    const double work = find_work();
    if (2 * work + kCostOfASweep > entries) return add_node(draft);

    operands.erase(sparsest);
    auto grouped = static_cast<std::size_t>(work);
    for (std::size_t o = 0; operands.size() > kManyOperands && o < operands.size(); ++o)
      grouped = std::max(grouped, 4 * entries_on(draft.shape, operands[o].axes));
    group_operands(draft, grouped);
    std::ranges::stable_partition(operands, &Operand::is_input);
    operands.insert(operands.begin(), swept);
    plan_.sweeps.push_back(
        {listing, plan_.swept_axes.size(), static_cast<std::size_t>(find_work())});
    plan_.swept_axes.insert(plan_.swept_axes.end(), axes.begin(), axes.end());
    return write_node(draft, static_cast<Index>(plan_.sweeps.size() - 1));
  }

  // Each operand costs a pass over the clique, so small ones are gathered in smaller nodes that
  // eliminate nothing.
  void group_operands(Draft& draft, std::size_t entries) {
    constexpr std::size_t kGroupsTried = 64;
    struct Group {
      AxisSet axes;
      std::vector<Operand> members;
    };
    const auto size_of = [&](AxisSet axes) { return entries_on(draft.shape, axes); };
    std::ranges::stable_sort(draft.operands, std::greater(),
                             [&](const Operand& o) { return size_of(o.axes); });
    std::vector<Group> groups;
    for (const Operand& operand : draft.operands) {
      Group* best = nullptr;
      std::size_t smallest = entries / 4 + 1;
      for (Group& group : std::span(groups).last(std::min(groups.size(), kGroupsTried))) {
        const std::size_t joined = size_of(group.axes | operand.axes);
        const std::size_t cost = (operand.axes & ~group.axes) == 0 ? joined : 2 * joined;
        if (cost >= smallest) continue;
        smallest = cost;
        best = &group;
      }
      if (best == nullptr) best = &groups.emplace_back(Group{0, {}});
      best->axes |= operand.axes;
      best->members.push_back(operand);
    }

    draft.operands.clear();
    for (Group& group : groups) {
      if (group.members.size() == 1) {
        draft.operands.push_back(group.members.front());
        continue;
      }
      Draft part{.operands = std::move(group.members),
                 .separator = squeeze(group.axes, group.axes),
                 .maximizes = draft.maximizes};
      for (std::size_t a = 0; a < draft.shape.size(); ++a) {
        if (!has_axis(group.axes, a)) continue;
        part.variables.push_back(draft.variables[a]);
        part.shape.push_back(draft.shape[a]);
      }
      for (Operand& operand : part.operands) operand.axes = squeeze(operand.axes, group.axes);
      draft.operands.push_back(child_operand(add_node(part), group.axes));
    }
  }

  // A running sum of a million logarithms rounds their differences to six digits. So a hub takes
  // its inputs through a tree of nodes that eliminate nothing, each of which is rescaled.
  void bundle_inputs(Draft& draft, AxisSet all) {
    const std::size_t bundle = most_inputs_ == kSmallHub ? 6 : 64;
    std::vector<Operand> operands;
    Draft part{draft.variables, draft.shape, {}, all, draft.maximizes};
    for (const Operand& operand : draft.operands) {
      (operand.is_input() ? part.operands : operands).push_back(operand);
      if (part.operands.size() < bundle) continue;
      operands.push_back(child_operand(add_node(part), all));
      part.operands.clear();
    }
    operands.insert(operands.end(), part.operands.begin(), part.operands.end());
    draft.operands = std::move(operands);
  }

  Index add_node(Draft& draft) {
    const std::size_t rank = draft.shape.size();
    const AxisSet all = (AxisSet{1} << rank) - 1;
    const std::size_t entries = entries_on(draft.shape, all);
    std::vector<Operand>& operands = draft.operands;
    if (join_buckets_ && entries >= kGroupedClique && operands.size() > 1) {
      group_operands(draft, entries);
    }
    const auto is_input = [](const Operand& o) { return o.is_input(); };
    while (entries <= kLargestHub && std::ranges::count_if(operands, is_input) > most_inputs_) {
      bundle_inputs(draft, all);
    }

    const std::span<const State> tile = std::span(draft.shape).first(tile_rank(draft.shape));
    const auto inputs_end = std::partition(operands.begin(), operands.end(), is_input);
    // An input that covers the tile can start the product without being copied.
    const AxisSet tile_axes = (AxisSet{1} << tile.size()) - 1;
    const auto covering = std::find_if(operands.begin(), inputs_end, [&](const Operand& o) {
      return (o.axes & tile_axes) == tile_axes;
    });
    if (covering != inputs_end) std::iter_swap(operands.begin(), covering);
    return write_node(draft, kNone);
  }

  // The inputs come first.
  Index write_node(Draft& draft, Index sweep) {
    const std::size_t rank = draft.shape.size();
    const AxisSet all = (AxisSet{1} << rank) - 1;
    const std::size_t entries = entries_on(draft.shape, all);
    const std::span<const State> tile = std::span(draft.shape).first(tile_rank(draft.shape));
    std::vector<Operand>& operands = draft.operands;
    const auto inputs = static_cast<Index>(std::ranges::count_if(operands, &Operand::is_input));
    operands.push_back({.kind = Role::message, .axes = draft.separator});
    plan_.nodes.push_back({.first_operand = static_cast<Index>(plan_.operands.size()),
                           .inputs = inputs,
                           .operands = static_cast<Index>(operands.size()),
                           .first_axis = static_cast<Index>(plan_.axes.size()),
                           .sweep = sweep,
                           .rank = static_cast<std::uint8_t>(rank),
                           .one_tile = tile.size() == rank && sweep == kNone,
                           .maximizes = draft.maximizes,
                           .wanted = false,
                           .silent = inputs == 0 && draft.separator == all});
    for (Operand& operand : operands) {
      operand.walk = plan_.walks.add(tile, operand.axes);
      if (operand.receives()) plan_.nodes.back().wanted = true;
      if (operand.is_child() && inputs <= kFewInputs && entries >= kLooseFrom) {
        plan_.nodes[operand.source].loosely_scaled =
            entries_on(draft.shape, operand.axes) >= kLooseFrom;
      }
      plan_.operands.push_back(operand);
    }
    for (std::size_t a = 0; a < rank; ++a) {
      plan_.axes.push_back(draft.variables[a]);
      plan_.shapes.push_back(draft.shape[a]);
    }
    return static_cast<Index>(plan_.nodes.size() - 1);
  }

  const Reduction& reduction_;
  const Problem& problem_;
  const Hypergraph& graph_;
  const Buckets& buckets_;
  bool join_buckets_;
  std::ptrdiff_t most_inputs_;
  Cliques cliques_;
  Buffer<Index> node_of_;         // per top bucket
  Buffer<std::uint8_t> axis_of_;  // per variable, in the clique at hand
  Lists queries_;                 // per bottom bucket
  Draft draft_;
  Plan plan_;
};

}  // namespace

double Plan::bytes() const {
  const std::size_t tile = Tile::kBuffers * walks.largest_tile();
  const std::size_t numbers = potential_entries + run_entries + scratch_entries + tile;
  return sweep_bytes +
         static_cast<double>((numbers + nodes.size()) * sizeof(double) +
                             nodes.size() * sizeof(Node) + operands.size() * sizeof(Operand) +
                             axes.size() * (sizeof(Index) + sizeof(State)) +
                             loads.size() * sizeof(Load));
}

Plan make_plan(const Reduction& reduction, const Problem& problem, const Buckets& buckets,
               const PlanOptions& options) {
  Plan plan = Builder(reduction, problem, buckets, options).build();
  schedule_nodes(plan, options.branches);
  place_factors(plan, reduction, problem);
  place_messages(plan, problem, options.keep_messages);
  plan.sweep_bytes += reduction.listing_bytes();
  return plan;
}

}  // namespace sepset::exact
