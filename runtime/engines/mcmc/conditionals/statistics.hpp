#pragma once

#include <optional>

#include "runtime/engines/mcmc/conditionals/term_index.hpp"

// An energy as a linear combination of statistics of single variables.
namespace sepset::continuous::conditionals {

struct Statistic {
  enum class Kind : std::uint8_t {
    power,           // x^exponent
    log,             // ln x
    log_complement,  // ln(1 - x)
    lower,           // a wall: the energy is infinite where x is below the weight
    upper,
  };

  Kind kind = Kind::power;
  double exponent = 0;

  [[nodiscard]] bool is_wall() const { return kind >= Kind::lower; }
  bool operator==(const Statistic&) const = default;
};

// Which variable it is of may differ by instance, and depend on other variables, as in `mu[z[i]]`.
struct Weighted {
  Statistic statistic;
  Scalar unit;
  Scalar weight;
};

struct Combination {
  // The piece, with inputs for the numbers of the units. Those of its column k are the last but
  // columns.size() - 1 - k.
  Piece piece;
  std::vector<Weighted> terms;
};

// No value unless the piece's energy is such a sum, but for what its units have no say in. Each
// unit is one variable, and the number `nobody` stands for none.
std::optional<Combination> combination_of(const Piece& piece, const Density& density, Index nobody);

}  // namespace sepset::continuous::conditionals
