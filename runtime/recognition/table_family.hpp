#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "runtime/graph/tables.hpp"
#include "runtime/recognition/interaction.hpp"

namespace sepset::recognition {

// A larger part of a table, moved into the unaries, would round the true unaries away.
inline constexpr double kLargestMove = 1e6;

// An entry of factor i's table as an energy, before its multiplier.
inline double unscaled_energy(const Tables& tables, std::size_t i, std::size_t entry) {
  if (tables.sparsity) return tables.energy(i, entry);
  const double value = tables.stored(i)[entry];
  return tables.scale == Tables::Scale::weight ? -std::log(value) : value;
}

// T(a, b) = weight * V(a, b) + constant + first[a] + second[b]
struct TableFit {
  double weight = 0;
  double constant = 0;
  bool has_unaries = false;  // if not, `first` and `second` count as 0
  std::vector<double> first;
  std::vector<double> second;
};

// The square tables of energies that are multiples of one interaction V, up to terms in a single
// variable. For two labels V is [a != b]; otherwise the first table that interacts at all sets it.
class TableFamily {
 public:
  explicit TableFamily(State labels);

  // Null if the table is not of this family, or not finite. Valid until the next call.
  const TableFit* fit(std::span<const double> table);

  [[nodiscard]] bool empty() const { return interaction_.table.empty(); }
  [[nodiscard]] const Interaction& interaction() const { return interaction_; }

 private:
  void split_constant(std::span<const double> table);
  bool split_unaries(std::span<const double> table);
  bool match(std::span<const double> table);
  bool adopt_special();
  void adopt(Interaction interaction);

  State labels_;
  Interaction interaction_;
  std::size_t pivot_ = 0;         // V's entry of the greatest size
  std::vector<double> residual_;  // the table less the constant and unaries of fit_
  TableFit fit_;
};

}  // namespace sepset::recognition
