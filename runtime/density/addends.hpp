#pragma once

#include <span>
#include <vector>

#include "runtime/density/density.hpp"

// The part of a formula that some columns have a say in.
namespace sepset::continuous {

// Which nodes of a formula read a source: a leaf or an input that passes a test.
class Dependence {
 public:
  Dependence(Scalar root, FunctionRef<bool(const formula::Node&)> is_source);
  // The sources are the leaves of these columns, which are ascending.
  Dependence(Scalar root, std::span<const std::uint32_t> columns);

  bool operator()(Scalar part) const { return !part.constant() && reads_[order_[part.node]]; }
  [[nodiscard]] const formula::Order& order() const { return order_; }

 private:
  formula::Order order_;
  std::vector<bool> reads_;
};

struct Addend {
  double factor;
  Scalar value;
};

// Those that read a source. The rest of the energy is taken to be finite.
std::vector<Addend> addends_of(Scalar energy, const Dependence& reads);
Scalar sum_of(formula::Builder& builder, std::span<const Addend> addends);

// The sum of the addends that read these columns, which are ascending.
Scalar part_reading(formula::Builder& builder, Scalar energy,
                    std::span<const std::uint32_t> columns);

}  // namespace sepset::continuous
