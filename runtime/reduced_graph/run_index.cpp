#include "runtime/reduced_graph/run_index.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>

namespace sepset::reduced {

RunIndex::RunIndex(std::shared_ptr<const Sparsity> sparsity)
    : sparsity_(std::move(sparsity)), arity_(sparsity_->shape().size()), hashes_(arity_ + 1) {
  for (std::size_t at = 0; at <= arity_; ++at) {
    for (const Sparsity::Band& band : sparsity_->bands())
      hashes_[at].push_back(hash_runs(band, at));
  }
}

double RunIndex::bytes(const Sparsity& sparsity) {
  constexpr double kBytesPerRun = 32;
  return kBytesPerRun * static_cast<double>(sparsity.runs() * (sparsity.shape().size() + 1));
}

RunIndex::Hash RunIndex::hash_runs(const Sparsity::Band& band, std::size_t at) {
  const std::vector<State>& steps = band.steps;
  Hash hash{.band = &band, .weights = std::vector<std::uint64_t>(steps.size())};
  for (Index c = 0; c < steps.size(); ++c) {
    if (c == at || steps[c] == 0) continue;
    if (hash.pivot == kNone || std::abs(steps[c]) < std::abs(steps[hash.pivot])) hash.pivot = c;
  }
  // x[c] steps[pivot] - x[pivot] steps[c] does not change along a run.
  const State pace = hash.pivot == kNone ? 1 : steps[hash.pivot];
  for (std::size_t c = 0; c < steps.size(); ++c) {
    if (c == at || c == hash.pivot) continue;
    hash.weights[c] = mix_bits(c + 1) * pace;
    if (hash.pivot != kNone) hash.weights[hash.pivot] -= mix_bits(c + 1) * steps[c];
  }
  const std::size_t listed = std::reduce(band.lengths.begin(), band.lengths.end(), std::size_t{0});
  hash.shift = std::min<int>(30, std::bit_width(listed / band.runs() * std::abs(pace) / 2));
  hash.mask = std::bit_ceil(2 * band.runs()) - 1;
  hash.runs = Lists(hash.mask + 1, [&](auto add) {
    for (Index r = 0; r < band.runs(); ++r) {
      const State* const start = band.start(r).data();
      const State first = hash.piece(start);
      const State last = hash.pivot == kNone
                             ? 0
                             : (start[hash.pivot] + (band.lengths[r] - 1) * pace) >> hash.shift;
      for (State piece = std::min(first, last); piece <= std::max(first, last); ++piece)
        add(hash.bucket(hash.line(start), piece), r);
    }
  });
  return hash;
}

std::size_t RunIndex::place(const State* x) const {
  std::size_t found = Sparsity::kBackground;
  for_each_along(arity_, x, [&](State, std::size_t at) { found = at; });
  return found;
}

std::pair<State, State> RunIndex::window(std::size_t at, const State* x) const {
  State first = sparsity_->shape()[at];
  State end = 0;
  for_each_along(at, x, [&](State state, std::size_t) {
    first = std::min(first, state);
    end = std::max(end, state + 1);
  });
  return {first, end};
}

void RunIndex::add_line(std::size_t at, const State* x, const double* numbers, State first,
                        std::span<double> out) const {
  // The listed sums are set aside, since taking the background off again would round them.
  thread_local std::vector<std::pair<State, double>> sums;
  sums.clear();
  for_each_along(at, x, [&](State state, std::size_t found) {
    const State k = state - first;
    if (k >= 0 && k < std::ssize(out)) sums.emplace_back(k, out[k] + numbers[found]);
  });
  const double background = numbers[Sparsity::kBackground];
  for (double& sum : out) sum += background;
  for (const auto& [k, sum] : sums) out[k] = sum;
}

}  // namespace sepset::reduced
