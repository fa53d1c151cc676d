#include "runtime/density/energy.hpp"

#include <cmath>

#include "runtime/density/request.hpp"
#include "runtime/density/tape.hpp"

namespace sepset::continuous {

double sum_at(std::span<const Terms> groups, std::span<const double> point,
              const Context& context) {
  const auto is_sound = [](double value) { return value > -kInfinity; };
  double total = 0;
  for (const Terms& terms : groups) {
    Tape tape(terms, {&terms.formula, 1}, context);
    tape.run(point.data(), [&] {
      const double sum = tape.sum(0);
      for (std::size_t i = 0; i < tape.size() && !is_sound(sum); ++i) {
        if (!is_sound(tape[0][i])) throw Undefined(terms, tape.begin() + i, point);
      }
      total += sum;
    });
  }
  return total;
}

}  // namespace sepset::continuous
