#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "runtime/learning/likelihood/cliques.hpp"
#include "runtime/learning/likelihood/sparse_tree.hpp"
#include "runtime/learning/likelihood/tree_kernel.hpp"

namespace sepset::learning {

// A connected set of hidden variables is too wide to be summed over exactly.
struct TooWide {
  double entries;
  bool normalizer = false;  // it is one of ln Z(what is given)
};

// The plan for all connected sets of hidden variables that differ only in their tables. It depends
// on scopes alone, so no parameter can outdate it.
class Shape {
 public:
  // Throws TooWide past `most_entries`.
  Shape(Scopes scopes, double most_entries, const Context& context);

  [[nodiscard]] Index factors() const { return scopes_.graph.edges.size(); }
  // Of one component, roughly in nanoseconds.
  [[nodiscard]] double work() const { return work_; }

  // For a component per weight, whose offsets follow each other: finds ln Z, and unless Z is 0 adds
  // the weight times each factor's marginal to its counts.
  void expect(const Offset* offsets, std::span<const double> weights, TableMemory memory,
              double* log_z, Buffer<double>& scratch, const Context& context) const;

 private:
  Scopes scopes_;
  std::vector<Index> order_;
  std::optional<Tree> tree_;
  std::unique_ptr<const SparseTree> sparse_tree_;
  // A tree needs these only where its numbers leave the range of a double.
  mutable std::once_flag joining_;
  mutable std::unique_ptr<const CliquePlan> cliques_;
  double work_ = 0;
};

}  // namespace sepset::learning
