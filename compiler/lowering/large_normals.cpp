#include "compiler/lowering/large_normals.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>

#include "compiler/evaluation/explain.hpp"
#include "compiler/evaluation/term_expression.hpp"
#include "compiler/independence/mutilation.hpp"
#include "compiler/limits.hpp"
#include "compiler/lowering/inlining.hpp"
#include "compiler/lowering/quadratic_terms.hpp"

namespace sepset::semantics {
namespace {

using distributions::NormalFactor, distributions::Quadratic;

// y - mean = slopes * the variables + offsets
struct LinearResiduals {
  std::vector<VarId> variables;
  std::vector<double> slopes;  // a column for each variable
  std::vector<double> offsets;
};

// The instances of a large MultiNormal, with what is known of them.
class NormalRows {
 public:
  NormalRows(const Term& term, const KnownValues& known, const Context& context)
      : term_(term),
        expression_(*term.expression),
        parts_(expression_.multi_normal.value()),
        known_(known),
        context_(context) {
    const auto n = static_cast<double>(term.row);
    context.require_memory(4 * n * n * sizeof(double), "factoring a covariance matrix");
    for (const Scalar entry : parts_.covariance) {
      if (!entry.constant()) open_entries_.push_back(entry);
    }
  }

  // The instances that share their covariance and, if that matters, their blanks.
  [[nodiscard]] std::vector<Selection> groups(bool by_blanks) const {
    if (term_.count == 1) return {Selection(1, 0)};
    std::vector<const Node*> leaves = Order(open_entries_).nodes;
    std::erase_if(leaves, [](const Node* node) { return node->op > Op::variable; });
    std::map<std::vector<std::uint64_t>, std::size_t> places;
    std::vector<Selection> found;
    for (std::uint32_t i = 0; i < term_.count; ++i) {
      std::vector<std::uint64_t> key;
      if (by_blanks) {
        for (const std::size_t k : observed(i)) key.push_back(k);
      }
      for (const Node* leaf : leaves) key.push_back(std::bit_cast<std::uint64_t>(value(*leaf, i)));
      const auto [at, fresh] = places.try_emplace(std::move(key), found.size());
      (fresh ? found.emplace_back() : found[at->second]).push_back(i);
    }
    return found;
  }

  // Places in the row.
  [[nodiscard]] std::vector<std::size_t> observed(std::size_t i) const {
    std::vector<std::size_t> places;
    for (std::size_t k = 0; k < term_.row; ++k) {
      if (!std::isnan(value(*parts_.y[k].node, i))) places.push_back(k);
    }
    return places;
  }

  // Of the places `kept`, or of all if there are none.
  [[nodiscard]] NormalFactor factor(std::size_t i, std::span<const std::size_t> kept) const {
    context_.throw_if_stopped();
    Arena arena;
    const std::vector<Scalar> filled = filled_in(open_entries_, i, arena);
    std::vector<double> matrix;
    matrix.reserve(parts_.covariance.size());
    for (auto next = filled.begin(); const Scalar given : parts_.covariance) {
      const Scalar entry = given.constant() ? given : *next++;
      if (entry.failed()) raise(explain(entry), i);
      if (!entry.constant()) refuse_hidden(entry, i);
      matrix.push_back(entry.value);
    }
    const auto sound = [&](NormalFactor made) {
      if (made.complaint().empty()) return made;
      raise(Error(error_at(expression_.span, fill_in(made.complaint(), made.culprit()))), i);
    };
    // A constant matrix was checked whole with its statement.
    if (!filled.empty() && !kept.empty() && kept.size() < term_.row) sound(NormalFactor(matrix));
    return sound(NormalFactor(matrix, kept));
  }

  // The instances as a term whose formula is the energy of the places `kept`.
  [[nodiscard]] Term written_out(const Selection& rows, const NormalFactor& factor,
                                 std::span<const std::size_t> kept) const {
    const auto arena = std::make_shared<Arena>();
    const std::vector<Scalar> all =
        rows.size() == 1 ? filled_in(residuals(*arena), rows[0], *arena) : residuals(*arena);
    const auto symbol = [&](Scalar x) {
      return formula::Symbol(*arena, x, origin_of(expression_.span));
    };
    std::vector<formula::Symbol> used;
    formula::Symbol faults = 0;
    for (std::size_t k = 0; k < all.size(); ++k) {
      if (std::ranges::binary_search(kept, k)) {
        used.push_back(symbol(all[k]));
      } else if (!parts_.mean[k].constant()) {
        faults = faults + of(Op::held, symbol(parts_.mean[k])) * 0;
      }
    }
    if (!std::ranges::all_of(used, [](const formula::Symbol& x) { return x.value.constant(); })) {
      constexpr double kBytesOfNode = 200;
      context_.require_memory(std::pow(static_cast<double>(used.size()), 2) * 2 * kBytesOfNode,
                              "the formula of a MultiNormal");
    }
    const Scalar energy = (used.empty() ? faults : factor.energy(used) + faults).value;

    TermExpression expression{
        .formula = energy, .meaning = TermExpression::Meaning::energy, .span = expression_.span};
    expression.marginal = [energy](Arena&, std::span<const Scalar>) { return energy; };
    expression.columns = expression_.columns;
    expression.instances = expression_.instances;
    expression.name_indices = expression_.name_indices;
    expression.arenas = expression_.arenas;
    expression.arenas.push_back(arena);
    Term made = term_;
    made.expression = std::make_shared<const TermExpression>(std::move(expression));
    return rows.size() == term_.count ? made : select_instances(made, rows);
  }

  // None unless each residual is linear in hidden real numbers.
  [[nodiscard]] std::optional<LinearResiduals> linear(std::size_t i, const Model& model) const {
    Arena arena;
    const std::vector<Scalar> all = filled_in(residuals(arena), i, arena);
    const std::size_t n = all.size();
    const Domain& real = model.variable_of(term_.scope.back()[i]).domain;
    LinearResiduals made;
    made.offsets.resize(n);
    std::unordered_map<VarId, std::size_t> places;
    for (std::size_t k = 0; k < n; ++k) {
      const auto take = [&](const Node& leaf, double slope) {
        const VarId v = variable(leaf, i);
        const auto [at, fresh] = places.try_emplace(v, places.size());
        if (fresh) {
          made.variables.push_back(v);
          made.slopes.resize(made.slopes.size() + n);
        }
        made.slopes[at->second * n + k] += slope;
        return model.variable_of(v).domain.kind() == Domain::Kind::real;
      };
      if (!find_slopes(all[k], real, made.offsets[k], take)) return std::nullopt;
    }
    return made;
  }

 private:
  // From the root down. False if the formula is not linear, or `take` declines a variable.
  static bool find_slopes(Scalar root, const Domain& real, double& offset,
                          FunctionRef<bool(const Node&, double)> take) {
    const Order order(root);
    std::vector<double> weights(order.nodes.size());
    std::vector<bool> reached(order.nodes.size());
    const auto hand = [&](Scalar given, double weight) {
      const Scalar to = as_observed(given, real);  // without the checks that it is finite
      if (to.constant()) {
        offset += weight * to.value;
        return;
      }
      weights[order[to.node]] += weight;
      reached[order[to.node]] = true;
    };
    hand(root, 1);
    for (std::size_t k = order.nodes.size(); k-- > 0;) {
      if (!reached[k]) continue;
      const Node& node = *order.nodes[k];
      const std::span<const Scalar> in = node.operands;
      const double weight = weights[k];
      if (!std::isfinite(weight)) return false;
      if (node.op == Op::add || node.op == Op::subtract) {
        hand(in[0], weight);
        hand(in[1], node.op == Op::add ? weight : -weight);
      } else if (node.op == Op::negate || node.op == Op::rough ||
                 (node.op == Op::power && in[1].is(1.0))) {
        hand(in[0], node.op == Op::negate ? -weight : weight);
      } else if (node.op == Op::multiply && in[0].constant()) {
        hand(in[1], weight * in[0].value);
      } else if ((node.op == Op::multiply || node.op == Op::divide) && in[1].constant()) {
        hand(in[0], node.op == Op::divide ? weight / in[1].value : weight * in[1].value);
      } else if (node.op != Op::variable || !take(node, weight)) {
        return false;
      }
    }
    return std::isfinite(offset);
  }

  [[nodiscard]] VarId variable(const Node& leaf, std::size_t i) const {
    return term_.scope[expression_.columns.at(&leaf)][i];
  }

  // Of an input or a variable. NaN if it is hidden.
  [[nodiscard]] double value(const Node& leaf, std::size_t i) const {
    if (leaf.op == Op::variable) return known_.of_variable(variable(leaf, i));
    const Space::Input& input = expression_.instances.inputs[leaf.slot];
    return input.values == nullptr ? input.column[i] : input.values[input.column[i] - input.base];
  }

  [[nodiscard]] std::vector<Scalar> residuals(Arena& arena) const {
    std::vector<Scalar> made(term_.row);
    for (std::size_t k = 0; k < made.size(); ++k)
      made[k] = arena.make(Op::subtract, {parts_.y[k], parts_.mean[k]}, expression_.span);
    return made;
  }

  [[nodiscard]] std::vector<Scalar> filled_in(std::span<const Scalar> formulas, std::size_t i,
                                              Arena& arena) const {
    return arena.rewrite_all(formulas, [&](const Node& node, std::span<const Scalar> in) {
      if (node.op <= Op::variable) {
        const double number = value(node, i);
        return std::isnan(number) ? Scalar(&node) : Scalar(number);
      }
      if (node.op == Op::parameter && in[0].constant())
        return Scalar(known_.parameters[static_cast<std::size_t>(in[0].value)]);
      // The options of a mixture may share their covariance.
      if ((node.op == Op::select || node.op == Op::choose) && in[0].on_state() &&
          in[1].constant() && std::ranges::count(in, in[1]) + 1 == std::ssize(in)) {
        return in[1];
      }
      return arena.remake(node, in);
    });
  }

  [[noreturn]] void raise(Error error, std::size_t i) const {
    if (!term_.plates.empty()) error.diagnostic.notes.push_back(expression_.describe(i));
    throw Error(error);
  }

  [[noreturn]] void refuse_hidden(Scalar entry, std::size_t i) const {
    const std::vector<const Node*> leaves = leaves_of(entry, Op::variable);
    const Span span = leaves.empty() ? expression_.span : span_of(*leaves[0]);
    raise(Error(error_at(
              expression_.span,
              fmt::format("past {} dimensions a MultiNormal needs a known covariance, but this one "
                          "depends on {}, which is not observed",
                          limits::kNormalDimensions, mention(span.text())),
              "make that a constant, and compare its values by log_z()")),
          i);
  }

  const Term& term_;
  const TermExpression& expression_;
  const TermExpression::MultiNormal& parts_;
  const KnownValues& known_;
  const Context& context_;
  std::vector<Scalar> open_entries_;  // of the covariance: those that are not constants
};

}  // namespace

bool is_large_normal(const Term& term) {
  return term.expression && term.expression->multi_normal &&
         term.expression->multi_normal->y.size() > limits::kNormalDimensions;
}

std::vector<Term> large_normal_as_rows(const Term& term, const KnownValues& known,
                                       const Context& context) {
  const NormalRows all(term, known, context);
  std::vector<Term> terms;
  for (const Selection& rows : all.groups(true)) {
    const std::vector<std::size_t> kept = all.observed(rows[0]);
    terms.push_back(all.written_out(rows, all.factor(rows[0], kept), kept));
  }
  return terms;
}

std::vector<Term> large_normal_as_energies(const Term& term, const Model& model,
                                           const KnownValues& known, std::span<const double> centre,
                                           const Context& context) {
  constexpr double kBytesOfPair = 80;
  const NormalRows all(term, known, context);
  std::vector<std::size_t> whole(term.row);
  std::iota(whole.begin(), whole.end(), 0);
  std::vector<Term> terms;
  for (const Selection& rows : all.groups(false)) {
    const NormalFactor factor = all.factor(rows[0], {});
    // Successive instances that differ only in their offsets make one quadratic.
    std::optional<LinearResiduals> run;
    const auto end_run = [&] {
      if (!run) return;
      const auto count = static_cast<double>(run->variables.size());
      context.require_memory(count * (count * kBytesOfPair / 2 + term.row * 8.0),
                             "the energy of a MultiNormal");
      std::vector<double> at;
      if (!centre.empty()) {
        for (const VarId v : run->variables) at.push_back(centre[v]);
      }
      const Quadratic quadratic = factor.energy(run->slopes, run->offsets, at, context);
      append_quadratic(quadratic, run->variables, model, term.expression->span, terms);
    };
    Selection others;
    for (const std::uint32_t i : rows) {
      context.throw_if_stopped();
      std::optional<LinearResiduals> next = all.linear(i, model);
      if (!next) {
        others.push_back(i);
      } else if (run && run->variables == next->variables && run->slopes == next->slopes) {
        run->offsets.insert(run->offsets.end(), next->offsets.begin(), next->offsets.end());
      } else {
        end_run();
        run = std::move(next);
      }
    }
    end_run();
    if (!others.empty()) terms.push_back(all.written_out(others, factor, whole));
  }
  return terms;
}

}  // namespace sepset::semantics
