// TRW-S beside a plain loop written for one model, and the optimizers beside each other, on a
// generated stereo pair.
// Usage: trws [ROWS COLS LABELS]   (default: 288 384 16)
#include "runtime/engines/trws/trws.hpp"

#include <fmt/core.h>

#include <cmath>
#include <string>
#include <vector>

#include "bench/image_models.hpp"
#include "bench/timing.hpp"
#include "runtime/dispatch/optimizers.hpp"
#include "runtime/engines/graph_cuts/moves.hpp"
#include "runtime/support/random.hpp"

namespace sepset::bench {
namespace {

constexpr float kSlope = 10;
constexpr float kCap = 20;

// Slanted, faintly textured tiles at different depths, seen with noise.
Buffer<double> matching_costs(const Grid& grid, State labels) {
  const Random texture(1);
  Random noise(2);
  const auto shade = [&](std::size_t row, std::size_t x) {
    return 30 * texture.uniform_at(row / 3 * 8192 + x / 3);
  };
  Buffer<double> costs;
  for (std::size_t row = 0; row < grid.rows; ++row) {
    for (std::size_t col = 0; col < grid.cols; ++col) {
      const std::size_t depth = (mix_bits(row / 50 * 100 + col / 70) % labels + col / 25) % labels;
      const double seen = shade(row, col + labels - depth) + 16 * (noise.uniform() - 0.5);
      for (State d = 0; d < labels; ++d) {
        costs.push_back(std::min(std::round(std::abs(seen - shade(row, col + labels - d))), 20.0));
      }
    }
  }
  return costs;
}

Tables smoothness(State labels, FunctionRef<double(double gap)> energy) {
  Buffer<double> table;
  for (State a = 0; a < labels; ++a) {
    for (State b = 0; b < labels; ++b) table.push_back(energy(std::abs(a - b)));
  }
  return Tables::shared(Tables::Scale::energy, std::move(table));
}

// Single precision, a distance transform, and a border of unused messages in place of tests. It
// finds neither labels nor a bound.
class PlainLoop {
 public:
  PlainLoop(const Grid& grid, const Buffer<double>& costs)
      : cols_(grid.cols),
        labels_(costs.size() / grid.sites()),
        costs_(costs.begin(), costs.end()),
        messages_(2 * (grid.sites() + cols_) * labels_, 0),
        belief_(labels_) {}

  void iterate() {
    const std::size_t sites = costs_.size() / labels_;
    for (std::size_t p = 0; p < sites; ++p) visit(p, true);
    for (std::size_t p = sites; p-- > 0;) visit(p, false);
  }

 private:
  void visit(std::size_t p, bool forward) {
    float* right = &messages_[2 * (p + cols_) * labels_];
    float* down = right + labels_;
    float* left = right - 2 * labels_;
    float* up = down - 2 * cols_ * labels_;
    for (std::size_t k = 0; k < labels_; ++k) {
      belief_[k] = (costs_[p * labels_ + k] + right[k] + down[k] + left[k] + up[k]) / 2;
    }
    send(forward ? right : left, forward ? down : up);
    if (forward ? (p + 1) % cols_ == 0 : p % cols_ == 0)
      std::fill_n(forward ? right : left, labels_, 0);
    if (forward ? (p + cols_) * labels_ >= costs_.size() : p < cols_)
      std::fill_n(forward ? down : up, labels_, 0);
  }

  // Both messages in one loop, since each step of a distance transform waits for the last.
  void send(float* first, float* second) const {
    const std::array messages{first, second};
    std::array cones{1e30F, 1e30F};
    std::array least = cones;
    for (std::size_t k = 0; k < labels_; ++k) {
      for (const int e : {0, 1}) {
        const float own = belief_[k] - messages[e][k];
        messages[e][k] = cones[e] = std::min(own, cones[e] + kSlope);
        least[e] = std::min(least[e], own);
      }
    }
    for (std::size_t k = labels_; k-- > 0;) {
      for (const int e : {0, 1})
        messages[e][k] = cones[e] = std::min(messages[e][k], cones[e] + kSlope);
    }
    for (const int e : {0, 1}) {
      for (std::size_t k = 0; k < labels_; ++k)
        messages[e][k] = std::min(messages[e][k] - least[e], kCap);
    }
  }

  std::size_t cols_;
  std::size_t labels_;
  std::vector<float> costs_;
  std::vector<float> messages_;
  std::vector<float> belief_;
};

// Setting up cancels out; finding the labels and their energy now and then does not.
double ms_per_iteration(const FactorGraph& graph, int threads, std::size_t few, std::size_t many) {
  std::size_t done = 0;
  const auto spent = [&](std::size_t iterations) {
    return fastest_ms(2, [&] {
      done = solve_trws(graph, {}, {iterations}, {.threads = threads}).summary.iterations.value();
    });
  };
  const double before = spent(few);
  const double after = spent(many);
  return (after - before) / static_cast<double>(done - few);
}

void compare_optimizers(const FactorGraph& graph) {
  fmt::print("\n{:<16}{:>10}{:>14}{:>14}\n", "all threads", "ms", "energy", "above bound");
  double bound = 0;
  using Solve = Solution (*)(const FactorGraph&);
  const std::array<Solve, 3> solvers{
      [](const FactorGraph& g) { return minimize_energy(g, 1, {}); },
      [](const FactorGraph& g) { return solve_expansion(g, {}, {}, {}); },
      [](const FactorGraph& g) { return solve_swap(g, {}, {}, {}); }};
  for (const Solve solve : solvers) {
    Solution found;
    const double ms = fastest_ms(1, [&] { found = solve(graph); });
    bound = found.lower_bound.value_or(bound);
    fmt::print("{:<16}{:>10.0f}{:>14.0f}{:>13.3f}%\n", found.summary.engine, ms, found.energy,
               100 * (found.energy / bound - 1));
  }
}

void run(const Grid& grid, State labels) {
  const Buffer<double> costs = matching_costs(grid, labels);
  PlainLoop loop(grid, costs);
  const double plain = fastest_ms(4, [&] { loop.iterate(); });
  fmt::print("{} x {}, {} labels; ms per iteration\n", grid.rows, grid.cols, labels);
  fmt::print("{:<32}{:>10}{:>12}{:>14}{:>14}\n", "", "1 thread", "2 threads", "plain / ours",
             "1 / 2 threads");
  fmt::print("{:<32}{:>10.2f}\n", "plain loop, truncated linear", plain);
  const auto row = [&](const char* name, int connect, const Tables& edges, bool wrap = false) {
    const FactorGraph graph = image_model({grid.rows, grid.cols, connect, wrap}, costs, edges);
    const double one = ms_per_iteration(graph, 1, 10, 50);
    const double two = ms_per_iteration(graph, 2, 10, 50);
    fmt::print("{:<32}{:>10.2f}{:>12.2f}{:>14.1f}{:>14.2f}\n", name, one, two, plain / one,
               one / two);
  };
  const Tables linear =
      smoothness(labels, [](double gap) { return std::min<double>(kSlope * gap, kCap); });
  row("truncated linear", 4, linear);
  row("truncated linear, 8-connected", 8, linear);
  row("truncated linear, wrapped", 4, linear, true);
  row("truncated quadratic", 4,
      smoothness(labels, [](double gap) { return std::min(gap * gap, 30.0); }));
  row("quadratic", 4, smoothness(labels, [](double gap) { return gap * gap; }));
  compare_optimizers(image_model(grid, costs, linear));
}

}  // namespace
}  // namespace sepset::bench

int main(int argc, char** argv) {
  const auto number = [&](int place, int otherwise) {
    return static_cast<std::uint32_t>(argc == 4 ? std::stoi(argv[place]) : otherwise);
  };
  sepset::bench::run({number(1, 288), number(2, 384)}, static_cast<sepset::State>(number(3, 16)));
}
