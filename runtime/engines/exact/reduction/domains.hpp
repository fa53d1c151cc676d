#pragma once

#include <array>

#include "runtime/engines/exact/reduction/network.hpp"
#include "runtime/support/context.hpp"

namespace sepset::exact {

// The states that each variable may still take, in increasing order. Clamps apply from the start.
class Domains {
 public:
  explicit Domains(const Network& network);

  [[nodiscard]] State size(VarId v) const { return sizes_[v]; }
  // Valid until the next call of keep().
  std::span<const State> operator[](VarId v) const {
    return {states_.data() + starts_[v], static_cast<std::size_t>(sizes_[v])};
  }
  // Where `state` is in the domain, or size(v) if it is not.
  [[nodiscard]] State position(VarId v, State state) const;
  // Keeps the states whose positions are flagged.
  void keep(VarId v, const std::uint8_t* flags);
  [[nodiscard]] bool has_gaps(VarId v) const {
    return (*this)[v].back() - (*this)[v].front() >= size(v);
  }
  // Gives the variable all the states from `low` to `high`.
  void set_range(VarId v, State low, State high) {
    starts_[v] = low;
    sizes_[v] = high - low + 1;
  }

 private:
  std::vector<State> sizes_;
  Buffer<std::size_t> starts_;
  Buffer<State> states_;  // 0, 1, 2, ... for the domains without gaps, and then the others
  std::size_t shared_;    // how many come before the others
};

// One factor's dense table as seen through the domains. A variable with one state left has no axis.
struct TableView {
  struct Axis {
    VarId variable;
    State size;
    const State* states;
    std::size_t stride;

    [[nodiscard]] std::size_t offset(State position) const { return states[position] * stride; }
  };
  static constexpr int kMaxRank = 48;  // each axis at least doubles a table that is in memory

  TableView(const Network& network, const Domains& domains, Index factor);

  // Calls visit(row, positions) for each setting of all axes but the last, until it returns false.
  // Returns whether it got to the end. The view has at least one axis.
  template <class Visit>
  bool for_each_row(Visit visit) const {
    std::array<State, kMaxRank> positions;
    const double* row = values;
    for (int a = 0; a + 1 < rank; ++a) {
      positions[a] = 0;
      row += axes[a].offset(0);
    }
    while (visit(row, positions.data())) {
      int a = rank - 2;
      for (; a >= 0; --a) {
        row -= axes[a].offset(positions[a]);
        if (++positions[a] == axes[a].size) positions[a] = 0;
        row += axes[a].offset(positions[a]);
        if (positions[a] != 0) break;
      }
      if (a < 0) return true;
    }
    return false;
  }

  [[nodiscard]] const Axis& last() const { return axes[rank - 1]; }
  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] bool depends_on(int axis);
  // Whether the other axes leave at most one state of `axis` with a positive weight.
  [[nodiscard]] bool determines(int axis);
  // Fixes the axis at its first state.
  void drop(int axis);

  const double* values;  // as stored
  double forbidden;      // the stored value that means weight 0
  bool whole;            // no state is left out
  int rank = 0;
  std::array<Axis, kMaxRank> axes;

 private:
  template <class Test>
  bool all_lines(int axis, Test test);
};

// The stored value that means weight 0.
inline double forbidden_value(const Tables& tables) {
  return tables.scale == Tables::Scale::weight ? 0 : kInfinity;
}

bool has_zeros(const Tables& tables, std::size_t factor);
bool has_zeros(const FactorGroup& group);

template <class Visit>
void for_each_with_zeros(const Network& network, Visit visit) {
  bool zeros = false;
  for (Index f = 0; f < network.scopes.size(); ++f) {
    const Tables& tables = network.group(f).tables;
    const Index place = network.place_in_group(f);
    if (place == 0 || tables.layout == Tables::Layout::packed) zeros = has_zeros(tables, place);
    if (zeros) visit(f);
  }
}

// These two (consistency.cpp) remove only states that have probability 0, and throw NoAnswer if a
// domain runs out.

// Arc consistency: removes each state that some factor gives weight 0 whatever the other states.
void propagate_zeros(const Network& network, const Relevance& relevance, Domains& domains,
                     const Context& context);

// Singleton arc consistency: removes each state that, once assumed, propagates to a contradiction.
// Reads about `work` table entries at most. Returns whether anything was removed.
bool refute_states(const Network& network, const Relevance& relevance, Domains& domains,
                   double work, const Context& context);

}  // namespace sepset::exact
