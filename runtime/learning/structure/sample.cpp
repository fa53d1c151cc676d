#include "runtime/learning/structure/sample.hpp"

#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "runtime/support/random.hpp"

namespace sepset::structure {
namespace {

// Replaces each key by its rank among the distinct keys, and returns how many there are.
std::uint64_t rank_keys(std::vector<std::uint64_t>& keys) {
  // Equal keys are found by hashing, so that only the distinct ones are sorted.
  constexpr Index kFree = ~Index{0};
  std::vector<Index> slots(std::bit_ceil(keys.size() + keys.size() / 2 + 1), kFree);
  std::vector<std::pair<std::uint64_t, Index>> distinct;
  for (std::uint64_t& key : keys) {
    std::size_t at = mix_bits(key) & (slots.size() - 1);
    while (slots[at] != kFree && distinct[slots[at]].first != key) {
      at = (at + 1) & (slots.size() - 1);
    }
    if (slots[at] == kFree) {
      slots[at] = distinct.size();
      distinct.emplace_back(key, slots[at]);
    }
    key = slots[at];
  }
  std::ranges::sort(distinct);
  for (Index rank = 0; rank < distinct.size(); ++rank) slots[distinct[rank].second] = rank;
  for (std::uint64_t& key : keys) key = slots[key];
  return distinct.size();
}

template <class Key>
void append_digit(std::vector<Key>& keys, const Column& column) {
  const Key radix = column.states + 1;
  const std::uint8_t* codes = column.codes.data();
  Key* key = keys.data();
  for (std::size_t row = 0, rows = keys.size(); row < rows; ++row) {
    key[row] = key[row] * radix + codes[row];
  }
}

// Ranks in the lexicographic order of the rows.
Labels rank_rows(const Sample& sample, const Set& set) {
  std::vector<std::uint64_t> keys(sample.rows());
  std::uint64_t bound = 1;
  for (const Index v : set) {
    const Column& column = sample.columns[v];
    if (bound >= std::uint64_t{1} << 55) {
      bound = rank_keys(keys);
      if (bound == keys.size()) break;
    }
    append_digit(keys, column);
    bound *= column.states + 1;
  }
  const auto count = static_cast<Index>(rank_keys(keys));
  return {{keys.begin(), keys.end()}, count};
}

}  // namespace

std::size_t SetHash::operator()(const Set& set) const {
  std::uint64_t hash = 0;
  for (const Index v : set) hash = mix_bits(hash + v + 1);
  return hash;
}

double Sample::cases() const { return unit * std::accumulate(weights.begin(), weights.end(), 0.0); }

double Sample::blanks_in(Index column) const {
  double weight = 0;
  for (std::size_t row = 0; row < rows(); ++row) {
    if (columns[column].blank(row)) weight += weights[row];
  }
  return weight * unit;
}

double Sample::configurations(const Set& set) const {
  double count = 1;
  for (const Index v : set) count *= std::max(columns[v].states, 1U);
  return count;
}

Set Sample::discrete_in(Set set) const {
  std::erase_if(set, [&](Index v) { return !columns[v].discrete(); });
  return set;
}

Set Sample::measured_in(Set set) const {
  std::erase_if(set, [&](Index v) { return columns[v].discrete(); });
  return set;
}

Sample Sample::select(std::span<const Index> chosen) const {
  const auto gather = [&]<class T>(const std::vector<T>& all) {
    std::vector<T> some(all.empty() ? 0 : chosen.size());
    for (std::size_t i = 0; i < some.size(); ++i) some[i] = all[chosen[i]];
    return some;
  };
  Sample result{.weights = gather(weights), .unit = unit};
  for (const Column& column : columns) {
    result.columns.push_back({column.states, gather(column.codes), gather(column.numbers)});
  }
  return result;
}

Sample merge_equal_rows(const Sample& sample) {
  Set all(sample.width());
  std::iota(all.begin(), all.end(), 0);
  const Labels ranks = rank_rows(sample, sample.discrete_in(all));
  const Set measured = sample.measured_in(all);
  if (measured.empty()) {
    std::vector<Index> examples(ranks.count);
    std::vector<double> weights(ranks.count);
    for (Index row = 0; row < sample.rows(); ++row) {
      examples[ranks.of_row[row]] = row;
      weights[ranks.of_row[row]] += sample.weights[row];
    }
    Sample merged = sample.select(examples);
    merged.weights = std::move(weights);
    return merged;
  }
  // Measurements seldom repeat, so they are only sorted; by their bits, which also orders blanks.
  std::vector<Index> order(sample.rows());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](Index a, Index b) {
    if (ranks.of_row[a] != ranks.of_row[b]) return ranks.of_row[a] < ranks.of_row[b];
    for (const Index v : measured) {
      const auto x = std::bit_cast<std::uint64_t>(sample.columns[v].numbers[a]);
      const auto y = std::bit_cast<std::uint64_t>(sample.columns[v].numbers[b]);
      if (x != y) return x < y;
    }
    return sample.weights[a] < sample.weights[b];
  });
  return sample.select(order);
}

Labels label_rows(const Sample& sample, const Set& discrete, const Set& filled) {
  constexpr double kFewCells = 4096;
  double count = 1;
  for (const Index v : discrete) count *= sample.columns[v].states + 1;
  Labels labels;
  if (count > kFewCells + static_cast<double>(sample.rows())) {
    labels = rank_rows(sample, discrete);
  } else {
    labels = {std::vector<Index>(sample.rows()), static_cast<Index>(count)};
    for (const Index v : discrete) append_digit(labels.of_row, sample.columns[v]);
  }
  for (const Index v : filled) {
    const Column& column = sample.columns[v];
    for (std::size_t row = 0; Index & label : labels.of_row) {
      label = column.blank(row++) ? labels.count : label;
    }
  }
  return labels;
}

// A counting sort. Neighbouring rows mostly share their label and would wait for its counter, so
// the parts of the rows take turns, each with counters of its own.
Cells::Cells(const Labels& labels) : rows_(labels.of_row.size()), starts_{0} {
  constexpr std::size_t kParts = 4;
  std::vector<Index> next((labels.count + std::size_t{1}) * kParts);
  const auto for_each_row = [&](auto visit) {
    const std::size_t rows = rows_.size();
    const std::size_t length = rows / kParts;
    const Index* label = labels.of_row.data();
    for (std::size_t i = 0; i < length; ++i) {
      for (std::size_t part = 0; part < kParts; ++part) {
        visit(part * length + i, next[label[part * length + i] * kParts + part]);
      }
    }
    for (std::size_t row = kParts * length; row < rows; ++row) {
      visit(row, next[label[row] * kParts + kParts - 1]);
    }
  };
  for_each_row([](std::size_t /*row*/, Index& count) { ++count; });
  Index end = 0;
  for (std::size_t label = 0; label <= labels.count; ++label) {
    for (std::size_t part = 0; part < kParts; ++part) {
      const Index count = std::exchange(next[label * kParts + part], end);
      end += count;
    }
    if (label < labels.count && end > starts_.back()) starts_.push_back(end);
  }
  for_each_row([&](std::size_t row, Index& place) { rows_[place++] = row; });
}

}  // namespace sepset::structure
