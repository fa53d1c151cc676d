#include "runtime/engines/gibbs/sampler.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/engines/gibbs/chain_statistics.hpp"
#include "runtime/engines/local_search/start.hpp"
#include "runtime/reduced_graph/feasible.hpp"

namespace sepset::reduced {

// A state never seen outranks any that was, whose urgency is below 1 / kRareShare.
constexpr double kUnseenUrgency = 1000;
constexpr double kRareShare = 0.01;

Sampler::Sampler(const ReducedGraph& graph, const Context& context)
    : graph_(graph),
      context_(context),
      blocking_(choose_blocks(graph, context)),
      moves_(graph, blocking_.covered),
      exchanges_(graph, blocking_.covered),
      block_scratch_(scratch_size(blocking_.blocks)) {}

double Sampler::bytes(std::size_t chains) const {
  const double variables = graph_.variable_count();
  return static_cast<double>(chains + 1) *
         (sizeof(Chain) + 4 * variables * static_cast<double>(1 + coldnesses_.size()) +
          8 * static_cast<double>(block_scratch_));
}

double Sampler::sweep_work() const {
  const double ladder =
      tempering_ ? tempering_->work() * static_cast<double>(coldnesses_.size()) : 0;
  return ladder +
         static_cast<double>(graph_.unary.size() + graph_.links.total() * graph_.most_states +
                             blocking_.blocks.size() * block_scratch_);
}

Sampler::Chain Sampler::chain_from(std::vector<State> states, std::uint64_t stream) const {
  return {.states = std::move(states),
          .random = Random(context_.seed).keyed(stream),
          .block_scratch = Buffer<double>(block_scratch_)};
}

std::optional<Sampler::Chain> Sampler::start(std::uint64_t stream, bool must,
                                             std::span<const State> given) const {
  Chain chain = chain_from(std::vector<State>(graph_.variable_count()), stream);
  const Random random = chain.random.keyed(0);
  std::vector<float> urgency(chain.states.size());
  for (VarId v = 0; v < chain.states.size(); ++v) {
    Random own = random.keyed(v);
    chain.states[v] = own.below(graph_.states(v));
    urgency[v] = blocking_.closed[v] ? -1 : own.uniform();
  }
  wish_for_start(graph_, given, chain.states, urgency);
  if (must) {
    make_feasible(graph_, chain.states, context_, {urgency, stream});
  } else if (!try_make_feasible(graph_, chain.states, context_, {urgency, stream})) {
    return std::nullopt;
  }
  return chain;
}

void Sampler::sweep(Chain& chain) const {
  const Random random = chain.random.keyed(++chain.sweeps);
  for (std::size_t b = 0; b < blocking_.blocks.size(); ++b) {
    blocking_.blocks[b].resample(chain.states.data(), random.keyed(b + 1), 1,
                                 chain.block_scratch.data());
  }
  moves_.resample(chain.states, random.keyed(0), 1, chain.move_scratch, context_);
  exchanges_.resample(chain.states, random.keyed(blocking_.blocks.size() + 1));
  if (!coldnesses_.empty()) sweep_ladder(chain, random.keyed(blocking_.blocks.size() + 2));
}

void Sampler::temper(std::optional<std::size_t> temperatures) {
  constexpr double kLengthPerRung = 1.5;
  constexpr double kMostRungs = 32;
  Chain pilot = start(0, true).value();
  sweep(pilot);
  tempering_.emplace(graph_, context_).measure({pilot.states, pilot.states}, pilot.random.keyed(0));
  const std::size_t rungs = temperatures.value_or(
      static_cast<std::size_t>(std::min(kMostRungs, 3 + tempering_->length() / kLengthPerRung)));
  for (std::size_t rung = rungs; rung-- > 0;) {
    coldnesses_.push_back(
        tempering_->coldness_at(static_cast<double>(rung) / static_cast<double>(rungs - 1)));
  }
}

// Even and odd pairs take turns, so that a state keeps its direction along the ladder.
void Sampler::sweep_ladder(Chain& chain, Random random) const {
  chain.hotter.resize(coldnesses_.size() - 1, chain.states);
  const auto at = [&](std::size_t rung) -> std::vector<State>& {
    return rung == 0 ? chain.states : chain.hotter[rung - 1];
  };
  for (std::size_t rung = 0; rung < coldnesses_.size(); ++rung) {
    tempering_->sweep(at(rung), random.keyed(rung + 1), coldnesses_[rung], chain.move_scratch);
  }
  for (std::size_t rung = chain.sweeps % 2; rung + 1 < coldnesses_.size(); rung += 2) {
    const double gain = (coldnesses_[rung] - coldnesses_[rung + 1]) *
                        (graph_.energy(at(rung)) - graph_.energy(at(rung + 1)));
    if (random.keyed(0).uniform_at(rung) < std::exp(gain)) std::swap(at(rung), at(rung + 1));
  }
}

bool Sampler::probes_agree(std::span<const double> marginals, double correlation_time,
                           std::uint64_t first_stream) const {
  // Zeros can hide a mode behind any state never seen, and one probe cannot take them all at once.
  const std::size_t most_probes = graph_.has_zeros ? 8 : 1;
  const std::size_t sweeps = mcmc::Probing::sweeps(correlation_time);
  std::vector<std::uint8_t> tried(marginals.size());
  for (std::size_t probe = 0; probe < most_probes; ++probe) {
    std::vector<State> states(graph_.variable_count());
    std::vector<float> urgency(states.size(), -1);
    bool wanted = false;
    for (VarId v = 0; v < states.size(); ++v) {
      const std::size_t first = graph_.first_state[v];
      double rarest = kInfinity;
      for (State s = 0; s < graph_.states(v); ++s) {
        const double share = marginals[first + s] + tried[first + s];
        if (graph_.unary[first + s] == kInfinity || share >= rarest) continue;
        rarest = share;
        states[v] = s;
      }
      if (blocking_.closed[v] || graph_.links_of(v).empty()) continue;
      urgency[v] = rarest == 0 ? kUnseenUrgency : 1 / (rarest + kRareShare);
      wanted = wanted || probe == 0 || rarest == 0;
    }
    if (!wanted) break;
    for (VarId v = 0; v < states.size(); ++v) {
      if (graph_.links_of(v).empty()) urgency[v] = 0;
    }
    const std::vector<State> wishes = states;
    const std::uint64_t stream = first_stream + probe;
    if (!try_make_feasible(graph_, states, context_, {urgency, stream})) return false;
    // The most urgent wish is refused only if it cannot be had, so each probe crosses one off.
    const auto top = static_cast<VarId>(std::ranges::max_element(urgency) - urgency.begin());
    tried[graph_.first_state[top] + wishes[top]] = 1;
    for (VarId v = 0; v < states.size(); ++v) tried[graph_.first_state[v] + states[v]] = 1;
    Chain chain = chain_from(std::move(states), stream);
    if (!comes_back(chain, marginals, sweeps)) return false;
  }
  return true;
}

bool Sampler::comes_back(Chain& probe, std::span<const double> marginals,
                         std::size_t sweeps) const {
  constexpr double kFar = mcmc::Probing::kFar;
  std::vector<std::uint32_t> counts(marginals.size());
  for (int round = 0; round < mcmc::Probing::kRounds; ++round) {
    std::ranges::fill(counts, 0);
    for (std::size_t i = 0; i < sweeps; ++i) {
      if (context_.should_stop()) return false;
      sweep(probe);
      for (VarId v = 0; v < probe.states.size(); ++v) {
        ++counts[graph_.first_state[v] + probe.states[v]];
      }
    }
    bool far = false;
    for (VarId v = 0; v < probe.states.size() && !far; ++v) {
      double unseen = 0;
      for (std::size_t i = graph_.first_state[v]; i < graph_.first_state[v + 1]; ++i) {
        const double share = counts[i] / static_cast<double>(sweeps);
        if (marginals[i] == 0) unseen += share;
        far = far || std::abs(share - marginals[i]) > kFar || unseen > kFar;
      }
    }
    if (!far) return true;
  }
  return false;
}

}  // namespace sepset::reduced
