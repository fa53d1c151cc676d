#include "runtime/engines/importance/particles.hpp"

#include <algorithm>
#include <array>

#include "runtime/support/memory.hpp"

namespace sepset::importance {
namespace {

constexpr std::size_t kParticlesAtOnce = 256;
// After the last weight, the particles are thinned by this: many are copies of each other by then.
constexpr std::size_t kThinning = 2;

}  // namespace

// A column of states for each step.
class Particles::Population {
 public:
  Population(const Particles& plan, std::size_t count)
      : plan_(plan),
        graph_(plan.graph_),
        count_(count),
        weights_(count),
        columns_(plan.steps_.size()) {}

  // Returns ln Z. With `kept` above 0, it leaves that many particles of equal weight.
  double run(std::size_t kept, Random random, const Context& context) {
    constexpr double kResampleBelow = 0.6;
    const Random offsets = random.keyed(0);
    std::size_t step = 0;
    for (; step < plan_.weighed_steps_; ++step) {
      context.throw_if_stopped();
      advance(step, random.keyed(step + 1));
      if (!graph_.is_split(plan_.steps_[step])) continue;
      const double share = weights_.normalize();
      if (share == 0) return -kInfinity;
      if (share < kResampleBelow) resample(step + 1, count_, offsets.uniform_at(step));
    }
    weights_.normalize();
    if (kept > 0) resample(step, kept, offsets.uniform_at(step));
    for (; step < plan_.steps_.size(); ++step) {
      context.throw_if_stopped();
      advance(step, random.keyed(step + 1));
    }
    return plan_.proposal_.value() + weights_.log_z();
  }

  [[nodiscard]] std::span<const Small> column(Index variable) const {
    return columns_[plan_.step_of_[graph_.bucket_of[variable]]];
  }

 private:
  void resample(std::size_t steps, std::size_t count, double uniform) {
    const std::vector<std::uint32_t> ancestors = weights_.resample(count, uniform);
    count_ = count;
    std::erase_if(live_, [&](std::size_t s) { return plan_.last_use_[s] < steps; });
    for (const std::size_t s : live_) {
      spare_.resize(count);
      const Small* const old = columns_[s].data();
      for (std::size_t i = 0; i < count; ++i) spare_[i] = old[ancestors[i]];
      std::swap(spare_, columns_[s]);
    }
  }

  void advance(std::size_t step, Random random) {
    const Index b = plan_.steps_[step];
    const auto states = static_cast<std::size_t>(graph_.states[b]);
    columns_[step].resize(count_);
    live_.push_back(step);
    for (std::size_t first = 0; first < count_; first += kParticlesAtOnce) {
      const std::size_t n = std::min(kParticlesAtOnce, count_ - first);
      terms_.assign(states * n, 0.0);
      std::fill_n(sent_.begin(), n, 0.0);
      for (Index c = graph_.first_cluster[b]; c < graph_.first_cluster[b + 1]; ++c) {
        add_cluster(c, first, n);
      }
      accumulate(states, n);
      const double* const totals = &terms_[(states - 1) * n];
      if (graph_.is_split(b)) {
        for (std::size_t i = 0; i < n; ++i) peaks_[i] -= std::max(sent_[i], kLowest);
        exact::add_logs(peaks_.data(), totals, n, false, sent_.data());
        for (std::size_t i = 0; i < n; ++i) weights_.logs[first + i] += sent_[i];
      }
      for (std::size_t i = 0; i < n; ++i) peaks_[i] = random.uniform_at(first + i) * totals[i];
      Small* const drawn = &columns_[step][first];
      std::fill_n(drawn, n, 0);
      for (std::size_t at = 0; at + n < states * n; at += n) {
        for (std::size_t i = 0; i < n; ++i) drawn[i] += terms_[at + i] <= peaks_[i] ? 1 : 0;
      }
    }
    for (const Index done : plan_.ends_[step]) columns_[done] = Buffer<Small>();
  }

  void add_cluster(Index c, std::size_t first, std::size_t n) {
    const std::span<const Index> scope = graph_.scopes[c];
    std::array<std::uint32_t, kParticlesAtOnce> rows{};
    std::size_t size = 1;
    for (const Index u : scope.subspan(1)) {
      const Small* const x = &columns_[plan_.step_of_[u]][first];
      const auto states = static_cast<std::uint32_t>(graph_.states[u]);
      size *= states;
      if (states == 2) {
        for (std::size_t i = 0; i < n; ++i) rows[i] = 2 * rows[i] + x[i];
      } else {
        for (std::size_t i = 0; i < n; ++i) rows[i] = states * rows[i] + x[i];
      }
    }
    const double* table = plan_.proposal_.table(c);
    for (std::size_t at = 0; at < terms_.size(); at += n, table += size) {
      for (std::size_t i = 0; i < n; ++i) terms_[at + i] += table[rows[i]];
    }
    if (!graph_.is_split(scope[0])) return;
    const double* const message = plan_.proposal_.message(c);
    for (std::size_t i = 0; i < n; ++i) sent_[i] += message[rows[i]];
  }

  // Turns the terms into running sums over the states of exp(term - peak).
  void accumulate(std::size_t states, std::size_t n) {
    std::fill_n(peaks_.begin(), n, kLowest);
    for (std::size_t at = 0; at < states * n; at += n) {
      exact::collapse(exact::Runs::single(n, false), exact::Reduce::max, &terms_[at], true,
                      peaks_.data());
    }
    for (std::size_t at = 0; at < states * n; at += n) {
      for (std::size_t i = 0; i < n; ++i) terms_[at + i] -= peaks_[i];
    }
    exact::exponentiate(terms_.data(), terms_.size(), terms_.data());
    for (std::size_t at = n; at < states * n; at += n) {
      exact::collapse(exact::Runs::single(n, false), exact::Reduce::sum, &terms_[at - n], true,
                      &terms_[at]);
    }
  }

  static constexpr double kLowest = -1e300;  // stands for -inf where that would be subtracted

  const Particles& plan_;
  const exact::JoinGraph& graph_;
  std::size_t count_;
  Weights weights_;
  std::vector<Buffer<Small>> columns_;
  std::vector<std::size_t> live_;  // the steps whose columns may still be read
  Buffer<Small> spare_;
  Buffer<double> terms_;  // per state and particle
  std::array<double, kParticlesAtOnce> peaks_{};
  std::array<double, kParticlesAtOnce> sent_{};
};

Particles::Particles(const exact::Propagation& proposal, const exact::Cells& cells)
    : proposal_(proposal),
      graph_(proposal.graph()),
      cells_(cells),
      step_of_(graph_.buckets(), kNone) {
  std::vector<bool> needed(graph_.buckets());
  for (const Index v : cells.variables) needed[graph_.bucket_of[v]] = true;
  for (Index c = 0; c < graph_.scopes.size(); ++c) {
    const std::span<const Index> scope = graph_.scopes[c];
    if (scope.size() > 1 && needed[scope[0]]) needed[scope[1]] = true;
  }
  for (const bool settled : {false, true}) {
    weighed_steps_ = steps_.size();
    for (Index b = graph_.buckets(); b-- > 0;) {
      if (graph_.settled[b] != settled || (settled && !needed[b])) continue;
      step_of_[b] = static_cast<Index>(steps_.size());
      steps_.push_back(b);
    }
  }
  last_use_.resize(steps_.size(), 0);
  for (std::size_t step = 0; step < steps_.size(); ++step) {
    const Index b = steps_[step];
    if (graph_.states[b] > kMostStates) {
      throw NoAnswer(NoAnswer::Reason::too_large,
                     "a proposal takes at most 65535 states a variable");
    }
    double work = 3 + 2.0 * graph_.states[b] + (graph_.is_split(b) ? 8 : 0);
    for (Index c = graph_.first_cluster[b]; c < graph_.first_cluster[b + 1]; ++c) {
      const std::span<const Index> scope = graph_.scopes[c];
      for (const Index u : scope) last_use_[step_of_[u]] = static_cast<Index>(step);
      const double read = graph_.entries_on(scope) > 0x1p16 ? 2 : 0.7;  // from beyond the cache
      work += 0.2 * static_cast<double>(scope.size()) + read * graph_.states[b];
    }
    work_ += step < weighed_steps_ ? work : work / kThinning;
  }
  for (const Index v : cells.variables) last_use_[step_of_[graph_.bucket_of[v]]] = kNone;
  work_ += 10 + static_cast<double>(cells.variables.size());
  ends_ = Lists::by_key(last_use_, steps_.size());
  std::size_t live = 0;
  for (std::size_t step = 0; step < steps_.size(); live -= ends_[step++].size()) {
    bytes_ = std::max(bytes_, static_cast<double>(sizeof(Small) * ++live));
  }
  bytes_ += 32;
}

Replicate Particles::run(std::size_t count, Random random, const Context& context) const {
  const std::size_t kept = cells_.size == 0 ? 0 : (count + kThinning - 1) / kThinning;
  Population population(*this, count);
  Replicate result{population.run(kept, random, context), Buffer<double>(cells_.size, 0.0)};
  if (result.log_z == -kInfinity || kept == 0) return result;
  if (cells_.joint) {
    for (std::size_t i = 0; i < kept; ++i) {
      cells_.tally([&](Index v) { return population.column(v)[i]; }, 1, result.cells.data());
    }
  } else {
    for (std::size_t t = 0; t < cells_.variables.size(); ++t) {
      const std::span<const Small> column = population.column(cells_.variables[t]);
      double* const marginal = &result.cells[cells_.places[t]];
      if (graph_.states[graph_.bucket_of[cells_.variables[t]]] == 2) {
        marginal[1] = std::accumulate(column.begin(), column.end(), 0U);
        marginal[0] = static_cast<double>(kept) - marginal[1];
      } else {
        for (const Small state : column) ++marginal[state];
      }
    }
  }
  for (double& cell : result.cells) cell /= static_cast<double>(kept);
  return result;
}

double Particles::draw(std::size_t count, std::size_t kept, std::vector<std::vector<State>>& states,
                       Random random, const Context& context) const {
  Population population(*this, count);
  const double log_z = population.run(kept, random, context);
  states.assign(log_z == -kInfinity ? 0 : kept, std::vector<State>(graph_.buckets()));
  for (std::size_t i = 0; i < states.size(); ++i) {
    for (Index v = 0; v < graph_.buckets(); ++v) states[i][v] = population.column(v)[i];
  }
  return log_z;
}

Proposal::Proposal(const exact::LogModel& model, const exact::Cells& cells, exact::JoinGraph graph,
                   exact::Propagation::Rule rule, std::size_t iterations, const Context& context,
                   std::span<const State> mode)
    : cells_(cells),
      graph_(std::move(graph)),
      propagation_(model, graph_, rule, context, mode),
      particles_(propagation_, cells),
      least_value_(propagation_.value()) {
  constexpr double kSettled = 1e-5;
  const bool bounds = rule == exact::Propagation::Rule::bound;
  double damping = 0;
  double change = graph_.is_exact() ? 0 : kInfinity;
  for (std::size_t i = 0; i < iterations && change > kSettled; ++i) {
    context.throw_if_stopped();
    const double before = change;
    change = bounds ? std::abs(propagation_.tighten(damping)) : propagation_.iterate(damping);
    if (!bounds && change > before / 2) damping = 0.5;
    least_value_ = std::min(least_value_, propagation_.value());
  }
  const bool believes = rule == exact::Propagation::Rule::estimate || is_exact();
  if (believes && cells.size > 0 && !cells.joint) beliefs_ = propagation_.marginals(cells);
  propagation_.finish();
}

std::optional<Estimate> Proposal::estimate(double work, std::optional<std::size_t> count,
                                           Random random, const Context& context) const {
  constexpr double kMostParticles = 32768;  // in a run: more would leave the cache
  constexpr double kFewestDraws = 64.0 * Quota::kGroups;
  const double draws =
      count ? static_cast<double>(*count) : std::max(kFewestDraws, work / particles_.work());
  const double room = memory_left(context) / 2 / Quota::kGroups / particles_.bytes();
  const Quota quota = Quota::of(draws, std::min(room, kMostParticles));
  const auto one = [&](Random own) { return particles_.run(quota.particles, own, context); };
  std::optional<Estimate> result = replicate(quota, cells_.size, random, one, context);
  if (result) result->work = result->draws * particles_.work();
  return result;
}

}  // namespace sepset::importance
