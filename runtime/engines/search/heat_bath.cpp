#include "runtime/engines/search/heat_bath.hpp"

namespace sepset::search {
namespace {

constexpr std::uint32_t kNoiseOffsets = 1 << 12;

}  // namespace

HeatBath::HeatBath(const ReducedGraph& graph, Random random, Meter& meter)
    : graph_(graph), random_(random), meter_(meter) {
  meter.context.require_memory(
      8.0 * static_cast<double>(graph.unary.size() + graph.factor_count() + kNoiseOffsets),
      "annealing");
  noise_.resize(kNoiseOffsets + graph.most_states);
  for (double& noise : noise_) noise = std::log(-std::log1p(-random_.uniform()) + 1e-300);
  meter.spent += 30.0 * kNoiseOffsets;
}

void HeatBath::start(const States& x) {
  fields_.assign(graph_.unary.begin(), graph_.unary.end());
  entries_.resize(graph_.factor_count());
  for (std::uint32_t f = 0; f < graph_.factor_count(); ++f) {
    entries_[f] = graph_.table_of(f).first + graph_.entry(f, x.data());
    for (const auto [v, states, stride] : graph_.scope(f)) {
      const double* row = &graph_.energies[entries_[f] - std::size_t{stride} * x[v]];
      double* field = &fields_[graph_.first_state[v]];
      for (State s = 0; s < states; ++s, row += stride)
        field[s] += std::min(graph_.factors[f].multiplier * *row, penalty_);
      meter_.spent += 5 + states;
    }
  }
  x_ = x.data();
  energy_ = 0;
}

void HeatBath::change(VarId v, State from, State to) {
  const double* const energies = graph_.energies.data();
  const double penalty = penalty_;
  std::size_t work = 15;
  for (const Link link : graph_.links_of(v)) {
    const double multiplier = graph_.factors[link.factor].multiplier;
    const std::size_t own = graph_.edges[link.edge].stride;
    const std::size_t before = entries_[link.factor];
    const std::size_t after = entries_[link.factor] = before + own * to - own * from;
    for (const auto [u, states, stride] : graph_.scope(link.factor)) {
      if (u == v) continue;
      const double* old_row = energies + before - std::size_t{stride} * x_[u];
      const double* new_row = energies + after - std::size_t{stride} * x_[u];
      double* const field = &fields_[graph_.first_state[u]];
      reduced::with_states(states, [&](auto count) {
        for (State s = 0; s < count; ++s, old_row += stride, new_row += stride) {
          field[s] +=
              std::min(multiplier * *new_row, penalty) - std::min(multiplier * *old_row, penalty);
        }
      });
      work += 4 + states;
    }
  }
  meter_.spent += static_cast<double>(work);
}

void HeatBath::sweep(States& x, double temperature) {
  for (VarId v = 0; v < x.size(); ++v) {
    const double* field = &fields_[graph_.first_state[v]];
    const double* noise = &noise_[random_.bits() % kNoiseOffsets];
    const State next = reduced::with_states(graph_.states(v), [&](auto states) {
      State best = 0;
      double least = kInfinity;
      for (State s = 0; s < states; ++s) {
        const double value = field[s] + temperature * noise[s];
        best = value < least ? s : best;
        least = std::min(least, value);
      }
      return best;
    });
    if (next == x[v]) continue;
    energy_ += field[next] - field[x[v]];
    change(v, x[v], next);
    x[v] = next;
  }
  meter_.spent += static_cast<double>(2 * x.size() + fields_.size());
}

States HeatBath::anneal(States x, const Schedule& schedule, double limit) {
  constexpr std::size_t kQuench = 2;  // sweeps at temperature 0
  penalty_ = schedule.penalty;
  start(x);
  States best = x;
  double least = kInfinity;
  const double cooling =
      std::pow(schedule.cold / schedule.hot, 1 / static_cast<double>(schedule.sweeps));
  double temperature = schedule.hot;
  for (std::size_t done = 0; done < schedule.sweeps + kQuench && !meter_.past(limit); ++done) {
    sweep(x, done < schedule.sweeps ? temperature *= cooling : 0);
    if (2 * done < schedule.sweeps || energy_ >= least) continue;
    least = energy_;
    best = x;
  }
  return best;
}

}  // namespace sepset::search
