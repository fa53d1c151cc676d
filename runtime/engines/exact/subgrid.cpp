#include <algorithm>

#include "runtime/engines/exact/clique_tree.hpp"
#include "runtime/graph/sparsity.hpp"

namespace sepset::exact {
namespace {

constexpr VarId kSide = 48;
constexpr VarId kCubeSide = 13;  // about as many sites
constexpr std::size_t kBatch = 1024;

// A square of a two-dimensional block, or a cube of a three-dimensional one.
struct Subgrid {
  VarId cols;  // of the block
  VarId area;  // of its slices
  VarId side;
  VarId depth;
  VarId first = 0;

  explicit Subgrid(const VariableBlock& block)
      : cols(block.cols),
        area(block.range.count / std::max(block.slices, 1U)),
        side(block.slices >= kCubeSide ? kCubeSide : kSide),
        depth(block.slices >= kCubeSide ? kCubeSide : 1) {}

  [[nodiscard]] Index size() const { return side * side * depth; }
  // Whether `v` is between the subgrid's first row and its last.
  [[nodiscard]] bool spans(VarId v) const { return v - first < (depth - 1) * area + side * cols; }
  [[nodiscard]] Index site(VarId v) const {
    const VarId row = (v - first) % area / cols;
    const VarId col = (v - first) % cols;
    return spans(v) && row < side && col < side ? ((v - first) / area * side + row) * side + col
                                                : kNone;
  }
};

bool depends_on_all(const FactorGroup& group, std::size_t factor) {
  if (group.tables.multiplier(factor) == 0) return false;
  const std::span<const double> numbers = group.tables.numbers(factor);
  const Sparsity* const sparsity = group.tables.sparsity.get();
  const auto at = [&](std::size_t i) { return numbers[sparsity ? sparsity->place_of(i) : i]; };
  constexpr std::size_t kMostLookups = 1 << 14;
  const std::size_t size = sparsity ? std::min(group.tables.size, kMostLookups) : numbers.size();
  std::size_t stride = group.tables.size;
  for (const State states : group.shape) {
    stride /= states;
    bool varies = false;
    for (std::size_t i = 0; i < size && !varies; ++i) {
      varies = i / stride % states != 0 && at(i) != at(i - stride);
    }
    if (!varies) return false;
  }
  return true;
}

bool defines_helpers(const FactorGraph& graph, const FactorGroup& group) {
  return group.conditional && group.count > 0 &&
         graph.block_of(group.scope.back()[0]).role != VariableBlock::Role::declared;
}

// The part of the subgrid that no reduction can thin: it leaves out conditionals, which may be
// pruned, and every variable that is clamped or next to a zero.
class SubgridGraph {
 public:
  SubgridGraph(const FactorGraph& graph, Subgrid subgrid)
      : graph_(graph), subgrid_(subgrid), doubtful_(subgrid.size(), 0) {
    const bool skips_helpers = only_helpers_have_zeros(graph);
    for (const FactorGroup& group : graph.groups) {
      if (!skips_helpers || !defines_helpers(graph, group)) scan(group);
    }
  }

  [[nodiscard]] Hypergraph finish(State cardinality) const {
    Hypergraph result;
    for (Index s = 0; s < doubtful_.size(); ++s) result.add_variable(cardinality);
    for (Index e = 0; e < edges_.size(); ++e) {
      const auto is_doubtful = [&](Index s) { return doubtful_[s] != 0; };
      if (std::ranges::none_of(edges_[e], is_doubtful)) result.edges.add(edges_[e]);
    }
    return result;
  }

 private:
  void scan(const FactorGroup& group) {
    const bool packed = group.tables.layout == Tables::Layout::packed;
    const bool zeros = !packed && has_zeros(group.tables, 0);
    if (!packed && !zeros && (group.arity() == 1 || group.conditional)) return;
    std::vector<VarId> columns(group.arity() * kBatch);
    std::vector<VarId> scope(group.arity());
    for (std::size_t begin = 0; begin < group.count; begin += kBatch) {
      const std::size_t size = std::min(kBatch, group.count - begin);
      VarId near = 0;
      for (std::size_t c = 0; c < group.arity(); ++c) {
        const std::span<VarId> column(&columns[c * kBatch], size);
        group.scope[c].read(begin, column);
        for (const VarId v : column) near += subgrid_.spans(v) ? 1 : 0;
      }
      for (std::size_t i = 0; near > 0 && i < size; ++i) {
        for (std::size_t c = 0; c < group.arity(); ++c) scope[c] = columns[c * kBatch + i];
        add(group, begin + i, scope, zeros);
      }
    }
  }

  void add(const FactorGroup& group, std::size_t factor, std::span<const VarId> scope, bool zeros) {
    sites_.clear();
    bool clamped = false;
    for (const VarId v : scope) {
      if (const Index site = subgrid_.site(v); site != kNone) sites_.push_back(site);
      clamped = clamped || graph_.clamp_of(v) != kFree;
    }
    if (sites_.empty()) return;
    if (zeros ||
        (group.tables.layout == Tables::Layout::packed && has_zeros(group.tables, factor))) {
      for (const Index site : sites_) doubtful_[site] = 1;
    } else if (sites_.size() > 1 && !clamped && !group.conditional &&
               depends_on_all(group, factor)) {
      edges_.add(sites_);
    }
  }

  const FactorGraph& graph_;
  Subgrid subgrid_;
  Flags doubtful_;
  Lists edges_;
  std::vector<Index> sites_;
};

}  // namespace

bool only_helpers_have_zeros(const FactorGraph& graph) {
  bool has_helpers = false;
  for (const VariableBlock& block : graph.blocks) {
    if (block.role == VariableBlock::Role::declared) continue;
    has_helpers = true;
    for (VarId v = block.range.first; v < block.range.end(); ++v) {
      if (graph.clamp_of(v) != kFree) return false;
    }
  }
  return has_helpers && std::ranges::all_of(graph.groups, [&](const FactorGroup& group) {
           return defines_helpers(graph, group) || !has_zeros(group);
         });
}

bool has_subgrid(const VariableBlock& block) {
  const Subgrid subgrid(block);
  return block.range.count >= 4 * subgrid.size() && block.cardinality > 1 &&
         subgrid.cols >= subgrid.side && subgrid.area / subgrid.cols >= subgrid.side;
}

std::optional<ExactCost> find_hopeless_subgrid(const FactorGraph& graph, const VariableBlock& block,
                                               const Context& context) {
  // Along the diagonal, the middle first: parts of an image may be observed.
  for (const VarId quarter : {2, 1, 3}) {
    Subgrid subgrid(block);
    const VarId slice = (block.range.count / subgrid.area - subgrid.depth) / 4 * quarter;
    const VarId row = (subgrid.area / block.cols - subgrid.side) / 4 * quarter;
    const VarId col = (block.cols - subgrid.side) / 4 * quarter;
    subgrid.first = block.range.first + slice * subgrid.area + row * block.cols + col;
    const Hypergraph part = SubgridGraph(graph, subgrid).finish(block.cardinality);
    if (const auto cost = cost_if_hopeless(part, memory_entries(context), context)) {
      return cost_of_refusal(*cost);
    }
  }
  return std::nullopt;
}

}  // namespace sepset::exact
