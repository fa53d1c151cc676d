#include "compiler/lowering/box_search.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/evaluation/tabulate.hpp"
#include "runtime/support/random.hpp"

namespace sepset::semantics {
namespace {

// What a node depends on.
constexpr unsigned kOnRow = 1;
constexpr unsigned kOnColumn = 2;
constexpr unsigned kOnInstance = 4;
constexpr unsigned kOnGiven = 8;

unsigned level_for(std::size_t count) { return static_cast<unsigned>(std::bit_width(count - 1)); }

std::vector<unsigned> sides_of(const Order& order, const Space& space, std::size_t column_axis) {
  std::vector<unsigned> sides;
  sides.reserve(order.nodes.size());
  for (const Node* node : order.nodes) {
    unsigned own = node->op == Op::input ? kOnInstance : node->op == Op::parameter ? kOnGiven : 0;
    if (node->op == Op::axis) {
      const auto axis = std::ranges::find(space.axes, node->slot, &Space::Axis::slot);
      own = axis == space.axes.end()             ? kOnGiven
            : &*axis == &space.axes[column_axis] ? kOnColumn
                                                 : kOnRow;
    }
    for (const Scalar operand : node->inputs())
      own |= operand.constant() ? 0 : sides[order[operand.node]];
    sides.push_back(own);
  }
  return sides;
}

bool can_be_evaluated(unsigned sides) { return sides != kOnGiven && std::popcount(sides) <= 1; }

Reach keyed(Reach reach, std::uint64_t identity) {
  if (reach.key == 0) reach.key = mix_bits(identity);
  return reach;
}

}  // namespace

MatrixView::MatrixView(std::span<const Space::Axis> axes, std::size_t column_axis)
    : axis(column_axis), columns(axes[column_axis].size) {
  for (std::size_t c = 0; c < axes.size(); ++c) {
    if (c != axis) rows *= axes[c].size;
    if (c > axis) stride *= axes[c].size;
  }
}

BoxSearch::BoxSearch(Scalar formula, const Space& space, const MatrixView& view, Given given,
                     const Context& context)
    : view_(view), context_(context), pending_(level_for(view.rows) + 1) {
  const Order order(formula);
  const std::vector<unsigned> sides = sides_of(order, space, view.axis);
  Space rows{.axes = space.axes};
  rows.axes.erase(rows.axes.begin() + static_cast<std::ptrdiff_t>(view.axis));
  const Space columns{.axes = {space.axes[view.axis]}};
  const Space instances{.count = space.count, .inputs = space.inputs};

  std::vector<Reach*> places(order.nodes.size());
  const auto place_of = [&](Scalar scalar) -> Reach* {
    if (scalar.constant()) {
      const std::uint64_t bits = mix_bits(std::bit_cast<std::uint64_t>(scalar.value)) +
                                 std::bit_cast<std::uint64_t>(scalar.rest);
      return &registers_.emplace_back(keyed(Reach::of(scalar.precise()), bits));
    }
    Reach*& place = places[order[scalar.node]];
    if (place != nullptr) return place;
    place = &registers_.emplace_back();
    const unsigned side = sides[order[scalar.node]];
    if (side == kOnRow || side == kOnColumn) {
      (side == kOnRow ? row_features_ : column_features_)
          .push_back({keep(evaluate_all(scalar, side == kOnRow ? rows : columns, context)), place});
    } else if (side == kOnInstance) {
      *place = keyed(Extremes(evaluate_all(scalar, instances, context)).all(),
                     std::bit_cast<std::uintptr_t>(scalar.node));
    }
    return place;
  };
  for (std::size_t n = 0; n < order.nodes.size(); ++n) {
    const Node& node = *order.nodes[n];
    if (can_be_evaluated(sides[n])) continue;
    Reach* const target = places[n] = &registers_.emplace_back();
    if (node.op == Op::parameter || node.op == Op::axis) {
      *target = given(node);
      if ((sides[n] & (kOnRow | kOnColumn)) == 0)
        *target = keyed(*target, std::bit_cast<std::uintptr_t>(&node));
      continue;
    }
    Step step{&node, {}, array_of(node), target};
    for (const Scalar operand : node.inputs()) step.operands.push_back(place_of(operand));
    if ((sides[n] & (kOnRow | kOnColumn)) == 0) {
      *target = reach_of(node, step.operands, step.array);
    } else {
      ((sides[n] & kOnColumn) != 0 ? column_steps_ : row_steps_).push_back(std::move(step));
    }
  }
  result_ = place_of(formula);
}

const Extremes* BoxSearch::keep(const Numbers& numbers) {
  context_.require_memory(4.0 * sizeof(double) * static_cast<double>(numbers.values.size()),
                          "finding the entries of a sparse table");
  return &extremes_.emplace_back(numbers);
}

// An array of about the table's size is as quickly read through the table.
const Extremes* BoxSearch::array_of(const Node& node) {
  if (node.op != Op::gather && node.op != Op::number && node.op != Op::locate) return nullptr;
  if (node.op == Op::gather) {
    const std::size_t size = node.array().values.size();
    if (size == 0 || size > view_.rows * view_.columns / 16) return nullptr;
    const Extremes*& known = arrays_[node.detail];
    return known != nullptr ? known : known = keep(node.array());
  }
  const auto& domain = detail_of<Domain>(node);
  Numbers numbers;
  for (State k = 0; k < domain.size(); ++k) {
    numbers.push_back({domain.number(k)});
    if (node.op == Op::locate && domain.number(k) != std::floor(domain.number(0)) + k)
      return nullptr;
  }
  return domain.size() == 0 || domain.kind() == Domain::Kind::named ? nullptr : keep(numbers);
}

void BoxSearch::enter(Block rows) {
  for (const Feature& f : row_features_) *f.target = f.values->block(rows.level, rows.index);
  for (const Step& step : row_steps_)
    *step.target = reach_of(*step.node, step.operands, step.array);
}

const Reach& BoxSearch::reach_over(Block columns) {
  if (++trials_ % (1U << 14) == 0) context_.throw_if_stopped();
  for (const Feature& f : column_features_)
    *f.target = f.values->block(columns.level, columns.index);
  for (const Step& step : column_steps_)
    *step.target = reach_of(*step.node, step.operands, step.array);
  return *result_;
}

Reach BoxSearch::at(std::size_t entry) {
  enter({0, entry / (view_.columns * view_.stride) * view_.stride + entry % view_.stride});
  return reach_over({0, entry / view_.stride % view_.columns});
}

void BoxSearch::set_background(std::uint64_t key, double value) {
  constexpr double kRounding = 0x1p-46;
  const double slack = std::isfinite(value) ? std::abs(value) * kRounding : 0;
  background_ = {.low = value - slack, .high = value + slack, .key = key};
}

bool BoxSearch::is_background(Block& columns) {
  if (columns.begin() >= view_.columns) return true;
  const Reach& reach = reach_over(columns);
  if (reach.key != 0 && reach.key == background_.key) return true;
  columns.settled = reach.low > background_.high || reach.high < background_.low;
  return reach.low >= background_.low && reach.high <= background_.high;
}

// Halves are worth keeping apart if one falls away. Otherwise the rows may be to blame, as in
// y == shuffled[x], and only a few are kept.
void BoxSearch::split(Block columns, unsigned rows_level, std::size_t others,
                      std::vector<Block>& left) {
  constexpr std::size_t kFewBlocks = 8;
  if (columns.settled || columns.level <= std::max(grain_, rows_level))
    return left.push_back(columns);
  Block first = columns.half(0);
  Block second = columns.half(1);
  const bool keeps_first = !is_background(first);
  const bool keeps_second = !is_background(second);
  const bool gains = !keeps_first || !keeps_second || first.settled || second.settled;
  if (!gains && rows_level > 0 && left.size() + others >= kFewBlocks)
    return left.push_back(columns);
  if (keeps_first) split(first, rows_level, others + (keeps_second ? 1 : 0), left);
  if (keeps_second) split(second, rows_level, others, left);
}

bool BoxSearch::visit(Block rows, std::span<const Block> columns, Take take) {
  if (rows.begin() >= view_.rows) return true;
  enter(rows);
  std::vector<Block>& left = pending_[rows.level];
  left.clear();
  for (std::size_t k = 0; k < columns.size(); ++k) {
    Block block = columns[k];
    if (block.settled || !is_background(block))
      split(block, rows.level, columns.size() - k - 1, left);
  }
  if (left.empty()) return true;
  const auto is_done = [&](Block block) {
    return block.settled || std::max(block.level, rows.level) <= grain_;
  };
  if (!std::ranges::all_of(left, is_done))
    return visit(rows.half(0), left, take) && visit(rows.half(1), left, take);
  const auto end_of = [](Block block, std::size_t size) {
    return std::min((block.index + 1) << block.level, size);
  };
  for (std::size_t row = rows.begin(); row < end_of(rows, view_.rows); ++row) {
    for (const Block block : left) {
      if (!take(row, block.begin(), end_of(block, view_.columns))) return false;
    }
  }
  return true;
}

bool BoxSearch::run(unsigned grain, Take take) {
  grain_ = grain;
  const Block all{level_for(view_.columns), 0};
  return visit({level_for(view_.rows), 0}, {&all, 1}, take);
}

bool BoxSearch::run_row(std::size_t row, unsigned grain, Take take) {
  grain_ = grain;
  const Block all{level_for(view_.columns), 0};
  return visit({0, row}, {&all, 1}, take);
}

}  // namespace sepset::semantics
