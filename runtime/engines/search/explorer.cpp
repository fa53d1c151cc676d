#include "runtime/engines/search/explorer.hpp"

#include "runtime/engines/local_search/anneal.hpp"
#include "runtime/reduced_graph/feasible.hpp"
#include "runtime/reduced_graph/moves.hpp"

namespace sepset::search {

Explorer::Explorer(const ReducedGraph& graph, Incumbent& best, const Request& request, Meter& meter)
    : graph_(graph),
      best_(best),
      request_(request),
      meter_(meter),
      random_(request.random.keyed(0)),
      blocks_(graph, request.random.keyed(1), meter) {}

// `most` is the size of the neighbourhood that has everything.
void Explorer::search_within(Restriction& restriction, Reach& reach, double most) {
  constexpr double kGrowth = 1.15;
  const double start = meter_.spent;
  Subproblem part = restriction.finish(best_.states);
  // The longer nothing is gained, the more each one may take.
  const double work = (meter_.spent - start) * (10 + reach.idle / most);
  const double before = part.graph.energy(part.states);
  const Request request{Request::Methods::exact, std::min(request_.limit, meter_.spent + work),
                        best_.unit};
  const bool solved = minimize(part.graph, part.states, request, meter_) == 0;
  reach.idle += reach.size;
  reach.size = std::min(std::max(solved ? reach.size * kGrowth : reach.size / kGrowth, 4.0), most);
  if (part.graph.energy(part.states) >= before) return;
  States x = best_.states;
  part.lift.apply(part.states, x);
  const Candidate next(graph_, std::move(x));
  meter_.spent += pass_work(graph_);
  if (next.beats(best_)) reach.idle /= 2;
  best_.offer(next);
}

// Any variable, or as often one of a term that the incumbent pays dearly.
VarId Explorer::choose_centre() {
  constexpr int kMostTries = 64;
  VarId centre = random_.below(graph_.variable_count());
  double dearest = 0;
  for (auto tries = random_.below(2) * random_.below(kMostTries);
       tries > 0 && graph_.factor_count() > 0; --tries) {
    const std::uint32_t f = random_.below(graph_.factor_count());
    const double energy = graph_.factor_energy(f, best_.states.data());
    if (energy <= dearest) continue;
    dearest = energy;
    centre = graph_.scope(f)[random_.below(graph_.scope(f).size())].variable;
  }
  return centre;
}

void Explorer::search_region(double limit) {
  Restriction restriction(graph_, meter_);
  while (!meter_.past(limit)) {
    const auto size = static_cast<std::size_t>(region_.size * (0.5 + random_.uniform()));
    if (best_.unit > 0 &&
        random_.below(4) == 0) {  // ties are likely, and a block breaks them at random
      States x = best_.states;
      blocks_.move(x, 0);
      best_.offer({graph_, std::move(x)});
    }
    for (const VarId v : grow_region(graph_, choose_centre(), size, random_, meter_))
      restriction.keep_all(v, best_.states[v]);
    search_within(restriction, region_, graph_.variable_count());
  }
}

void Explorer::search_shortlist(double limit) {
  Restriction restriction(graph_, meter_);
  std::vector<std::pair<double, std::size_t>> ranked;
  States choices;
  while (!meter_.past(limit)) {
    // Half of the time it is for a region only, in which it can then offer more states.
    const auto size = static_cast<std::size_t>(shortlist_.size * (0.5 + random_.uniform()));
    const std::size_t count = random_.below(2) == 0
                                  ? graph_.variable_count()
                                  : 2 + static_cast<std::size_t>(static_cast<double>(size) *
                                                                 (0.2 + 2 * random_.uniform()));
    const std::vector<VarId> region = grow_region(graph_, choose_centre(), count, random_, meter_);
    ranked.clear();
    for (const VarId v : region) {
      const std::size_t own = graph_.first_state[v] + best_.states[v];
      for (std::size_t i = graph_.first_state[v]; i < graph_.first_state[v + 1]; ++i) {
        if (i == own || doubts_[i] == kInfinity) continue;
        ranked.emplace_back((doubts_[i] + kTie * best_.energy) * (0.3 + random_.uniform()), i);
      }
    }
    meter_.spent += 20.0 * static_cast<double>(ranked.size());
    if (ranked.size() > size) {
      std::ranges::nth_element(ranked, ranked.begin() + static_cast<std::ptrdiff_t>(size));
      ranked.resize(size);
    }
    std::ranges::sort(ranked, {}, &std::pair<double, std::size_t>::second);
    auto next = ranked.begin();
    for (const VarId v : region) {
      choices.assign(1, best_.states[v]);
      for (; next != ranked.end() && next->second < graph_.first_state[v + 1]; ++next)
        choices.push_back(static_cast<State>(next->second - graph_.first_state[v]));
      if (choices.size() > 1) restriction.keep(v, choices);
    }
    search_within(restriction, shortlist_, static_cast<double>(doubts_.size()));
  }
}

double Explorer::typical_step(double quantile) {
  if (best_.energy < 0.9 * steps_energy_) {
    States x = best_.states;
    const reduced::Moves moves(graph_, {});
    reduced::descend(graph_, moves, x, meter_.context);
    steps_ = reduced::cheapest_steps(graph_, moves, x);
    meter_.spent += 10 * (pass_work(graph_) + graph_.sweep_work());
    best_.offer({graph_, std::move(x)});
    steps_energy_ = best_.energy;
  }
  return steps_[static_cast<std::size_t>(quantile * static_cast<double>(steps_.size() - 1))];
}

Candidate Explorer::merge(std::span<const Candidate> parents) {
  const double start = meter_.spent;
  Subproblem part = recombine(graph_, parents, meter_);
  if (part.states.empty()) return parents.front();
  const double work = 20 * (meter_.spent - start);
  const Request request{Request::Methods::exact, std::min(request_.limit, meter_.spent + work),
                        best_.unit};
  const double gap = minimize(part.graph, part.states, request, meter_);
  if (gap > 0) {
    part.states = BlockMoves(part.graph, Random(random_.bits()), meter_)
                      .polish(part.states, request_.limit)
                      .states;
  }
  States x = parents.front().states;
  part.lift.apply(part.states, x);
  return blocks_.polish(std::move(x), request_.limit);
}

void Explorer::enter(Series& series, Candidate result) {
  best_.offer(result);
  const auto merge_round = [&](std::span<const Candidate> parents) { return merge(parents); };
  if (auto winner = series.tournament.enter(std::move(result), merge_round))
    cross(std::move(*winner));
}

void Explorer::cross(Candidate other) {
  std::array<Candidate, 2> pair{best_, std::move(other)};
  if (pair[1].beats(best_)) std::swap(pair[0], pair[1]);
  best_.offer(pair[0]);
  best_.offer(merge(pair));
}

// Short runs differ more, which recombination needs, but some models yield only to long ones. So
// each kind gets half of the work. No one temperature suits terms of many sizes, so it varies.
void Explorer::anneal_sites(double limit) {
  if (!bath_) bath_.emplace(graph_, request_.random.keyed(2), meter_);
  if (site_runs_.last.empty()) site_runs_.last = best_.states;
  while (!meter_.past(limit)) {
    const double hot =
        0.5 * typical_step(0.5 + 0.45 * random_.uniform()) * std::exp2(2 * random_.uniform() - 1);
    const double cold = std::min(hot / 4, 0.15 * typical_step(0.1 + 0.4 * random_.uniform()));
    // A larger finite term would only cost precision.
    constexpr double kHighest = 1e6;
    const double penalty = hot * (graph_.has_zeros ? std::min(penalty_, kHighest) : kHighest);
    const std::size_t run = ++site_runs_.runs;
    const std::size_t sweeps = 10 + (run % 16 == 0 ? 3 * run : run / 4);
    if (run % 32 == 8) {
      // A mild run from the incumbent keeps what the large terms have settled, and redoes the rest.
      const double warm = std::max(hot * std::pow(cold / hot, random_.uniform()), 3 * cold);
      States x = bath_->anneal(best_.states, {warm, cold / 2, 3 * run, penalty}, request_.limit);
      if (graph_.energy(x) < kInfinity) cross(blocks_.polish(std::move(x), request_.limit));
    }
    site_runs_.last = bath_->anneal(site_runs_.last, {hot, cold, sweeps, penalty}, request_.limit);
    meter_.spent += pass_work(graph_);
    const bool possible = graph_.energy(site_runs_.last) < kInfinity;
    penalty_ = std::clamp(possible ? penalty_ / 1.1 : penalty_ * 1.3, 1.0, kHighest);
    if (possible) enter(site_runs_, blocks_.polish(site_runs_.last, request_.limit));
  }
}

void Explorer::anneal_blocks(double limit) {
  while (!meter_.past(limit)) {
    States& x = block_runs_.last;
    if (x.empty() || random_.below(4) == 0) x = best_.states;
    double temperature = 0.5 * typical_step(0.5) * std::exp2(3 * random_.uniform() - 2);
    const std::size_t moves = 2 + static_cast<std::size_t>(std::sqrt(++block_runs_.runs));
    for (std::size_t i = 0; i < moves && !meter_.past(request_.limit); ++i) {
      blocks_.move(x, temperature);
      temperature *= std::pow(0.25, 1 / static_cast<double>(moves));
    }
    Candidate result = blocks_.polish(x, request_.limit);
    x = result.states;
    enter(block_runs_, std::move(result));
  }
}

void Explorer::follow(std::vector<double> doubts) {
  doubts_ = std::move(doubts);
  blocks_.guide(doubts_);
  States x(graph_.variable_count());
  for (VarId v = 0; v < x.size(); ++v)
    x[v] = reduced::least_state({&doubts_[graph_.first_state[v]], graph_.unary_of(v).size()});
  constexpr double kBriefly = 0.01;
  if (graph_.has_zeros) meter_.spent += 20 * graph_.sweep_work();
  if (reduced::try_make_feasible(graph_, x, meter_.context, {.effort = kBriefly}))
    cross(blocks_.polish(std::move(x), request_.limit));
}

}  // namespace sepset::search
