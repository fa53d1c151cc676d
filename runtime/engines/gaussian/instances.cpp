#include "runtime/engines/gaussian/instances.hpp"

#include <cmath>

#include "runtime/density/expansion.hpp"

namespace sepset::continuous::gaussian {
namespace {

constexpr std::size_t kNumbersInBatch = 1U << 16;

std::size_t in_triangle(std::size_t i, std::size_t j) {
  return i < j ? j * (j + 1) / 2 + i : i * (i + 1) / 2 + j;
}

// Gives each of the instances variables of its own, which makes their Hessian block diagonal.
void add_batch(Terms batch, std::span<const Index> numbers, std::span<const double> point,
               const Context& context, Instances& all) {
  const std::size_t width = batch.scope.size();
  const Index first = all.unknowns.size();
  Buffer<double> values;
  Buffer<VarId> unknowns;
  for_each_scope(batch.scope, batch.count, [&](std::size_t, std::span<const VarId> scope) {
    for (const VarId v : scope) {
      if (numbers[v] != kNone) {
        unknowns.push_back(static_cast<VarId>(values.size()));
        all.unknowns.push(numbers[v]);
      }
      values.push_back(point[v]);
    }
    all.unknowns.close();
  });
  for (VarId c = 0; c < width; ++c)
    batch.scope[c] = IndexColumn::affine(c, static_cast<std::int32_t>(width));
  const Terms* const group = &batch;
  Expansion expansion({&group, 1}, unknowns, static_cast<VarId>(values.size()), context);
  expansion.expand(values.data());
  all.gradients.insert(all.gradients.end(), expansion.gradient().begin(),
                       expansion.gradient().end());
  const sparse::SymmetricMatrix& hessian = expansion.hessian();
  for (Index f = first, base = 0; f < all.unknowns.size(); ++f) {
    const auto size = static_cast<Index>(all.unknowns[f].size());
    const std::size_t start = all.starts.emplace_back(all.hessians.size());
    all.hessians.resize(start + in_triangle(size, 0), 0.0);
    for (Index j = 0; j < size; ++j) {
      for (Index e = hessian.starts[base + j]; e < hessian.starts[base + j + 1]; ++e)
        all.hessians[start + in_triangle(hessian.rows[e] - base, j)] = hessian.values[e];
    }
    base += size;
  }
}

// Cholesky's method with pivoting, until only rounding is left.
bool add_as_squares(const double* given, std::size_t size, std::vector<double>& left,
                    sparse::Doubled* sum) {
  constexpr double kRounding = 1e-14;
  const std::size_t cells = in_triangle(size, 0);
  left.assign(given, given + cells);
  left.resize(cells + size);
  double* const column = left.data() + cells;
  while (true) {
    std::size_t pivot = size;
    double best = kRounding;
    for (std::size_t j = 0; j < size; ++j) {
      const double whole = given[in_triangle(j, j)];
      if (whole <= 0 || left[in_triangle(j, j)] <= best * whole) continue;
      best = left[in_triangle(j, j)] / whole;
      pivot = j;
    }
    if (pivot == size) break;
    const double weight = left[in_triangle(pivot, pivot)];
    for (std::size_t j = 0; j < size; ++j) column[j] = left[in_triangle(j, pivot)] / weight;
    for (std::size_t i = 0, at = 0; i < size; ++i) {
      const sparse::Doubled weighted = sparse::Doubled(weight) * column[i];
      for (std::size_t j = 0; j <= i; ++j, ++at) {
        sum[at] += weighted * column[j];
        left[at] -= weighted.high * column[j];
      }
    }
  }
  for (std::size_t i = 0, at = 0; i < size; ++i) {
    for (std::size_t j = 0; j <= i; ++j, ++at) {
      const double scale = std::sqrt(std::abs(given[in_triangle(i, i)])) *
                           std::sqrt(std::abs(given[in_triangle(j, j)]));
      if (std::abs(left[at]) > 4 * kRounding * scale) return false;
    }
  }
  return true;
}

}  // namespace

Instances::Instances(std::span<const Terms> groups, std::span<const Index> numbers,
                     std::span<const double> point, const Context& context) {
  std::size_t cells = 0;
  for (const Terms& terms : groups) cells += terms.count * in_triangle(terms.scope.size(), 0);
  context.require_memory(static_cast<double>(cells) * 40, "the terms, one by one");
  hessians.reserve(cells);
  Selection rows;
  for (const Terms& terms : groups) {
    const std::size_t step = 1 + kNumbersInBatch / in_triangle(terms.scope.size(), 1);
    for (std::size_t begin = 0; begin < terms.count; begin += step) {
      context.throw_if_stopped();
      rows.resize(std::min(step, terms.count - begin));
      std::iota(rows.begin(), rows.end(), begin);
      Terms batch = terms;
      static_cast<Plate&>(batch) = terms.select(rows);
      add_batch(std::move(batch), numbers, point, context, *this);
    }
  }
}

Buffer<sparse::Doubled> Instances::doubled_hessians() const {
  Buffer<sparse::Doubled> doubled(hessians.size(), 0.0);
  std::vector<double> scratch;
  for (Index f = 0; f < unknowns.size(); ++f) {
    if (!add_as_squares(hessians.data() + starts[f], unknowns[f].size(), scratch,
                        doubled.data() + starts[f])) {
      return {};
    }
  }
  return doubled;
}

}  // namespace sepset::continuous::gaussian
