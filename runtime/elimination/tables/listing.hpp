#pragma once

#include <algorithm>

#include "runtime/graph/sparsity.hpp"

namespace sepset::exact {

// For each axis of a table, the states from lows[c] to highs[c].
struct Box {
  std::vector<State> lows;
  std::vector<State> highs;

  auto operator<=>(const Box&) const = default;
};

// Calls visit(band, start, length, place) for the part of each run that is in the box.
template <class Visit>
void for_each_run_in(const Box& box, std::span<const Sparsity::Band> bands, Visit visit) {
  std::vector<State> start(box.lows.size());
  for (const Sparsity::Band& band : bands) {
    for (std::size_t r = 0; r < band.runs(); ++r) {
      const std::span<const State> from = band.start(r);
      State first = 0;
      State last = band.lengths[r] - 1;
      for (std::size_t c = 0; c < start.size() && first <= last; ++c) {
        const State step = std::abs(band.steps[c]);
        State near = box.lows[c] - from[c];
        State far = box.highs[c] - from[c];
        if (band.steps[c] < 0) near = -std::exchange(far, -near);
        if (far < 0 || (step == 0 && near > 0)) last = -1;
        if (step == 0) continue;
        if (near > 0) first = std::max(first, step == 1 ? near : (near - 1) / step + 1);
        last = std::min(last, step == 1 ? far : far / step);
      }
      if (first > last) continue;
      for (std::size_t c = 0; c < start.size(); ++c) start[c] = from[c] + first * band.steps[c];
      visit(band, std::span<const State>(start), last - first + 1,
            band.places[r] + (band.varies ? first : 0));
    }
  }
}

// The same entry by entry: visit(states, place).
template <class Visit>
void for_each_entry_in(const Box& box, std::span<const Sparsity::Band> bands, Visit visit) {
  std::vector<State> x;
  for_each_run_in(
      box, bands,
      [&](const Sparsity::Band& band, std::span<const State> start, State length, std::size_t at) {
        x.assign(start.begin(), start.end());
        for (State k = 0; k < length; ++k) {
          for (std::size_t c = 0; k > 0 && c < x.size(); ++c) x[c] += band.steps[c];
          visit(std::span<const State>(x), at + (band.varies ? k : 0));
        }
      });
}

// The listed entries of a sparse table within a box, counted from its corner. An axis with one
// state is left out. The places are still those of the whole table.
struct Listing {
  Listing(const Sparsity& sparsity, const Box& box, bool with_background);

  // The share of the box's entries that a sweep costs.
  [[nodiscard]] double density() const;
  [[nodiscard]] double bytes() const;

  std::vector<State> shape;
  std::vector<Sparsity::Band> bands;  // the first has the entries of all short runs, one by one
  std::size_t listed = 0;
  std::size_t numbers;
  bool has_background;  // its weight may be above 0
};

}  // namespace sepset::exact
