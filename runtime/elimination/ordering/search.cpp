#include "runtime/elimination/ordering/search.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/elimination/ordering/growth.hpp"
#include "runtime/elimination/ordering/revision.hpp"
#include "runtime/elimination/ordering/rotations.hpp"
#include "runtime/support/memory.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset::exact {
namespace {

// Of search, for each entry of the best order: in all, and since it last gained much.
constexpr double kWorkPerEntry = 0.5;
constexpr double kPatience = 0.12;
constexpr double kNotableGain = 0.95;
constexpr double kWithinReach = 16;  // this factor over the limit still gets a full search
constexpr double kBeyondASweep = 256;
constexpr double kOutOfReach = 1 << 20;  // no search closes this factor over the limit

// The graph on the `size` variables nearest to the middle one, or on its component if smaller.
Hypergraph ball_of(const Hypergraph& graph, std::size_t size) {
  const Lists edges_of = graph.edges.inverse(graph.size());
  Hypergraph ball;
  std::vector<Index> members;
  std::vector<Index> local(graph.size(), kNone);
  const auto admit = [&](Index v) {
    if (local[v] != kNone || members.size() == size) return;
    local[v] = ball.add_variable(graph.cardinality[v], graph.stage[v]);
    members.push_back(v);
  };
  admit(graph.size() / 2);
  std::vector<bool> taken(graph.edges.size(), false);
  for (std::size_t next = 0; next < members.size();) {
    for (const Index e : edges_of[members[next++]]) {
      if (taken[e]) continue;
      taken[e] = true;
      for (const Index v : graph.edges[e]) admit(v);
      ball.add_edge(graph.edges[e], local);
      ball.set_density(graph.density_of(e));
    }
  }
  return ball;
}

}  // namespace

std::vector<Index> sweep_order(const Hypergraph& graph) {
  const Lists edges_of = graph.edges.inverse(graph.size());
  std::vector<std::uint8_t> passes(graph.size(), 0);
  std::vector<Index> order;
  order.reserve(graph.size());
  const auto search_from = [&](Index start) {
    const std::uint8_t pass = ++passes[start];
    order.push_back(start);
    for (std::size_t next = order.size() - 1; next < order.size(); ++next) {
      for (const Index e : edges_of[order[next]]) {
        for (const Index u : graph.edges[e]) {
          if (std::exchange(passes[u], pass) != pass) order.push_back(u);
        }
      }
    }
  };
  for (Index v = 0; v < graph.size(); ++v) {
    if (passes[v] != 0) continue;
    const std::size_t done = order.size();
    search_from(v);
    const Index far = order.back();
    order.resize(done);
    search_from(far);
  }
  std::ranges::reverse(order);
  return order;
}

OrderSearch::OrderSearch(const Hypergraph& graph, double limit, const Context& context)
    : graph_(graph), limit_(limit), context_(context) {
  // A greedy pass meets the hard part of a large graph last, and a small part may show it sooner.
  constexpr Index kSmallestBall = 8192;
  constexpr double kNearlyATree = 1.25;  // links per variable; a tree has 1
  const bool many_loops = graph.edges.total() > graph.edges.size() + kNearlyATree * graph.size();
  for (std::size_t size = kSmallestBall; many_loops && 4 * size <= graph.size(); size *= 32) {
    if (const auto cost = cost_if_hopeless(ball_of(graph, size), limit, context)) {
      best_.cost = *cost;
      settled_ = true;
      return;
    }
  }
  for (const bool leaves_first : {true, false}) {
    if (graph.densities.empty()) break;
    std::vector<Index> order = order_by_growth(graph, leaves_first, kOutOfReach * bound(), context);
    if (!order.empty()) offer(std::move(order));
  }
  try_greedy({.rule = Heuristic::Rule::weighted_fill});
}

std::optional<OrderCost> cost_if_hopeless(const Hypergraph& part, double limit,
                                          const Context& context) {
  constexpr double kMargin = 4096;
  constexpr double kBriefSearch = 1e7;
  OrderSearch search(part, limit, context);
  search.improve(kBriefSearch);
  OrderCost cost = search.best().cost;
  if (cost.entries <= kMargin * limit) return std::nullopt;
  cost.complete = false;
  return cost;
}

double OrderSearch::bound() const {
  return best_.cost.complete ? best_.cost.entries : limit_ * kOutOfReach;
}

// Past the limit, the further the less: the search is then likely to be in vain.
double OrderSearch::budget(double most_work) const {
  const double entries = best_.cost.entries;
  const double most = std::min(most_work, kWorkPerEntry * entries);
  return entries <= kWithinReach * limit_ ? most
                                          : most * std::sqrt(kWithinReach * limit_ / entries);
}

void OrderSearch::improve(double most_work, bool annealed) {
  if (settled_) return;
  const double pass = work_;
  const auto affordable = [&](double work) { return work_ + work < budget(most_work); };
  if (affordable(pass)) try_greedy({.rule = Heuristic::Rule::fill});
  if (affordable(pass)) try_greedy({.rule = Heuristic::Rule::weight});
  const OrderCost greedy = best_.cost;
  if (affordable(4 * pass) || greedy.entries > limit_) offer(sweep_order(graph_));
  // Where a sweep wins, as on a grid, it is near the best.
  const bool in_vain = best_.cost.beats(greedy) && best_.cost.entries > kBeyondASweep * limit_;
  if (annealed && !in_vain) anneal(most_work);
  double to_beat = kInfinity;
  double gained_at = 0;
  while (best_.cost.complete && affordable(0)) {
    if (best_.cost.entries < to_beat) {
      to_beat = kNotableGain * best_.cost.entries;
      gained_at = work_;
    }
    if (work_ - gained_at > kPatience * best_.cost.entries) break;
    context_.throw_if_stopped();
    revise_regions();
  }
}

// Each round is longer than the last. Annealing can gain a factor of 10,000, so it is tried far
// past the limit, but there it has to keep gaining.
void OrderSearch::anneal(double most_work) {
  constexpr double kWorthSecondTry = 1e9;
  constexpr double kClosesGaps = 1 << 12;
  constexpr double kBytesPerWork = 12;
  if (!best_.cost.complete || kPatience * best_.cost.entries < 1e5) return;
  if (std::ranges::count(graph_.stage, Stage::first) < std::ssize(graph_.stage)) return;
  const double sweep_work = 1 + sweep_work_of_annealing(graph_, best_);
  if (kBytesPerWork * sweep_work > memory_left(context_) / 2) return;
  int failures = 0;
  for (std::size_t sweeps = 400;; sweeps *= 3) {
    const double before = best_.cost.entries;
    const double work = sweep_work * static_cast<double>(sweeps);
    if (work > kPatience * before || work_ + work > most_work) return;
    work_ += work;
    offer(anneal_order(graph_, best_, sweeps, Random(sweeps), context_));
    const double needed = before > kClosesGaps * limit_ ? 0.25 : 0.8;
    failures = best_.cost.entries < needed * before ? 0 : failures + 1;
    if (failures > (before > kWorthSecondTry ? 1 : 0)) return;
  }
}

void OrderSearch::try_greedy(const Heuristic& heuristic) {
  // A greedy pass counts every table as dense.
  const bool sparse = !graph_.densities.empty();
  GreedyOrder found =
      order_greedily(graph_, heuristic, (sparse ? kOutOfReach : 1) * bound(), context_);
  work_ += found.work;
  if (sparse ? found.cost.complete : found.cost.beats(best_.cost)) {
    settled_ = !found.fills;
    offer(std::move(found.order));
  } else if (best_.cost.entries == 0) {
    best_.cost = found.cost;
  }
}

void OrderSearch::offer(std::vector<Index> order) {
  const auto early = [&](Index v) { return graph_.stage[v] == Stage::first; };
  if (!std::ranges::is_partitioned(order, early)) std::ranges::stable_partition(order, early);
  Buckets buckets = make_buckets(graph_, std::move(order), bound());
  work_ += 20.0 * graph_.size() +
           4.0 * static_cast<double>(graph_.edges.total() + buckets.separators.total());
  if (buckets.cost.beats(best_.cost)) {
    best_ = std::move(buckets);
  } else if (!best_.cost.complete && best_.cost.entries == 0) {
    best_.cost = buckets.cost;
  }
}

// Few revisions gain, so where the stakes repay threads, several are tried on the same order.
void OrderSearch::revise_regions() {
  constexpr double kThreadedFrom = 1 << 23;
  std::vector<Revision> tried(best_.cost.entries < kThreadedFrom ? 1 : 6);
  parallel_for(context_, tried.size(), 1, [&](std::size_t i, std::size_t /*end*/) {
    tried[i] = revise_region(graph_, best_, Random(revisions_ + i), context_);
  });
  revisions_ += tried.size();
  for (const Revision& revision : tried) work_ += revision.work;
  std::vector<Index> order = apply_revisions(best_, std::move(tried));
  if (!order.empty()) offer(std::move(order));
}

}  // namespace sepset::exact
