#pragma once

#include <deque>
#include <vector>

#include "runtime/learning/likelihood/form.hpp"
#include "runtime/learning/likelihood/integrals.hpp"
#include "runtime/learning/likelihood/shape.hpp"
#include "runtime/support/spool.hpp"

namespace sepset::learning {

// Some components, each a connected set of hidden variables or one factor without any, and the
// tables that they need. It is filled, summed over and counted while it is in the cache.
struct Piece {
  struct Slice {
    Index form;
    Index rows;
    Offset offset;
    std::size_t features;  // in Arrays::numbers
  };
  struct Batch {
    Index shape;  // kNone: no variable is hidden
    Index count;
  };
  struct Arrays {
    Buffer<Offset> offsets;  // per component and factor
    Buffer<Index> lines;     // per component: of the first case that has it; 0 for none
    Buffer<double> numbers;  // a weight per component, and then the features
  };

  std::vector<Slice> slices;
  std::vector<Batch> batches;
  std::size_t entries = 0;
  double work = 0;
  bool is_prior = false;
  Arrays arrays;
  // If the arrays are in the spool instead: where, and their lengths.
  std::optional<std::array<std::size_t, 4>> spooled;
};

// ln likelihood = constant + the sum, over the components, of weight * ln Z. Equal components are
// merged, and those of ln Z(what is given) have negative weights. Shared tables lie below offset 0,
// and a piece's own tables from there on.
struct Plan {
  struct Use {
    Offset offset = 0;           // of a shared form
    bool in_normalizer = false;  // this form, or another of its group
    bool is_prior = false;
    // Per entry of a shared form, or empty: how often it is observed, and first on which line.
    Buffer<double> observed;
    Buffer<Index> lines;
  };

  Index add_form(Form form, bool is_prior);
  // Keeps the piece's arrays in memory while that takes no more than `budget` bytes in all.
  void add_piece(Piece piece, double budget);
  const Piece::Arrays& arrays_of(const Piece& piece, Piece::Arrays& room) const;

  formula::Builder builder;
  std::deque<Form> forms;
  std::vector<Use> uses;  // per form
  std::deque<Shape> shapes;
  std::vector<Piece> pieces;
  Integrals integrals;
  std::size_t shared_entries = 0;
  double constant = 0;
  double cases = 0;        // the sum of their weights
  double work = 0;         // of a pass, roughly in nanoseconds
  bool hidden = false;     // a case leaves states to be summed over
  double shared_work = 0;  // the part that does not grow with the cases
  // Of the plans of shards, whose forms are not here.
  bool kinked_elsewhere = false;
  bool many_peaks_elsewhere = false;
  bool normalizes_elsewhere = false;

 private:
  double bytes_ = 0;
  Spool spool_;
};

// Throws NoAnswer if an Offset cannot reach that far.
void require_offsets(std::size_t entries);

}  // namespace sepset::learning
