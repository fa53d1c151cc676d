#include "runtime/formula/evaluator.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>

#include "runtime/formula/decimal.hpp"
#include "runtime/formula/kernels.hpp"
#include "runtime/formula/machine.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset::formula {
namespace {

constexpr std::size_t kTaskWork = 1U << 20;  // operations on one lane

using Operand = StraightLine::Operand;
using Instruction = StraightLine::Instruction;

// Works out alone, in precise numbers, each point for which the machine gave NaN.
class Mender {
 public:
  Mender(const StraightLine& program, const Space& space) : program_(program), space_(space) {}

  Run result(const double* rough, const Block& block, std::size_t size, const Context& context) {
    const std::size_t count = block.points();
    const std::size_t point = block.instance * size + block.entry;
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

  const StraightLine& program_;
  const Space& space_;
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
  const Tiling tiling(program, space);
  const std::size_t grain =
      std::max<std::size_t>(4, kTaskWork / (tiling.most * program.code.size()));
  const std::size_t units = tiling.stretches * tiling.blocks;
  parallel_for(context, units, grain, [&](std::size_t begin, std::size_t end) {
    context.throw_if_stopped();
    Machine machine(program, space, tiling);
    Mender mender(program, space);
    const auto finish = [&](const Block& block) {
      take(mender.result(machine.lanes(program.result).data, block, tiling.size, context));
    };
    machine.run(begin, end, [](const Instruction&, const Block&) {}, finish);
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
