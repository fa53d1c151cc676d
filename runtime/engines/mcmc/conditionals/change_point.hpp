#pragma once

#include <optional>

#include "runtime/engines/mcmc/conditionals/term_index.hpp"

namespace sepset::continuous::conditionals {

// A piece that reads one finite variable, and only to compare it with data, as in
// `if year[i] <= last`. Each instance changes at one state, so two running sums give the energies
// of all states. A copy may run on another thread.
class ChangePoint {
 public:
  static std::optional<ChangePoint> of(const Piece& piece, const TermIndex& index);

  // Adds to energies[state * stride]. Each sum that has no value is passed through `mend`.
  void add_energies(const double* point, double* energies, std::size_t stride,
                    double (*mend)(double));
  [[nodiscard]] double work() const;

 private:
  ChangePoint(Tape tape, IndexColumn changes, std::size_t states)
      : tape_(std::move(tape)),
        changes_(std::move(changes)),
        before_(states + 1),
        after_(states + 1) {}

  Tape tape_;            // the energy before the change, and from it on
  IndexColumn changes_;  // the first state after it
  std::vector<double> before_;
  std::vector<double> after_;
};

}  // namespace sepset::continuous::conditionals
