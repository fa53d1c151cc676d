#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/graph/factor_graph.hpp"
#include "runtime/recognition/interaction.hpp"
#include "runtime/support/context.hpp"

namespace sepset {

// A factor graph that is one pairwise model on a grid:
//   energy(x) = constant + sum_p unary(p, x_p) + sum_d sum_p weight_d(p) V_d(x_p, x_{p + d}).
// Every variable of the graph outside `sites` is clamped, and already counted.
struct Lattice {
  struct Direction {
    Interaction interaction;       // finite, V(0, 0) = 0; for two labels always [a != b]
    double weight = 1;             // of every edge, if `weights` is null; of either sign
    SharedBuffer<double> weights;  // per site p, 0 where p has no edge in this direction

    [[nodiscard]] double weight_at(std::size_t p) const { return weights ? (*weights)[p] : weight; }
    // Every value that weight_at() takes.
    [[nodiscard]] std::span<const double> all_weights() const {
      return weights ? std::span(*weights) : std::span(&weight, 1);
    }
  };

  Grid grid;  // at least 2 x 2
  VarRange sites;
  State labels = 0;
  // Energies, label fastest: the graph's own buffer where it has one. Clamps are folded in as +inf.
  SharedBuffer<double> unary;
  std::vector<Direction> directions;  // grid.directions() of them, in the order of Grid::step
  double constant = 0;

  [[nodiscard]] const double* unary_at(std::size_t p) const { return unary->data() + p * labels; }
};

struct LatticeEdge {
  int direction;
  std::size_t p;
  std::size_t q;
  double weight;
};

// Calls visit(edge) for each edge of nonzero weight whose site p is in rows [begin, end).
template <class Visit>
void for_each_edge(const Lattice& lattice, std::size_t begin, std::size_t end, Visit visit) {
  const Grid& grid = lattice.grid;
  for (int d = 0; d < grid.directions(); ++d) {
    const Grid::Origins from = grid.origins(d);
    const Grid::Step step = grid.step(d);
    for (std::size_t row = begin; row < end; ++row) {
      const std::size_t next_row = grid.row_after(row, step);
      if (next_row == grid.rows) continue;
      std::size_t next_col = (from.first_col + grid.cols + step.cols) % grid.cols;
      for (std::size_t k = 0; k < from.cols; ++k) {
        const std::size_t p = row * grid.cols + from.first_col + k;
        const double weight = lattice.directions[d].weight_at(p);
        if (weight != 0) visit(LatticeEdge{d, p, next_row * grid.cols + next_col, weight});
        if (++next_col == grid.cols) next_col = 0;
      }
    }
  }
}

// From the scopes and values, however the terms were spelt. Cheap where the answer is no.
std::optional<Lattice> recognize_lattice(const FactorGraph& graph, const Context& context);

// For a state of every site.
double energy_of(const Lattice& lattice, std::span<const State> states);

// One line per finding, for people: "64 x 64 grid, 4-connected", "Potts edges with weights", ...
std::vector<std::string> describe_structure(const FactorGraph& graph, const Context& context);

}  // namespace sepset
