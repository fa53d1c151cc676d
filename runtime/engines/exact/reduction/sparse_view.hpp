#pragma once

#include "runtime/elimination/tables/listing.hpp"
#include "runtime/engines/exact/reduction/domains.hpp"

namespace sepset::exact {

// A factor's sparse table as seen through the domains. Only write() takes time in proportion to
// the entries that are not listed.
class SparseView {
 public:
  SparseView(const Network& network, const Domains& domains, Index factor);

  // From each domain's first state to its last.
  [[nodiscard]] const Box& box() const { return box_; }
  [[nodiscard]] bool has_gaps() const;
  [[nodiscard]] double size() const;
  [[nodiscard]] double listed_in_box() const;

  // Flags the positions, variable after variable, that are in a listed entry of positive weight.
  void find_supports(std::vector<std::uint8_t>& flags) const;
  // Whether the other variables leave at most one state of `v` with a positive weight.
  [[nodiscard]] bool determines(VarId v) const;
  // The numbers as stored, with a stride for each variable of the factor.
  void write(std::span<const std::size_t> strides, std::span<double> table) const;

 private:
  template <class Visit>
  void for_each_allowed(Visit visit) const;

  const Domains& domains_;
  std::span<const VarId> scope_;
  std::span<const Sparsity::Band> bands_;
  std::span<const double> numbers_;
  double forbidden_;
  Box box_;
};

}  // namespace sepset::exact
