#pragma once

#include <array>
#include <span>

#include "runtime/recognition/lattice.hpp"
#include "runtime/support/function_ref.hpp"
#include "runtime/task.hpp"

namespace sepset::grids {

// Columns [begin, end) of a row.
struct Segment {
  std::size_t row;
  std::size_t begin;
  std::size_t end;
};

// Writes the distribution of each site of a segment, back to back.
using BeliefReader = FunctionRef<void(Segment, double*)>;

// The size of Solution::probabilities, if the task asks for marginals.
double marginal_bytes(const Lattice& lattice, const Task& task);

// Calls visit(segment, index of its first site among the targets), on several threads.
void for_each_segment(const Lattice& lattice, const VarRanges& targets,
                      FunctionRef<void(Segment, std::size_t)> visit, const Context& context);

Buffer<double> read_marginals(const Lattice& lattice, const VarRanges& targets, BeliefReader read,
                              const Context& context);

// Adds up term(row), on several threads and always in the same order.
double sum_over_rows(const Lattice& lattice, FunctionRef<double(std::size_t)> term,
                     const Context& context);

// The beliefs at both ends of the edges that start in one row.
class EdgeBeliefs {
 public:
  EdgeBeliefs(const Lattice& lattice, std::size_t row, BeliefReader read);

  // For a site of the row.
  [[nodiscard]] std::span<const double> at(std::size_t site) const {
    return {&beliefs_[(site - first_) * labels_], labels_};
  }
  [[nodiscard]] std::span<const double> at_far_end(const LatticeEdge& edge) const {
    return {&beliefs_[(edge.q - shifts_[edge.direction]) * labels_], labels_};
  }

 private:
  std::size_t labels_;
  std::size_t first_;
  std::array<std::size_t, Grid::kMostDirections> shifts_{};  // from a site to its place, mod 2^64
  Buffer<double> beliefs_;
};

}  // namespace sepset::grids
