#pragma once

#include <cstdint>

#include "runtime/elimination/ordering/buckets.hpp"
#include "runtime/support/context.hpp"

namespace sepset::learning {

// Where a factor's table starts, with its observed variables filled in.
using Offset = std::int32_t;

// Arrays with one layout. Each has room for a vector to overrun its last table.
struct TableMemory {
  double* energies;
  // For the tables that have several axes: the least energy, and exp(least - energy).
  double* shifts;
  double* weights;
  double* counts;

  [[nodiscard]] TableMemory at(std::ptrdiff_t offset) const {
    return {energies + offset, shifts + offset, weights + offset, counts + offset};
  }
};

// Owns such arrays.
class TableRoom {
 public:
  // For offsets from -below up to `above`. What it held may be lost.
  void reserve(std::size_t below, std::size_t above, const Context& context) {
    constexpr std::size_t kVector = 8;
    origin_ = (below + kVector - 1) / kVector * kVector;
    const std::size_t size = origin_ + above + kVector;
    if (size <= counts_.size()) return;
    context.require_memory(static_cast<double>(4 * size * sizeof(double)), "the fit's tables");
    for (Buffer<double>* array : {&energies_, &shifts_, &weights_, &counts_}) {
      *array = Buffer<double>(size);
    }
  }
  TableMemory memory() {
    return TableMemory{energies_.data(), shifts_.data(), weights_.data(), counts_.data()}.at(
        static_cast<std::ptrdiff_t>(origin_));
  }

 private:
  Buffer<double> energies_;
  Buffer<double> shifts_;
  Buffer<double> weights_;
  Buffer<double> counts_;
  std::size_t origin_ = 0;
};

class Pattern;

// The hidden variables of some factors, and the stride of each in its factor's table.
struct Scopes {
  exact::Hypergraph graph;
  Lists strides;
  // Per factor, and it may end early. If not null, it tells where the entries are, not the strides.
  std::vector<const Pattern*> patterns;

  [[nodiscard]] const Pattern* pattern_of(Index factor) const {
    return factor < patterns.size() ? patterns[factor] : nullptr;
  }
};

}  // namespace sepset::learning
