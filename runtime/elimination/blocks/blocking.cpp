#include <algorithm>
#include <cmath>

#include "runtime/elimination/blocks/block.hpp"
#include "runtime/elimination/blocks/block_order.hpp"
#include "runtime/elimination/ordering/search.hpp"
#include "runtime/support/function_ref.hpp"
#include "runtime/support/memory.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset::reduced {
namespace {

// Couplings, as log odds ratios: an Ising edge has 4 J. From the first, a component is drawn whole
// if it is narrow enough, which is cheap. From the second, single changes hardly ever happen, and
// blocks are worth their cost even if they must be worked out anew in each sweep.
constexpr double kStrong = 4;
constexpr double kTight = 9;

// In cells. A component that is drawn whole is worked out once, so it may be large.
constexpr double kClosedCells = 0x1p24;
constexpr double kClosedCellsPerVariable = 32;
constexpr double kClosedBucket = 0x1p21;
constexpr double kSearchedCells = 0x1p25;
constexpr double kMostClosedRuns = 0x1p27;  // on top, for tables with runs
// Other blocks are worked out in every sweep, so their buckets share far fewer.
constexpr double kOpenCells = 0x1p17;
constexpr double kMostAnnealedRuns = 0x1p23;  // annealing draws its blocks seldom
constexpr double kLeastOpenBucket = 4;
constexpr double kMostOpenBucket = 1024;

// The largest |E(a, b) - E(a*, b) - E(a, b*) + E(a*, b*)|, where a is one variable, b the others,
// and (a*, b*) the best entry.
double coupling(const ReducedGraph& graph, std::uint32_t f) {
  const Table& table = graph.table_of(f);
  if (table.has_zeros()) return kInfinity;
  if (table.runs != nullptr) return 2 * table.highest;  // at most
  const double* energies = graph.energies_of(f);
  const std::size_t best = std::min_element(energies, energies + table.size) - energies;
  double largest = 0;
  for (const Edge& edge : graph.scope(f)) {
    const auto part = [&](std::size_t i) { return i / edge.stride % edge.states * edge.stride; };
    const std::size_t best_part = part(best);
    for (std::size_t i = 0; i < table.size; ++i) {
      const std::size_t own = part(i);
      largest = std::max(largest, std::abs(energies[i] - energies[i - own + best_part] -
                                           energies[best - best_part + own]));
    }
  }
  return largest;
}

class BlockChooser {
 public:
  BlockChooser(const ReducedGraph& graph, const Context& context)
      : graph_(graph), context_(context), couplings_(graph.tables.size(), -1.0) {
    for (std::uint32_t f = 0; f < graph.factor_count(); ++f) {
      double& known = couplings_[graph.factors[f].table];
      if (known < 0) known = coupling(graph, f);
      const Table& table = graph.table_of(f);
      if (table.runs != nullptr && table.sparse) in_runs_ += static_cast<double>(table.allowed);
    }
    result_.closed.resize(graph.variable_count());
    result_.covered.resize(graph.variable_count());
  }

  Blocking for_sampling() {
    until_stopped([&] {
      close_components();
      cover_ties(kTight, Block::Coldness::one);
    });
    return std::move(result_);
  }

  std::vector<Block> for_annealing() {
    until_stopped([&] { cover_ties(kInfinity, Block::Coldness::any); });
    return std::move(result_.blocks);
  }

 private:
  static void until_stopped(FunctionRef<void()> work) {
    try {
      work();
    } catch (const NoAnswer& error) {
      if (error.reason() != NoAnswer::Reason::stopped) throw;
    }
  }

  [[nodiscard]] bool at_least(std::uint32_t f, double strength) const {
    return graph_.factors[f].multiplier * couplings_[graph_.factors[f].table] >= strength;
  }

  // The variables, not closed, that have a factor this strong.
  [[nodiscard]] std::vector<VarId> coupled(double strength) const {
    std::vector<VarId> variables;
    for (VarId v = 0; v < graph_.variable_count(); ++v) {
      const auto strong = [&](Link link) { return at_least(link.factor, strength); };
      if (!result_.closed[v] && std::ranges::any_of(graph_.links_of(v), strong))
        variables.push_back(v);
    }
    return variables;
  }

  // Adds to `variables` all that factors this strong join them to, and marks the lot.
  std::vector<bool> spread(std::vector<VarId>& variables, double strength) const {
    std::vector<bool> marked(graph_.variable_count());
    for (const VarId v : variables) marked[v] = true;
    for (std::size_t i = 0; i < variables.size(); ++i) {
      for (const Link link : graph_.links_of(variables[i])) {
        if (!at_least(link.factor, strength)) continue;
        for (const Edge& edge : graph_.scope(link.factor)) {
          if (!marked[edge.variable]) variables.push_back(edge.variable);
          marked[edge.variable] = true;
        }
      }
    }
    return marked;
  }

  [[nodiscard]] std::vector<VarId> missing_from(std::span<const VarId> order,
                                                std::vector<VarId> members) const {
    std::vector<bool> ordered(graph_.variable_count());
    for (const VarId v : order) ordered[v] = true;
    std::erase_if(members, [&](VarId v) { return ordered[v]; });
    return members;
  }

  // How many cells there is room for. Blocks leave half of the free memory to the chains.
  [[nodiscard]] double room(std::size_t members, double bytes_per_cell) const {
    double left = memory_ / 2 - 200.0 * static_cast<double>(members);
    for (const Block& block : result_.blocks) left -= block.bytes();
    return left / bytes_per_cell;
  }

  void close_components() {
    std::vector<VarId> members = coupled(kStrong);
    spread(members, 0);
    const double total = std::min(kClosedCells + std::min(6 * in_runs_, kMostClosedRuns) +
                                      kClosedCellsPerVariable * static_cast<double>(members.size()),
                                  room(members.size(), 24));
    if (members.empty() || total <= 0) return;
    std::vector<VarId> order =
        order_block(graph_, members, {.bucket = kClosedBucket, .total = total}, context_);
    std::vector<VarId> unfinished = missing_from(order, members);
    const std::vector<bool> open = spread(unfinished, 0);
    std::erase_if(order, [&](VarId v) { return open[v]; });
    close(order);
    if (!unfinished.empty()) close_by_search(open);
  }

  void close(std::span<const VarId> order) {
    if (!order.empty()) result_.blocks.emplace_back(graph_, order, Block::Coldness::one, context_);
    for (const VarId v : order) result_.closed[v] = result_.covered[v] = true;
  }

  // Where the greedy order was too wide, the exact engines' search often finds one that is not.
  void close_by_search(const std::vector<bool>& open) {
    // These keep the searches short next to the sampling.
    constexpr std::size_t kMostVariables = 5000;
    constexpr int kMostSearches = 16;
    constexpr double kSearchWork = 1e8;
    const Traversal traversal = traverse(graph_);
    const auto is_root = [&](VarId v) { return traversal.parent[v] == kNone; };
    std::vector<std::uint32_t> place(graph_.variable_count());
    double left = kSearchedCells;
    int tries = kMostSearches;
    for (auto next = traversal.order.begin(); next != traversal.order.end() && tries > 0;) {
      const std::span component(next, std::find_if(next + 1, traversal.order.end(), is_root));
      next += std::ssize(component);
      left = std::min(left, room(component.size(), 32));
      if (!open[component[0]] || component.size() > kMostVariables || left < 1) continue;
      --tries;
      std::vector<Index> factors;
      for (Index i = 0; i < component.size(); ++i) {
        place[component[i]] = i;
        for (const Link link : graph_.links_of(component[i])) {
          if (link.edge == graph_.factors[link.factor].first_edge) factors.push_back(link.factor);
        }
      }
      const exact::Hypergraph shape = hypergraph_of(graph_, component, place, factors);
      exact::OrderSearch search(shape, left, context_);
      search.improve(kSearchWork, false);
      const exact::Buckets& best = search.best();
      if (!best.cost.complete || best.cost.entries > left) continue;
      left -= best.cost.entries;
      std::vector<VarId> order = best.order;
      for (VarId& v : order) v = component[v];
      close(order);
    }
  }

  // Each block leaves out other variables, so that a tie that one of them cuts, another holds.
  void cover_ties(double strength, Block::Coldness coldness) {
    std::vector<VarId> members = coupled(strength);
    if (members.empty()) return;
    const auto count = static_cast<double>(members.size());
    const double bucket = std::clamp(kOpenCells / count, kLeastOpenBucket, kMostOpenBucket);
    constexpr double kManyTied = 10'000;  // each round adds a block to every sweep
    constexpr int kLeftOutBefore = 10;    // outweighs the degree and the noise
    const int rounds = count < kManyTied ? 6 : 3;
    const bool long_runs =
        in_runs_ <= (coldness == Block::Coldness::any ? kMostAnnealedRuns : kOpenCells);
    std::vector<float> dispensable(graph_.variable_count());
    std::vector<int> left_out(graph_.variable_count());
    Random random(kDefaultSeed);
    for (int round = 0; round < rounds && !members.empty(); ++round) {
      for (const VarId v : members) {
        const auto degree = static_cast<double>(graph_.links_of(v).size());
        dispensable[v] = std::log(degree) + random.uniform() - kLeftOutBefore * left_out[v];
      }
      const double total = room(members.size(), 64);
      if (total <= 0) return;
      std::vector<VarId> order =
          order_block(graph_, members, {bucket, total, dispensable, long_runs}, context_);
      std::vector<VarId> cut = missing_from(order, members);
      for (const VarId v : cut) ++left_out[v];
      const std::vector<bool> open = spread(cut, strength);
      if (!holds_a_tie(order)) return;
      result_.blocks.emplace_back(graph_, order, coldness, context_);
      for (const VarId v : members) result_.covered[v] = !open[v];
      members = std::move(cut);
    }
  }

  [[nodiscard]] bool holds_a_tie(std::span<const VarId> order) const {
    std::vector<bool> inside(graph_.variable_count());
    bool found = false;
    for (const VarId v : order) {
      graph_.for_each_neighbour(v, [&](VarId u) { found = found || inside[u]; });
      inside[v] = true;
    }
    return found;
  }

  const ReducedGraph& graph_;
  const Context& context_;
  double memory_ = memory_left(context_);
  std::vector<double> couplings_;  // per table
  double in_runs_ = 0;             // the allowed entries of all factors with runs
  Blocking result_;
};

}  // namespace

Blocking choose_blocks(const ReducedGraph& graph, const Context& context) {
  return BlockChooser(graph, context).for_sampling();
}

std::vector<Block> choose_annealing_blocks(const ReducedGraph& graph, const Context& context) {
  if (!graph.has_zeros) return {};
  return BlockChooser(graph, context).for_annealing();
}

}  // namespace sepset::reduced
