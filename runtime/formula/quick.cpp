#include "runtime/formula/quick.hpp"

#include <algorithm>
#include <atomic>

#include "runtime/formula/kernels.hpp"
#include "runtime/formula/machine.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset::formula {
namespace {

// A long formula runs best an entry at a time, so that what depends only on the entry is one
// number. But then a row of an array is no longer read along the lanes.
StraightLine::Layout layout_for(std::span<const Scalar> roots, const Space& space) {
  const Order order(roots);
  const auto size = static_cast<double>(order.nodes.size());
  const auto reads_rows = [](const Node* node) {
    const std::uint8_t both = kInstance | kState;
    return (node->op == Op::parameter || node->op == Op::gather) && (node->depends & both) == both;
  };
  const auto has_instances = [](Scalar root) { return (root.depends() & kInstance) != 0; };
  const bool by_entry =
      space.entries() == 1 ||
      (size >= std::clamp(2 * space.entries(), 40.0, 200.0) &&
       std::ranges::any_of(roots, has_instances) && std::ranges::none_of(order.nodes, reads_rows));
  return {by_entry, space.axes.size() == 1 ? space.axes[0].size : 0};
}

double steps_of(const StraightLine& program, Phase phase) {
  double steps = 0;
  for (const std::uint32_t i : program.phases[phase]) {
    steps += 1 + (program.code[i].fused ? program.code[i].operand_count / 4.0 : 0);
  }
  return steps;
}

}  // namespace

Filler::Filler(Scalar formula, const Space& space)
    : program_(std::make_shared<const StraightLine>(formula, layout_for({&formula, 1}, space))) {}

double Filler::work(const Space& space) const {
  return space.entries() * (steps_of(*program_, per_instance) + steps_of(*program_, per_point)) / 4;
}

double Filler::setup(const Space& space) const {
  return steps_of(*program_, per_table) *
         (program_->by_entry() ? 15 * space.entries() : 50 + space.entries() / 4);
}

bool Filler::run(const Space& space, double* values, const Context& context) const {
  const StraightLine& program = *program_;
  const Tiling tiling(program, space);
  std::atomic<bool> sound = true;
  const std::size_t units = tiling.stretches * tiling.blocks;
  const std::size_t grain = std::max<std::size_t>(256, units / 8);
  parallel_for(context, units, grain, [&](std::size_t begin, std::size_t end) {
    Machine machine(program, space, tiling);
    const auto finish = [&](const Block& block) {
      const Lanes result = machine.lanes(program.result);
      const std::size_t count = block.points();
      if (!lanes_within(result.data, result.mask == 0 ? 1 : count,
                        std::numeric_limits<double>::lowest(), kInfinity)) {
        sound = false;
      }
      double* const out = values + block.instance * tiling.size + block.entry;
      if (program.by_entry() && (tiling.size > 1 || result.mask == 0)) {
        for (std::size_t i = 0; i < count; ++i) out[i * tiling.size] = result[i];
      } else {
        std::copy_n(result.data, count, out);
      }
    };
    machine.run(begin, end, [](const StraightLine::Instruction&, const Block&) {}, finish);
  });
  return sound;
}

Accumulator::Accumulator(std::span<const Addend> addends, const Space& space) {
  std::vector<Scalar> pairs;
  for (const Addend& addend : addends) pairs.insert(pairs.end(), {addend.value, addend.index});
  if (pairs.empty()) return;
  program_ = std::make_shared<const StraightLine>(pairs, layout_for(pairs, space));
}

void Accumulator::run(const Space& space, const double* weights, std::span<double> sums) const {
  if (!program_ || space.count == 0) return;
  const StraightLine& program = *program_;
  const Tiling tiling(program, space);
  Machine machine(program, space, tiling);
  Buffer<double> column(program.by_entry() && tiling.size > 1 ? tiling.instances + kWidestVector
                                                              : 0);
  const double* own = nullptr;  // the weights of the block in hand
  const auto add = [&](const StraightLine::Instruction& instruction, const Block& block) {
    if (own == nullptr) {
      own = weights + block.instance * tiling.size + block.entry;
      for (std::size_t i = 0; i < block.instances && !column.empty(); ++i)
        column[i] = own[i * tiling.size];
      if (!column.empty()) own = column.data();
    }
    const Lanes value = machine.lanes(program.operands_of(instruction)[0]);
    if (instruction.by_rows) {
      scatter_rows(own, value, machine.rows_of(program.operands_of(instruction).subspan(1), block),
                   sums);
      return;
    }
    const Lanes index = machine.lanes(program.operands_of(instruction)[1]);
    if (index.mask == 0) {
      static constexpr std::array<double, kWidestVector> kOnes{1, 1, 1, 1, 1, 1, 1, 1};
      const Lanes factor = instruction.fused ? machine.lanes(program.operands_of(instruction)[2])
                                             : Lanes{kOnes.data(), 0};
      const double total = dot_lanes(own, value, factor, block.points());
      scatter_lanes(&total, index, 1, sums);
      return;
    }
    double* const partial = machine.target_of(instruction);
    weigh_lanes(own, value, block.points(), instruction.partial && block.instance > 0, partial);
    if (!instruction.partial) {
      scatter_lanes(partial, index, block.points(), sums);
    } else if (block.instance + block.instances == space.count) {
      scatter_lanes(partial, index, tiling.instances * block.entries, sums);
    }
  };
  machine.run(0, tiling.stretches * tiling.blocks, add, [&](const Block&) { own = nullptr; });
}

}  // namespace sepset::formula
