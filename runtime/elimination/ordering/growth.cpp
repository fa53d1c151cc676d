#include "runtime/elimination/ordering/growth.hpp"

#include <cmath>
#include <unordered_set>

#include "runtime/support/indexed_heap.hpp"
#include "runtime/support/random.hpp"

namespace sepset::exact {
namespace {

class GrowthOrder {
 public:
  GrowthOrder(const Hypergraph& graph, bool leaves_first)
      : graph_(graph),
        leaves_first_(leaves_first),
        states_(graph.cardinality),
        tables_of_(graph.size()),
        degree_(graph.size(), 0),
        seen_(graph.size(), 0),
        gone_(graph.size(), false),
        heap_(graph.size()) {
    for (Index e = 0; e < graph.edges.size(); ++e) add_table(graph.edges[e], graph.density_of(e));
    given_ = scopes_.size();
    for (Index v = 0; leaves_first && v < graph.size(); ++v) {
      if (degree_[v] > kSharedBy) states_[v] = 1;
    }
  }

  std::vector<Index> run(double bound, const Context& context) {
    for (Index v = 0; v < graph_.size(); ++v) heap_.set(v, score(v));
    std::vector<Index> order;
    for (std::size_t steps = 0; !heap_.empty(); ++steps) {
      if (steps % 4096 == 0) context.throw_if_stopped();
      const Index v = heap_.pop();
      if (gone_[v]) continue;
      find_clique(v);
      if (size_of(staying_) > bound) return {};
      for (const Index u : leaving_) gone_[u] = true;
      order.insert(order.end(), leaving_.begin(), leaving_.end());
      for (const Index t : used_) {
        tables_[t].live = false;
        for (const Index u : scopes_[t]) --degree_[u];
      }
      const std::vector<Index> separator = staying_;
      add_table(separator, 1);
      for (const Index u : separator) heap_.set(u, score(u));
    }
    return order;
  }

 private:
  static constexpr Index kHub = 32;  // tables: a variable with more waits, unscored
  static constexpr Index kSharedBy = 12;

  struct Table {
    double density;
    std::size_t seen = 0;
    bool live = true;
  };

  [[nodiscard]] double size_of(std::span<const Index> scope) const {
    double size = 1;
    for (const Index v : scope) size *= states_[v];
    return size;
  }

  [[nodiscard]] std::ptrdiff_t counted_in(std::span<const Index> scope) const {
    return std::ranges::count_if(scope, [&](Index v) { return states_[v] > 1; });
  }

  // A table dies only with one of its variables, so a known scope is still there.
  void add_table(std::span<const Index> scope, double density) {
    if (scope.size() < 2) return;
    std::uint64_t hash = 0;
    for (const Index v : scope) hash += mix_bits(v + 1);
    if (density == 1 && !known_.insert(hash).second) return;
    for (const Index v : scope) {
      tables_of_[v].push_back(scopes_.size());
      ++degree_[v];
    }
    scopes_.add(scope);
    tables_.push_back({density});
  }

  const std::vector<Index>& live_tables(Index v) {
    std::erase_if(tables_of_[v], [&](Index t) { return !tables_[t].live; });
    return tables_of_[v];
  }

  // Sets the clique's variables that leave, v first, and those that stay, and the tables used up.
  void find_clique(Index v) {
    seen_[v] = ++stamp_;
    leaving_.assign(1, v);
    staying_.clear();
    for (const Index t : live_tables(v)) {
      for (const Index u : scopes_[t]) {
        if (std::exchange(seen_[u], stamp_) != stamp_) staying_.push_back(u);
      }
    }
    const auto inside = [&](Index t) {
      return std::ranges::all_of(scopes_[t], [&](Index u) { return seen_[u] == stamp_; });
    };
    std::erase_if(staying_, [&](Index u) {
      const bool leaves = graph_.stage[u] == graph_.stage[v] && degree_[u] <= kHub &&
                          std::ranges::all_of(live_tables(u), inside);
      if (leaves) leaving_.push_back(u);
      return leaves;
    });
    used_.clear();
    for (const Index u : leaving_) {
      for (const Index t : tables_of_[u]) {
        if (std::exchange(tables_[t].seen, stamp_) != stamp_) used_.push_back(t);
      }
    }
  }

  double score(Index v) {
    constexpr double kAboveAnyLog = 1e4;
    constexpr double kCliqueShare = 1.0 / 32;  // a clique is passed through, but a message stays
    constexpr double kAgainstMerging = 1e4;
    const double wait = graph_.stage[v] == Stage::first ? 0 : 2 * kAboveAnyLog;
    if (degree_[v] > kHub || states_[v] == 1) return wait + kAboveAnyLog + std::log1p(degree_[v]);
    find_clique(v);
    double before = graph_.cardinality[v];
    double after = size_of(staying_);
    double density = 1;
    double swept = 0;  // the sparsest table; the others have to be written out
    double written = 0;
    std::size_t wide = 0;
    for (const Index t : used_) {
      wide += t < given_ && counted_in(scopes_[t]) > 2 ? 1 : 0;
      const double size = size_of(scopes_[t]);
      before += size * tables_[t].density;
      if (tables_[t].density == 1) continue;
      const bool sparsest = tables_[t].density < density;
      written += sparsest ? std::exchange(swept, size) : size;
      density = std::min(density, tables_[t].density);
    }
    after += kCliqueShare * density * after * size_of(leaving_) + written;
    if (leaves_first_ && wide > 1) after *= kAgainstMerging;
    return wait + std::min(kAboveAnyLog, std::log(after / before));
  }

  const Hypergraph& graph_;
  bool leaves_first_;
  std::vector<State> states_;  // 1 for a hub that costs nothing
  Index given_ = 0;            // tables; the later ones are messages
  Lists scopes_;
  std::vector<Table> tables_;
  std::unordered_set<std::uint64_t> known_;
  std::vector<std::vector<Index>> tables_of_;
  std::vector<Index> degree_;
  std::vector<std::size_t> seen_;
  std::size_t stamp_ = 0;
  std::vector<bool> gone_;
  IndexedHeap<double, LowestFirst> heap_;
  std::vector<Index> leaving_;
  std::vector<Index> staying_;
  std::vector<Index> used_;
};

}  // namespace

std::vector<Index> order_by_growth(const Hypergraph& graph, bool leaves_first, double bound,
                                   const Context& context) {
  return GrowthOrder(graph, leaves_first).run(bound, context);
}

}  // namespace sepset::exact
