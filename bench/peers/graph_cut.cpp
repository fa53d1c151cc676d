// graph_cut beside Boykov and Kolmogorov's libmaxflow, on generated pictures. Both start from the
// energies in memory, and must reach the same minimum.
// Usage: graph_cut [SIDE]   (default: 1024)
#include "runtime/engines/graph_cuts/graph_cut.hpp"

#include <fmt/core.h>
#include <maxflow.h>

#include <cmath>
#include <string>

#include "bench/image_models.hpp"
#include "bench/timing.hpp"
#include "runtime/support/random.hpp"

namespace sepset::bench {
namespace {

struct Problem {
  const char* name;
  Grid grid;
  Buffer<double> unary;
  Buffer<double> weights;  // per edge
};

template <class Visit>
void for_each_edge(const Grid& grid, Visit visit) {
  const std::array ends{IndexColumn::edge_end(0, grid, 0), IndexColumn::edge_end(0, grid, 1)};
  for_each_scope(ends, grid.edges(),
                 [&](std::size_t e, std::span<const VarId> pair) { visit(e, pair[0], pair[1]); });
}

// Positive inside the objects.
double relief(const Grid& grid, std::size_t p, double size) {
  const std::size_t row = p / grid.cols % grid.height();
  const std::size_t slice = p / grid.cols / grid.height();
  const double z = static_cast<double>(slice) / size;
  const double y = static_cast<double>(row) / size + z;
  const double x = static_cast<double>(p % grid.cols) / size + std::sin(2 * z);
  return std::sin(y + std::sin(0.7 * x)) + std::sin(0.8 * x + std::cos(0.4 * y)) - 0.3;
}

Buffer<double> picture(const Grid& grid, double size, double noise) {
  Random random(1);
  Buffer<double> pixels(grid.sites());
  for (std::size_t p = 0; p < pixels.size(); ++p) {
    const double bell = 2 * (random.uniform() + random.uniform() + random.uniform()) - 3;
    pixels[p] = (relief(grid, p, size) > 0 ? 1 : 0) + noise * bell;
  }
  return pixels;
}

Problem denoising(const char* name, const Grid& grid, double coupling) {
  constexpr double kNoise = 0.8;
  Problem problem{name, grid, {}, Buffer<double>(grid.edges(), coupling)};
  for (const double pixel : picture(grid, 25, kNoise)) {
    for (const int label : {0, 1}) {
      problem.unary.push_back((pixel - label) * (pixel - label) / (2 * kNoise * kNoise));
    }
  }
  return problem;
}

// Only some rows are marked, so the flow has far to go.
Problem strokes(const Grid& grid) {
  constexpr double kSize = 60;
  const Buffer<double> pixels = picture(grid, kSize, 0.15);
  Problem problem{"strokes", grid, Buffer<double>(2 * grid.sites(), 0),
                  Buffer<double>(grid.edges())};
  for (std::size_t p = 0; p < grid.sites(); ++p) {
    const double height = relief(grid, p, kSize);
    if (p / grid.cols % 128 == 64 && std::abs(height) > 0.7)
      problem.unary[2 * p + (height > 0 ? 0 : 1)] = 100;
  }
  for_each_edge(grid, [&](std::size_t e, VarId p, VarId q) {
    problem.weights[e] = 0.02 + std::exp(-4 * (pixels[p] - pixels[q]) * (pixels[p] - pixels[q]));
  });
  return problem;
}

// One marked site, and a faint bias against it everywhere else: every path is long.
Problem seed(const Grid& grid) {
  Problem problem{"one seed, at 96 x 96", grid, Buffer<double>(2 * grid.sites(), 0),
                  Buffer<double>(grid.edges(), 1)};
  Random random(1);
  for (std::size_t p = 0; p < grid.sites(); ++p) {
    problem.unary[2 * p + 1] = 6 * random.uniform() / static_cast<double>(grid.sites());
  }
  problem.unary[2 * (grid.rows / 2 * grid.cols + grid.cols / 2)] = 100;
  return problem;
}

double peer_minimum(const Problem& problem) {
  const auto sites = static_cast<int>(problem.grid.sites());
  maxflow::Graph<double, double, double> graph(sites, static_cast<int>(problem.grid.edges()));
  graph.add_node(sites);
  for (int p = 0; p < sites; ++p)
    graph.add_tweights(p, problem.unary[2 * p + 1], problem.unary[2 * p]);
  for_each_edge(problem.grid, [&](std::size_t e, VarId p, VarId q) {
    graph.add_edge(p, q, problem.weights[e], problem.weights[e]);
  });
  return graph.maxflow();
}

// Whether the minima agree.
bool race(const Problem& problem) {
  FactorGraph graph =
      image_model(problem.grid, problem.unary, Tables::scaled({0, 1, 1, 0}, problem.weights));
  if (problem.grid.volume()) graph.blocks[0].slices = problem.grid.slices;
  double theirs = 0;
  double ours = 0;
  const double peer = fastest_ms(2, [&] { theirs = peer_minimum(problem); });
  const double one =
      fastest_ms(2, [&] { ours = solve_graph_cut(graph, {}, {}, {.threads = 1}).energy; });
  const double two = fastest_ms(2, [&] { solve_graph_cut(graph, {}, {}, {.threads = 2}); });
  fmt::print("{:<26}{:>12.0f}{:>10.0f}{:>11.0f}{:>13.1f}{:>16.3f}\n", problem.name, peer, one, two,
             peer / one, ours);
  if (std::abs(ours - theirs) <= 1e-9 * theirs) return true;
  fmt::print("error: libmaxflow's minimum is {:.3f}\n", theirs);
  return false;
}

}  // namespace
}  // namespace sepset::bench

int main(int argc, char** argv) {
  using namespace sepset::bench;
  const auto side = static_cast<std::uint32_t>(argc > 1 ? std::stoi(argv[1]) : 1024);
  fmt::print("{:<26}{:>12}{:>10}{:>11}{:>13}{:>16}\n", fmt::format("{0} x {0}, ms", side),
             "libmaxflow", "1 thread", "2 threads", "peer / ours", "minimum");
  bool agree = race(denoising("denoising", {side, side}, 0.6));
  agree &= race(denoising("denoising, strong prior", {side, side}, 3));
  agree &= race(denoising("denoising, 8-connected", {side, side, 8}, 0.3));
  agree &= race(strokes({side, side}));
  const auto edge = static_cast<std::uint32_t>(std::cbrt(side * side));
  sepset::Grid volume{.rows = edge * edge, .cols = edge, .connect = 6, .slices = edge};
  agree &= race(denoising("as a volume, 6-connected", volume, 0.5));
  volume.connect = 26;
  agree &= race(denoising("as a volume, 26-connected", volume, 0.1));
  agree &= race(seed({96, 96}));  // the peer's time grows with the square of the sites
  return agree ? 0 : 1;
}
