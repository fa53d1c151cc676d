#include "runtime/formula/machine.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace sepset::formula {
namespace {

constexpr std::size_t kMostLanes = 512;          // so that a few registers fit the first cache
constexpr std::size_t kRegisterFile = 1U << 18;  // doubles, above which registers get shorter

// So that inputs can be read where they lie.
std::size_t whole_vectors(std::size_t count) {
  return count < 4 * kWidestVector ? count : count / kWidestVector * kWidestVector;
}

void read_input(const Space::Input& input, const Block& block, double* out) {
  std::array<VarId, kMostLanes> at;
  input.column.read(block.instance, {at.data(), block.instances});
  if (input.values != nullptr) {
    for (std::size_t i = 0; i < block.instances; ++i) out[i] = input.values[at[i] - input.base];
  } else {
    for (std::size_t i = 0; i < block.instances; ++i) out[i] = static_cast<std::int32_t>(at[i]);
  }
}

// What depends on no parameter keeps its decimals, so that comparisons come out as in lowering.
void compute_quickly(const Node& node, Need need, const std::array<Lanes, 3>& x, std::size_t count,
                     double* out) {
  if (need != Need::exact || (node.depends & kParameter) != 0 || node.op == Op::step) {
    approximate_lanes(node, x[0], x[1], x[2], count, out);
    return;
  }
  apply_lanes(node, x[0], x[1], x[2], count, out);
  refine_lanes(node, x[0], x[1], count, out);
  if (lanes_within(out, count, -kInfinity, kInfinity)) return;
  for (std::size_t i = 0; i < count; ++i) {
    if (std::isnan(out[i])) out[i] = apply(node, {x[0][i]}, {x[1][i]}, {x[2][i]}).value;
  }
}

}  // namespace

Tiling::Tiling(const StraightLine& program, const Space& space)
    : size(static_cast<std::size_t>(space.entries())),
      most(std::clamp(kRegisterFile / std::max(program.registers, 1U), kWidestVector, kMostLanes)),
      entries(program.by_entry() ? 1 : std::min(size, most)),
      instances(std::min(space.count, whole_vectors(most / entries))),
      blocks((space.count + instances - 1) / instances),
      stretches((size + entries - 1) / entries) {}

Machine::Machine(const StraightLine& program, const Space& space, const Tiling& tiling)
    : program_(program),
      space_(space),
      tiling_(tiling),
      pitch_((tiling.instances * tiling.entries + 2 * kWidestVector - 1) / kWidestVector *
             kWidestVector),
      file_(program.registers * pitch_, 0.0),
      contents_(program.registers),
      singles_(program.singles * kWidestVector) {}

void Machine::run(std::size_t begin, std::size_t end, Adder add,
                  FunctionRef<void(const Block&)> finish) {
  const auto run_phase = [&](Phase phase, const Block& block) {
    const std::size_t count = phase == per_instance ? block.instances : block.points();
    for (const std::uint32_t i : program_.phases[phase]) {
      const StraightLine::Instruction& instruction = program_.code[i];
      instruction.sum ? add(instruction, block) : execute(instruction, block, count);
    }
  };
  for (std::size_t unit = begin; unit < end; ++unit) {
    Block block{unit % tiling_.blocks * tiling_.instances, tiling_.instances,
                unit / tiling_.blocks * tiling_.entries, tiling_.entries};
    block.entries = std::min(block.entries, tiling_.size - block.entry);
    if (unit == begin || block.instance == 0) {
      run_phase(per_table, program_.by_entry() ? Block{0, kWidestVector, block.entry, 1} : block);
    }
    block.instances = std::min(block.instances, space_.count - block.instance);
    run_phase(per_instance, block);
    run_phase(per_point, block);
    finish(block);
  }
}

Lanes Machine::lanes(StraightLine::Operand operand) const {
  if (operand.constant) return {&program_.constant_lanes[operand.index * kWidestVector], 0};
  if (operand.single) return {&singles_[operand.index * kWidestVector], 0};
  return {contents_[operand.index], ~std::size_t{0}};
}

RowRuns Machine::rows_of(std::span<const StraightLine::Operand> index, const Block& block) const {
  return {{lanes(index[0]).data, block.instances},
          lanes(index[1])[0],
          lanes(index[2])[0] + static_cast<double>(block.entry),
          block.entries};
}

void Machine::execute(const StraightLine::Instruction& instruction, const Block& block,
                      std::size_t count) {
  using Operand = StraightLine::Operand;
  double* out = target_of(instruction);
  const std::span<const Operand> in = program_.operands_of(instruction);
  const auto operand = [&](std::size_t k) { return lanes(k < in.size() ? in[k] : Operand{}); };
  const Node* node = instruction.node;
  if (node == nullptr && in[0].constant) {
    std::fill_n(out, count, operand(0)[0]);
  } else if (node == nullptr) {
    repeat_lanes(operand(0).data, block.instances, block.entries, out);
  } else if (node->op == Op::input) {
    const Space::Input& input = space_.inputs[node->slot];
    const bool in_a_row = input.values != nullptr && input.column.step == 1 &&
                          input.column.kind == IndexColumn::Kind::affine;
    if (in_a_row && block.instances % kWidestVector == 0) {
      contents_[instruction.target] = input.values + (input.column[block.instance] - input.base);
    } else if (in_a_row) {
      std::copy_n(input.values + (input.column[block.instance] - input.base), block.instances, out);
    } else {
      read_input(input, block, out);
    }
  } else if (instruction.fused) {
    products_.clear();
    for (std::size_t k = 1; k < in.size(); k += 3) {
      products_.push_back({operand(k)[0] < 0, operand(k + 1), operand(k + 2)});
    }
    add_products(operand(0), products_, count, out);
  } else if (instruction.by_rows) {
    gather_rows(space_.parameters, rows_of(in, block), out);
  } else if (node->op == Op::parameter) {
    gather_lanes(space_.parameters, operand(0), count, out);
  } else if (node->op == Op::gather && node->array().rests.empty()) {
    gather_lanes(node->array().values, operand(0), count, out);
  } else if (node->op == Op::axis) {
    count_off(node->slot, block, out);
  } else if (node->op == Op::failure) {
    std::fill_n(out, count, kNaN);
  } else if (node->op == Op::choose) {
    const Lanes which = operand(0);
    for (std::size_t i = 0; i < count; ++i) {
      out[i] = kNaN;
      if (std::isnan(which[i])) continue;
      const Operand chosen = in[static_cast<std::size_t>(which[i]) + 1];
      out[i] = lanes(chosen)[chosen.narrow ? i / block.entries : i];
    }
  } else {
    const std::array x{operand(0), operand(1), operand(2)};
    if (program_.quick) return compute_quickly(*node, instruction.need, x, count, out);
    if (instruction.need == Need::size || instruction.if_in_doubt) {
      apply_lanes(*node, x[0], x[1], x[2], count, out);
      doubt_lanes(*node, x[0], x[1], count, out);
      if (!instruction.if_in_doubt || lanes_within(out, count, -kInfinity, kInfinity)) return;
    }
    apply_lanes(*node, x[0], x[1], x[2], count, out);
    if (instruction.need == Need::exact) refine_lanes(*node, x[0], x[1], count, out);
  }
}

void Machine::count_off(std::uint32_t slot, const Block& block, double* out) const {
  std::size_t stride = 1;
  auto axis = space_.axes.rbegin();
  for (; axis->slot != slot; ++axis) stride *= axis->size;
  auto state = static_cast<State>(block.entry / stride % axis->size);
  std::size_t left = stride - block.entry % stride;
  for (std::size_t i = 0; i < block.entries; i += std::exchange(left, stride)) {
    std::fill_n(out + i, std::min(left, block.entries - i), state);
    if (++state == axis->size) state = 0;
  }
  for (std::size_t i = block.entries; i < block.entries * block.instances; ++i) {
    out[i] = out[i - block.entries];
  }
}

}  // namespace sepset::formula
