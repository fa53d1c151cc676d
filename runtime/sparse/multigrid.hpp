#pragma once

#include <memory>
#include <optional>

#include "runtime/sparse/cholesky.hpp"
#include "runtime/sparse/parity_layout.hpp"

namespace sepset::sparse {

// A symmetric V-cycle, which roughly solves A x = b: a Gauss-Seidel sweep over the four colours, a
// correction from the coarser grid, and the sweep backwards. A site's layers are solved together.
// It is only a preconditioner, so it runs in single precision.
class Multigrid {
 public:
  // A grid with a shorter side is factored.
  static constexpr int kShortestHalved = 12;

  // The entries are at most about 1. No value if the matrix is seen not to be positive definite by
  // a margin that floats can hold.
  static std::optional<Multigrid> of(const SplitStencil<double>& matrix, const Context& context);
  Multigrid(Multigrid&& other) noexcept;
  Multigrid& operator=(Multigrid&& other) noexcept;
  ~Multigrid();

  // Layer after layer, each in the matrix's layout.
  [[nodiscard]] float* right_side();
  [[nodiscard]] const float* solution() const;
  // Of the inverse of each site's block.
  [[nodiscard]] const float* inverse_diagonal() const;

  void cycle(const Context& context);

 private:
  class Level;

  Multigrid();
  [[nodiscard]] bool factor_coarsest(const SplitStencil<double>& matrix, const Context& context);
  void solve_coarsest();

  std::vector<std::unique_ptr<Level>> levels_;
  std::unique_ptr<Cholesky> coarsest_;
};

}  // namespace sepset::sparse
