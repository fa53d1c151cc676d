#include "compiler/grounding/pieces.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "compiler/checking/reach.hpp"

namespace sepset::semantics {
namespace {

using PieceKind = ast::Potential::Kind;

constexpr std::size_t kMostCommonVariables = 4;  // in a factor or a guard, which each piece repeats
// Larger ones would keep the addends from cancelling exactly.
constexpr double kLargestStateFactor = 1e6;

double neutral_of(Fold fold) { return fold == Fold::sum || fold == Fold::none ? 0 : 1; }

// Moves a sum's huge addends without variables to `offset`: in one float with the others, they
// would cost those their digits.
Scalar without_offsets(Specializer& s, Scalar sum, Op sign, Scalar& offset, int depth = 8) {
  Arena& arena = *s.arena();
  if (!is_open(sum) && !sum.failed()) {
    const Interval reach = reach_of(s.session, s.frame()->space, sum);
    const bool huge = std::isfinite(reach.high - reach.low) &&
                      std::max(-reach.low, reach.high) > kLargestStateFactor;
    if (!huge) return sum;
    offset = arena.make(sign, {offset, sum});
    return 0.0;
  }
  if (depth == 0 || (!sum.is(Op::add) && !sum.is(Op::subtract))) return sum;
  const std::span<const Scalar> in = sum.node->operands;
  const std::array rest{
      without_offsets(s, in[0], sign, offset, depth - 1),
      without_offsets(s, in[1], sum.is(sign) ? Op::add : Op::subtract, offset, depth - 1)};
  return std::ranges::equal(rest, in) ? sum : arena.remake(*sum.node, rest);
}

class Distributor {
 public:
  Distributor(Specializer& s, Scalar formula, std::span<const KeptReduction> kept,
              std::size_t first_own)
      : s_(s),
        arena_(*s.arena()),
        kept_(kept),
        first_own_(first_own),
        order_(formula, kState),
        uses_(order_.uses()) {
    for (const Node* node : order_.nodes) {
      holds_.push_back(node->op == Op::axis ||
                       std::ranges::any_of(node->inputs(), [&](Scalar in) { return holds(in); }));
    }
  }

  [[nodiscard]] bool holds(Scalar s) const { return s.on_state() && holds_[order_[s.node]]; }

  std::vector<const ast::Expr*> run(Scalar formula, Fold fold, std::vector<TermPiece>& pieces) {
    for (pending_ = {{formula, fold}}; !pending_.empty();) {
      const Branch next = pending_.back();
      pending_.pop_back();
      if (!holds(next.formula)) continue;
      const bool once = uses_[order_[next.formula.node]] <= 1;
      if (once && (next.formula.is(Op::axis) ? take(next, pieces) : open(next))) continue;
      for (const Node* leaf : leaves_of(next.formula, Op::axis))
        whole_.push_back(kept_[leaf->slot].call);
    }
    return std::move(whole_);
  }

  // The formula with each reduction over nothing.
  Scalar rest(Scalar formula) {
    return arena_.rewrite(formula, [&](const Node& node, std::span<const Scalar> in) -> Scalar {
      if (!holds(Scalar(&node))) return Scalar(&node);
      if (node.op == Op::axis) return neutral_of(kept_[node.slot].fold);
      if (const auto chosen = decided_.find(&node); chosen != decided_.end())
        return in[chosen->second];
      const auto became = [&](std::size_t k, double value) {
        return holds(node.operands[k]) && in[k].is(value);
      };
      const bool scales = node.op == Op::multiply || node.op == Op::divide;
      if (scales && (became(0, 0) || became(1, 0))) return 0.0;
      if ((node.op == Op::any && became(1, 1)) || (node.op == Op::all && became(1, 0)))
        return in[1];
      return arena_.remake(node, in);
    });
  }

 private:
  // if guard then factor * formula, else nothing
  struct Branch {
    Scalar formula;
    Fold fold;
    Scalar factor = 1.0;
    Scalar guard = 1.0;
    bool unshielded = false;  // from the states that the left of an `and` rules out
  };

  bool push(Branch branch, Scalar formula) {
    branch.formula = formula;
    pending_.push_back(branch);
    return true;
  }

  bool push_scaled(Branch branch, Scalar formula, Op op, Scalar by, Span span = {}) {
    branch.factor = arena_.make(op, {branch.factor, by}, span);
    return !holds(by) && push(branch, formula);
  }

  bool push_guarded(Branch branch, Scalar formula, Scalar condition) {
    branch.guard = arena_.make(Op::all, {branch.guard, condition});
    return push(branch, formula);
  }

  bool open(Branch branch) {
    const Node& node = *branch.formula.node;
    if (node.op == Op::select || node.op == Op::choose) return open_choice(branch);
    if (branch.fold == Fold::sum) return open_sum(branch);
    if (branch.fold != Fold::product) return open_condition(branch);
    const std::span<const Scalar> in = node.operands;
    if (node.op == Op::exp) return push({{}, Fold::sum, -1.0, branch.guard}, in[0]);
    if (node.op == Op::divide) return !holds(in[1]) && push(branch, in[0]);
    return node.op == Op::multiply && push(branch, in[1]) && push(branch, in[0]);
  }

  bool open_sum(const Branch& branch) {
    const Node& node = *branch.formula.node;
    const std::span<const Scalar> in = node.operands;
    switch (node.op) {
      case Op::add:
        return push(branch, in[1]) && push(branch, in[0]);
      case Op::subtract:
        return push_scaled(branch, in[1], Op::multiply, -1.0) && push(branch, in[0]);
      case Op::negate:
        return push_scaled(branch, in[0], Op::multiply, -1.0);
      case Op::multiply:
      case Op::divide: {
        const std::size_t sum = node.op == Op::multiply && holds(in[1]) ? 1 : 0;
        return push_scaled(branch, in[sum], node.op, in[1 - sum], span_of(node));
      }
      default:
        return false;
    }
  }

  bool open_condition(Branch branch) {
    const Node& node = *branch.formula.node;
    const std::span<const Scalar> in = node.operands;
    const bool all = branch.fold == Fold::all;
    if (node.op == Op::equal && in[1].is(0.0)) {
      branch.fold = all ? Fold::none : Fold::all;
      return push(branch, in[0]);
    }
    if (node.op == (all ? Op::any : Op::all)) {
      return !holds(in[0]) &&
             push_guarded(branch, in[1],
                          arena_.make(all ? Op::equal : Op::not_equal, {in[0], 0.0}));
    }
    if (node.op != (all ? Op::all : Op::any)) return false;
    if (holds(in[0]) && may_fail(s_.session, s_.frame()->space, in[1])) return false;
    Branch second = branch;
    second.unshielded = true;
    return push(second, in[1]) && push(branch, in[0]);
  }

  bool open_choice(const Branch& branch) {
    const Node& node = *branch.formula.node;
    const std::span<const Scalar> in = node.operands;
    if (holds(in[0]) || on_parameter(in[0])) return false;
    const bool select = node.op == Op::select;
    if (!in[0].on_state()) {
      const auto index = static_cast<std::size_t>(s_.demand(in[0], {}, {}));
      const std::size_t chosen = decided_[&node] = select ? (index != 0 ? 1 : 2) : index + 1;
      return push(branch, in[chosen]);
    }
    for (std::size_t k = in.size() - 1; k > 0; --k) {
      push_guarded(branch, in[k],
                   select ? arena_.make(k == 1 ? Op::not_equal : Op::equal, {in[0], 0.0})
                          : arena_.make(Op::equal, {in[0], static_cast<double>(k - 1)}));
    }
    return true;
  }

  // Whether each piece can afford the branch's factor and guard.
  [[nodiscard]] bool is_cheap(const Branch& branch) const {
    const Scalar factor = branch.factor;
    const auto is_finite = [&](const Node* leaf) {
      return s_.session.model().variables[leaf->slot].domain.finite();
    };
    const std::vector<const Node*> variables = leaves_of(factor, Op::variable);
    if (variables.size() + leaves_of(branch.guard, Op::variable).size() > kMostCommonVariables)
      return false;
    if (on_parameter(factor) || !std::ranges::all_of(variables, is_finite)) return true;
    const Interval reach = reach_of(s_.session, s_.frame()->space, factor);
    return std::max(-reach.low, reach.high) <=
           (factor.on_state() ? kLargestStateFactor : std::numeric_limits<double>::max());
  }

  bool take(const Branch& branch, std::vector<TermPiece>& pieces) {
    const std::size_t slot = branch.formula.node->slot;
    if (slot < first_own_ || kept_[slot].fold != branch.fold || !is_cheap(branch)) return false;
    for (const TermPiece& piece : kept_[slot].pieces) {
      if (branch.unshielded && may_fail(s_.session, piece.frame->space, piece.formula))
        return false;
      const auto own = std::make_shared<Arena>();
      auto frame = std::make_shared<Frame>(*piece.frame);
      frame->arenas.push_back(own);
      const Scalar scaled =
          branch.factor.is(-1.0)
              ? own->make(Op::negate, {piece.formula})
              : own->make(Op::multiply, {branch.factor, piece.formula}, kept_[slot].call->span);
      const double neutral = neutral_of(fold_of(piece.kind));
      pieces.push_back(
          {std::move(frame), own->make(Op::select, {branch.guard, scaled, neutral}), piece.kind});
    }
    return true;
  }

  Specializer& s_;
  Arena& arena_;
  std::span<const KeptReduction> kept_;
  std::size_t first_own_;
  Order order_;
  std::vector<std::uint32_t> uses_;
  std::vector<bool> holds_;  // a kept reduction
  std::vector<Branch> pending_;
  std::unordered_map<const Node*, std::size_t> decided_;  // the operand that the instances choose
  std::vector<const ast::Expr*> whole_;
};

}  // namespace

std::vector<const ast::Expr*> distribute(Specializer& s, Scalar formula, Fold fold,
                                         std::span<const KeptReduction> kept, std::size_t first_own,
                                         std::vector<TermPiece>& pieces) {
  if (!kept.empty()) {
    if (Distributor distributor(s, formula, kept, first_own); distributor.holds(formula)) {
      // As an energy, what is left of the exponent keeps all its digits.
      if (fold == Fold::product && formula.is(Op::exp)) {
        const Scalar energy = s.arena()->make(Op::negate, {formula.node->operands[0]});
        return distribute(s, energy, Fold::sum, kept, first_own, pieces);
      }
      std::vector<const ast::Expr*> whole = distributor.run(formula, fold, pieces);
      if (!whole.empty()) return whole;
      formula = distributor.rest(formula);
      if (formula.constant() && formula.value == neutral_of(fold) && formula.rest == 0) return {};
    }
  }
  auto frame = std::make_shared<Frame>(*s.frame());
  frame->arenas.push_back(s.arena());
  if (fold == Fold::sum && formula.on_state()) {
    Scalar offset = 0.0;
    formula = without_offsets(s, formula, Op::add, offset);
    if (!offset.is(0.0)) pieces.push_back({frame, offset, PieceKind::energy});
  }
  if (fold == Fold::none) formula = s.arena()->make(Op::equal, {formula, 0.0});
  pieces.push_back({std::move(frame), formula,
                    fold == Fold::sum       ? PieceKind::energy
                    : fold == Fold::product ? PieceKind::factor
                                            : PieceKind::require});
  return {};
}

}  // namespace sepset::semantics
