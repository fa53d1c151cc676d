#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compiler/api/regression/stored_answer.hpp"
#include "runtime/support/random.hpp"

namespace sepset {
namespace {

constexpr std::size_t kListedNumbers = 4096;
constexpr std::size_t kDigestNumbers = 1024;
constexpr std::size_t kMostBlocks = 256;
constexpr std::size_t kMostColumns = 256;  // further states wrap round, and weigh more
constexpr std::size_t kMostRuns = 16384;

bool has_fractions(const Domain& domain) {
  for (State state = 0; domain.kind() == Domain::Kind::numeric && state < domain.size(); ++state) {
    if (domain.number(state) != std::floor(domain.number(state))) return true;
  }
  return false;
}

std::vector<double> block_means(const TargetResult& result, std::size_t columns, std::size_t begin,
                                std::size_t end) {
  std::vector<double> sums(columns);
  const auto add = [&](std::size_t state, double amount) {
    const std::size_t turns = state / columns;
    sums[state % columns] += amount * static_cast<double>(1 + turns);
  };
  double total = 0;
  for (std::size_t i = begin; i < end; ++i) {
    const double weight = 0.5 + static_cast<double>(mix_bits(i + 1) >> 11) * 0x1p-53;
    total += weight;
    if (result.form == TargetResult::Form::number) {
      sums[0] += weight * result.numbers[i];
    } else if (result.form == TargetResult::Form::summary) {
      for (std::size_t k = 0; k < columns; ++k) sums[k] += weight * result.summary(i)[k];
    } else if (result.form == TargetResult::Form::state) {
      add(result.states[i], weight);
    } else {
      const std::span<const double> p = result.distribution(i);
      for (std::size_t s = 0; s < p.size(); ++s) add(s, weight * p[s]);
    }
  }
  for (double& sum : sums) sum /= total;
  return sums;
}

// The blocks go by position, so the states' names and order are held apart.
std::string fingerprint(const Domain& domain) {
  std::uint64_t hash = 0;
  for (State state = 0; state < domain.size(); ++state) {
    for (const char c : domain.text(state)) hash = mix_bits(hash + static_cast<unsigned char>(c));
    hash = mix_bits(hash + 256);
  }
  return fmt::format("{:016x}", hash);
}

void write_runs(JsonWriter& json, std::span<const State> states) {
  std::vector<std::size_t> ends;
  for (std::size_t i = 1; i <= states.size(); ++i) {
    if (i == states.size() || states[i] != states[i - 1]) ends.push_back(i);
    if (ends.size() > kMostRuns) return;
  }
  json.key("runs").begin_array();
  std::size_t begin = 0;
  for (const std::size_t end : ends) {
    json.number(states[begin]).number(end - begin);
    begin = end;
  }
  json.end();
}

}  // namespace

bool wants_digest(const Answer& answer, const TargetResult& result) {
  const std::size_t size = result.numbers.size() + result.states.size();
  return size * answer.count > kListedNumbers && size > kDigestNumbers;
}

void write_digest(JsonWriter& json, const Answer& answer, const TargetResult& result) {
  json.begin_object(kLines).key("digest").begin_object(kLines).key("shape").begin_array();
  for (const Axis& axis : result.axes) json.number(axis.size);
  json.end().key("states").number(result.domain->size());
  json.key("domain").string(fingerprint(*result.domain));
  if (has_fractions(*result.domain)) json.key("decimal").boolean(true);

  const std::size_t count = result.range.count;
  std::size_t columns = std::min<std::size_t>(result.domain->size(), kMostColumns);
  if (result.form == TargetResult::Form::number) columns = 1;
  if (result.form == TargetResult::Form::summary) columns = 2;  // the mean and the sd
  const std::size_t blocks = std::min(
      count, std::clamp<std::size_t>(kDigestNumbers / columns / answer.count, 1, kMostBlocks));
  json.key("blocks").begin_object(kLines);
  for (std::size_t b = 0; b < blocks; ++b) {
    const std::size_t begin = count * b / blocks;
    const std::size_t end = count * (b + 1) / blocks;
    json.key(fmt::format("{}..{}", begin, end - 1)).begin_array();
    for (const double mean : block_means(result, columns, begin, end)) json.number(mean);
    json.end();
  }
  json.end();
  if (about(answer).form == QueryKind::Form::optimum && result.domain->finite())
    write_runs(json, result.states);
  json.end().end();
}

}  // namespace sepset
