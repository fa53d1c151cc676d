#pragma once

#include <map>

#include "compiler/lowering/part.hpp"
#include "runtime/graph/sparsity.hpp"

namespace sepset::semantics {

// Terms on two sites that depend only on how far one lies from the other. All those on one pair are
// added up, since two paths between them would be a loop.
//
// A sum of a part for each axis, f(rows) + g(cols), becomes a factor for each, joined by a helper:
// the site with the one's row and the other's column. Any other spring is one sparse table.
class Springs {
 public:
  // False, with nothing added, unless the slice is of such terms on a grid that is not tiny.
  bool add(const Part& part, const Slice& slice);
  void flush(GraphBuilder& builder);

 private:
  // Energies by step, from 1 - n to n - 1 on each axis.
  struct Spring {
    std::vector<std::size_t> sizes;
    std::vector<std::vector<double>> by_axis;
    Buffer<double> rest;  // over all axes, or empty
    std::optional<std::size_t> origin;

    void add(const Spring& other);
  };

  Tables whole_table(const Spring& spring, GraphBuilder& builder);
  Tables line_table(const Spring& spring, std::size_t axis, GraphBuilder& builder);

  std::map<std::pair<VarId, VarId>, Spring> springs_;
  std::map<std::pair<State, Sparsity::Line>, std::shared_ptr<const Sparsity>> lines_;
  // By the sizes, and then the steps that are listed.
  std::map<std::vector<std::size_t>, std::shared_ptr<const Sparsity>> wholes_;
};

}  // namespace sepset::semantics
