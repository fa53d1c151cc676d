#include "runtime/reduced_graph/moves.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <functional>
#include <numeric>

#include "runtime/recognition/interaction.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset::reduced {
namespace {

// A state drawn with weight exp(-coldness * energy), for u uniform in [0, 1). Spoils `energies`.
template <class Count>
State draw(double* energies, Count states, double coldness, double u) {
  if (states == 2) {
    const double gap =
        std::clamp(coldness * (energies[1] - energies[0]), -kLargestExponent, kLargestExponent);
    const bool second = (1 - u) * (1 + std::exp(gap)) <= 1;
    return second && energies[1] < kInfinity ? 1 : 0;
  }
  double lowest = energies[0];
  for (State k = 1; k < states; ++k) lowest = std::min(lowest, energies[k]);
  double total = 0;
  for (State k = 0; k < states; ++k) {
    const double gap = coldness * (energies[k] - lowest);
    if (gap < kNegligibleGap) total += std::exp(-gap);
    energies[k] = total;
  }
  State state = 0;
  for (State k = 0; k + 1 < states; ++k) state += energies[k] <= u * total ? 1 : 0;
  return state;
}

// Whether a table with runs allows at most one state of axis `at`, given the others. Of two
// parallel runs that break this, one starts beside the other, so the longest band is not walked.
bool runs_determine(const Table& table, const double* energies, std::size_t at) {
  const Sparsity& sparsity = table.runs->sparsity();
  const auto length_of = [](const Sparsity::Band& band) {
    return std::reduce(band.lengths.begin(), band.lengths.end(), std::size_t{0});
  };
  const auto longest = std::ranges::max_element(sparsity.bands(), {}, length_of);
  std::vector<State> x;
  for (const Sparsity::Band& band : sparsity.bands()) {
    const bool starts_only = &band == &*longest && table.allowed == sparsity.listed();
    for (std::size_t r = 0; r < band.runs(); ++r) {
      x.assign(band.start(r).begin(), band.start(r).end());
      for (State k = 0; k < (starts_only ? 1 : band.lengths[r]); ++k) {
        int allowed = 0;
        table.runs->for_each_along(at, x.data(), [&](State, std::size_t place) {
          allowed += energies[place] < kInfinity ? 1 : 0;
        });
        if (allowed > 1) return false;
        for (std::size_t c = 0; c < x.size(); ++c) x[c] += band.steps[c];
      }
    }
  }
  return true;
}

// The one state that a link's factor allows its variable, given the others; or kFree.
State following_state(const ReducedGraph& graph, Link link, const State* x) {
  const Edge& edge = graph.edges[link.edge];
  const double* row = graph.energies_of(link.factor);
  if (const RunIndex* runs = graph.table_of(link.factor).runs) {
    State found = kFree;
    runs->for_each_along(
        graph.axis_of(link), graph.point(link.factor, x).data(),
        [&](State s, std::size_t place) { found = row[place] < kInfinity ? s : found; });
    return found;
  }
  const State old = x[edge.variable];
  row += graph.entry(link.factor, x) - std::size_t{edge.stride} * old;
  const auto allowed = [&](State s) {
    return s >= 0 && s < edge.states && row[std::size_t{edge.stride} * s] < kInfinity;
  };
  // Outwards from the old state, since a running total moves little.
  State step = 0;
  while (step < edge.states && !allowed(old + step) && !allowed(old - step)) ++step;
  if (step == edge.states) return kFree;
  return allowed(old + step) ? old + step : old - step;
}

// The states [first, end) outside of which v's tables with runs forbid it, given the others.
std::pair<State, State> window_of(const ReducedGraph& graph, VarId v, const State* x) {
  std::pair<State, State> window{0, graph.states(v)};
  for (const Link link : graph.links_of(v)) {
    const Table& table = graph.table_of(link.factor);
    if (table.runs == nullptr || !table.sparse) continue;
    const auto [first, end] =
        table.runs->window(graph.axis_of(link), graph.point(link.factor, x).data());
    window = {std::max(window.first, first), std::min(window.second, end)};
  }
  return window;
}

void resample_in_windows(const ReducedGraph& graph, std::span<const VarId> sites,
                         std::span<State> x, Random random, double coldness) {
  Buffer<double> energies(graph.most_states);
  for (const VarId v : sites) {
    const auto [first, end] = window_of(graph, v, x.data());
    if (end - first < 2) continue;
    site_energies(graph, v, end - first, x.data(), energies.data(), first);
    x[v] = first + draw(energies.data(), end - first, coldness, random.uniform_at(v));
  }
}

// A bit for each place of f's scope that the other places determine.
std::uint32_t determined_places(const ReducedGraph& graph, std::uint32_t f) {
  const Table& table = graph.table_of(f);
  const std::span<const Edge> scope = graph.scope(f);
  const double* energies = graph.energies_of(f);
  std::uint32_t places = 0;
  // A conditional says which way it runs, as a symmetric table like xor's cannot.
  for (std::size_t c = table.conditional ? scope.size() - 1 : 0; c < scope.size(); ++c) {
    const std::size_t stride = scope[c].stride;
    const std::size_t span = stride * scope[c].states;
    bool unique = table.allowed <= table.entries() / scope[c].states;
    if (table.runs != nullptr) {
      if (unique && runs_determine(table, energies, c)) places |= 1U << c;
      continue;
    }
    for (std::size_t outer = 0; unique && outer < table.size; outer += span) {
      for (std::size_t first = outer; unique && first < outer + stride; ++first) {
        int allowed = 0;
        for (std::size_t i = 0; i < span; i += stride) allowed += energies[first + i] < kInfinity;
        unique = allowed <= 1;
      }
    }
    if (unique) places |= 1U << c;
  }
  return places;
}

}  // namespace

void to_probabilities(std::span<double> energies) {
  constexpr double kUnderflow = 708;  // beyond it exp() is subnormal, slow, and raises the flag
  const double lowest = energies[least_state(energies)];
  double total = 0;
  for (double& value : energies) {
    value = value - lowest < kUnderflow ? std::exp(lowest - value) : 0;
    total += value;
  }
  for (double& value : energies) value /= total;
}

ColourClasses::ColourClasses(const ReducedGraph& graph, std::span<const VarId> variables)
    : grain_(graph.sweep_grain()) {
  std::vector<std::uint32_t> colour(graph.variable_count(), kNone);
  std::vector<VarId> taken_near;  // per colour, the last variable with a neighbour of it
  for (const VarId v : variables) {
    graph.for_each_neighbour(v, [&](VarId u) {
      if (colour[u] != kNone) taken_near[colour[u]] = v;
    });
    colour[v] = 0;
    while (colour[v] < taken_near.size() && taken_near[colour[v]] == v) ++colour[v];
    if (colour[v] == taken_near.size()) taken_near.push_back(kNone);
  }
  classes_ = Lists(taken_near.size(), [&](auto add) {
    for (const VarId v : variables) add(colour[v], v);
  });
}

void ColourClasses::sweep(const Context& context,
                          FunctionRef<void(std::span<const VarId>)> visit) const {
  if (classes_.total() <= grain_) return visit(variables());
  for (Index c = 0; c < classes_.size(); ++c) {
    parallel_for(context, classes_[c].size(), grain_, [&](std::size_t begin, std::size_t end) {
      if (!context.should_stop()) visit(classes_[c].subspan(begin, end - begin));
    });
  }
}

Moves::Moves(const ReducedGraph& graph, const std::vector<bool>& skipped)
    : graph_(graph), sites_(graph, classify(skipped)) {
  if (graph.has_sums && roots_.size() > 1) find_teams();
}

std::vector<VarId> Moves::classify(const std::vector<bool>& skipped) {
  if (graph_.has_zeros) find_rules();
  std::vector<VarId> sites;
  for (VarId v = 0; v < graph_.variable_count(); ++v) {
    if (determined(v) || (!skipped.empty() && skipped[v])) continue;
    const auto is_rule = [&](Link link) { return rule_of_factor_[link.factor] != kNone; };
    if (!rules_.empty() && std::ranges::any_of(graph_.links_of(v), is_rule)) {
      roots_.push_back(v);
    } else if (std::ranges::count(graph_.unary_of(v), kInfinity) + 1 < graph_.states(v)) {
      sites.push_back(v);
    }
  }
  return sites;
}

// Settles the variables one by one. A factor with one unsettled variable left, which it determines,
// becomes that variable's rule, so the rules form no cycle. When none is ready, a variable is
// settled without a rule: first those that no table determines.
void Moves::find_rules() {
  const VarId count = graph_.variable_count();
  rank_.assign(count, kNone);
  rule_of_factor_.assign(graph_.factor_count(), kNone);
  std::vector<std::optional<std::uint32_t>> places(graph_.tables.size());
  std::vector<std::uint8_t> unsettled(graph_.factor_count());
  std::vector<bool> determinable(count);
  for (std::uint32_t f = 0; f < graph_.factor_count(); ++f) {
    std::optional<std::uint32_t>& bits = places[graph_.factors[f].table];
    if (!bits) bits = determined_places(graph_, f);
    const std::span<const Edge> scope = graph_.scope(f);
    unsettled[f] = scope.size();
    for (std::size_t c = 0; c < scope.size(); ++c) {
      if ((*bits >> c & 1) != 0) determinable[scope[c].variable] = true;
    }
  }

  std::vector<bool> settled(count);
  std::vector<std::uint32_t> ready;
  const auto settle = [&](VarId v) {
    settled[v] = true;
    for (const Link link : graph_.links_of(v)) {
      if (--unsettled[link.factor] == 1) ready.push_back(link.factor);
    }
  };
  for (const bool second_round : {false, true}) {
    for (VarId v = 0; v < count; ++v) {
      if (settled[v] || determinable[v] != second_round) continue;
      settle(v);
      while (!ready.empty()) {
        const std::uint32_t f = ready.back();
        ready.pop_back();
        const std::span<const Edge> scope = graph_.scope(f);
        for (std::uint32_t c = 0; c < scope.size(); ++c) {
          const VarId u = scope[c].variable;
          if (settled[u] || (*places[graph_.factors[f].table] >> c & 1) == 0) continue;
          rank_[u] = rule_of_factor_[f] = rules_.size();
          rules_.push_back({u, {f, graph_.factors[f].first_edge + c}});
          settle(u);
        }
      }
    }
  }
}

bool Moves::move_root(VarId root, State state, std::span<State> x, Scratch& scratch) const {
  return move(std::array{Setting{root, state}}, x, scratch);
}

bool Moves::move(std::span<const Setting> settings, std::span<State> x, Scratch& scratch) const {
  constexpr double kWorkPerLink = 70;  // to follow it, and to weigh its factor before and after
  std::vector<std::uint32_t>& pending = scratch.pending;
  pending.clear();
  scratch.changes.clear();
  const auto set = [&](VarId v, State to) {
    if (x[v] == to) return;
    scratch.changes.push_back({v, x[v]});
    x[v] = to;
    scratch.work += kWorkPerLink * static_cast<double>(graph_.links_of(v).size());
    for (const Link link : graph_.links_of(v)) {
      const std::uint32_t rule = rule_of_factor_[link.factor];
      if (rule == kNone || rule == rank_[v]) continue;
      pending.push_back(rule);
      std::push_heap(pending.begin(), pending.end(), std::greater<>());
    }
  };
  for (const auto [root, state] : settings) set(root, state);
  while (!pending.empty()) {
    std::pop_heap(pending.begin(), pending.end(), std::greater<>());
    const auto [v, link] = rules_[pending.back()];
    pending.pop_back();
    const State state = following_state(graph_, link, x.data());
    if (state == kFree) return false;
    set(v, state);
  }
  return true;
}

double Moves::weigh(std::span<const Setting> settings, std::span<State> x, Scratch& scratch) const {
  const auto energy = [&] {
    double total = 0;
    for (const auto [v, old_state] : scratch.changes) total += graph_.unary_of(v)[x[v]];
    for (const std::uint32_t f : scratch.touched) total += graph_.factor_energy(f, x.data());
    return total;
  };
  double after = kInfinity;
  if (move(settings, x, scratch)) {
    std::vector<std::uint32_t>& touched = scratch.touched;
    touched.clear();
    for (const auto [v, old_state] : scratch.changes) {
      for (const Link link : graph_.links_of(v)) {
        // A rule holds before and after, so one without weights adds nothing.
        if (rule_of_factor_[link.factor] == kNone || graph_.table_of(link.factor).highest > 0)
          touched.push_back(link.factor);
      }
    }
    std::ranges::sort(touched);
    touched.erase(std::unique(touched.begin(), touched.end()), touched.end());
    after = energy();
  }
  for (const auto [v, old_state] : scratch.changes) x[v] = old_state;
  if (after == kInfinity) return after;
  const double change = after - energy();
  return std::abs(change) > kRoundingError * after ? change : 0;
}

void Moves::weigh_root(VarId root, std::span<State> x, Scratch& scratch) const {
  scratch.energies.assign(graph_.states(root), kInfinity);
  scratch.energies[x[root]] = 0;
  for (State k = 0; k < graph_.states(root); ++k) {
    if (k == x[root] || graph_.unary_of(root)[k] == kInfinity) continue;
    scratch.energies[k] = weigh(std::array{Setting{root, k}}, x, scratch);
  }
}

void Moves::resample(std::span<State> x, Random random, double coldness, Scratch& scratch,
                     const Context& context) const {
  sites_.sweep(context, [&](std::span<const VarId> part) {
    if (!graph_.indexes.empty()) return resample_in_windows(graph_, part, x, random, coldness);
    Buffer<double> many(graph_.most_states > 4 ? graph_.most_states : 0);
    for (const VarId v : part) {
      with_states(graph_.states(v), [&](auto states) {
        std::array<double, 4> few;
        double* energies = states > 4 ? many.data() : few.data();
        site_energies<false>(graph_, v, states, x.data(), energies);
        x[v] = draw(energies, states, coldness, random.uniform_at(v));
      });
    }
  });
  for (std::size_t i = 0; i < roots_.size(); ++i) {
    if (i % 256 == 255 && context.should_stop()) return;
    const VarId v = roots_[i];
    weigh_root(v, x, scratch);
    const State state =
        draw(scratch.energies.data(), graph_.states(v), coldness, random.uniform_at(v));
    move_root(v, state, x, scratch);
  }
  resample_transfers(x, random.keyed(graph_.variable_count()), coldness, scratch, context);
}

bool descend(const ReducedGraph& graph, const Moves& moves, std::span<State> x,
             const Context& context) {
  // A variable is looked at again only once a neighbour has changed.
  enum Status : std::uint8_t { kNotASite, kResting, kQueued };
  std::vector<Status> status(x.size(), kNotASite);
  for (const VarId v : moves.sites()) status[v] = kQueued;
  std::deque<VarId> queue(moves.sites().begin(), moves.sites().end());
  const auto wake = [&](VarId u) {
    if (status[u] != kResting) return;
    status[u] = kQueued;
    queue.push_back(u);
  };

  Moves::Scratch scratch;
  const auto wake_near_changes = [&] {
    for (const auto [v, old_state] : scratch.changes) graph.for_each_neighbour(v, wake);
  };
  Buffer<double> energies(graph.most_states);
  std::size_t steps = 0;
  for (bool moved = true; moved;) {
    for (; !queue.empty(); queue.pop_front()) {
      if (++steps % 1024 == 0 && context.should_stop()) return false;
      const VarId v = queue.front();
      status[v] = kResting;
      with_states(graph.states(v),
                  [&](auto states) { site_energies(graph, v, states, x.data(), energies.data()); });
      const State best = least_state(std::span(energies).first(graph.states(v)));
      // A gain within rounding could be undone by the next, for ever.
      if (energies[best] >= energies[x[v]] * (1 - kRoundingError)) continue;
      x[v] = best;
      graph.for_each_neighbour(v, wake);
    }
    moved = false;
    for (const VarId root : moves.roots()) {
      if (++steps % 64 == 0 && context.should_stop()) return false;
      moves.weigh_root(root, x, scratch);
      const State best = least_state(scratch.energies);
      if (scratch.energies[best] == 0) continue;
      moves.move_root(root, best, x, scratch);
      wake_near_changes();
      moved = true;
    }
    if (moved || !graph.has_sums) continue;
    moved = moves.descend_transfers(x, scratch, wake_near_changes, context);
    if (context.should_stop()) return false;
  }
  return true;
}

}  // namespace sepset::reduced
