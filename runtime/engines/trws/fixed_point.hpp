#pragma once

#include <optional>
#include <vector>

#include "runtime/engines/trws/pack_kernel.hpp"
#include "runtime/recognition/lattice.hpp"

namespace sepset::pairwise {

// A lattice's energies as whole numbers of one quantum, a power of two. Each is rounded down, so a
// lower bound on their sum is one on the true energy too.
class FixedPoint {
 public:
  // What some terms leave out.
  struct Remainder {
    double offset = 0;       // energy that was taken off them, to start them at 0
    std::uint64_t bits = 0;  // all their values in quanta, or-ed
    bool rounded = false;

    Remainder& operator+=(const Remainder& other);
  };

  // For signed integers of `bits` bits. No value if they cannot hold both the strongest edge and
  // the detail of typical terms, or the kernel has no shape for the edges.
  static std::optional<FixedPoint> of(const Lattice& lattice, int bits);

  FixedPoint(const FixedPoint&) = delete;  // the shapes point into the tables
  FixedPoint(FixedPoint&&) = default;

  [[nodiscard]] double quantum() const { return quantum_; }
  // No message is larger, in quanta.
  [[nodiscard]] double ceiling() const { return clip_ / (2 * lattice_.grid.connect); }
  // A direction's edges as seen from their origin p, or from their other end.
  [[nodiscard]] const EdgeShape& shape(int direction, bool from_origin) const {
    return directions_[direction].shapes[from_origin ? 0 : 1];
  }

  // Site p's terms, into one lane. A unary that no edges could outweigh, +inf too, is clipped.
  // Throws NoAnswer::impossible() if the site has no allowed label.
  template <class Int>
  void write_unary(std::size_t p, Lanes<Int>* sites, std::size_t lane, Remainder& remainder) const;
  template <class Int>
  void write_edge(int direction, std::size_t p, Lanes<Int>* fields, std::size_t lane,
                  Remainder& remainder) const;

 private:
  // Per unit of weight.
  struct Direction {
    std::array<EdgeShape, 2> shapes;
    double least = 0;   // of the table
    double range = 0;   // from the least to the greatest
    double detail = 0;  // the step that the quantum must resolve
    double heaviest = 0;
    std::array<std::vector<std::int32_t>, 2> tables;
    Remainder table_remainder;
  };

  explicit FixedPoint(const Lattice& lattice) : lattice_(lattice) {}
  bool measure(const Lattice::Direction& source, Direction& direction) const;
  void write_tables(const Lattice::Direction& source, Direction& direction) const;
  [[nodiscard]] bool resolves_detail() const;
  std::int32_t in_quanta(double energy, Remainder& remainder) const;

  const Lattice& lattice_;
  std::vector<Direction> directions_;
  double quantum_ = 0;
  double clip_ = 0;  // in quanta
};

}  // namespace sepset::pairwise
