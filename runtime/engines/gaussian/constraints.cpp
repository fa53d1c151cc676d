#include "runtime/engines/gaussian/constraints.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/support/disjoint_sets.hpp"

namespace sepset::continuous::gaussian {

Constraints::Constraints(const LinearRows& all, std::span<const Index> chosen,
                         std::span<const VarId> unknowns, std::span<const double> point,
                         std::span<const double> diagonal)
    : unknown_count(static_cast<Index>(unknowns.size())) {
  constexpr std::size_t kInPartialSum = 8;
  if (chosen.empty()) return;
  Buffer<Index> numbers(point.size(), kNone);
  for (Index i = 0; i < unknown_count; ++i) numbers[unknowns[i]] = i;
  std::vector<Multiple> row;
  std::vector<Multiple> part;
  for (const Index r : chosen) {
    double value = all.offsets[r];
    double size = std::abs(value);
    const auto add = [&](VarId v, double coefficient) {
      if (numbers[v] != kNone) return row.push_back({numbers[v], coefficient});
      value -= coefficient * point[v];
      size += std::abs(coefficient * point[v]);
    };
    row.clear();
    for (const Multiple parent : all.parents[r]) add(parent.variable, -parent.coefficient);
    add(all.children[r], 1);
    if (all.sds[r] != 0) row.push_back({new_helper(1), -all.sds[r]});
    // As a queue, so that the partial sums form a tree.
    std::size_t next = 0;
    for (; row.size() > kLongestConstraint && row.size() - next > kInPartialSum;
         next += kInPartialSum) {
      part.assign(&row[next], &row[next + kInPartialSum]);
      part.push_back({new_helper(0), -1});
      add_row(part, 0, 0, all.children[r]);
      row.push_back({part.back().variable, 1});
    }
    add_row(std::span(row).subspan(next), value, size, all.children[r]);
  }
  Buffer<double> precisions(unknown_count);
  for (Index j = 0; j < unknown_count; ++j) precisions[j] = std::abs(diagonal[j]);
  precisions.insert(precisions.end(), helpers.begin(), helpers.end());
  scale(precisions);
  find_anchors(std::move(precisions));
}

Index Constraints::new_helper(double precision) {
  helpers.push_back(precision);
  return variables() - 1;
}

void Constraints::add_row(std::span<const Multiple> row, double value, double size, VarId child) {
  rows.add(row);
  values.push_back(value);
  sizes.push_back(size);
  children.push_back(child);
}

// C' C is added to the precision, as if each row held only up to a standard normal. Were that noise
// far larger than the true spread, variances would cancel unnoticed. So rows that are linked all
// get the least spread among them, where a row's is that of its second loosest variable: the
// loosest follows the others.
void Constraints::scale(std::span<const double> precisions) {
  DisjointSets linked(variables());
  for (Index r = 0; r < rows.size(); ++r) {
    for (const Multiple entry : rows[r]) linked.unite(rows[r][0].variable, entry.variable);
  }
  Buffer<double> least_spreads(variables(), kInfinity);
  scales.assign(rows.size(), 1.0);
  for (Index r = 0; r < rows.size(); ++r) {
    if (rows[r].empty()) continue;
    double largest = 0;
    std::array<double, 2> spreads{};  // the two largest
    bool has_free = false;
    for (const auto [j, coefficient] : rows[r]) {
      // A noise's coefficient is in the units of the others.
      if (j < unknown_count || precisions[j] == 0 || rows[r].size() == 1)
        largest = std::max(largest, std::abs(coefficient));
      has_free = has_free || precisions[j] == 0;
      if (precisions[j] == 0) continue;
      spreads[1] = std::max(spreads[1], std::abs(coefficient) / std::sqrt(precisions[j]));
      if (spreads[1] > spreads[0]) std::swap(spreads[0], spreads[1]);
    }
    scales[r] = 1 / largest;
    const double spread = has_free || spreads[1] == 0 ? spreads[0] : spreads[1];
    double& least = least_spreads[linked.find(rows[r][0].variable)];
    if (spread > 0) least = std::min(least, spread / largest);
  }
  ListsOf<Multiple, std::size_t> scaled;
  scaled.reserve(rows.size(), rows.total());
  for (Index r = 0; r < rows.size(); ++r) {
    const double least = rows[r].empty() ? 1 : least_spreads[linked.find(rows[r][0].variable)];
    if (least != kInfinity) scales[r] /= least;
    for (const auto [j, coefficient] : rows[r]) scaled.push({j, coefficient * scales[r]});
    scaled.close();
    values[r] *= scales[r];
    sizes[r] *= scales[r];
  }
  rows = std::move(scaled);
}

// Peels off one row after another that has a variable to itself.
void Constraints::find_anchors(Buffer<double> precisions) {
  constexpr double kLeastShare = 1e-3;  // of an anchor's precision that comes from its row
  Buffer<Index> counts(variables(), 0);
  Buffer<Index> last_rows(variables(), 0);  // the exclusive or of a variable's rows
  for (Index r = 0; r < rows.size(); ++r) {
    for (const auto [j, coefficient] : rows[r]) {
      ++counts[j];
      last_rows[j] ^= r;
      precisions[j] += coefficient * coefficient;
    }
  }
  anchors.assign(rows.size(), kNone);
  Buffer<Index> open(rows.size());
  std::iota(open.rbegin(), open.rend(), 0);
  while (!open.empty()) {
    const Index r = open.back();
    open.pop_back();
    if (anchors[r] != kNone) continue;
    double best = kLeastShare;
    for (const auto [j, coefficient] : rows[r]) {
      const double share = coefficient * coefficient / precisions[j];
      if (counts[j] != 1 || share < best) continue;
      best = share;
      anchors[r] = j;
    }
    if (anchors[r] == kNone) continue;
    for (const Multiple entry : rows[r]) {
      last_rows[entry.variable] ^= r;
      if (--counts[entry.variable] == 1) open.push_back(last_rows[entry.variable]);
    }
  }
}

}  // namespace sepset::continuous::gaussian
