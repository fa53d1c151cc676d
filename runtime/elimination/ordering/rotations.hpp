#pragma once

#include "runtime/elimination/ordering/buckets.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/random.hpp"

namespace sepset::exact {

// Simulated annealing on the binary tree in which an order multiplies its tables (Kalachev,
// Panteleev and Yung 2021). A step turns ((A B) C) into ((A C) B), and changes the cost of those
// two products only. Unlike a greedy pass, it can move a separator across the graph a little at a
// time.
//
// Starts from `buckets`, which are complete and of one stage. The order that it returns may be
// worse.
std::vector<Index> anneal_order(const Hypergraph& graph, const Buckets& buckets, std::size_t sweeps,
                                Random random, const Context& context);
// In about nanoseconds. The tree takes about ten times as many bytes.
double sweep_work_of_annealing(const Hypergraph& graph, const Buckets& buckets);

// The tree, and the inner loop in rotations_kernel.cpp.
struct ProductTree {
  static constexpr std::int32_t kBit = 4096;  // the unit of binary logarithms

  struct Node {
    Index left = kNone;  // kNone for a leaf
    Index right = kNone;
    std::int32_t bits = 0;  // log2 of the entries of the product
  };

  std::vector<Node> nodes;
  std::vector<std::int32_t>
      word_bits;               // per word of a set: log2 of the states of each of its variables
  Buffer<std::uint64_t> sets;  // per node: the variables that its table passes on

  [[nodiscard]] std::uint64_t* set_of(Index node) { return &sets[node * word_bits.size()]; }
};

// Offers each node a rotation. Each `warmth` that it adds to log2 of the two products' cost halves
// its chance.
void rotate_nodes(ProductTree& tree, std::int32_t warmth, Random& random);

}  // namespace sepset::exact
