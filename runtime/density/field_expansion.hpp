#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/density/tape.hpp"
#include "runtime/sparse/stencil.hpp"

namespace sepset::continuous {

// An Expansion whose unknowns are sites of a few arrays of one shape, the layers, and whose Hessian
// is a stencil. Neighbours are found from the variables of each instance, however they were
// written. A site that is not an unknown has a row of its own, with a gradient of 0.
class FieldExpansion {
 public:
  // No value unless the unknowns, which ascend, fill enough of such a grid to be worth a multigrid.
  // Borrows the groups and the context. A column past the arrays is held.
  static std::optional<FieldExpansion> of(std::span<const Terms* const> groups,
                                          std::span<const Array> arrays,
                                          std::span<const VarRange> unknowns,
                                          const Context& context);

  // Returns the energy, which may be infinite or NaN; or no value if two unknowns meet that are not
  // neighbours.
  std::optional<double> expand(const double* point);
  // Frees the tapes, with their copies of the data, until the next `expand`.
  void drop_tapes() { groups_.clear(); }
  [[nodiscard]] std::span<double> gradient() { return gradient_; }
  [[nodiscard]] const sparse::Stencil& hessian() const { return hessian_; }
  // It leaves the shape.
  sparse::Stencil take_hessian();

  // Of a variable in one of the layers.
  [[nodiscard]] std::size_t row_of(VarId v) const;
  [[nodiscard]] VarId variable_at(std::size_t row) const {
    return firsts_[row / hessian_.sites()] + static_cast<VarId>(row % hessian_.sites());
  }

 private:
  // An output of a tape. A slope, or a curvature by one column, has that column twice.
  struct Output {
    std::uint32_t one;
    std::uint32_t other;
    bool is_slope;
  };
  struct Group {
    Tape tape;  // the energy comes after the outputs
    std::vector<Output> outputs;
    std::vector<std::optional<std::size_t>> layers;  // per column
  };
  // Where the entries between a run of sites and their neighbours go.
  struct Place {
    double* entries;
    std::size_t room;  // how many there can be, before the end of a row
  };

  explicit FieldExpansion(const Context& context) : context_(&context) {}
  [[nodiscard]] std::optional<std::size_t> layer_of(VarId v) const;
  void add_group(const Terms& terms);
  [[nodiscard]] bool add_block(Group& group);
  [[nodiscard]] bool add_couplings(std::size_t a, const VarId* ones, std::size_t b,
                                   const VarId* others, formula::Lanes values, std::size_t count);
  [[nodiscard]] std::optional<Place> place_of(std::size_t a, VarId p, std::size_t b, VarId q);
  double* entries(std::size_t a, std::size_t b, std::size_t k);
  void cut_loose_held_sites();

  const Context* context_;
  std::shared_ptr<formula::Builder> builder_ = std::make_shared<formula::Builder>();
  std::vector<VarId> firsts_;  // per layer
  std::vector<bool> held_;     // per row, or empty if none is
  std::vector<const Terms*> terms_;
  std::vector<Group> groups_;
  Buffer<VarId> sites_;  // of the block in hand, column by column
  Buffer<double> gradient_;
  sparse::Stencil hessian_;
};

}  // namespace sepset::continuous
