#include "runtime/reduced_graph/listed_tables.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "runtime/graph/sparse_tables.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset::reduced {
namespace {

bool is_worth_listing(std::size_t listed, std::size_t entries) {
  constexpr std::size_t kAlwaysWhole = 1 << 12;
  constexpr std::size_t kNeverWhole = 1 << 20;
  return entries > kNeverWhole || (entries > kAlwaysWhole && 4 * listed <= entries);
}

// The steps [first, end) of run r at which it agrees with `given`.
std::pair<State, State> steps_within(const Sparsity::Band& band, std::size_t r,
                                     std::span<const State> given) {
  State first = 0;
  State end = band.lengths[r];
  for (std::size_t c = 0; c < given.size(); ++c) {
    if (given[c] == kFree) continue;
    const State gap = given[c] - band.start(r)[c];
    if (band.steps[c] == 0 ? gap != 0 : gap % band.steps[c] != 0) return {0, 0};
    if (band.steps[c] == 0) continue;
    first = std::max(first, gap / band.steps[c]);
    end = std::min(end, gap / band.steps[c] + 1);
  }
  return {first, std::max(first, end)};
}

}  // namespace

bool keeps_runs(const Sparsity& sparsity) {
  return is_worth_listing(sparsity.listed(), sparsity.entries());
}

Tables slice_of(const Tables& tables, std::size_t i, std::span<const State> given,
                const Context& context) {
  constexpr double kBytesPerListed = 100;
  const Sparsity& sparsity = *tables.sparsity;
  const std::span<const double> numbers = tables.numbers(i);
  std::vector<State> shape;
  std::size_t size = 1;
  for (std::size_t c = 0; c < given.size(); ++c) {
    if (given[c] == kFree) size *= shape.emplace_back(sparsity.shape()[c]);
  }
  std::size_t count = 0;
  for (const Sparsity::Band& band : sparsity.bands()) {
    for (std::size_t r = 0; r < band.runs(); ++r) {
      const auto [first, end] = steps_within(band, r, given);
      count += end - first;
    }
  }
  context.require_memory(kBytesPerListed * static_cast<double>(count), "a slice of a sparse table");

  std::vector<std::pair<std::size_t, double>> listed;
  listed.reserve(count);
  for (const Sparsity::Band& band : sparsity.bands()) {
    for (std::size_t r = 0; r < band.runs(); ++r) {
      for (auto [k, end] = steps_within(band, r, given); k < end; ++k) {
        std::size_t entry = 0;
        for (std::size_t c = 0; c < given.size(); ++c) {
          if (given[c] == kFree)
            entry = entry * sparsity.shape()[c] + (band.start(r)[c] + k * band.steps[c]);
        }
        listed.emplace_back(entry, numbers[band.places[r] + (band.varies ? k : 0)]);
      }
    }
  }
  if (!is_worth_listing(count, size)) {
    Buffer<double> table(size, numbers[Sparsity::kBackground]);
    for (const auto& [entry, number] : listed) table[entry] = number;
    return Tables::shared(tables.scale, std::move(table));
  }
  std::ranges::sort(listed);
  std::vector<std::size_t> entries;
  std::vector<double> values{numbers[Sparsity::kBackground]};
  for (const auto& [entry, number] : listed) {
    entries.push_back(entry);
    values.push_back(number);
  }
  return sparse_tables(std::move(shape), entries, tables.scale, values);
}

double message_entries(const FactorGroup& group) {
  const Tables& tables = group.tables;
  if (!tables.sparsity || !keeps_runs(*tables.sparsity)) return static_cast<double>(tables.size);
  return std::accumulate(group.shape.begin(), group.shape.end(),
                         static_cast<double>(tables.sparsity->listed()));
}

FactorGraph written_out(const FactorGraph& graph, std::string_view user, const Context& context) {
  try {
    for (const FactorGroup& group : graph.groups) {
      if (!group.tables.sparsity || group.tables.size >> 32 == 0) continue;
      throw NoAnswer(NoAnswer::Reason::too_large,
                     fmt::format("{} writes out sparse tables, and takes fewer than 2^32 entries "
                                 "in one",
                                 user));
    }
    return with_dense_tables(graph, user, context);
  } catch (const NoAnswer& error) {
    throw NoAnswer(
        error.reason(),
        fmt::format("{}; use auto or bp, which read only the listed entries", error.what()));
  }
}

}  // namespace sepset::reduced
