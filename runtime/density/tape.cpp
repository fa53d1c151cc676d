#include "runtime/density/tape.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>
#include <optional>
#include <ranges>
#include <set>

#include "runtime/density/tape_kernels.hpp"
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

using StepKind = TapeStep::Kind;

StepKind kind_of(Op op) {
  static constexpr std::pair<Op, StepKind> kKinds[] = {
      {Op::negate, StepKind::negate},     {Op::add, StepKind::add},
      {Op::subtract, StepKind::subtract}, {Op::multiply, StepKind::multiply},
      {Op::divide, StepKind::divide},     {Op::sqrt, StepKind::sqrt},
      {Op::exp, StepKind::exp},           {Op::log, StepKind::log},
      {Op::log1p, StepKind::log1p},       {Op::power, StepKind::power},
      {Op::lgamma, StepKind::lgamma}};
  const auto* const found = std::ranges::find(kKinds, op, &std::pair<Op, StepKind>::first);
  return found == std::end(kKinds) ? StepKind::other : found->second;
}

// In about nanoseconds, for one of many lanes.
double lane_work(const TapeStep& step) {
  switch (step.kind) {
    case StepKind::load:
    case StepKind::divide:
    case StepKind::sqrt:
      return 0.25;
    case StepKind::exp:
    case StepKind::log:
    case StepKind::log1p:
    case StepKind::decay:
      return 0.7;
    case StepKind::power:
    case StepKind::lgamma:
    case StepKind::digamma:
      return 2;
    case StepKind::products:
      return 0.06 * step.in[2];
    case StepKind::choose:
      return std::min(0.06 * step.in[2], 1.5);
    case StepKind::other:
      break;
    default:
      return 0.06;
  }
  const Op op = step.node->op;
  const bool special = (op >= Op::expm1 && op <= Op::log_factorial) ||
                       (op >= Op::modulo && op <= Op::log_gamma_tail);
  return special ? 25 : op >= Op::gather && op <= Op::locate ? 2 : 0.1;
}

}  // namespace

// A slot holds one node's value: one vector of equal numbers, a block in a register, or data.
struct Tape::Code {
  struct Slot {
    std::uint32_t place = 0;
    bool varies = false;
  };
  // The slots of an output's three factors. All instances agree on the first.
  using Factors = std::array<std::uint32_t, 3>;

  Plate plate;
  std::size_t block = 0;
  std::vector<Slot> slots;
  std::vector<TapeStep> shared;
  std::vector<TapeStep> varying;
  std::vector<std::uint32_t> lists;
  std::vector<std::uint32_t> outputs;
  std::vector<Factors> factors;                                // per output
  std::vector<std::pair<std::uint32_t, Buffer<double>>> data;  // by slot
  Buffer<double> memory;                                       // with the constants in place
  std::uint32_t one = 0;                                       // its slot
  double work = 0;

  Code(Plate instances, std::span<const Scalar> roots, const Context& context, std::size_t summed)
      : plate(std::move(instances)), order_(roots) {
    constant(0);
    one = constant(1);
    for (const Node* node : order_.nodes)
      results_.push_back(is_data(*node) ? 0 : add(*node, context));
    for (const Scalar root : roots) {
      const std::uint32_t slot = slot_of(root, context);
      factors.push_back({one, slot, one});
      if (outputs.size() < summed) take_apart(factors.back());
      outputs.push_back(factors.back()[1]);
    }
    fuse_products();
    drop_unread();
    allocate_registers();
    work = 10 + 2 * static_cast<double>(shared.size());
    for (const TapeStep& step : shared) work += 6 * std::min(lane_work(step), 6.0);
    const auto count = static_cast<double>(plate.count);
    for (const TapeStep& step : varying)
      work += 3 * std::ceil(count / static_cast<double>(block)) + count * lane_work(step);
    order_ = formula::Order(Scalar());
    emitted_.clear();
    makers_.clear();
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
    if (std::isfinite(value)) finite_.insert(at->second);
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
    const std::uint32_t slot = data.emplace_back(new_slot(true), std::move(padded)).first;
    constexpr double kLargest = std::numeric_limits<double>::max();
    if (formula::lanes_within(values.data(), values.size(), -kLargest, kLargest))
      finite_.insert(slot);
    return slot;
  }

  std::uint32_t slot_of(Scalar scalar, const Context& context) {
    if (scalar.constant()) return constant(scalar.value);
    if (!is_data(*scalar.node)) return results_[order_[scalar.node]];
    const auto known = tabulated_.find(scalar.node);
    if (known != tabulated_.end()) return known->second;
    return tabulated_[scalar.node] = tabulated(scalar, context);
  }

  [[nodiscard]] std::vector<std::uint32_t> read_by(const TapeStep& step) const {
    if (step.kind == StepKind::load) return {};
    if (step.kind != StepKind::choose && step.kind != StepKind::products)
      return {step.in.begin(), step.in.end()};
    const auto first = lists.begin() + step.in[1];
    std::vector<std::uint32_t> read(first,
                                    first + (step.kind == StepKind::choose ? 1L : 2L) * step.in[2]);
    read.push_back(step.in[0]);
    return read;
  }

  // Returns the slot of the result, which is also the step's place until registers are allocated.
  std::uint32_t emit(StepKind kind, std::array<std::uint32_t, 3> in, const Node* node = nullptr) {
    const auto [known, fresh] =
        emitted_.try_emplace({kind, in, kind == StepKind::other ? node : nullptr}, 0);
    if (!fresh) return known->second;
    TapeStep step{kind, 0, in, node};
    const bool varies = kind == StepKind::load
                            ? plate.count > 1 && !is_single(plate.scope[in[0]])
                            : std::ranges::any_of(read_by(step), [&](std::uint32_t slot) {
                                return slots[slot].varies;
                              });
    step.place = new_slot(varies);
    if (varies) makers_[step.place] = varying.size();
    (varies ? varying : shared).push_back(step);
    return known->second = step.place;
  }

  std::optional<std::uint32_t> simple_power(std::uint32_t base, Scalar exponent) {
    const double size = exponent.constant() ? std::abs(exponent.value) : 0;
    if (size != 0.5 && size != 1 && size != 2 && size != 3) return std::nullopt;
    std::uint32_t power = size == 0.5 ? emit(StepKind::sqrt, {base}) : base;
    for (int k = 2; k <= size; ++k) power = emit(StepKind::multiply, {power, base});
    return exponent.value > 0 ? power : emit(StepKind::divide, {one, power});
  }

  std::uint32_t add(const Node& node, const Context& context) {
    if (is_leaf(node)) return emit(StepKind::load, {node.slot});
    std::vector<std::uint32_t> in;
    for (const Scalar operand : node.operands) in.push_back(slot_of(operand, context));
    if (node.op == Op::choose) {
      const auto first = static_cast<std::uint32_t>(lists.size());
      lists.insert(lists.end(), in.begin() + 1, in.end());
      return emit(StepKind::choose, {in[0], first, static_cast<std::uint32_t>(in.size() - 1)});
    }
    if (node.op == Op::scale && finite_.contains(in[1]))
      return emit(StepKind::multiply, {in[0], in[1]});
    if (node.op == Op::held || node.op == Op::rough) return in[0];
    if (node.op == Op::log_factorial) return emit(StepKind::lgamma, {in[0], one});
    if (node.op == Op::polygamma && node.operands[1].is(0.0))
      return emit(StepKind::digamma, {in[0]});
    if (node.op == Op::power) {
      if (const auto power = simple_power(in[0], node.operands[1])) return *power;
    }
    if (node.op == Op::softplus || node.op == Op::sigmoid) {
      const Scalar a = node.operands[0];
      const std::uint32_t decay =
          emit(StepKind::decay, {a.is(Op::negate) ? slot_of(a.node->operands[0], context) : in[0]});
      if (node.op == Op::softplus)
        return emit(StepKind::softplus, {in[0], emit(StepKind::log1p, {decay})});
      const std::uint32_t sum = emit(StepKind::add, {one, decay});
      return emit(StepKind::sigmoid, {in[0], decay, emit(StepKind::divide, {one, sum})});
    }
    in.resize(3, 0);
    return emit(kind_of(node.op), {in[0], in[1], in[2]}, &node);
  }

  TapeStep* maker_of(std::uint32_t slot, StepKind kind) {
    const auto found = makers_.find(slot);
    return found != makers_.end() && varying[found->second].kind == kind ? &varying[found->second]
                                                                         : nullptr;
  }

  void take_apart(Factors& output) {
    while (true) {
      if (const TapeStep* negation = maker_of(output[1], StepKind::negate)) {
        output[1] = negation->in[0];
        output[0] = emit(StepKind::negate, {output[0]});
        continue;
      }
      const TapeStep* product = maker_of(output[1], StepKind::multiply);
      if (product == nullptr) return;
      auto [a, b, unused] = product->in;
      if (!slots[a].varies) std::swap(a, b);
      output[1] = a;
      if (slots[b].varies) {
        output[2] = b;
        return;
      }
      output[0] = emit(StepKind::multiply, {output[0], b});
    }
  }

  [[nodiscard]] std::vector<std::uint32_t> count_readers() const {
    std::vector<std::uint32_t> readers(slots.size(), 0);
    for (const Factors& output : factors) {
      for (const std::uint32_t slot : output) ++readers[slot];
    }
    for (const std::vector<TapeStep>* steps : {&varying, &shared}) {
      for (const TapeStep& step : std::views::reverse(*steps)) {
        if (readers[step.place] == 0) continue;
        for (const std::uint32_t slot : read_by(step)) ++readers[slot];
      }
    }
    return readers;
  }

  // A linear predictor becomes one step.
  void fuse_products() {
    constexpr std::uint32_t kMostFused = 32;
    const std::vector<std::uint32_t> readers = count_readers();
    const auto own = [&](std::uint32_t slot, StepKind kind) {
      return readers[slot] == 1 ? maker_of(slot, kind) : nullptr;
    };
    for (TapeStep& step : varying) {
      if (step.kind != StepKind::add) continue;
      if (own(step.in[1], StepKind::multiply) == nullptr) std::swap(step.in[0], step.in[1]);
      const TapeStep* const product = own(step.in[1], StepKind::multiply);
      if (product == nullptr) continue;
      const TapeStep* const earlier = own(step.in[0], StepKind::products);
      const bool extends = earlier != nullptr && earlier->in[2] < kMostFused &&
                           earlier->in[1] + 2 * earlier->in[2] == lists.size();
      step.kind = StepKind::products;
      step.in = extends ? earlier->in
                        : std::array{step.in[0], static_cast<std::uint32_t>(lists.size()), 0U};
      ++step.in[2];
      lists.insert(lists.end(), {product->in[0], product->in[1]});
    }
  }

  void drop_unread() {
    const std::vector<std::uint32_t> readers = count_readers();
    for (std::vector<TapeStep>* steps : {&varying, &shared})
      std::erase_if(*steps, [&](const TapeStep& step) { return readers[step.place] == 0; });
    for (TapeStep& step : shared) step.place = slots[step.place].place;
  }

  void allocate_registers() {
    std::vector<std::size_t> last_read(slots.size(), 0);
    for (std::size_t i = 0; i < varying.size(); ++i) {
      for (const std::uint32_t slot : read_by(varying[i])) last_read[slot] = i;
    }
    for (const Factors& output : factors) {
      for (const std::uint32_t slot : output) last_read[slot] = varying.size();
    }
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
    for (TapeStep& step : varying) {
      std::uint32_t& place = slots[step.place].place;
      step.place = place = static_cast<std::uint32_t>(memory.size() + place * block);
    }
    memory.resize(memory.size() + registers * block, 1.0);
  }

  formula::Order order_;
  std::vector<std::uint32_t> results_;  // the slot of each node in `order_`
  std::map<std::uint64_t, std::uint32_t> constants_;
  std::map<const Node*, std::uint32_t> tabulated_;
  std::set<std::uint32_t> finite_;  // slots of constants and data
  std::map<std::tuple<StepKind, std::array<std::uint32_t, 3>, const Node*>, std::uint32_t> emitted_;
  std::map<std::uint32_t, std::size_t> makers_;  // of varying slots: the step
};

Tape::Tape(const Plate& plate, std::span<const Scalar> outputs, const Context& context,
           std::size_t summed)
    : Tape(std::make_shared<const Code>(plate, outputs, context, summed)) {}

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
  const Code& code = *code_;
  if (code.shared.empty()) return;
  run_steps_once(code.shared,
                 {lanes_.data(), memory_.data(), code.lists.data(), code.plate.scope.data(), point},
                 0);
}

void Tape::run_block(const double* point, std::size_t begin, std::size_t end) {
  const Code& code = *code_;
  begin_ = begin;
  size_ = std::min(code.block, end - begin);
  for (const auto& [slot, values] : code.data) lanes_[slot].data = &values[begin];
  if (code.varying.empty()) return;
  const TapeState state{lanes_.data(), memory_.data(), code.lists.data(), code.plate.scope.data(),
                        point};
  size_ == 1 ? run_steps_once(code.varying, state, begin)
             : run_steps(code.varying, state, begin, size_);
}

double Tape::sum(std::size_t k) const {
  const auto [factor, first, second] = code_->factors[k];
  const Lanes a = lanes_[first];
  const Lanes b = lanes_[second];
  return lanes_[factor][0] * (a.mask == 0 || size_ == 1 ? a[0] * b[0] * static_cast<double>(size_)
                                                        : sum_of_products(a, b, size_));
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
  if (is_single(column)) {
    sums[column.first] += sum(k);
  } else {
    scatter((*this)[k], column, sums);
  }
}

void Tape::scatter(Lanes values, const IndexColumn& column, double* sums) {
  if (is_single(column)) {
    sums[column.first] += sum_of_products(values, lanes_[code_->one], size_);
  } else if (column.kind == IndexColumn::Kind::affine && column.step == 1) {
    add_lanes(values, size_, sums + column.first + begin_);
  } else if (column.kind == IndexColumn::Kind::listed) {
    const VarId* const offsets = column.offsets->data() + begin_;
    for (std::size_t i = 0; i < size_; ++i) sums[column.first + offsets[i]] += values[i];
  } else {
    const std::span<const VarId> at = variables(column);
    for (std::size_t i = 0; i < size_; ++i) sums[at[i]] += values[i];
  }
}

}  // namespace sepset::continuous
