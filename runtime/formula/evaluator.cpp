#include "runtime/formula/evaluator.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>

#include "runtime/formula/decimal.hpp"
#include "runtime/formula/kernels.hpp"
#include "runtime/formula/operations.hpp"
#include "runtime/formula/straight_line.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset::formula {
namespace {

constexpr std::size_t kMostLanes = 512;          // so that a few registers fit the first cache
constexpr std::size_t kRegisterFile = 1U << 18;  // doubles, above which registers get shorter
constexpr std::size_t kTaskWork = 1U << 20;      // operations on one lane

using Operand = StraightLine::Operand;
using Instruction = StraightLine::Instruction;

// Instances [instance, + instances) by entries [entry, + entries), the entries fastest.
struct Block {
  std::size_t instance;
  std::size_t instances;
  std::size_t entry;
  std::size_t entries;
};

// Runs the code on vectors of doubles. A lane that they cannot get right becomes NaN, and each
// point whose result is NaN is then worked out alone, in precise numbers.
class Machine {
 public:
  Machine(const StraightLine& program, const Space& space, std::size_t lanes)
      : program_(program),
        space_(space),
        pitch_((lanes + 2 * kWidestVector - 1) / kWidestVector * kWidestVector),
        file_(program.registers * pitch_, 0.0) {}

  void run(Phase phase, const Block& block) {
    const std::size_t count = block.instances * (phase == per_instance ? 1 : block.entries);
    for (const std::uint32_t i : program_.phases[phase]) execute(program_.code[i], block, count);
  }

  Run result(const Block& block, std::size_t size, const Context& context) {
    const std::size_t count = block.instances * block.entries;
    const std::size_t point = block.instance * size + block.entry;
    const double* rough = lanes(program_.result).data;
    if (lanes_within(rough, count, -kInfinity, kInfinity)) return {point, {rough, count}};
    context.throw_if_stopped();
    mended_.values.clear();
    mended_.rests.clear();
    for (std::size_t i = 0; i < count; ++i) {
      mended_.push_back(std::isnan(rough[i]) ? mend((point + i) / size, (point + i) % size)
                                             : Precise{rough[i]});
    }
    return {point, mended_.values, mended_.rests};
  }

 private:
  [[nodiscard]] Lanes lanes(Operand operand) const {
    if (operand.constant) return {&program_.constant_lanes[operand.index * kWidestVector], 0};
    return {&file_[operand.index * pitch_], ~std::size_t{0}};
  }

  void execute(const Instruction& instruction, const Block& block, std::size_t count) {
    double* out = &file_[instruction.target * pitch_];
    const std::span<const Operand> in = program_.operands_of(instruction);
    const auto operand = [&](std::size_t k) { return lanes(k < in.size() ? in[k] : Operand{}); };
    const Node* node = instruction.node;
    if (node == nullptr && in[0].constant) {
      std::fill_n(out, count, operand(0)[0]);
    } else if (node == nullptr) {
      repeat_lanes(operand(0).data, block.instances, block.entries, out);
    } else if (node->op == Op::input) {
      read_input(space_.inputs[node->slot], block, out);
    } else if (node->op == Op::parameter) {
      const Lanes index = operand(0);
      for (std::size_t i = 0; i < count; ++i) out[i] = space_.parameter(index[i]);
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
      if (instruction.need == Need::size || instruction.if_in_doubt) {
        apply_lanes(*node, x[0], x[1], x[2], count, out);
        doubt_lanes(*node, x[0], x[1], count, out);
        if (!instruction.if_in_doubt || lanes_within(out, count, -kInfinity, kInfinity)) return;
      }
      apply_lanes(*node, x[0], x[1], x[2], count, out);
      if (instruction.need == Need::exact) refine_lanes(*node, x[0], x[1], count, out);
    }
  }

  Precise mend(std::size_t instance, std::size_t entry) {
    const Precise number = at_point(instance, entry);
    if (program_.need == Need::exact || number.out_of_range()) return number;
    // 1 - exp(a) * exp(-a) is a weight of 0.
    const bool noise =
        program_.need == Need::size && number.value < 0 && number.value > -kPowerError;
    return {noise ? 0 : number.value};
  }

  Precise at_point(std::size_t instance, std::size_t entry) {
    registers_.resize(program_.registers);
    for (const std::vector<std::uint32_t>& phase : program_.phases) {
      for (const std::uint32_t i : phase) {
        const Instruction& instruction = program_.code[i];
        const std::span<const Operand> in = program_.operands_of(instruction);
        const auto operand = [&](std::size_t k) {
          if (k >= in.size()) return Precise();
          return in[k].constant ? program_.constants[in[k].index] : registers_[in[k].index];
        };
        const Node* node = instruction.node;
        const Precise a = operand(0);
        Precise& out = registers_[instruction.target];
        if (node == nullptr) {
          out = a;
        } else if (node->op <= Op::failure) {
          out = {node->op == Op::failure ? kNaN : space_.leaf_at(*node, instance, entry)};
        } else if (node->op == Op::parameter) {
          out = {space_.parameter(a.value)};
        } else if (node->op == Op::choose) {
          out = std::isnan(a.value) ? a : operand(static_cast<std::size_t>(a.value) + 1);
        } else {
          out = apply(*node, a, operand(1), operand(2));
        }
      }
    }
    return registers_[program_.result.index];
  }

  static void read_input(const Space::Input& input, const Block& block, double* out) {
    std::array<VarId, kMostLanes> at;
    input.column.read(block.instance, {at.data(), block.instances});
    if (input.values != nullptr) {
      for (std::size_t i = 0; i < block.instances; ++i) out[i] = input.values[at[i] - input.base];
    } else {
      for (std::size_t i = 0; i < block.instances; ++i) out[i] = static_cast<std::int32_t>(at[i]);
    }
  }

  void count_off(std::uint32_t slot, const Block& block, double* out) const {
    std::size_t stride = 1;
    auto axis = space_.axes.rbegin();
    for (; axis->slot != slot; ++axis) stride *= axis->size;
    auto state = static_cast<State>(block.entry / stride % axis->size);
    std::size_t left = stride - block.entry % stride;
    for (std::size_t i = 0; i < block.entries; ++i) {
      out[i] = state;
      if (--left > 0) continue;
      left = stride;
      if (++state == axis->size) state = 0;
    }
    for (std::size_t i = block.entries; i < block.entries * block.instances; ++i) {
      out[i] = out[i - block.entries];
    }
  }

  const StraightLine& program_;
  const Space& space_;
  std::size_t pitch_;
  Buffer<double> file_;
  std::vector<Precise> registers_;
  Numbers mended_;
};

Buffer<double> room_for(const Space& space, const Context& context) {
  const double points = static_cast<double>(space.count) * space.entries();
  context.require_memory(points * sizeof(double), "evaluating a statement");
  return Buffer<double>(static_cast<std::size_t>(points));
}

}  // namespace

Evaluator::Evaluator(Scalar formula, const Space& space, Need need)
    : program_(std::make_shared<const StraightLine>(formula, space.entries() == 1, need)) {}

double Evaluator::operations(const Space& space) const {
  if (space.count == 0) return 0;
  const auto work = [&](Phase phase) {
    return static_cast<double>(program_->phases[phase].size());
  };
  return space.entries() * work(per_table) +
         static_cast<double>(space.count) *
             (work(per_instance) + space.entries() * work(per_point));
}

void Evaluator::run(const Space& space, const Context& context, Sink take) const {
  if (space.count == 0) return;
  const StraightLine& program = *program_;
  const auto size = static_cast<std::size_t>(space.entries());
  const std::size_t most = std::clamp(kRegisterFile / program.registers, kWidestVector, kMostLanes);
  const std::size_t entries = std::min(size, most);
  const std::size_t instances = std::min(space.count, most / entries);
  const std::size_t blocks = (space.count + instances - 1) / instances;
  const std::size_t stretches = (size + entries - 1) / entries;
  const std::size_t grain = std::max<std::size_t>(4, kTaskWork / (most * program.code.size()));
  parallel_for(context, stretches * blocks, grain, [&](std::size_t begin, std::size_t end) {
    context.throw_if_stopped();
    Machine machine(program, space, instances * entries);
    for (std::size_t unit = begin; unit < end; ++unit) {
      Block block{unit % blocks * instances, instances, unit / blocks * entries, entries};
      block.entries = std::min(entries, size - block.entry);
      if (unit == begin || block.instance == 0) machine.run(per_table, block);
      block.instances = std::min(instances, space.count - block.instance);
      machine.run(per_instance, block);
      machine.run(per_point, block);
      take(machine.result(block, size, context));
    }
  });
}

Numbers Evaluator::table(const Space& space, const Context& context, Sink check) const {
  Numbers table{room_for(space, context)};
  std::mutex making_rests;
  this->run(space, context, [&](const Run& run) {
    check(run);
    std::copy(run.values.begin(), run.values.end(), &table.values[run.point]);
    if (run.rests.empty()) return;
    if (const std::scoped_lock lock(making_rests); table.rests.empty()) {
      table.rests = room_for(space, context);
      std::fill(table.rests.begin(), table.rests.end(), 0.0);
    }
    std::copy(run.rests.begin(), run.rests.end(), &table.rests[run.point]);
  });
  return table;
}

}  // namespace sepset::formula
