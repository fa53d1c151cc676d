#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "compiler/evaluation/intervals.hpp"
#include "compiler/lowering/known_sums.hpp"
#include "compiler/lowering/sum_limits.hpp"
#include "compiler/lowering/totals.hpp"

namespace sepset::semantics {

// What the rest of the model means for a term's sums.
struct SumSetting {
  // Whether other terms may tie the addends to each other. A tree is then wider than a chain.
  std::function<bool()> tied = [] { return true; };
  // A better order for addends that have these slots, as places among them; or nothing.
  std::function<std::vector<std::uint32_t>(std::span<const std::uint32_t>)> order;
  const KnownSums* known = nullptr;
  std::vector<VarId> places;   // in the graph, by slot, if there is `known`
  double rounding_states = 0;  // that the helpers of a rounded sum may have; 0 forbids it
};

// One of the things that a long sum adds, or that a minimum or a maximum chooses from.
struct SumOperand {
  Scalar formula;
  bool negative = false;
  std::vector<Space::Axis> axes;  // empty unless a helper can stand for it
};

// Gives a sum, minimum or maximum a helper. The values of a sum's operands have to lie on a
// lattice: whole numbers, short decimals or simple fractions.
class LongSums {
 public:
  enum class Resort : std::uint8_t { cheap, rounding, any_cost };
  // A sum whose helpers are the links from `begin` to `end`.
  struct Total {
    std::size_t begin = 0;
    std::size_t end = 0;
    std::vector<Whole> values;
    bool tree = false;
  };
  struct Rounding {
    Space::Axis axis;
    double bound;  // on the error of the sum
    double usual;  // its error, in states
  };

  LongSums(Arena& arena, Links& links, const SumSetting& setting, Resort resort)
      : arena_(arena), links_(links), setting_(setting), resort_(resort) {}

  // `op` is add, minimum or maximum. Returns the operands that are left, the first of them over
  // the new helper, or nothing if that would be no gain. `bounds` encloses an operand's values.
  std::optional<std::vector<SumOperand>> narrow(Op op, std::span<const SumOperand> operands,
                                                std::optional<SumLimit> limit,
                                                FunctionRef<Interval(std::size_t)> bounds);

  // The totals that other terms can read, by their key in KnownSums.
  [[nodiscard]] const std::map<std::vector<Whole>, Total>& totals() const { return totals_; }
  [[nodiscard]] std::span<const Rounding> roundings() const { return roundings_; }
  // For when the links are taken back.
  void forget() {
    totals_.clear();
    roundings_.clear();
  }
  // Whether a sum got no helper that a later resort might give one.
  [[nodiscard]] bool held_back() const { return held_back_; }

 private:
  struct Lattice;
  struct Tabled;

  [[nodiscard]] std::vector<Tabled> tabulate(std::span<const SumOperand> operands) const;
  void reorder(std::vector<Tabled>& tabled) const;
  std::optional<Scalar> extreme(Op op, std::span<const Tabled> tabled);
  std::optional<Scalar> exact_sum(std::span<const Tabled> tabled, std::optional<SumLimit> limit);
  std::optional<Scalar> sum_by_weights(std::span<const Tabled> tabled);
  std::optional<Scalar> rounded_sum(std::span<const Tabled> tabled);
  [[nodiscard]] std::vector<Whole> key_of(std::span<const WholeTable> addends) const;
  [[nodiscard]] TotalShape shape_for(std::span<const WholeTable> addends,
                                     const Joining& joining) const;
  Scalar value_of(const WholeTable& total, const Lattice& lattice);

  Arena& arena_;
  Links& links_;
  const SumSetting& setting_;
  Resort resort_;
  std::map<std::vector<Whole>, Total> totals_;
  std::vector<Rounding> roundings_;
  bool held_back_ = false;
};

}  // namespace sepset::semantics
