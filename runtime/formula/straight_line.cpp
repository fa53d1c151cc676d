#include "runtime/formula/straight_line.hpp"

#include <algorithm>
#include <utility>

#include "runtime/formula/kernels.hpp"
#include "runtime/formula/operations.hpp"

namespace sepset::formula {
namespace {

constexpr std::uint32_t kNone = ~0U;

Phase phase_of(const Node& node) {
  if ((node.depends & kInstance) == 0) return per_table;
  return (node.depends & kState) == 0 ? per_instance : per_point;
}

// A value near a half is rare enough for `round` to doubt it.
Need least_need(const Operation& row) {
  if (row.op == Op::round || row.rounding == Rounding::logarithm) return Need::size;
  return row.rounding == Rounding::jumps || row.rounding == Rounding::remainder ? Need::exact
                                                                                : Need::rough;
}

}  // namespace

StraightLine::StraightLine(Scalar formula, bool one_entry, Need of_result)
    : need(of_result), quick(false), one_entry_(one_entry) {
  compile({&formula, 1}, [&](std::size_t /*root*/, Operand last) { finish_with(last); });
}

StraightLine::StraightLine(Scalar formula, Layout layout)
    : need(Need::rough), quick(true), one_entry_(layout.by_entry), row_(layout.row) {
  compile({&formula, 1}, [&](std::size_t /*root*/, Operand last) { finish_with(last); });
}

StraightLine::StraightLine(std::span<const Scalar> pairs, Layout layout)
    : need(Need::rough), quick(true), one_entry_(layout.by_entry), row_(layout.row) {
  compile(pairs, [&](std::size_t k, Operand index) {
    if (k % 2 == 0) return;
    std::vector<Operand> in = as_rows(pairs[k]);
    if (in.empty()) in.push_back(widen(index, false));
    const bool by_rows = in.size() > 1;
    Scalar value = pairs[k - 1];
    const bool fused =
        one_entry_ && value.is(Op::multiply) && (pairs[k].depends() & kInstance) == 0;
    if (fused) {
      in.push_back(operand_for(value.node->operands[1]));
      value = value.node->operands[0];
    }
    in.insert(in.begin(), widen(operand_for(value), false));
    Instruction& instruction = code[emit(nullptr, per_point, in).index];
    instruction.need = need;
    instruction.sum = true;
    instruction.partial = !one_entry_ && pairs[k].depends() == kState;
    instruction.by_rows = by_rows;
    instruction.fused = fused;
  });
}

void StraightLine::finish_with(Operand last) {
  result = last.constant ? emit(nullptr, per_point, {&last, 1}) : widen(last, false);
  code[result.index].need = need;
}

StraightLine::Operand StraightLine::operand_for(Scalar scalar) {
  return scalar.constant() ? constant(scalar.precise()) : results_[order_.value()[scalar.node]];
}

std::vector<StraightLine::Operand> StraightLine::as_rows(Scalar index) {
  if (row_ == 0 || one_entry_) return {};
  Scalar first = 0.0;
  if (index.is(Op::add)) {
    const std::size_t k = index.node->operands[0].constant() ? 0 : 1;
    first = index.node->operands[k];
    index = index.node->operands[1 - k];
  }
  if (!first.constant() || !index.is(Op::step)) return {};
  const std::span<const Scalar> in = index.node->operands;
  if (in[0].depends() != kInstance || !in[1].is(Op::axis) || !in[2].constant() ||
      in[2].value < row_)
    return {};
  return {operand_for(in[0]), operand_for(in[2]), operand_for(first)};
}

std::vector<StraightLine::Operand> StraightLine::as_products(const Node& node) {
  constexpr std::size_t kMostOperands = 100;
  if (!one_entry_ || (node.depends & kParameter) == 0 ||
      (node.op != Op::add && node.op != Op::subtract) || !node.operands[1].is(Op::multiply)) {
    return {};
  }
  std::vector<Operand> in{operand_for(node.operands[0])};
  if (const Operand start = in[0];
      !start.constant && code[start.index].fused &&
      code[start.index].operand_count < kMostOperands &&
      (code[start.index].phase == per_table) == (phase_of(node) == per_table)) {
    in.assign(operands_of(start.index).begin(), operands_of(start.index).end());
  }
  in.push_back(constant({node.op == Op::add ? 1.0 : -1.0}));
  for (const Scalar factor : node.operands[1].node->operands) in.push_back(operand_for(factor));
  return in;
}

void StraightLine::compile(std::span<const Scalar> roots,
                           FunctionRef<void(std::size_t, Operand)> done) {
  constant({});
  const Order& order = order_.emplace(roots);
  std::vector<Operand> in;
  for (std::size_t k = 0; k < roots.size(); ++k) {
    while (!roots[k].constant() && results_.size() <= order[roots[k].node]) {
      const Node* node = order.nodes[results_.size()];
      const Phase phase = phase_of(*node);
      in.clear();
      if (quick) in = node->op == Op::parameter ? as_rows(node->operands[0]) : as_products(*node);
      const bool joined = !in.empty();
      for (const Scalar scalar : joined ? std::span<const Scalar>() : node->inputs()) {
        Operand operand = operand_for(scalar);
        if (phase == per_point) operand = widen(operand, node->op == Op::choose && !in.empty());
        in.push_back(operand);
      }
      results_.push_back(emit(node, phase, in));
      (node->op == Op::parameter ? code.back().by_rows : code.back().fused) = joined;
    }
    done(k, operand_for(roots[k]));
  }
  order_.reset();
  results_ = {};
  if (quick) drop_unread();
  pass_needs_down();
  allocate_registers();
}

// Rows and fused sums leave the steps that they replace unread.
void StraightLine::drop_unread() {
  std::vector<bool> read(code.size());
  if (!result.constant) read[result.index] = true;
  for (std::size_t i = code.size(); i-- > 0;) {
    if (code[i].sum) read[i] = true;
    if (!read[i]) code[i].operand_count = 0;
    for (const Operand operand : operands_of(i)) {
      if (!operand.constant) read[operand.index] = true;
    }
  }
  for (std::vector<std::uint32_t>& phase : phases) {
    std::erase_if(phase, [&](std::uint32_t i) { return !read[i]; });
  }
}

StraightLine::Operand StraightLine::constant(Precise number, bool as_nan) {
  const auto [at, fresh] = known_.try_emplace({number.value, number.rest, as_nan}, known_.size());
  if (fresh) {
    constants.push_back(number);
    constant_lanes.insert(constant_lanes.end(), kWidestVector, as_nan ? kNaN : number.value);
  }
  return {at->second};
}

StraightLine::Operand StraightLine::emit(const Node* node, Phase phase,
                                         std::span<const Operand> in) {
  const auto index = static_cast<std::uint32_t>(code.size());
  code.push_back({node, phase, static_cast<std::uint32_t>(operands.size()),
                  static_cast<std::uint32_t>(in.size())});
  operands.insert(operands.end(), in.begin(), in.end());
  phases[phase].push_back(index);
  repeated_.push_back(kNone);
  return {index, false};
}

StraightLine::Operand StraightLine::widen(Operand operand, bool read_in_place) {
  if (one_entry_ || operand.constant || code[operand.index].phase != per_instance) return operand;
  if (read_in_place) return {operand.index, false, true};
  if (repeated_[operand.index] == kNone) {
    const Operand wide = emit(nullptr, per_point, {&operand, 1});
    repeated_[operand.index] = wide.index;
  }
  return {repeated_[operand.index], false};
}

void StraightLine::pass_needs_down() {
  const auto op_of = [&](std::size_t i) {
    return code[i].node != nullptr ? code[i].node->op : Op::input;
  };
  // Where only given numbers are subtracted, a 0 is common and is no sign of trouble.
  std::vector<bool> given(code.size());
  for (std::size_t i = 0; i < code.size(); ++i) {
    const Rounding rounding = operation_of(op_of(i)).rounding;
    given[i] = rounding == Rounding::jumps ||
               (rounding <= Rounding::sum && std::ranges::all_of(operands_of(i), [&](Operand k) {
                  return k.constant || given[k.index];
                }));
  }
  for (std::size_t i = code.size(); i-- > 0;) {
    Need& own = code[i].need;
    const Op op = op_of(i);
    const Rounding rounding = operation_of(op).rounding;
    code[i].if_in_doubt = own == Need::size && op == Op::subtract && given[i];
    // A logarithm may be near 0.
    if (code[i].if_in_doubt || (own == Need::size && op == Op::log)) own = Need::exact;
    if (own != Need::validation) own = std::max(own, least_need(operation_of(op)));
    const std::span<Operand> in = operands_of(i);
    for (std::size_t k = 0; k < in.size(); ++k) {
      Need wanted = rounding == Rounding::exponential && own == Need::size ? Need::rough : own;
      if (op == Op::check && k == 1 && need != Need::exact) wanted = Need::validation;
      if (!in[k].constant) {
        code[in[k].index].need = std::max(code[in[k].index].need, wanted);
      } else if (const Precise number = constants[in[k].index];
                 !quick &&
                 (wanted == Need::exact ? number.is_delicate()
                                        : wanted == Need::size && number.out_of_range())) {
        in[k] = constant(number, true);
      }
    }
  }
}

// The last two phases run many times on what the first left, so that is never given back.
void StraightLine::allocate_registers() {
  std::vector<std::uint32_t> readers(code.size());
  if (!result.constant) ++readers[result.index];
  for (std::uint32_t i = 0; i < code.size(); ++i) {
    for (const Operand operand : operands_of(i)) {
      if (operand.constant) continue;
      const bool outlives = code[operand.index].phase == per_table && code[i].phase != per_table;
      readers[operand.index] += outlives ? 2 : 1;
    }
  }
  const auto assign = [&](Operand& operand) {
    operand.single = is_single(code[operand.index]);
    return std::exchange(operand.index, code[operand.index].target);
  };
  std::array<std::vector<std::uint32_t>, 2> free;  // registers, and singles
  for (const std::vector<std::uint32_t>& phase : phases) {
    for (const std::uint32_t i : phase) {
      std::vector<std::uint32_t>& own = free[is_single(code[i]) ? 1 : 0];
      if (own.empty() || code[i].partial)
        own.push_back(is_single(code[i]) ? singles++ : registers++);
      code[i].target = own.back();
      if (!code[i].sum || code[i].partial) own.pop_back();
      for (Operand& operand : operands_of(i)) {
        if (operand.constant || --readers[assign(operand)] > 0) continue;
        free[operand.single ? 1 : 0].push_back(operand.index);
      }
    }
  }
  if (!result.constant) assign(result);
}

}  // namespace sepset::formula
