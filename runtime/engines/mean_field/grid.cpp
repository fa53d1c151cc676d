// Mean field on a grid. The kernels iterate; the bound is computed in double from their beliefs.
#include <algorithm>
#include <cmath>

#include "runtime/engines/mean_field/mean_field.hpp"
#include "runtime/grid_kernels/beliefs.hpp"
#include "runtime/grid_kernels/field.hpp"
#include "runtime/grid_kernels/suitability.hpp"

namespace sepset {
namespace grids {
namespace {

// Uniform over the states that are not ruled out.
template <class T>
void start_beliefs(const Lattice& lattice, const Field<T>& field) {
  const auto labels = static_cast<std::size_t>(lattice.labels);
  const Layout& layout = field.layout();
  const double* energies = lattice.unary->data();
  for (std::size_t row = 0; row < layout.grid.rows; ++row) {
    for (std::size_t col = 0; col < layout.grid.cols; ++col, energies += labels) {
      const std::size_t states = labels - std::count(energies, energies + labels, kInfinity);
      if (states == labels) continue;
      T* site = field.values().row(row) + layout.position(col);
      for (std::size_t k = labels == 2 ? 1 : 0; k < labels; ++k, site += layout.stride) {
        *site = energies[k] < kInfinity ? 1 / static_cast<T>(states) : 0;
      }
    }
    field.values().wrap_row(row);
  }
}

template <class T>
void read_beliefs(const Field<T>& field, std::size_t labels, Segment segment, double* out) {
  const Layout& layout = field.layout();
  for (std::size_t col = segment.begin; col < segment.end; ++col, out += labels) {
    const T* site = field.values().row(segment.row) + layout.position(col);
    if (labels == 2) {
      out[1] = *site;
      out[0] = 1 - out[1];
      continue;
    }
    double total = 0;
    for (std::size_t k = 0; k < labels; ++k) total += out[k] = site[k * layout.stride];
    for (std::size_t k = 0; k < labels; ++k) out[k] /= total;
  }
}

// The mean of V(a, b) for independent labels. Beyond its reach V is its cap.
double expected_energy(const Interaction& v, std::span<const double> p, std::span<const double> q) {
  const double cap = v.cap < kInfinity ? v.cap : 0;
  double sum = cap;
  for (State a = 0; a < v.labels; ++a) {
    const State end = std::min(a + v.reach + 1, v.labels);
    double row = 0;
    for (State b = std::max(a - v.reach, 0); b < end; ++b) row += q[b] * (v(a, b) - cap);
    sum += p[a] * row;
  }
  return sum;
}

// Entropy less expected energy, of one row's sites and the edges that start there.
double bound_terms(const Lattice& lattice, std::size_t row, BeliefReader read) {
  const EdgeBeliefs beliefs(lattice, row, read);
  double total = 0;
  for (std::size_t p = row * lattice.grid.cols; p < (row + 1) * lattice.grid.cols; ++p) {
    const double* energy = lattice.unary_at(p);
    for (const double belief : beliefs.at(p)) {
      if (belief > 0) total -= belief * (std::log(belief) + *energy);
      ++energy;
    }
  }
  for_each_edge(lattice, row, row + 1, [&](const LatticeEdge& edge) {
    total -= edge.weight * expected_energy(lattice.directions[edge.direction].interaction,
                                           beliefs.at(edge.p), beliefs.at_far_end(edge));
  });
  return total;
}

template <class T>
Solution mean_field_in(const Lattice& lattice, const Task& task, const FixedPointSettings& settings,
                       const Context& context) {
  const auto labels = static_cast<std::size_t>(lattice.labels);
  const bool binary = labels == 2;
  const Encoding encoding{.binary = binary,
                          .depth = binary ? 1 : labels,
                          .start = 1.0 / lattice.labels,
                          .schedule = settings.schedule,
                          .other_bytes = marginal_bytes(lattice, task)};
  Field<T> field(lattice, encoding, context);
  start_beliefs(lattice, field);
  const auto update = binary ? kernels<T>().binary_mean_field : kernels<T>().mean_field;
  Solution solution{.summary = field.iterate(update, settings, MeanFieldOptions::kName)};
  const auto read = [&](Segment segment, double* out) {
    read_beliefs(field, labels, segment, out);
  };
  if (task.kind == Task::Kind::log_z) {
    const auto term = [&](std::size_t row) { return bound_terms(lattice, row, read); };
    solution.log_z = sum_over_rows(lattice, term, context) - lattice.constant;
  } else {
    solution.probabilities = read_marginals(lattice, task.targets, read, context);
  }
  return solution;
}

}  // namespace
}  // namespace grids

std::optional<Solution> grid_mean_field(const Lattice& lattice, const Task& task,
                                        const MeanFieldOptions& options, const Context& context) {
  if (task.kind != Task::Kind::marginals && task.kind != Task::Kind::log_z) return std::nullopt;
  const auto ranges = grids::measure_edges(lattice, context);
  if (!ranges || ranges->site > grids::kLargestDoubleEnergy) return std::nullopt;
  const FixedPointSettings settings = settings_of(options);
  if (ranges->site > grids::kLargestSingleEnergy ||
      grids::needs_double(settings, 2 * ranges->site)) {
    return grids::mean_field_in<double>(lattice, task, settings, context);
  }
  return grids::mean_field_in<float>(lattice, task, settings, context);
}

}  // namespace sepset
