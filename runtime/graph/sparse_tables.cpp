#include "runtime/graph/sparse_tables.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "runtime/graph/sparsity.hpp"

namespace sepset {
namespace {

// Entries of a table, ascending, as points of its shape.
class Points {
 public:
  Points(std::span<const State> shape, std::span<const std::size_t> entries)
      : shape_(shape), entries_(entries), scratch_(shape.size()) {}

  // Valid until the next call.
  std::span<const State> states_of(std::size_t e) {
    for (std::size_t c = shape_.size(), rest = entries_[e]; c-- > 0; rest /= shape_[c])
      scratch_[c] = static_cast<State>(rest % shape_[c]);
    return scratch_;
  }

  // The point one step on from point e, or none().
  std::size_t next(std::size_t e, std::span<const State> steps) {
    const std::span<const State> x = states_of(e);
    for (std::size_t c = 0; c < x.size(); ++c) {
      if (x[c] + steps[c] < 0 || x[c] + steps[c] >= shape_[c]) return none();
    }
    const std::size_t entry = entries_[e] + flat_index(shape_, steps);
    const auto found = std::ranges::lower_bound(entries_.subspan(e), entry);
    return found != entries_.end() && *found == entry ? found - entries_.begin() : none();
  }
  [[nodiscard]] std::size_t none() const { return entries_.size(); }

  // Of the ways from a few points to those soon after, the one that most points can follow.
  std::vector<State> best_steps() {
    constexpr std::size_t kOrigins = 3;
    constexpr std::size_t kFollowers = 32;
    constexpr std::size_t kTrials = 61;
    std::vector<State> best(shape_.size());
    best.back() = 1;
    std::size_t most = 0;
    for (std::size_t o = 0; o < kOrigins && none() > 1; ++o) {
      const std::size_t from = none() * o / kOrigins;
      const std::span<const State> at = states_of(from);
      const std::vector<State> origin(at.begin(), at.end());
      for (std::size_t to = from + 1; to < std::min(none(), from + 1 + kFollowers); ++to) {
        std::vector<State> steps(origin.size());
        std::ranges::transform(states_of(to), origin, steps.begin(), std::minus());
        std::size_t hits = 0;
        for (std::size_t t = 0; t < kTrials; ++t)
          hits += next(none() * t / kTrials, steps) != none() ? 1 : 0;
        if (hits > most) std::tie(most, best) = std::pair(hits, std::move(steps));
      }
    }
    return best;
  }

 private:
  std::span<const State> shape_;
  std::span<const std::size_t> entries_;
  std::vector<State> scratch_;
};

std::size_t stored_tables(const Tables& tables) {
  return tables.values->size() / tables.numbers(0).size();
}

}  // namespace

Tables sparse_tables(std::vector<State> shape, std::span<const std::size_t> entries,
                     Tables::Scale scale, std::span<const double> values) {
  const std::size_t width = entries.size() + 1;
  const std::size_t count = values.size() / width;
  Points points(shape, entries);
  Sparsity::Band band{.steps = points.best_steps()};
  std::vector<std::size_t> order{0};  // where each number is in a table of `values`
  std::vector<bool> taken(entries.size());
  for (std::size_t first = 0; first < entries.size(); ++first) {
    if (taken[first]) continue;
    const std::size_t place = order.size();
    for (std::size_t e = first; e != points.none(); e = points.next(e, band.steps)) {
      taken[e] = true;
      order.push_back(e + 1);
      for (std::size_t t = 0; t < count && !band.varies; ++t)
        band.varies = values[t * width + e + 1] != values[t * width + first + 1];
    }
    band.add_run(points.states_of(first), static_cast<State>(order.size() - place), place);
  }
  if (!band.varies) {
    for (std::size_t r = 0; r < band.runs(); ++r)
      order[r + 1] = order[std::exchange(band.places[r], r + 1)];
    order.resize(band.runs() + 1);
  }
  Buffer<double> numbers;
  numbers.reserve(count * order.size());
  for (std::size_t t = 0; t < count; ++t) {
    for (const std::size_t at : order) numbers.push_back(values[t * width + at]);
  }
  return Tables::sparse(
      scale, std::make_shared<const Sparsity>(std::move(shape), std::vector{std::move(band)}),
      std::move(numbers));
}

std::optional<Tables> compressed(const Tables& dense, std::span<const State> shape, double share) {
  if (dense.sparsity || dense.layout == Tables::Layout::scaled) return std::nullopt;
  const std::size_t count = stored_tables(dense);
  const auto most = static_cast<std::size_t>(share * static_cast<double>(dense.size));
  std::vector<double> backgrounds;
  std::vector<std::size_t> entries;
  std::vector<bool> listed(dense.size);
  for (std::size_t t = 0; t < count; ++t) {
    const std::span<const double> table = dense.stored(t);
    backgrounds.push_back(dense.scale == Tables::Scale::weight ? std::ranges::min(table)
                                                               : std::ranges::max(table));
    for (std::size_t e = 0; e < table.size(); ++e) {
      if (table[e] == backgrounds[t] || listed[e]) continue;
      if (entries.size() == most) return std::nullopt;
      listed[e] = true;
      entries.push_back(e);
    }
  }
  std::ranges::sort(entries);
  std::vector<double> values;
  for (std::size_t t = 0; t < count; ++t) {
    values.push_back(backgrounds[t]);
    for (const std::size_t e : entries) values.push_back(dense.stored(t)[e]);
  }
  return sparse_tables({shape.begin(), shape.end()}, entries, dense.scale, values);
}

Tables expanded(const Tables& tables) {
  if (!tables.sparsity) return tables;
  const Sparsity& sparsity = *tables.sparsity;
  const std::size_t count = stored_tables(tables);
  Buffer<double> values(count * tables.size);
  for (std::size_t t = 0; t < count; ++t) {
    const std::span<const double> numbers = tables.numbers(t);
    const std::span table(&values[t * tables.size], tables.size);
    std::ranges::fill(table, numbers[Sparsity::kBackground]);
    sparsity.for_each_listed([&](std::span<const State> x, std::size_t place) {
      table[flat_index(sparsity.shape(), x)] = numbers[place];
    });
  }
  return {tables.scale, tables.layout, tables.size, share(std::move(values))};
}

bool has_sparse_tables(const FactorGraph& graph) {
  return std::ranges::any_of(graph.groups,
                             [](const FactorGroup& group) { return !!group.tables.sparsity; });
}

FactorGraph with_dense_tables(FactorGraph graph, std::string_view user, const Context& context) {
  double entries = 0;
  for (const FactorGroup& group : graph.groups) {
    if (!group.tables.sparsity) continue;
    entries +=
        static_cast<double>(stored_tables(group.tables)) * static_cast<double>(group.tables.size);
  }
  if (entries == 0) return graph;
  context.require_memory(entries * sizeof(double),
                         fmt::format("writing out sparse tables for {}", user));
  for (FactorGroup& group : graph.groups) group.tables = expanded(group.tables);
  return graph;
}

}  // namespace sepset
