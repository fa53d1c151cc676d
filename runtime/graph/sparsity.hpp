#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/graph/ids.hpp"
#include "runtime/support/buffer.hpp"

namespace sepset {

// Where the numbers of a sparse table stand. The listed entries lie on straight runs through the
// table, so that a kernel takes each run as one strided loop:
//   a chain with three moves   three runs with steps (1, 1), and their ends where it wraps
//   c = a + 2 b                for each a, a run with steps (0, 1, 2) and one number
// Every other entry has the number at place 0, the background. No listed entry has less weight
// than the background, which is mostly 0.
class Sparsity {
 public:
  static constexpr std::size_t kBackground = 0;

  // Parallel runs. Entry k of run r has the states start(r) + k * steps, and its number is at
  // places[r], or at places[r] + k if they vary. Runs may share numbers.
  struct Band {
    std::vector<State> steps;  // per axis; the first that is not 0 is positive
    bool varies = false;
    Buffer<State> starts;
    Buffer<State> lengths;  // at least 1
    Buffer<std::size_t> places;

    [[nodiscard]] std::size_t runs() const { return lengths.size(); }
    [[nodiscard]] std::span<const State> start(std::size_t r) const {
      return {&starts[r * steps.size()], steps.size()};
    }
    void add_run(std::span<const State> start, State length, std::size_t place);
  };

  // Two sites of a grid that differ in one coordinate alone, where the second's is ahead by a step
  // from `least` to `most`. The number of that step is at place 1 + step - least.
  struct Line {
    State length;
    State stride;
    State least;
    State most;
    auto operator<=>(const Line&) const = default;
  };

  // The runs stay inside `shape`, and no two meet.
  Sparsity(std::vector<State> shape, std::vector<Band> bands);
  Sparsity(State sites, Line line);

  [[nodiscard]] const std::optional<Line>& line() const { return line_; }
  [[nodiscard]] std::span<const State> shape() const { return shape_; }
  [[nodiscard]] std::span<const Band> bands() const { return bands_; }
  [[nodiscard]] std::size_t entries() const { return entries_; }  // of the whole table
  [[nodiscard]] std::size_t listed() const { return listed_; }
  [[nodiscard]] std::size_t runs() const;
  [[nodiscard]] std::size_t numbers() const { return numbers_; }  // the background too

  // Of an entry of the whole table, the last axis fastest. A binary search: loops take the runs.
  [[nodiscard]] std::size_t place_of(std::size_t entry) const;

  // Calls visit(states, place) for each listed entry, run by run.
  template <class Visit>
  void for_each_listed(Visit visit) const {
    std::vector<State> x;
    for (const Band& band : bands_) {
      for (std::size_t r = 0; r < band.runs(); ++r) {
        x.assign(band.start(r).begin(), band.start(r).end());
        for (State k = 0; k < band.lengths[r]; ++k) {
          visit(std::span<const State>(x), band.places[r] + (band.varies ? k : 0));
          for (std::size_t c = 0; c < x.size(); ++c) x[c] += band.steps[c];
        }
      }
    }
  }

 private:
  // A band's runs in the whole table, by their first entry modulo `stride` and then by that entry.
  struct Lookup {
    std::size_t stride;
    std::vector<std::pair<std::size_t, std::size_t>> firsts;  // an entry, and its run
  };

  std::vector<State> shape_;
  std::vector<Band> bands_;
  std::vector<Lookup> lookups_;
  std::optional<Line> line_;
  std::size_t entries_ = 1;
  std::size_t listed_ = 0;
  std::size_t numbers_ = 1;
};

// The sum of x[c] times the stride of axis c, the last fastest. It also takes steps below 0.
inline std::size_t flat_index(std::span<const State> shape, std::span<const State> x) {
  std::size_t entry = 0;
  for (std::size_t c = 0; c < shape.size(); ++c)
    entry = entry * static_cast<std::size_t>(shape[c]) + static_cast<std::size_t>(x[c]);
  return entry;
}

}  // namespace sepset
