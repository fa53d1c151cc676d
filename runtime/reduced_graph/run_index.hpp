#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "runtime/graph/sparsity.hpp"
#include "runtime/support/lists.hpp"
#include "runtime/support/random.hpp"

namespace sepset::reduced {

// Finds the entries of a sparse table at a point, or on a line along one axis, in time that follows
// their number. Its size follows the number of runs. `x` has a state for each axis.
class RunIndex {
 public:
  explicit RunIndex(std::shared_ptr<const Sparsity> sparsity);

  [[nodiscard]] const Sparsity& sparsity() const { return *sparsity_; }
  [[nodiscard]] static double bytes(const Sparsity& sparsity);

  // Of the entry's number.
  [[nodiscard]] std::size_t place(const State* x) const;

  // Calls visit(state, place) for each listed entry that agrees with x but for axis `at`.
  template <class Visit>
  void for_each_along(std::size_t at, const State* x, Visit visit) const {
    for (const Hash& hash : hashes_[at]) {
      const Sparsity::Band& band = *hash.band;
      Index previous = kNone;
      for (const Index r : hash.runs[hash.bucket(hash.line(x), hash.piece(x))]) {
        if (std::exchange(previous, r) == r) continue;
        const State* const start = &band.starts[r * arity_];
        State k = 0;
        if (hash.pivot != kNone) {
          k = x[hash.pivot] - start[hash.pivot];
          if (band.steps[hash.pivot] != 1) k /= band.steps[hash.pivot];
        }
        bool meets = k >= 0 && k < band.lengths[r];
        for (std::size_t c = 0; meets && c < arity_; ++c)
          meets = c == at || start[c] + k * band.steps[c] == x[c];
        if (!meets) continue;
        for (const State end = hash.pivot == kNone ? band.lengths[r] : k + 1; k < end; ++k) {
          visit(at < arity_ ? start[at] + k * band.steps[at] : 0,
                band.places[r] + (band.varies ? k : 0));
        }
      }
    }
  }

  // The first of those states, and one past the last.
  [[nodiscard]] std::pair<State, State> window(std::size_t at, const State* x) const;

  // out[k] += the number at state first + k on that line.
  void add_line(std::size_t at, const State* x, const double* numbers, State first,
                std::span<double> out) const;

 private:
  // The runs of one band, with one axis left out. Each then lies on a line, which is cut into
  // pieces about as long as a run. A bucket lists the runs that meet its pieces.
  struct Hash {
    const Sparsity::Band* band;
    Index pivot = kNone;  // an axis along which the runs still move
    int shift = 0;
    std::vector<std::uint64_t> weights;
    std::uint64_t mask = 0;
    Lists runs;

    // The same for all points of a line.
    [[nodiscard]] std::uint64_t line(const State* x) const {
      std::uint64_t sum = 0;
      for (std::size_t c = 0; c < weights.size(); ++c) sum += weights[c] * x[c];
      return sum;
    }
    [[nodiscard]] State piece(const State* x) const {
      return pivot == kNone ? 0 : x[pivot] >> shift;
    }
    [[nodiscard]] std::size_t bucket(std::uint64_t of_line, State of_piece) const {
      return mix_bits(of_line + of_piece) & mask;
    }
  };

  static Hash hash_runs(const Sparsity::Band& band, std::size_t at);

  std::shared_ptr<const Sparsity> sparsity_;
  std::size_t arity_;
  std::vector<std::vector<Hash>> hashes_;  // per axis, and last with none left out
};

}  // namespace sepset::reduced
