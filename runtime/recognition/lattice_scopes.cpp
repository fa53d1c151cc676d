#include "runtime/recognition/lattice_scopes.hpp"

#include <algorithm>
#include <cstdlib>

#include "runtime/graph/columns.hpp"

namespace sepset::recognition {
namespace {

bool wholly_clamped(const FactorGraph& graph, VarRange range) {
  if (graph.clamped.empty()) return false;
  const auto first = graph.clamped.begin() + range.first;
  return std::find(first, first + range.count, kFree) == first + range.count;
}

// The step from one coordinate to another, the short way round.
std::int64_t step_between(std::int64_t from, std::int64_t to, std::int64_t length, bool& wraps) {
  const std::int64_t step = to - from;
  if (length < 3 || std::abs(step) != length - 1) return step;
  wraps = true;
  return step > 0 ? -1 : 1;
}

int connectivity_with(const Grid& grid, int direction) {
  if (!grid.volume()) return direction < 2 ? 4 : 8;
  return direction < 3 ? 6 : direction < 9 ? 18 : 26;
}

// Widens the grid to hold the group's pairs of sites, and counts them. False if none can.
bool admit_scopes(const FactorGroup& group, VarRange sites, Grid& grid, std::size_t& pairs) {
  bool fits = true;
  for_each_scope(group.scope, group.count, [&](std::size_t, std::span<const VarId> scope) {
    if (!fits) return;
    std::array<VarId, 2> ends{};
    std::size_t found = 0;
    for (const VarId v : scope) {
      if (sites.contains(v)) ends[found++ % 2] = v - sites.first;
    }
    if (found < 2) return;
    const auto place = place_edge(grid, ends[0], ends[1]);
    fits = found == 2 && place;
    if (!fits) return;
    ++pairs;
    grid.wrap = grid.wrap || place->wraps;
    grid.connect = std::max(grid.connect, connectivity_with(grid, place->direction));
  });
  return fits;
}

}  // namespace

std::optional<EdgePlace> place_edge(const Grid& grid, VarId a, VarId b) {
  bool wraps = false;
  const VarId height = grid.height();
  const VarId from = a / grid.cols;
  const VarId to = b / grid.cols;
  const std::int64_t deeper = step_between(from / height, to / height, grid.slices, wraps);
  const std::int64_t down = step_between(from % height, to % height, height, wraps);
  const std::int64_t right = step_between(a % grid.cols, b % grid.cols, grid.cols, wraps);
  const Grid::Step taken{static_cast<int>(down), static_cast<int>(right), static_cast<int>(deeper)};
  for (int direction = 0; direction < (grid.volume() ? Grid::kMostDirections : 4); ++direction) {
    const Grid::Step step = grid.step(direction);
    if (step == taken) return EdgePlace{direction, a, false, wraps};
    if (step == taken.reversed()) return EdgePlace{direction, b, true, wraps};
  }
  return std::nullopt;
}

const VariableBlock* find_image(const FactorGraph& graph) {
  const VariableBlock* image = nullptr;
  for (const VariableBlock& block : graph.blocks) {
    if (wholly_clamped(graph, block.range)) continue;
    const bool suits = block.cols >= 2 && block.range.count / block.cols >= 2 &&
                       block.range.count % block.cols == 0 && block.cardinality >= 2 &&
                       block.role == VariableBlock::Role::declared;
    if (image != nullptr || !suits) return nullptr;
    image = &block;
  }
  return image;
}

bool covers_sites(const FactorGroup& group, const VariableBlock& image) {
  const IndexColumn& column = group.scope[0];
  return group.arity() == 1 && group.count == image.range.count &&
         column.kind == IndexColumn::Kind::affine && column.first == image.range.first &&
         column.step == 1;
}

bool covers_edges(const FactorGroup& group, const VariableBlock& image) {
  const auto on_image = [&](const IndexColumn& column) {
    return on_edges(column) && !column.grid.every_pair && column.first == image.range.first &&
           (column.grid.volume() ? column.grid.slices : 0) == image.slices &&
           column.grid.cols == image.cols && column.grid.sites() == image.range.count &&
           column.grid.edges() == group.count;
  };
  return group.arity() == 2 && on_image(group.scope[0]) && on_image(group.scope[1]) &&
         group.scope[0].grid == group.scope[1].grid;
}

std::optional<Grid> find_grid(const FactorGraph& graph, const VariableBlock& image) {
  Grid grid{.rows = image.range.count / image.cols,
            .cols = image.cols,
            .connect = image.slices > 0 ? 6 : 4,
            .slices = std::max(image.slices, 1U)};
  std::size_t pairs = 0;
  for (const FactorGroup& group : graph.groups) {
    if (covers_edges(group, image)) {
      const Grid& own = group.scope[0].grid;
      grid.connect = std::max(grid.connect, own.connect);
      grid.wrap = grid.wrap || own.wraps_slices() || own.wraps_rows() || own.wraps_cols();
      pairs += group.count;
    } else if (group.arity() > 1 && !admit_scopes(group, image.range, grid, pairs)) {
      return std::nullopt;
    }
  }
  if (pairs == 0) return std::nullopt;
  return grid;
}

}  // namespace sepset::recognition
