#pragma once

#include "runtime/elimination/tables/contraction.hpp"
#include "runtime/elimination/tables/lines.hpp"
#include "runtime/elimination/tables/listing.hpp"

namespace sepset::exact {

// The loops over (the listed entries of a sparse table) x (the states of some other axes of its
// clique). At each, the product of the inputs is joined into the outputs, which are not cleared.
struct SparseSweep {
  template <class Number>
  struct Table {
    Number* values;
    AxisSet axes;
  };

  // Threads do not change a bit of the result.
  void run(WorkspacePool& pool, const Context& context) const;

  std::span<const State> shape;
  AxisSet rest = 0;
  const Listing* listing = nullptr;           // or else one entry without axes, at place 0
  std::span<const std::uint8_t> listed_axes;  // where the listing's axes are in the clique
  const double* numbers = nullptr;
  Arithmetic arithmetic;
  std::vector<Table<const double>> inputs;
  std::vector<Table<double>> outputs;
};

}  // namespace sepset::exact
