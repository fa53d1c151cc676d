#pragma once

#include "runtime/gauss_transform/transform.hpp"
#include "runtime/graph/gaussian_pairs.hpp"
#include "runtime/recognition/interaction.hpp"
#include "runtime/reduced_graph/reduced_graph.hpp"

namespace sepset::reduced {

// The mean energies of terms on all pairs, under independent beliefs. Borrows its arguments.
class DenseTerms {
 public:
  DenseTerms(const ReducedGraph& graph, std::span<const GaussianPairs> pairs,
             const Context& context);

  [[nodiscard]] bool covers(VarId v) const;
  // `beliefs` has one for each state of the graph.
  void update(std::span<const double> beliefs);
  // Adds the mean energy of each of v's states, as of the last update.
  void add_field(VarId v, double* energies) const {
    for (const Kernel& kernel : kernels_) {
      if (!kernel.sites.contains(v)) continue;
      const float* const field = &kernel.field[(v - kernel.sites.first) * kernel.width];
      for (State k = 0; k < kernel.table.labels; ++k) energies[k] += kernel.scale * field[k];
    }
  }
  double mean_energy(std::span<const double> beliefs);

 private:
  struct Kernel {
    VarRange sites;
    double scale;
    Interaction table;  // divided by the scale, to suit single precision
    std::size_t width;
    gauss::Transform transform;
    Buffer<float> field;
  };

  const ReducedGraph& graph_;
  const Context& context_;
  std::vector<Kernel> kernels_;
  Buffer<float> means_;  // of the table, given one site's label, under the other's belief
};

}  // namespace sepset::reduced
