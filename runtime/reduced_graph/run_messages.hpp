#pragma once

#include <algorithm>
#include <array>

#include "runtime/graph/sparsity.hpp"

// Sums a sparse table down to one of its variables, run by run. The rings are those of
// factor_messages.hpp.
namespace sepset::reduced {

// Numbers that are read along a run.
struct Strided {
  const double* values;
  std::ptrdiff_t step;

  double operator[](std::ptrdiff_t k) const { return values[k * step]; }
};

// out[k * step] += term(k), for k below `length`.
template <class Ring, class Term>
void add_along_run(State length, Term term, double* __restrict out, std::ptrdiff_t step) {
  if (step != 0) {
    for (State k = 0; k < length; ++k) out[k * step] = Ring::plus(out[k * step], term(k));
    return;
  }
  // Several sums, since each addition waits for the one before.
  constexpr State kLanes = 4;
  State k = 0;
  if (length >= 2 * kLanes) {
    std::array<double, kLanes> sums;
    sums.fill(Ring::kZero);
    for (; k + kLanes <= length; k += kLanes) {
      for (State i = 0; i < kLanes; ++i) sums[i] = Ring::plus(sums[i], term(k + i));
    }
    for (const double sum : sums) *out = Ring::plus(*out, sum);
  }
  for (; k < length; ++k) *out = Ring::plus(*out, term(k));
}

// One run's part of contract_runs().
template <class Ring>
void contract_run(const Sparsity::Band& band, std::size_t r, std::size_t at, const double* values,
                  const double* const* inputs, double* out) {
  constexpr std::size_t kMostAxes = 64;
  const std::span<const State> start = band.start(r);
  const double background = values[Sparsity::kBackground];
  const double* const numbers = values + band.places[r];
  const bool lifted = background != Ring::kZero;
  std::array<Strided, kMostAxes> moving;
  std::size_t count = 0;
  double fixed = Ring::kOne;
  if (!band.varies) {
    fixed = lifted ? Ring::minus(*numbers, background) : *numbers;
  } else if (!lifted) {
    moving[count++] = {numbers, 1};
  }
  for (std::size_t c = 0; c < start.size(); ++c) {
    if (c == at) continue;
    if (band.steps[c] == 0) {
      fixed = Ring::times(fixed, inputs[c][start[c]]);
    } else {
      moving[count++] = {inputs[c] + start[c], band.steps[c]};
    }
  }
  if (fixed == Ring::kZero) return;

  const auto add = [&](auto term) {
    add_along_run<Ring>(band.lengths[r], term, out + start[at], band.steps[at]);
  };
  const bool plain = !(band.varies && lifted);
  if (plain && count == 1) {
    add([fixed, a = moving[0]](State k) { return Ring::times(fixed, a[k]); });
  } else if (plain && count == 2) {
    add([fixed, a = moving[0], b = moving[1]](State k) {
      return Ring::times(fixed, Ring::times(a[k], b[k]));
    });
  } else {
    add([&](State k) {
      double product = plain ? fixed : Ring::times(fixed, Ring::minus(numbers[k], background));
      for (std::size_t m = 0; m < count; ++m) product = Ring::times(product, moving[m][k]);
      return product;
    });
  }
}

// out[k] = sum over x with x[at] = k of table[x] * product over c != at of inputs[c][x[c]].
// The table is its background, whose sum is a product of sums, plus what the runs add to that.
template <class Ring>
void contract_runs(const Sparsity& sparsity, std::size_t at, const double* values,
                   const double* const* inputs, double* out) {
  const std::span<const State> shape = sparsity.shape();
  double everywhere = values[Sparsity::kBackground];
  for (std::size_t c = 0; c < shape.size() && everywhere != Ring::kZero; ++c) {
    if (c == at) continue;
    double sum = Ring::kZero;
    add_along_run<Ring>(shape[c], [&](State k) { return inputs[c][k]; }, &sum, 0);
    everywhere = Ring::times(everywhere, sum);
  }
  std::fill_n(out, shape[at], everywhere);
  for (const Sparsity::Band& band : sparsity.bands()) {
    for (std::size_t r = 0; r < band.runs(); ++r)
      contract_run<Ring>(band, r, at, values, inputs, out);
  }
}

}  // namespace sepset::reduced
