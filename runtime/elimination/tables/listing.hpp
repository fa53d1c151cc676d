#pragma once

#include <algorithm>
#include <mutex>

#include "runtime/graph/sparsity.hpp"
#include "runtime/support/function_ref.hpp"
#include "runtime/support/lists.hpp"

namespace sepset::exact {

// For each axis of a table, the states from lows[c] to highs[c].
struct Box {
  std::vector<State> lows;
  std::vector<State> highs;

  auto operator<=>(const Box&) const = default;
};

// Calls visit(band, start, length, place) for the part of run r that is in the box, if there is
// any. `start` is room for its first states.
template <class Visit>
void clip_run(const Box& box, const Sparsity::Band& band, std::size_t r, std::span<State> start,
              Visit& visit) {
  const std::span<const State> from = band.start(r);
  State first = 0;
  State last = band.lengths[r] - 1;
  for (std::size_t c = 0; c < start.size(); ++c) {
    const State step = std::abs(band.steps[c]);
    State near = box.lows[c] - from[c];
    State far = box.highs[c] - from[c];
    if (band.steps[c] < 0) near = -std::exchange(far, -near);
    if (far < 0 || (step == 0 && near > 0)) return;
    if (step == 0) continue;
    if (near > 0) first = std::max(first, step == 1 ? near : (near - 1) / step + 1);
    last = std::min(last, step == 1 ? far : far / step);
  }
  if (first > last) return;
  for (std::size_t c = 0; c < start.size(); ++c) start[c] = from[c] + first * band.steps[c];
  visit(band, start, last - first + 1, band.places[r] + (band.varies ? first : 0));
}

template <class Visit>
void for_each_run_in(const Box& box, std::span<const Sparsity::Band> bands, Visit visit) {
  std::vector<State> start(box.lows.size());
  for (const Sparsity::Band& band : bands) {
    for (std::size_t r = 0; r < band.runs(); ++r) clip_run(box, band, r, start, visit);
  }
}

// A visitor of runs that calls visit(states, place) for each of their entries.
template <class Visit>
auto entry_by_entry(Visit visit) {
  return [visit](const Sparsity::Band& band, std::span<State> x, State length, std::size_t place) {
    for (State k = 0; k < length; ++k) {
      for (std::size_t c = 0; k > 0 && c < x.size(); ++c) x[c] += band.steps[c];
      visit(std::span<const State>(x), place + (band.varies ? k : 0));
    }
  };
}

// The listed entries of a sparse table within a box, counted from its corner. An axis with one
// state is left out. The places are still those of the whole table.
struct Listing {
  Listing(const Sparsity& sparsity, const Box& box, bool with_background);

  // The share of the box's entries that a sweep costs.
  [[nodiscard]] double density() const;
  [[nodiscard]] double bytes() const;
  // Calls visit(states, place) for the entries in a box on its own axes. An axis with one state
  // there is looked up, so a row costs about its entries. Threads may call this at the same time.
  void for_each_entry_in(const Box& box,
                         FunctionRef<void(std::span<const State>, std::size_t)> visit) const;

  std::vector<State> shape;
  std::vector<Sparsity::Band> bands;  // the first has the entries of all short runs, one by one
  std::size_t listed = 0;
  std::size_t numbers;
  bool has_background;  // its weight may be above 0

 private:
  void index_runs() const;

  mutable std::once_flag indexed_;
  // Per band and axis: the runs at each state. Empty if they are few, or move along the axis.
  mutable std::vector<Lists> runs_at_;
};

}  // namespace sepset::exact
