#pragma once

#include <array>

#include "runtime/engines/conditioning/clauses.hpp"

namespace sepset::conditioning {

// A part of a formula is named by the sum of 128 random bits for each of its open Booleans and for
// each of its unsatisfied clauses.
struct PartKey {
  std::uint64_t low = 0;
  std::uint64_t high = 0;

  void add(const PartKey& other) {
    low += other.low;
    high += other.high;
  }
  bool operator==(const PartKey&) const = default;
};

// The parts that a search has finished: a cache of their sums, and a circuit for their marginals.
class Trace {
 public:
  // What a branch is the product of.
  enum class Item : std::uint8_t { literal, free_boolean, node };
  struct Branch {
    double log_z = -kInfinity;
    Index begin = 0;  // its items
    Index end = 0;
  };
  struct Node {
    PartKey key;  // all 0 if the sum is not exact
    std::array<Branch, 2> branches;
    double log_z;
    Index next;  // with the same hash
  };
  struct Mark {
    std::size_t nodes;
    std::size_t items;
  };

  // kNone if it is not there.
  [[nodiscard]] Index find(const PartKey& key) const;
  Index add_node(const PartKey& key, const std::array<Branch, 2>& branches);
  [[nodiscard]] double log_z(Index node) const { return nodes_[node].log_z; }
  void add_item(Item kind, Index number) {
    items_.push_back(4 * number + static_cast<Index>(kind));
  }

  [[nodiscard]] Mark mark() const { return {nodes_.size(), items_.size()}; }
  void roll_back(Mark mark);
  // What one more step of growth would allocate; infinite if the numbers are running out.
  [[nodiscard]] double bytes_to_grow() const;

  // The sum of `roots`, and how it is shared among the formula's cells.
  [[nodiscard]] exact::Sums evaluate(const Clauses& formula, std::span<const Branch> roots) const;

 private:
  void link(Index node);

  Buffer<Node> nodes_;  // children before their parents
  Buffer<Index> items_;
  Buffer<Index> heads_ = Buffer<Index>(64, kNone);
};

}  // namespace sepset::conditioning
