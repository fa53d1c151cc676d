#include "compiler/lowering/multiplexers.hpp"

#include <algorithm>
#include <cmath>

#include "compiler/lowering/branches.hpp"
#include "compiler/lowering/row_sums.hpp"

namespace sepset::semantics {
namespace {

class Multiplexer {
 public:
  Multiplexer(Part& part, const Slice& slice)
      : part_(part),
        slice_(slice),
        builder_(part.builder),
        arena_(part.arena),
        whole_(part.bind(slice)),
        child_(whole_.space.axes.back()) {}

  bool add() {
    if (chooses_a_number()) return false;
    const double states = child_.size;
    const auto cost = [&](const Branch& branch) {
      const double table = Space{.axes = parents_in(branch.value)}.entries() * states;
      if (branch.conditions.empty()) return table;
      return 4 * table * states + Space{.axes = parents_in(branch.guard(arena_))}.entries();
    };
    branches_ = branches_of(arena_, whole_.formula, {whole_.space.axes, child_.slot, false, cost});
    if (branches_.size() < 2) return false;
    // The conditions are tried in turn, and the last branch is what is left.
    Scalar number = static_cast<double>(branches_.size() - 1);
    for (std::size_t k = branches_.size() - 1; k-- > 0;)
      number =
          arena_.make(Op::select, {branches_[k].guard(arena_), static_cast<double>(k), number});
    selector_ = {static_cast<std::uint32_t>(part_.scope.size()),
                 static_cast<State>(branches_.size())};
    if (!is_gain(number) || !make_selector(number)) return false;
    for (std::size_t k = 0; k < branches_.size(); ++k) {
      if (!make_link(k)) return false;
    }
    commit();
    return true;
  }

 private:
  struct Link {
    std::vector<Space::Axis> parents;
    Tables tables;
  };

  // x[z] as a parameter is better off with helpers for its value: see HelperChains.
  [[nodiscard]] bool chooses_a_number() const {
    return std::ranges::any_of(Order(whole_.formula, kState).nodes, [&](const Node* node) {
      if (node->op != Op::choose || !node->operands[0].on_state()) return false;
      const auto is_child = [&](const Node* axis) { return axis->slot == child_.slot; };
      return std::ranges::none_of(leaves_of(Scalar(node), Op::axis), is_child);
    });
  }

  [[nodiscard]] std::vector<Space::Axis> parents_in(Scalar formula) const {
    std::vector<Space::Axis> axes = axes_in(formula, whole_.space.axes);
    if (!axes.empty() && axes.back().slot == child_.slot) axes.pop_back();
    return axes;
  }

  // A formula over many variables is left to the chains of sums.
  [[nodiscard]] bool is_gain(Scalar number) const {
    constexpr std::size_t kFewAxes = 12;
    double total = 0;
    const auto count = [&](Scalar formula, double times) {
      const Space space{.axes = parents_in(formula)};
      total += space.axes.size() > kFewAxes ? kInfinity : space.entries() * selector_.size * times;
    };
    count(number, 1);
    for (const Branch& branch : branches_) count(branch.value, 1.0 * child_.size * child_.size);
    return 2 * total < whole_.space.entries();
  }

  [[nodiscard]] Space space_for(Scalar formula, std::vector<Space::Axis> axes) const {
    const bool varies = (formula.depends() & kInstance) != 0;
    return {varies ? slice_.count : 1, whole_.space.inputs, std::move(axes)};
  }

  static Tables tables_of(Tables::Scale scale, std::size_t count, Buffer<double> values) {
    const std::size_t size = values.size() / count;
    return count == 1 ? Tables::shared(scale, std::move(values))
                      : Tables::packed(scale, size, std::move(values));
  }

  bool make_selector(Scalar number) {
    const Space space = space_for(number, parents_in(number));
    part_.require_table(space);
    const Buffer<double> numbers = evaluate_all(number, space, builder_.context()).values;
    if (std::ranges::any_of(numbers, [](double x) { return std::isnan(x); })) return false;
    builder_.price(static_cast<double>(numbers.size()) * selector_.size);
    Buffer<double> table(numbers.size() * selector_.size, 0.0);
    for (std::size_t r = 0; r < numbers.size(); ++r)
      table[r * selector_.size + static_cast<std::size_t>(numbers[r])] = 1;
    links_.push_back({space.axes, tables_of(Tables::Scale::weight, space.count, std::move(table))});
    return true;
  }

  // Where it is not chosen, a branch gives the child's first state.
  bool make_link(std::size_t k) {
    const Scalar is_first = arena_.make(Op::equal, {arena_.leaf(Op::axis, child_.slot), 0.0});
    const Scalar elsewhere = part_.scale() == Tables::Scale::weight
                                 ? is_first
                                 : arena_.make(Op::select, {is_first, 0.0, kInfinity});
    const Scalar chosen =
        arena_.make(Op::equal, {arena_.leaf(Op::axis, selector_.slot), static_cast<double>(k)});
    const Scalar formula = arena_.make(Op::select, {chosen, branches_[k].value, elsewhere});
    const std::vector<Space::Axis> parents = parents_in(branches_[k].value);
    Space space = space_for(formula, parents);
    space.axes.insert(space.axes.begin(), selector_);
    space.axes.push_back(child_);
    const std::size_t size = child_.size;
    const std::size_t copies = k == 0 ? 1 : size;
    builder_.price(static_cast<double>(space.count * copies) * space.entries());
    Entries rows;
    try {
      rows = part_.values({formula, space}, slice_);
    } catch (const Error& error) {
      const Branch& branch = branches_[k];
      confirm_fault(part_, whole_, arena_.make(Op::all, {branch.guard(arena_), branch.value}),
                    slice_, error.instance);
      return false;
    }
    const bool weights = rows.scale == Tables::Scale::weight;
    Buffer<double> table(rows.values.size() * copies, weights ? 0 : kInfinity);
    const std::size_t per_branch =
        static_cast<std::size_t>(space.entries()) / size / selector_.size;
    for (std::size_t r = 0; r < rows.values.size() / size; ++r) {
      for (std::size_t before = 0; before < copies; ++before) {
        double* row = &table[(r * copies + before) * size];
        if (r / per_branch % selector_.size == k) {
          std::copy_n(&rows.values[r * size], size, row);
        } else {
          row[before] = weights ? 1 : 0;
        }
      }
    }
    links_.push_back({parents, tables_of(rows.scale, space.count, std::move(table))});
    return true;
  }

  void commit() {
    const std::size_t count = slice_.count;
    const auto column_of = [&](Space::Axis axis) {
      return builder_.place_of(slice_.of(part_.scope[axis.slot]), count);
    };
    // Each is the child or its first state, as s says, and so a function of declared variables.
    const auto new_helpers = [&](State size) {
      const VarId first = builder_.graph().add_block(static_cast<VarId>(count), size, 0,
                                                     VariableBlock::Role::determined_helper);
      return IndexColumn::affine(first, count == 1 ? 0 : 1);
    };
    if (builder_.notes_children()) builder_.note_children(slice_.of(part_.scope.back()));
    const IndexColumn selector = new_helpers(selector_.size);
    IndexColumn before;
    for (std::size_t k = 0; k < links_.size(); ++k) {
      FactorGroup group{.count = count, .tables = links_[k].tables, .conditional = true};
      const auto add = [&](const IndexColumn& column, State size) {
        group.scope.push_back(column);
        group.shape.push_back(size);
      };
      if (k > 0) add(selector, selector_.size);
      for (const Space::Axis axis : links_[k].parents) add(column_of(axis), axis.size);
      if (k > 1) add(before, child_.size);
      if (k > 0) before = k + 1 == links_.size() ? column_of(child_) : new_helpers(child_.size);
      add(k == 0 ? selector : before, k == 0 ? selector_.size : child_.size);
      builder_.add(std::move(group));
    }
  }

  Part& part_;
  const Slice& slice_;
  GraphBuilder& builder_;
  Arena& arena_;
  const Bound whole_;
  const Space::Axis child_;
  Space::Axis selector_{};
  std::vector<Branch> branches_;
  std::vector<Link> links_;  // the selector's, and then one for each branch
};

}  // namespace

bool add_multiplexer(Part& part, const Slice& slice) {
  constexpr double kSmallTable = 1U << 16;
  double entries = 1;
  for (std::size_t c = 0; c < part.sizes.size(); ++c)
    entries *= slice.folded[c] ? 1 : part.sizes[c];
  return entries > kSmallTable && std::ranges::count(slice.folded, false) > 3 &&
         Multiplexer(part, slice).add();
}

}  // namespace sepset::semantics
