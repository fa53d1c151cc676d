#pragma once

#include <optional>

#include "runtime/density/definitions.hpp"
#include "runtime/density/density.hpp"
#include "runtime/density/state_tape.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/random.hpp"

namespace sepset::continuous {

// Completes a draw from the posterior: draws Density::predictions and works out Density::outputs,
// parents first. It borrows the density. A copy may run on another thread.
class Predictor {
 public:
  Predictor(const Density& density, const Context& context);

  // Throws Undefined where a formula has no value.
  void complete(double* point, Random& random);
  [[nodiscard]] double work() const { return work_; }  // in about nanoseconds

 private:
  // An output's tape has its value; a named law's has which_law, and then all the parameters.
  struct Group {
    const Terms* terms;
    std::optional<Tape> tape;
    std::optional<StateTape> states;
    bool is_output = false;
    bool positive = false;
  };

  void define(const Terms& terms, Tape& tape, double* point) const;
  void draw_numbers(const Group& group, Tape& tape, double* point, Random& random) const;
  void draw_states(const Terms& terms, StateTape& states, Stretch stretch, double* point,
                   Random& random);
  [[noreturn]] void refuse(const Terms& terms, std::size_t row, const double* point) const;

  VarId variables_;
  std::vector<Group> groups_;
  std::shared_ptr<const std::vector<Stretch>> schedule_;
  Buffer<double> energies_;
  double work_ = 0;
};

}  // namespace sepset::continuous
