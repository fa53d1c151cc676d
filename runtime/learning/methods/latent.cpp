#include "runtime/learning/methods/latent.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "runtime/learning/likelihood/relevance.hpp"

namespace sepset::learning {
namespace {

// A few states have a coordinate each; two, or many, count as a number.
State coordinates_for(State states) { return states > 2 && states <= 16 ? states : 1; }

// To mean 0 and variance 1, where a missing value becomes the mean. Indicators keep their scale.
void standardize(Points& points, std::size_t d, bool rescale) {
  double count = 0;
  double mean = 0;
  double squares = 0;
  for (std::size_t at = d; at < points.numbers.size(); at += points.width) {
    if (std::isnan(points.numbers[at])) continue;
    const double step = points.numbers[at] - mean;
    mean += step / ++count;
    squares += step * (points.numbers[at] - mean);
  }
  const double scale = rescale && squares > 0 ? std::sqrt(count / squares) : 1;
  for (std::size_t at = d; at < points.numbers.size(); at += points.width) {
    const double z = (points.numbers[at] - mean) * scale;
    points.numbers[at] = std::isfinite(z) ? static_cast<float>(z) : 0;
  }
}

}  // namespace

struct LatentArrays::Neighbours {
  Unrolled unrolled;
  Lists factors_of;
  std::vector<double> seen;  // per variable: the share of the cases that observe it
};

double LatentArrays::value(std::size_t row, VarId v) const {
  const double cell = column_of_[v] == kNone ? formula::kNaN : cases_.row(row)[column_of_[v]];
  return std::isnan(cell) ? problem_.evidence[v] : cell;
}

LatentArrays::LatentArrays(const Problem& problem, const CaseSample& sample, const Context& context)
    : problem_(problem), cases_{sample.columns}, column_of_(problem.cardinality.size(), kNone) {
  const std::size_t variables = column_of_.size();
  const std::size_t rows =
      std::min(sample.size(), std::clamp<std::size_t>((1U << 20) / (variables + 1), 1, 4096));
  for (std::size_t i = 0; i < rows; ++i) {
    cases_.add(sample.row(i * sample.size() / rows), sample.weights[i * sample.size() / rows]);
  }
  for (std::uint32_t c = 0; c < sample.columns.size(); ++c) column_of_[sample.columns[c]] = c;

  Neighbours neighbours{{problem, context}, {}, std::vector<double>(variables)};
  Buffer<double> ever(variables, formula::kNaN);
  for (VarId v = 0; v < variables; ++v) {
    const std::size_t tried = column_of_[v] == kNone ? 1 : rows;
    for (std::size_t row = 0; row < tried; ++row) {
      if (!std::isnan(value(row, v))) neighbours.seen[v] += 1 / static_cast<double>(tried);
    }
    if (neighbours.seen[v] > 0) ever[v] = 0;
  }
  Relevance relevance(problem, neighbours.unrolled);
  relevance.find(ever);
  neighbours.factors_of = Lists(variables, [&](auto visit) {
    for (const Index f : relevance.factors()) {
      for (const VarId v : neighbours.unrolled.scopes[f]) visit(v, f);
    }
  });

  constexpr double kHardlyEver = 0.1;
  for (const VariableBlock& block : problem.arrays) {
    const auto seen = std::span(neighbours.seen).subspan(block.range.first, block.range.count);
    if (block.cardinality < 2 || block.role != VariableBlock::Role::declared ||
        std::accumulate(seen.begin(), seen.end(), 0.0) > kHardlyEver * block.range.count) {
      continue;
    }
    Array array{block.cardinality};
    for_each_variable({block.range}, [&](VarId v) {
      if (std::isnan(problem.evidence[v]) && !neighbours.factors_of[v].empty())
        array.variables.push_back(v);
    });
    if (array.variables.empty() || rows == 0) continue;
    describe(array, neighbours, context);
    arrays_.push_back(std::move(array));
  }
}

// A coordinate stands for one column of a variable's first, second... factor of one group.
void LatentArrays::describe(Array& array, const Neighbours& neighbours,
                            const Context& context) const {
  constexpr std::size_t kMostCoordinates = 256;
  struct Role {
    std::size_t coordinate;
    double origin;  // a value, which floats would not hold beside its differences
  };
  using Key = std::array<std::size_t, 3>;
  std::map<Key, Role> roles;
  std::vector<bool> is_number;
  const auto for_each_neighbour = [&](VarId v, auto visit) {
    std::size_t repeat = 0;
    Index last = kNone;
    for (const Index f : neighbours.factors_of[v]) {
      const Index group = neighbours.unrolled.group[f];
      repeat = std::exchange(last, group) == group ? repeat + 1 : 0;
      const std::span<const VarId> scope = neighbours.unrolled.scopes[f];
      for (std::size_t c = 0; c < scope.size(); ++c) {
        if (scope[c] != v && neighbours.seen[scope[c]] > 0) visit(Key{group, c, repeat}, scope[c]);
      }
    }
  };
  for (const VarId v : array.variables) {
    for_each_neighbour(v, [&](Key key, VarId u) {
      if (is_number.size() >= kMostCoordinates || roles.contains(key)) return;
      roles[key] = {is_number.size(), formula::kNaN};
      const State count = coordinates_for(problem_.cardinality[u]);
      for (State s = 0; s < count; ++s) {
        is_number.push_back(count == 1);
        array.ranking.push_back(count == 1 ? 1.0F : static_cast<float>(s));
      }
    });
  }

  Points& points = array.points = {cases_.size() * array.variables.size(), is_number.size()};
  context.require_memory(4 * static_cast<double>(points.count * points.width), "choosing starts");
  points.numbers.assign(points.count * points.width, std::nanf(""));
  for (std::size_t i = 0; i < array.variables.size(); ++i) {
    for_each_neighbour(array.variables[i], [&](Key key, VarId u) {
      const auto found = roles.find(key);
      if (found == roles.end()) return;
      Role& role = found->second;
      const State count = coordinates_for(problem_.cardinality[u]);
      for (std::size_t row = 0; row < cases_.size(); ++row) {
        const double x = value(row, u);
        if (std::isnan(role.origin)) role.origin = x;
        float* const out =
            &points.numbers[(row * array.variables.size() + i) * points.width + role.coordinate];
        for (State s = 0; s < count && !std::isnan(x); ++s) {
          out[s] = static_cast<float>(count == 1 ? x - role.origin : x == s ? 1 : 0);
        }
      }
    });
  }
  for (std::size_t d = 0; d < points.width; ++d) standardize(points, d, is_number[d]);
}

CaseSample LatentArrays::completed(bool careful, Order order, Random random) const {
  constexpr double kLight = 0.03;
  CaseSample filled{cases_.columns};
  std::vector<std::uint32_t> places;
  for (const Array& array : arrays_) {
    for (const VarId v : array.variables) {
      places.push_back(column_of_[v] != kNone ? column_of_[v] : filled.columns.size());
      if (column_of_[v] == kNone) filled.columns.push_back(v);
    }
  }
  const std::size_t width = filled.columns.size();
  std::vector<double> cells(width, formula::kNaN);
  for (std::size_t row = 0; row < 2 * cases_.size(); ++row) {
    std::ranges::copy(cases_.row(row / 2), cells.begin());
    filled.add(cells, cases_.weights[row / 2] * (row % 2 == 0 ? 1 : kLight));
  }

  const std::uint32_t* own = places.data();
  for (const Array& array : arrays_) {
    const Points centres = find_centres(array.points, array.states, careful, Random(random.bits()));
    std::vector<std::pair<double, State>> ranked;
    for (State k = 0; k < array.states; ++k) {
      const double height =
          std::inner_product(centres[k].begin(), centres[k].end(), array.ranking.begin(), 0.0);
      ranked.emplace_back(order == Order::shuffled ? random.uniform()
                          : order == Order::rising ? height
                                                   : -height,
                          k);
    }
    std::ranges::sort(ranked);
    std::vector<State> state_of(ranked.size());
    for (State s = 0; s < array.states; ++s) state_of[ranked[s].second] = s;
    for (std::size_t p = 0; p < array.points.count; ++p) {
      const std::size_t count = array.variables.size();
      double* const cell = &filled.values[p / count * 2 * width + own[p % count]];
      if (!std::isnan(*cell)) continue;
      *cell = centres.width == 0 ? random.below(array.states)
                                 : state_of[nearest_centre(centres, array.points[p])];
      cell[width] = random.below(array.states);
    }
    own += array.variables.size();
  }
  return filled;
}

}  // namespace sepset::learning
