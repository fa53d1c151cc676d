#pragma once

#include "runtime/formula/kernels.hpp"
#include "runtime/formula/straight_line.hpp"

namespace sepset::formula {

// Instances [instance, + instances) by entries [entry, + entries), the entries fastest.
struct Block {
  std::size_t instance;
  std::size_t instances;
  std::size_t entry;
  std::size_t entries;

  [[nodiscard]] std::size_t points() const { return instances * entries; }
};

// How a space is cut: the table into stretches, and the instances into blocks.
struct Tiling {
  Tiling(const StraightLine& program, const Space& space);

  std::size_t size;  // of the table
  std::size_t most;  // lanes
  std::size_t entries;
  std::size_t instances;
  std::size_t blocks;
  std::size_t stretches;
};

// Runs straight-line code on vectors of doubles. Unless the code is quick, a lane that they cannot
// get right becomes NaN.
class Machine {
 public:
  Machine(const StraightLine& program, const Space& space, const Tiling& tiling);

  // Runs the blocks [begin, end), counted through all stretches. `add` stands in for the
  // instructions that are sums, and `finish` follows each block.
  using Adder = FunctionRef<void(const StraightLine::Instruction&, const Block&)>;
  void run(std::size_t begin, std::size_t end, Adder add, FunctionRef<void(const Block&)> finish);

  double* target_of(const StraightLine::Instruction& instruction) {
    if (program_.is_single(instruction)) return &singles_[instruction.target * kWidestVector];
    double* const own = &file_[instruction.target * pitch_];
    contents_[instruction.target] = own;
    return own;
  }
  [[nodiscard]] Lanes lanes(StraightLine::Operand operand) const;
  [[nodiscard]] RowRuns rows_of(std::span<const StraightLine::Operand> index,
                                const Block& block) const;

 private:
  void execute(const StraightLine::Instruction& instruction, const Block& block, std::size_t count);
  void count_off(std::uint32_t slot, const Block& block, double* out) const;

  const StraightLine& program_;
  const Space& space_;
  Tiling tiling_;
  std::size_t pitch_;
  Buffer<double> file_;
  std::vector<const double*> contents_;  // per register: in the file, or an input where it lies
  Buffer<double> singles_;
  std::vector<Product> products_;
};

}  // namespace sepset::formula
