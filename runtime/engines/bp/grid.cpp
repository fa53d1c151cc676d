// Loopy belief propagation on a grid. The kernels iterate; answers are read off in double.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/engines/bp/bp.hpp"
#include "runtime/grid_kernels/beliefs.hpp"
#include "runtime/grid_kernels/field.hpp"
#include "runtime/grid_kernels/suitability.hpp"

namespace sepset {
namespace grids {
namespace {

// Natural logarithms: of the largest number, and of a ratio that rounding cannot see.
struct Precision {
  double range;
  double resolution;
};
constexpr Precision kSingle{85, 20};
constexpr Precision kDouble{685, 40};

template <class T>
class SumProduct {
 public:
  SumProduct(const Lattice& lattice, const Encoding& encoding, const Context& context)
      : lattice_(lattice),
        context_(context),
        labels_(lattice.labels),
        binary_(encoding.binary),
        field_(lattice, encoding, context) {}

  Solution solve(const Task& task, const BpOptions& options) {
    const auto update = binary_ ? kernels<T>().binary_sum_product : kernels<T>().sum_product;
    Solution solution{.summary =
                          field_.iterate(update, bp_settings(options, false), BpOptions::kName)};
    if (task.kind == Task::Kind::log_z) {
      const auto term = [&](std::size_t row) { return bethe_terms(row); };
      solution.log_z = sum_over_rows(lattice_, term, context_) - lattice_.constant;
    } else {
      const auto read = [&](Segment segment, double* out) { read_beliefs(segment, out, nullptr); };
      solution.probabilities = read_marginals(lattice_, task.targets, read, context_);
    }
    return solution;
  }

 private:
  // Entry k of the message to neighbour n, from a site's first value.
  double message(const T* site, int n, std::size_t k) const {
    const std::size_t stride = field_.layout().stride;
    if (binary_) return k == 0 ? 1 : site[n * stride];
    return site[(n * labels_ + k) * stride];
  }

  // Adds the logarithms of the beliefs' normalizers to *log_z, unless that is null.
  void read_beliefs(Segment segment, double* out, double* log_z) const {
    const std::array halves{field_.half_row(segment.row, 0), field_.half_row(segment.row, 1)};
    const double* energies = lattice_.unary_at(segment.row * lattice_.grid.cols + segment.begin);
    for (std::size_t col = segment.begin; col < segment.end; ++col) {
      const Run<T>& run = halves[col % 2];
      const auto incoming = [&](std::size_t k) {
        double product = 1;
        for (int n = 0; n < run.neighbours; ++n)
          product *= message(run.other[n] + col / 2, n ^ 1, k);
        return product;
      };
      if (binary_ && log_z == nullptr) {
        constexpr double kCertain = 1e300;  // finite, so that odds / (1 + odds) is 1
        const double odds = std::min(std::exp(energies[0] - energies[1]) * incoming(1), kCertain);
        out[0] = energies[0] < kInfinity ? 1 / (1 + odds) : 0;
        out[1] = odds / (1 + odds);
      } else {
        const double lowest = *std::min_element(energies, energies + labels_);
        double total = 0;
        for (std::size_t k = 0; k < labels_; ++k) {
          total += out[k] = std::exp(lowest - energies[k]) * incoming(k);
        }
        for (std::size_t k = 0; k < labels_; ++k) out[k] /= total;
        if (log_z != nullptr) *log_z += std::log(total) - lowest;
      }
      out += labels_;
      energies += labels_;
    }
  }

  // A site's belief without the message that `sender` keeps for its neighbour n.
  void read_cavity(std::span<const double> belief, std::size_t sender, int n,
                   std::span<double> cavity) const {
    const std::size_t cols = lattice_.grid.cols;
    const T* sent = field_.values().row(sender / cols) + field_.layout().position(sender % cols);
    for (std::size_t k = 0; k < labels_; ++k) cavity[k] = belief[k] / message(sent, n, k);
  }

  // ln Z = sum over sites of ln Z_p + sum over edges of ln sum_ab cavity_p(a) psi(a, b) cavity_q(b)
  [[nodiscard]] double bethe_terms(std::size_t row) const {
    double total = 0;
    const EdgeBeliefs beliefs(lattice_, row, [&](Segment segment, double* out) {
      read_beliefs(segment, out, segment.row == row ? &total : nullptr);
    });
    std::vector<double> from(labels_);
    std::vector<double> to(labels_);
    std::vector<double> passed(labels_);
    for_each_edge(lattice_, row, row + 1, [&](const LatticeEdge& edge) {
      read_cavity(beliefs.at(edge.p), edge.q, 2 * edge.direction + 1, from);
      read_cavity(beliefs.at_far_end(edge), edge.p, 2 * edge.direction, to);
      const Interaction& v = lattice_.directions[edge.direction].interaction;
      if (has_fast_messages(v, edge.weight)) {
        sum_product_message(v, edge.weight, from, passed);
      } else {
        for (State b = 0; b < v.labels; ++b) {
          passed[b] = 0;
          for (State a = 0; a < v.labels; ++a)
            passed[b] += from[a] * std::exp(-edge.weight * v(a, b));
        }
      }
      total += std::log(std::inner_product(passed.begin(), passed.end(), to.begin(), 0.0));
    });
    return total;
  }

  const Lattice& lattice_;
  const Context& context_;
  std::size_t labels_;
  bool binary_;
  Field<T> field_;
};

// Beyond the edges' reach and the resolution, a unary gap no longer changes any message. Products
// of unaries and messages then span twice the edges' range; only the odds kernel needs all of that.
std::optional<Solution> sum_product(const Lattice& lattice, const Task& task,
                                    const EdgeRanges& ranges, const BpOptions& options,
                                    const Context& context) {
  const FixedPointSettings settings = bp_settings(options, false);
  const auto fits = [&](Precision precision, double spans) {
    return spans * ranges.site + 2 * ranges.edge + precision.resolution <= precision.range;
  };
  const bool single = fits(kSingle, 2) && !needs_double(settings, 1);
  if (!fits(kDouble, 1)) return std::nullopt;
  const bool binary = lattice.labels == 2 && fits(kDouble, 2);
  const Encoding encoding{
      .binary = binary,
      .exponential = true,
      .unary_limit = ranges.site + (single ? kSingle : kDouble).resolution,
      .depth = static_cast<std::size_t>(lattice.grid.connect) * (binary ? 1 : lattice.labels),
      .start = 1,
      .schedule = settings.schedule,
      .other_bytes = marginal_bytes(lattice, task)};
  return single ? SumProduct<float>(lattice, encoding, context).solve(task, options)
                : SumProduct<double>(lattice, encoding, context).solve(task, options);
}

// Each site takes its best label given the sites before it and the messages of those after it, so
// that tied beliefs still give a labelling that fits together.
template <class T>
std::vector<State> decode(const Lattice& lattice, const Field<T>& field) {
  const Grid& grid = lattice.grid;
  const auto labels = static_cast<std::size_t>(lattice.labels);
  std::vector<State> states(grid.sites());
  std::vector<double> energies(labels);
  for (std::size_t row = 0, p = 0; row < grid.rows; ++row) {
    const std::array halves{field.half_row(row, 0), field.half_row(row, 1)};
    std::array<std::size_t, kMaxNeighbours> neighbour_rows{};
    for (int n = 0; n < grid.connect; ++n) neighbour_rows[n] = field.layout().neighbour_row(row, n);
    for (std::size_t col = 0; col < grid.cols; ++col, ++p) {
      const Run<T>& run = halves[col % 2];
      std::copy_n(lattice.unary_at(p), labels, energies.begin());
      for (int n = 0; n < run.neighbours; ++n) {
        if (run.weight[n][col / 2] == 0) continue;
        std::size_t its_col = col + field.layout().step(n).cols;
        if (its_col >= grid.cols) its_col = col == 0 ? grid.cols - 1 : 0;
        const std::size_t q = neighbour_rows[n] * grid.cols + its_col;
        if (q > p) {
          const T* message = run.other[n] + (n ^ 1) * labels * run.stride + col / 2;
          for (std::size_t k = 0; k < labels; ++k) energies[k] += message[k * run.stride];
        } else {
          const T* table = &run.couplings[n ^ 1]->table[states[q] * labels];
          for (std::size_t k = 0; k < labels; ++k) energies[k] += run.weight[n][col / 2] * table[k];
        }
      }
      states[p] = static_cast<State>(std::ranges::min_element(energies) - energies.begin());
    }
  }
  return states;
}

template <class T>
Solution max_product_in(const Lattice& lattice, const FixedPointSettings& settings,
                        const Context& context) {
  const Encoding encoding{.depth = static_cast<std::size_t>(lattice.grid.connect) * lattice.labels,
                          .schedule = settings.schedule,
                          .other_bytes = static_cast<double>(lattice.sites.count * sizeof(State))};
  Field<T> field(lattice, encoding, context);
  Solution solution{.summary = field.iterate(kernels<T>().max_product, settings, BpOptions::kName)};
  solution.states = decode(lattice, field);
  solution.energy = energy_of(lattice, solution.states);
  return solution;
}

std::optional<Solution> max_product(const Lattice& lattice, const EdgeRanges& ranges,
                                    const FixedPointSettings& settings, const Context& context) {
  if (ranges.site > kLargestDoubleEnergy) return std::nullopt;
  if (ranges.site > kLargestSingleEnergy || needs_double(settings, 4 * ranges.site)) {
    return max_product_in<double>(lattice, settings, context);
  }
  return max_product_in<float>(lattice, settings, context);
}

}  // namespace
}  // namespace grids

std::optional<Solution> grid_bp(const Lattice& lattice, const Task& task, const BpOptions& options,
                                const Context& context) {
  if (task.kind == Task::Kind::joint || task.kind == Task::Kind::sample ||
      options.schedule == Schedule::residual) {
    return std::nullopt;
  }
  const auto ranges = grids::measure_edges(lattice, context);
  if (!ranges || !ranges->has_loop) return std::nullopt;  // the general path is exact on a forest
  return task.kind == Task::Kind::map
             ? grids::max_product(lattice, *ranges, bp_settings(options, true), context)
             : grids::sum_product(lattice, task, *ranges, options, context);
}

}  // namespace sepset
