#include "runtime/formula/accumulator.hpp"

#include <algorithm>

#include "runtime/formula/kernels.hpp"
#include "runtime/formula/machine.hpp"

namespace sepset::formula {

Accumulator::Accumulator(std::span<const Addend> addends, const Space& space) {
  std::vector<Scalar> pairs;
  for (const Addend& addend : addends) pairs.insert(pairs.end(), {addend.value, addend.index});
  if (!pairs.empty()) program_ = std::make_shared<const StraightLine>(pairs, space.entries() == 1);
}

void Accumulator::run(const Space& space, const double* weights, std::span<double> sums) const {
  if (!program_ || space.count == 0) return;
  const StraightLine& program = *program_;
  const Tiling tiling(program, space);
  Machine machine(program, space, tiling);
  const auto add = [&](const StraightLine::Instruction& instruction, const Block& block) {
    const Lanes value = machine.lanes(program.operands_of(instruction)[0]);
    const Lanes index = machine.lanes(program.operands_of(instruction)[1]);
    const double* const own = weights + block.instance * tiling.size + block.entry;
    double* const partial = machine.target_of(instruction);
    weigh_lanes(own, value, block.points(), instruction.partial && block.instance > 0, partial);
    if (!instruction.partial) {
      scatter_lanes(partial, index, block.points(), sums);
    } else if (block.instance + block.instances == space.count) {
      scatter_lanes(partial, index, tiling.instances * block.entries, sums);
    }
  };
  machine.run(0, tiling.stretches * tiling.blocks, add, [](const Block&) {});
}

}  // namespace sepset::formula
