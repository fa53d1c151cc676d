#pragma once

#include <optional>

#include "runtime/graph/factor_graph.hpp"

namespace sepset::recognition {

// Where a pair of sites lies among a grid's edges.
struct EdgePlace {
  int direction;
  VarId origin;   // the site p
  bool reversed;  // the pair is (q, p)
  bool wraps;
};

// For sites numbered from 0; only the grid's size matters. No value if they are not neighbours.
std::optional<EdgePlace> place_edge(const Grid& grid, VarId a, VarId b);

// The block of two or three dimensions that holds all the free variables, or null.
const VariableBlock* find_image(const FactorGraph& graph);

// Whether the group has one factor for each of the image's sites, in order.
bool covers_sites(const FactorGroup& group, const VariableBlock& image);
// Whether the group has one factor for each edge of scope[0].grid, on the image, either way round.
bool covers_edges(const FactorGroup& group, const VariableBlock& image);

// The sparsest grid on the image that has every pair of sites that share a factor as an edge.
std::optional<Grid> find_grid(const FactorGraph& graph, const VariableBlock& image);

}  // namespace sepset::recognition
