#pragma once

#include <map>

#include "runtime/elimination/tables/listing.hpp"
#include "runtime/engines/exact/reduction/network.hpp"
#include "runtime/support/random.hpp"

namespace sepset::exact {

// Ancestral sampling of barren variables, which are listed before their parents. It borrows its
// arguments, and threads may share it.
class BarrenDraws {
 public:
  BarrenDraws(const Network& network, std::span<const VarId> barren);

  // Draws each from its conditional, given the other `states`.
  void draw(const Random& random, std::span<State> states) const;

 private:
  [[nodiscard]] State draw_sparse(Index factor, std::span<const State> states,
                                  double uniform) const;

  const Network& network_;
  std::span<const VarId> barren_;
  std::map<const Sparsity*, Listing> listings_;
};

}  // namespace sepset::exact
