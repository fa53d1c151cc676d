#pragma once

#include <vector>

#include "runtime/elimination/tables/contraction.hpp"
#include "runtime/learning/likelihood/scopes.hpp"

namespace sepset::learning {

// A junction tree whose tables change from run to run, and whose answer is every factor's marginal.
// It computes on weights, and starts again on logarithms if a number leaves the range of a double.
class CliquePlan {
 public:
  CliquePlan(const Scopes& scopes, const exact::Buckets& buckets);

  // As Shape::expect, for one component.
  double expect(const Offset* offsets, double weight, TableMemory memory, Buffer<double>& scratch,
                const Context& context) const;

 private:
  struct Operand {
    std::size_t table;  // in the scratch: the factors come first, then the messages
    exact::AxisSet axes;
    Index walk;
    Index child = kNone;  // the clique whose message it is
  };
  struct Clique {
    std::vector<State> shape;
    std::vector<Operand> operands;  // the inputs, and last its own message
    std::size_t separator_entries;
    bool one_tile;
  };
  class Run;

  std::vector<Clique> cliques_;  // children first
  ListsOf<Index, std::size_t>
      cells_;  // per factor and entry of its copy: its place from the offset
  exact::Walks walks_;
  std::size_t tables_ = 0;  // entries of the factors and the messages
};

}  // namespace sepset::learning
