#include "compiler/grounding/potentials.hpp"

#include <algorithm>
#include <set>

#include "compiler/checking/collections.hpp"
#include "compiler/checking/conversions.hpp"
#include "compiler/checking/expressions.hpp"
#include "compiler/checking/reach.hpp"
#include "compiler/grounding/pieces.hpp"
#include "compiler/grounding/repetition.hpp"
#include "compiler/grounding/terms.hpp"
#include "runtime/graph/columns.hpp"

namespace sepset::semantics {
namespace {

constexpr std::size_t kMostSharedVariables = 10;
constexpr std::size_t kMostToRetry = 1U << 12;  // addends that are written out to find an error
constexpr std::size_t kLargePlate = 1024;       // instances, of which a sample is tried first
constexpr std::size_t kSampled = 16;

// Some reductions have turned out to be needed whole.
struct StartOver : std::exception {};

// What the addends of one piece make of its variables.
struct Mentions {
  bool vary = false;
  std::size_t shared = 0;  // by all the addends, at a cost to each
};

// The inputs from `first_inner` on tell the addends apart.
Mentions mentions_of(const Model& model, Scalar formula, std::size_t first_inner) {
  std::set<std::uint32_t> varying;
  std::vector<std::uint32_t> fixed;
  for (const Node* leaf : leaves_of(formula, Op::variable)) {
    if (std::ranges::any_of(Order(leaf->operands[0]).nodes, [&](const Node* node) {
          return node->op == Op::input && node->slot >= first_inner;
        })) {
      varying.insert(leaf->slot);
    } else {
      fixed.push_back(leaf->slot);
    }
  }
  const auto costs = [&](std::uint32_t d) {
    return model.variables[d].domain.finite() || varying.contains(d);
  };
  return {!varying.empty(), static_cast<std::size_t>(std::ranges::count_if(fixed, costs))};
}

class PotentialGrounder {
 public:
  PotentialGrounder(Session& session, const ast::Potential& statement)
      : session_(session),
        statement_(statement),
        reductions_(find_reductions(session, statement)) {}

  // Nothing if the statement is one term.
  std::optional<std::vector<TermPiece>> pieces_in(const FramePtr& frame) {
    while (!reductions_.empty()) {
      try {
        std::vector<TermPiece> pieces;
        const auto whole = [&](Specializer& s) {
          return Value(Number{potential_of(s, statement_), true}, statement_.value.span);
        };
        add_pieces({{frame}, whole}, fold_of(statement_.kind), pieces, [](const Space&, double) {});
        return pieces;
      } catch (const StartOver&) {
        kept_.clear();
      }
    }
    return std::nullopt;
  }

 private:
  using Tally = FunctionRef<void(const Space&, double elements)>;

  struct Unrolled {
    std::vector<TermPiece> pieces;
    Buffer<double> counts;  // of the elements in each outer instance, for a mean
  };

  void add_pieces(const Repetition& plate, Fold fold, std::vector<TermPiece>& pieces, Tally tally) {
    const auto add_part = [&](Specializer& s) {
      const std::size_t first_own = kept_.size();
      const Interception interception(
          s, [&](const ast::Expr& expr, const Local* locals) { return keep(s, expr, locals); });
      std::vector<TermPiece> own;
      double elements = 0;
      for_each_leaf(s, plate.element(s), [&](const Value& leaf) {
        const Scalar formula = fold >= Fold::all ? as_condition(s, leaf) : as_number(s, leaf);
        const auto whole = distribute(s, formula, fold, kept_, first_own, own);
        for (const ast::Expr* call : whole) reductions_.erase(call);
        if (!whole.empty()) throw StartOver();
        ++elements;
      });
      kept_.resize(first_own);
      tally(s.frame()->space, elements);
      std::ranges::move(own, std::back_inserter(pieces));
    };
    for (const FramePtr& frame : plate.frames) specialize(session_, frame, add_part);
  }

  // For a reduction, a leaf that stands for it, or else its value with all in it written out.
  std::optional<Value> keep(Specializer& s, const ast::Expr& expr, const Local* locals) {
    const auto found = reductions_.find(&expr);
    if (found == reductions_.end()) return std::nullopt;
    const Fold fold = found->second;
    const auto& call = std::get<ast::Call>(expr.node);
    std::optional<Unrolled> plate;
    if (sample_suits(s, call, fold, locals))
      plate = unroll(s, frame_within(s, locals), call, fold, locals);
    if (plate && !plate->counts.empty()) Specializer::split_by(plate->counts);
    const double count = !plate || plate->counts.empty() ? 1 : plate->counts[0];
    if (!plate || count == 0) {
      const Interception none(s, nullptr);
      s.split_later = &call;
      return evaluate(s, expr, locals);
    }
    kept_.push_back({&expr, fold, std::move(plate->pieces)});
    const Scalar total = s.arena()->leaf(Op::axis, kept_.size() - 1);
    return Value(Number{s.make(Op::divide, {total, count}), fold >= Fold::all}, expr.span);
  }

  // Spares a large plate from listing the addends of a sum that is better written out.
  bool sample_suits(Specializer& s, const ast::Call& call, Fold fold, const Local* locals) {
    const std::size_t count = s.frame()->space.count;
    if (count < kLargePlate) return true;
    Selection rows;
    for (std::size_t k = 0; k < kSampled; ++k)
      rows.push_back(static_cast<std::uint32_t>(k * (count - 1) / (kSampled - 1)));
    return unroll(s, *part_of(frame_within(s, locals), rows), call, fold, locals).has_value();
  }

  // Nothing if the call is better written out.
  std::optional<Unrolled> unroll(Specializer& s, Frame outer, const ast::Call& call, Fold fold,
                                 const Local* locals) {
    const std::size_t outer_count = outer.space.count;
    const std::size_t hidden = outer.indices.size();
    Unrolled result;
    const std::size_t row_input = outer.space.inputs.size();
    if (call.function.text == "mean") {
      result.counts.assign(outer_count, 0.0);
      outer.space.inputs.push_back({IndexColumn::affine(0, 1)});
    }
    const std::size_t first_inner = outer.space.inputs.size();
    const ast::Expr& argument = *call.arguments[0].value;
    const auto* generator = std::get_if<ast::Comprehension>(&argument.node);
    std::optional<Repetition> plate;
    try {
      plate = generator != nullptr ? over_clauses(s, std::move(outer), *generator)
                                   : over_elements(s, std::move(outer), argument, locals);
      if (!plate) return std::nullopt;
      add_pieces(*plate, fold, result.pieces, [&](const Space& space, double elements) {
        for (std::size_t i = 0; i < space.count && !result.counts.empty(); ++i)
          result.counts[space.inputs[row_input].column[i]] += elements;
      });
      if (s.guarded()) require_elements(result.pieces);
    } catch (Error& error) {
      if (!plate || s.guarded() || plate->count() <= kMostToRetry * outer_count)
        return std::nullopt;
      error.in_value = false;  // it has named its indices
      throw;
    }
    if (plate->count() > 0 && !suits(result.pieces, first_inner, outer_count)) return std::nullopt;
    // Errors name the plates' indices, and not a function's arguments.
    for (TermPiece& piece : result.pieces) {
      auto frame = std::make_shared<Frame>(*piece.frame);
      std::vector<Local>& indices = frame->indices;
      indices.erase(indices.begin(), indices.begin() + static_cast<std::ptrdiff_t>(hidden));
      indices.insert(indices.begin(), s.frame()->indices.begin(), s.frame()->indices.end());
      piece.frame = std::move(frame);
    }
    return result;
  }

  // Behind a guard, an element that does not exist is an error only if it is reached.
  void require_elements(std::span<const TermPiece> pieces) const {
    for (const TermPiece& piece : pieces) {
      for (const Node* leaf : leaves_of(piece.formula, Op::variable))
        tabulate(leaf->operands[0], piece.frame->space, session_.context());
    }
  }

  [[nodiscard]] bool suits(std::span<const TermPiece> pieces, std::size_t first_inner,
                           std::size_t outer_count) const {
    std::size_t with_variables = 0;
    bool gains = false;
    for (const auto& [frame, formula, kind] : pieces) {
      // Two negative factors make a weight.
      if (kind == ast::Potential::Kind::factor && reach_of(session_, frame->space, formula).low < 0)
        return false;
      if (!formula.on_state()) continue;
      const Mentions mentions = mentions_of(session_.model(), formula, first_inner);
      if (mentions.shared > kMostSharedVariables && frame->space.count > 1) return false;
      const std::size_t count = frame->space.count;
      const bool few_alike =
          !mentions.vary && count > outer_count && count <= kShortSum * outer_count;
      gains |= ++with_variables > 1 || !few_alike;
    }
    return gains;
  }

  Session& session_;
  const ast::Potential& statement_;
  std::unordered_map<const ast::Expr*, Fold> reductions_;
  std::vector<KeptReduction> kept_;
};

}  // namespace

std::vector<Term> ground_potential(Session& session, const FramePtr& frame,
                                   const ast::Potential& statement, Span span) {
  std::vector<Term> terms;
  const Span place = statement.value.span;
  const auto pieces = PotentialGrounder(session, statement).pieces_in(frame);
  if (!pieces) {
    specialize(session, frame, [&](Specializer& s) {
      terms.push_back(ground(s, statement.kind, potential_of(s, statement), span, place));
    });
    return terms;
  }
  for (const TermPiece& piece : *pieces) {
    specialize(session, piece.frame, [&](Specializer& s) {
      terms.push_back(ground(s, piece.kind, piece.formula, span, place));
    });
  }
  return terms;
}

}  // namespace sepset::semantics
