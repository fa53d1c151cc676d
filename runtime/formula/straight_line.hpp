#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "runtime/formula/evaluator.hpp"

namespace sepset::formula {

// When an instruction runs: for a new stretch of the table, or for each block of instances, on one
// lane per instance or one per point.
enum Phase : std::uint8_t { per_table, per_instance, per_point };

// A formula as straight-line code on registers of lanes.
class StraightLine {
 public:
  struct Operand {
    std::uint32_t index = 0;  // of a constant; else of an instruction, and later of its register
    bool constant = true;
    bool narrow = false;  // one lane per instance, read by an instruction with one per point
    bool single = false;  // its register is one vector, of equal numbers
  };
  struct Instruction {
    const Node* node;  // null: repeat the operand for each entry
    Phase phase;
    std::uint32_t first_operand;
    std::uint32_t operand_count;
    std::uint32_t target = 0;
    Need need = Need::validation;
    bool if_in_doubt = false;  // exact only in a block where Need::size is not met
    // It adds its first operand at the index that is its second. If that differs only between
    // a block's entries, `target` is a register of partial sums.
    bool sum = false;
    bool partial = false;
    // For a parameter or a sum, the index is three operands: row * length + first + the entry.
    bool by_rows = false;
    // It adds to its first operand the product of each three that follow, of which one is a sign.
    // For a sum: the third operand multiplies the first.
    bool fused = false;
  };

  // Where a quick block's points lie. `row` is the size of the table if that has one axis, else 0.
  struct Layout {
    bool by_entry;
    State row;
  };

  StraightLine(Scalar formula, bool one_entry, Need of_result);
  StraightLine(Scalar formula, Layout layout);  // quick
  // Quick code with a sum for each value and index in `pairs`, and no result.
  StraightLine(std::span<const Scalar> pairs, Layout layout);

  // Whether a block has one entry, however many the table has. What is per table is then single.
  [[nodiscard]] bool by_entry() const { return quick && one_entry_; }
  [[nodiscard]] bool is_single(const Instruction& instruction) const {
    return by_entry() && instruction.phase == per_table;
  }
  [[nodiscard]] std::span<const Operand> operands_of(const Instruction& instruction) const {
    return {operands.data() + instruction.first_operand, instruction.operand_count};
  }

  Need need;
  bool quick;
  std::vector<Instruction> code;
  std::array<std::vector<std::uint32_t>, 3> phases;
  std::vector<Operand> operands;
  std::vector<Precise> constants;  // the first is 0
  Buffer<double> constant_lanes;   // one widest vector for each; NaN where a double will not do
  Operand result;
  std::uint32_t registers = 0;
  std::uint32_t singles = 0;

 private:
  // Calls done(k, operand) for each root, as soon as it is there.
  void compile(std::span<const Scalar> roots, FunctionRef<void(std::size_t, Operand)> done);
  Operand operand_for(Scalar scalar);
  // The operands of Instruction::by_rows, if the index has that form.
  std::vector<Operand> as_rows(Scalar index);
  // The operands of Instruction::fused, if the node adds a product.
  std::vector<Operand> as_products(const Node& node);
  void finish_with(Operand last);
  void drop_unread();
  Operand constant(Precise number, bool as_nan = false);
  Operand emit(const Node* node, Phase phase, std::span<const Operand> in);
  Operand widen(Operand operand, bool read_in_place);
  std::span<Operand> operands_of(std::size_t i) {
    return {operands.data() + code[i].first_operand, code[i].operand_count};
  }
  void pass_needs_down();
  void allocate_registers();

  bool one_entry_;
  State row_ = 0;
  std::optional<Order> order_;  // and the result of each of its nodes, while compiling
  std::vector<Operand> results_;
  std::map<std::tuple<double, double, bool>, std::uint32_t> known_;
  std::vector<std::uint32_t> repeated_;
};

}  // namespace sepset::formula
