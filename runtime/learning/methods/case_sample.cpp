#include "runtime/learning/methods/case_sample.hpp"

#include <algorithm>

#include "runtime/learning/likelihood/shards.hpp"

namespace sepset::learning {
namespace {

// Reservoir sampling (Vitter 1985): the place of case `number`, from 1. Past `most` it has none.
std::size_t place_in_sample(std::size_t number, std::size_t most, const Random& random) {
  if (number <= most) return number - 1;
  return static_cast<std::size_t>(random.uniform_at(number) * static_cast<double>(number));
}

}  // namespace

std::size_t sample_size(std::size_t columns) {
  return std::clamp<std::size_t>((1U << 21) / (columns + 1), 256, 1U << 15);
}

Cases sampling(const Cases& cases, CaseSample& sample, Random random) {
  if (!cases.read) {
    sample.add({}, 1);
    return cases;
  }
  const std::size_t width = cases.columns.size();
  const auto read = [&cases, &sample, random, width,
                     most = sample_size(width)](FunctionRef<void(const CaseBlock&)> take) {
    sample = {cases.columns};
    cases.read([&](const CaseBlock& block) {
      for (std::size_t i = 0; i < block.weights.size(); ++i) {
        if (block.weights[i] == 0) continue;
        const std::span<const double> row = block.values.subspan(i * width, width);
        const std::size_t place = place_in_sample(++sample.drawn_from, most, random);
        if (sample.size() < most) {
          sample.add(row, block.weights[i], block.lines[i]);
        } else if (place < most) {
          std::ranges::copy(row, sample.values.data() + place * width);
          sample.weights[place] = block.weights[i];
          sample.lines[place] = block.lines[i];
        }
      }
      take(block);
    });
  };
  return {cases.columns, read};
}

CaseSample sample_of_shards(const Cases& cases, Random random) {
  const std::vector<ShardReply>& census = cases.shards->census;
  const std::size_t most = sample_size(cases.columns.size());
  CaseSample sample{cases.columns};
  std::vector<std::pair<std::size_t, std::size_t>> chosen;  // a shard, and a row of it
  for (std::size_t shard = 0; shard < census.size(); ++shard) {
    for (std::size_t row = 0; row < census[shard].rows; ++row) {
      const std::size_t place = place_in_sample(++sample.drawn_from, most, random);
      if (chosen.size() < most) chosen.emplace_back();
      if (place < most) chosen[place] = {shard, row};
    }
  }
  std::vector<ShardRequest> requests(census.size(), {ShardRequest::Job::pick});
  for (const auto& [shard, row] : chosen) requests[shard].picked.push_back(row);
  const std::vector<ShardReply> replies = cases.shards->ask(requests);
  std::vector<std::size_t> taken(census.size());
  for (const auto& [shard, row] : chosen) {
    const CaseSample& picked = replies[shard].cases;
    const std::size_t i = taken[shard]++;
    sample.add(picked.row(i), picked.weights[i], picked.lines[i]);
  }
  return sample;
}

std::optional<CaseSample> tally_of_shards(const Cases& cases) {
  std::size_t distinct = 0;
  for (const ShardReply& shard : cases.shards->census) distinct += shard.distinct;
  if (distinct > sample_size(cases.columns.size())) return std::nullopt;
  CaseSample tally{cases.columns};
  const ShardRequest request{ShardRequest::Job::tally};
  for (const ShardReply& reply : cases.shards->ask({&request, 1})) {
    for (std::size_t i = 0; i < reply.cases.size(); ++i)
      tally.add(reply.cases.row(i), reply.cases.weights[i], reply.cases.lines[i]);
  }
  return tally;
}

}  // namespace sepset::learning
