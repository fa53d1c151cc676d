#include "compiler/lowering/long_priors.hpp"

#include <algorithm>
#include <bit>

#include "runtime/graph/columns.hpp"
#include "runtime/support/distinct.hpp"

namespace sepset::semantics {
namespace {

using learning::Factors;

constexpr std::size_t kLeastAlike = 16;  // addends that are worth a plate

// A node that is used twice stays whole: written out, a formula may be exponentially larger.
std::vector<Scalar> addends_with_signs(Scalar energy, Arena& arena) {
  const Order order(energy, kParameter);
  const std::vector<std::uint32_t> uses = order.uses();
  std::vector<Scalar> addends;
  for (std::vector<std::pair<Scalar, bool>> pending{{energy, false}}; !pending.empty();) {
    const auto [next, negative] = pending.back();
    pending.pop_back();
    const bool is_sum = next.is(Op::add) || next.is(Op::subtract);
    if (is_sum && on_parameter(next) && uses[order[next.node]] <= 1) {
      pending.emplace_back(next.node->operands[1], negative != next.is(Op::subtract));
      pending.emplace_back(next.node->operands[0], negative);
    } else {
      addends.push_back(negative ? arena.make(Op::negate, {next}) : next);
    }
  }
  return addends;
}

// A formula as a tree, in preorder, with its constants set aside.
struct Outline {
  // False if it is too large.
  bool add(Scalar formula) {
    constexpr std::size_t kMostWords = 256;
    if (formula.constant()) {
      words.push_back(0);
      constants.push_back(formula);
      return true;
    }
    const Node& node = *formula.node;
    words.insert(words.end(), {1 + static_cast<std::uint64_t>(node.op), node.slot,
                               std::bit_cast<std::uintptr_t>(node.detail), node.inputs().size()});
    return words.size() < kMostWords &&
           std::ranges::all_of(node.inputs(), [&](Scalar operand) { return add(operand); });
  }

  std::vector<std::uint64_t> words;
  std::vector<Scalar> constants;
};

Scalar with_constants(Scalar formula, FunctionRef<Scalar()> next_constant, Arena& arena) {
  if (formula.constant()) return next_constant();
  std::vector<Scalar> operands;
  for (const Scalar operand : formula.node->inputs())
    operands.push_back(with_constants(operand, next_constant, arena));
  return arena.remake(*formula.node, operands);
}

struct AlikeAddends {
  // An instance for each of the prior's and each addend.
  [[nodiscard]] Factors as_plate(const Factors& prior, Arena& arena) const {
    const std::size_t size = addends.size();
    Selection rows(prior.count * size);
    Buffer<VarId> numbers(rows.size());
    for (std::size_t i = 0; i < rows.size(); ++i) {
      rows[i] = static_cast<std::uint32_t>(i / size);
      numbers[i] = static_cast<VarId>(i % size);
    }
    Factors plate{.count = rows.size(),
                  .inputs = Space{prior.count, prior.inputs}.select(rows).inputs};
    const Scalar addend = arena.leaf(Op::input, plate.inputs.size());
    plate.inputs.push_back({IndexColumn::listed(0, std::move(numbers))});

    const std::size_t width = constants.size() / size;
    std::size_t place = 0;
    const auto next_constant = [&] {
      const Scalar first = constants[place];
      Numbers column;
      bool varies = false;
      for (std::size_t at = place++; at < constants.size(); at += width) {
        column.push_back(constants[at].precise());
        varies = varies || constants[at] != first;
      }
      return varies ? arena.gather(std::move(column), addend) : first;
    };
    plate.energy = with_constants(addends[0], next_constant, arena);
    return plate;
  }

  std::vector<Scalar> addends;
  std::vector<Scalar> constants;  // of each in turn
};

}  // namespace

std::vector<Factors> with_addends_as_plates(Factors prior, Arena& arena) {
  if (!on_parameter(prior.energy)) return {std::move(prior)};
  DistinctLists<std::uint64_t> outlines;
  std::vector<AlikeAddends> kinds;
  Scalar rest = 0.0;
  for (const Scalar addend : addends_with_signs(prior.energy, arena)) {
    Outline outline;
    if (!outline.add(addend)) {
      rest = arena.make(Op::add, {rest, addend});
      continue;
    }
    const std::size_t k = outlines.add(outline.words);
    AlikeAddends& kind = k < kinds.size() ? kinds[k] : kinds.emplace_back();
    kind.addends.push_back(addend);
    kind.constants.insert(kind.constants.end(), outline.constants.begin(), outline.constants.end());
  }
  std::vector<Factors> made;
  for (const AlikeAddends& kind : kinds) {
    if (kind.addends.size() >= kLeastAlike) {
      made.push_back(kind.as_plate(prior, arena));
    } else {
      for (const Scalar addend : kind.addends) rest = arena.make(Op::add, {rest, addend});
    }
  }
  if (!made.empty()) prior.energy = rest;
  made.push_back(std::move(prior));
  return made;
}

}  // namespace sepset::semantics
