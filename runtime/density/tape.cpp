#include "runtime/density/tape.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>

#include "runtime/formula/evaluator.hpp"
#include "runtime/formula/kernels.hpp"

namespace sepset::continuous {
namespace {

using formula::kWidestVector, formula::Lanes, formula::Node, formula::Op;

constexpr std::size_t kLongestBlock = 256;
constexpr std::size_t kTapeRegisterFile = 1U << 15;  // doubles, above which blocks get shorter
constexpr std::size_t kEveryLane = ~std::size_t{0};

std::size_t in_whole_vectors(std::size_t count) {
  return (count + kWidestVector - 1) / kWidestVector * kWidestVector;
}

bool is_data(const Node& node) { return (node.depends & ~formula::kInstance) == 0; }

// In about nanoseconds, for one of many lanes.
double lane_work(Op op) {
  if (op == Op::exp || op == Op::log || op == Op::log1p || op == Op::sigmoid) return 1.5;
  if (op == Op::softplus) return 3;
  if (op == Op::divide || op == Op::sqrt || op == Op::parameter || op == Op::axis) return 0.5;
  const bool special = (op >= Op::expm1 && op <= Op::log_factorial) ||
                       (op >= Op::modulo && op <= Op::log_gamma_tail);
  return special ? 25 : op >= Op::gather && op <= Op::locate ? 2 : 0.15;
}

}  // namespace

// A slot holds one node's value: one vector of equal numbers, a block in a register, or data.
struct Tape::Code {
  struct Instruction {
    const Node* node;
    Op op;
    std::uint32_t place;  // in the memory
    // Slots. For `choose`, the second is where the options start in `options`.
    std::array<std::uint32_t, 3> in{};
  };
  struct Slot {
    std::uint32_t place = 0;
    bool varies = false;
  };

  Plate plate;
  std::size_t block = 0;
  std::vector<Slot> slots;
  std::vector<Instruction> shared;
  std::vector<Instruction> varying;
  std::vector<std::uint32_t> options;
  std::vector<std::uint32_t> outputs;
  std::vector<std::pair<std::uint32_t, Buffer<double>>> data;  // by slot
  Buffer<double> memory;                                       // with the constants in place
  double work = 0;

  Code(Plate instances, std::span<const Scalar> roots, const Context& context)
      : plate(std::move(instances)), order_(roots) {
    constant(0);
    for (const Node* node : order_.nodes) {
      is_data(*node) ? results_.push_back(0) : add(*node, context);
    }
    for (const Scalar root : roots) outputs.push_back(slot_of(root, context));
    allocate_registers();
    work = 10 + 3 * static_cast<double>(shared.size());
    for (const Instruction& step : shared) work += 4 * std::min(lane_work(step.op), 8.0);
    const auto count = static_cast<double>(plate.count);
    for (const Instruction& step : varying) {
      work += 8 * std::ceil(count / static_cast<double>(block)) + count * lane_work(step.op);
    }
    order_ = formula::Order(Scalar());
  }

 private:
  std::uint32_t new_slot(bool varies) {
    slots.push_back({varies ? 0 : static_cast<std::uint32_t>(memory.size()), varies});
    if (!varies) memory.resize(memory.size() + kWidestVector, 0.0);
    return static_cast<std::uint32_t>(slots.size() - 1);
  }

  std::uint32_t constant(double value) {
    const auto [at, fresh] = constants_.try_emplace(std::bit_cast<std::uint64_t>(value), 0);
    if (!fresh) return at->second;
    at->second = new_slot(false);
    std::fill(memory.end() - kWidestVector, memory.end(), value);
    return at->second;
  }

  std::uint32_t tabulated(Scalar formula, const Context& context) {
    if (formula.failed()) return constant(formula::kNaN);
    context.require_memory(static_cast<double>(plate.count) * sizeof(double), "a plate's data");
    const formula::Space space = plate.space();
    const Buffer<double> values = formula::Evaluator(formula, space, formula::Need::rough)
                                      .table(space, context, [](const formula::Run&) {})
                                      .values;
    if (formula::lanes_within(values.data(), values.size(), values[0], values[0]) ||
        values.size() == 1) {
      return constant(values[0]);
    }
    Buffer<double> padded(values.size() + kWidestVector);
    std::fill(std::ranges::copy(values, padded.begin()).out, padded.end(), 1.0);
    return data.emplace_back(new_slot(true), std::move(padded)).first;
  }

  std::uint32_t slot_of(Scalar scalar, const Context& context) {
    if (scalar.constant()) return constant(scalar.value);
    if (!is_data(*scalar.node)) return results_[order_[scalar.node]];
    const auto known = tabulated_.find(scalar.node);
    if (known != tabulated_.end()) return known->second;
    return tabulated_[scalar.node] = tabulated(scalar, context);
  }

  void add(const Node& node, const Context& context) {
    Instruction step{&node, node.op, 0};
    bool varies = is_leaf(node) && plate.count > 1 && !is_single(plate.scope[node.slot]);
    for (std::size_t k = 0; k < node.operands.size() && !is_leaf(node); ++k) {
      const std::uint32_t slot = slot_of(node.operands[k], context);
      varies = varies || slots[slot].varies;
      if (node.op != Op::choose || k == 0) {
        step.in[k] = slot;
        continue;
      }
      if (k == 1) step.in[1] = static_cast<std::uint32_t>(options.size());
      options.push_back(slot);
    }
    results_.push_back(new_slot(varies));
    step.place = varies ? results_.back() : slots.back().place;
    (varies ? varying : shared).push_back(step);
  }

  [[nodiscard]] std::vector<std::uint32_t> read_by(const Instruction& step) const {
    if (step.op != Op::choose) return {step.in.begin(), step.in.end()};
    std::vector<std::uint32_t> read{step.in[0]};
    const auto first = options.begin() + step.in[1];
    read.insert(read.end(), first, first + std::ssize(step.node->operands) - 1);
    return read;
  }

  // Until now, the place of a varying instruction is its slot.
  void allocate_registers() {
    std::vector<std::size_t> last_read(slots.size(), 0);
    for (std::size_t i = 0; i < varying.size(); ++i) {
      for (const std::uint32_t slot : read_by(varying[i])) last_read[slot] = i;
    }
    for (const std::uint32_t slot : outputs) last_read[slot] = varying.size();
    std::vector<bool> in_register(slots.size());
    std::vector<std::uint32_t> spare;
    std::uint32_t registers = 0;
    for (std::size_t i = 0; i < varying.size(); ++i) {
      if (spare.empty()) spare.push_back(registers++);
      slots[varying[i].place].place = spare.back();
      in_register[varying[i].place] = true;
      spare.pop_back();
      for (const std::uint32_t slot : read_by(varying[i])) {
        if (!in_register[slot] || last_read[slot] != i) continue;
        in_register[slot] = false;
        spare.push_back(slots[slot].place);
      }
    }
    block = in_whole_vectors(std::clamp<std::size_t>(
        std::min(plate.count, kTapeRegisterFile / std::max(registers, 1U)), 1, kLongestBlock));
    for (Instruction& step : varying) {
      std::uint32_t& place = slots[step.place].place;
      step.place = place = static_cast<std::uint32_t>(memory.size() + place * block);
    }
    memory.resize(memory.size() + registers * block, 1.0);
  }

  formula::Order order_;
  std::vector<std::uint32_t> results_;  // the slot of each node in `order_`
  std::map<std::uint64_t, std::uint32_t> constants_;
  std::map<const Node*, std::uint32_t> tabulated_;
};

Tape::Tape(const Plate& plate, std::span<const Scalar> outputs, const Context& context)
    : Tape(std::make_shared<const Code>(plate, outputs, context)) {}

Tape::Tape(std::shared_ptr<const Code> code)
    : code_(std::move(code)),
      outputs_(code_->outputs),
      memory_(code_->memory),
      variables_(code_->block) {
  for (const Code::Slot slot : code_->slots) {
    lanes_.push_back({&memory_[slot.place], slot.varies ? kEveryLane : 0});
  }
}

const Plate& Tape::plate() const { return code_->plate; }
double Tape::work() const { return code_->work; }

void Tape::run_shared(const double* point) {
  for (const Code::Instruction& step : code_->shared) {
    const auto in = [&](std::size_t k) { return *lanes_[step.in[k]].data; };
    double value = 0;
    switch (step.op) {
      case Op::parameter:
      case Op::axis:
        value = point[code_->plate.scope[step.node->slot][0]];
        break;
      case Op::negate:
        value = 0.0 - in(0);
        break;
      case Op::add:
        value = in(0) + in(1);
        break;
      case Op::subtract:
        value = in(0) - in(1);
        break;
      case Op::multiply:
        value = in(0) * in(1);
        break;
      case Op::divide:
        value = in(0) / in(1);
        break;
      case Op::choose:
        value = std::isnan(in(0))
                    ? formula::kNaN
                    : *lanes_[code_->options[step.in[1] + static_cast<std::size_t>(in(0))]].data;
        break;
      default:
        formula::apply_roughly(*step.node, lanes_[step.in[0]], lanes_[step.in[1]],
                               lanes_[step.in[2]], 1, &value);
    }
    std::fill_n(&memory_[step.place], kWidestVector, value);
  }
}

void Tape::run_block(const double* point, std::size_t begin, std::size_t end) {
  begin_ = begin;
  size_ = std::min(code_->block, end - begin);
  for (const auto& [slot, values] : code_->data) lanes_[slot].data = &values[begin];
  for (const Code::Instruction& step : code_->varying) {
    double* const out = &memory_[step.place];
    const Lanes first = lanes_[step.in[0]];
    if (step.op == Op::parameter || step.op == Op::axis) {
      const IndexColumn& column = code_->plate.scope[step.node->slot];
      if (column.kind == IndexColumn::Kind::affine && column.step == 1) {
        std::copy_n(point + column.first + begin, size_, out);
      } else {
        std::ranges::transform(variables(column), out, [point](VarId v) { return point[v]; });
      }
    } else if (step.op == Op::choose) {
      const std::uint32_t* const options = &code_->options[step.in[1]];
      for (std::size_t i = 0; i < size_; ++i) {
        out[i] = std::isnan(first[i]) ? formula::kNaN
                                      : lanes_[options[static_cast<std::size_t>(first[i])]][i];
      }
    } else if (step.op == Op::gather) {
      formula::gather_lanes(step.node->array().values, first, size_, out);
    } else {
      formula::approximate_lanes(*step.node, first, lanes_[step.in[1]], lanes_[step.in[2]], size_,
                                 out);
    }
  }
}

double Tape::sum(std::size_t k) const {
  const Lanes lanes = (*this)[k];
  if (lanes.mask == 0) return lanes[0] * static_cast<double>(size_);
  std::array<double, kWidestVector> parts{};
  std::size_t i = 0;
  for (; i + kWidestVector <= size_; i += kWidestVector) {
    for (std::size_t j = 0; j < kWidestVector; ++j) parts[j] += lanes.data[i + j];
  }
  double total = 0;
  for (; i < size_; ++i) total += lanes.data[i];
  for (const double part : parts) total += part;
  return total;
}

std::span<const VarId> Tape::variables(const IndexColumn& column) {
  VarId* const out = variables_.data();
  if (column.kind == IndexColumn::Kind::listed) {
    const VarId* const offsets = column.offsets->data() + begin_;
    std::transform(offsets, offsets + size_, out,
                   [first = column.first](VarId offset) { return first + offset; });
  } else {
    column.read(begin_, {out, size_});
  }
  return {out, size_};
}

void Tape::scatter(std::size_t k, const IndexColumn& column, double* sums) {
  const Lanes lanes = (*this)[k];
  if (is_single(column)) {
    sums[column.first] += sum(k);
  } else if (column.kind == IndexColumn::Kind::affine && column.step == 1 && lanes.mask != 0) {
    double* const own = sums + column.first + begin_;
    for (std::size_t i = 0; i < size_; ++i) own[i] += lanes.data[i];
  } else {
    const std::span<const VarId> at = variables(column);
    for (std::size_t i = 0; i < size_; ++i) sums[at[i]] += lanes[i];
  }
}

}  // namespace sepset::continuous
