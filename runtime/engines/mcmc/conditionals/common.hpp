#pragma once

#include <algorithm>
#include <span>

#include "runtime/engines/mcmc/conditionals/term_index.hpp"
#include "runtime/engines/mcmc/conditionals/update.hpp"

namespace sepset::continuous::conditionals {

// A positive number stays within this and its reciprocal, so that a few products still fit a
// double.
inline constexpr double kTiniest = 1e-300;
inline constexpr double kBelowOne = 1 - 0x1p-53;

template <class Self>
class Copyable : public Update {
 public:
  [[nodiscard]] std::unique_ptr<Update> clone() const override {
    return std::make_unique<Self>(static_cast<const Self&>(*this));
  }

 private:
  friend Self;

  Copyable(std::span<const VarId> moved, std::string_view name) {
    variables.assign(moved.begin(), moved.end());
    std::ranges::sort(variables);
    method = name;
  }
};

// Several updates as one. They may share variables.
std::unique_ptr<Update> in_turn(Updates updates, std::string_view method);

// Ascending variables, cut where the array changes.
std::vector<std::span<const VarId>> by_array(const Density& density,
                                             std::span<const VarId> variables);

// The elements that are not observed, of each row of a simplex that has one of the variables.
Units simplex_rows(const Density& density, std::span<const VarId> variables);
// What the observed elements leave of the row that has v.
double free_share(const Density& density, VarId v);

[[noreturn]] void refuse_improper(std::vector<VarId> variables);

}  // namespace sepset::continuous::conditionals
