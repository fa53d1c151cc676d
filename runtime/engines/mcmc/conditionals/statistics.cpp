#include "runtime/engines/mcmc/conditionals/statistics.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/density/addends.hpp"

namespace sepset::continuous::conditionals {
namespace {

using formula::Node, formula::Op;
using Kind = Statistic::Kind;

// constant + the sum of the terms. A variable numbered `nobody` has the value 1, so that a choice
// between a power and a constant is still a power.
struct Form {
  Scalar constant;
  std::vector<Weighted> terms;

  [[nodiscard]] bool is_monomial() const {
    return constant.is(0.0) && terms.size() == 1 && terms[0].statistic.kind == Kind::power;
  }
  [[nodiscard]] bool has_wall() const {
    return std::ranges::any_of(terms, [](const Weighted& t) { return t.statistic.is_wall(); });
  }
};
using MaybeForm = std::optional<Form>;

class FormFinder {
 public:
  FormFinder(const Piece& piece, const Density& density, Index nobody)
      : piece_(piece),
        density_(density),
        builder_(piece.store->builder),
        nobody_(nobody),
        reads_(piece.terms->formula, piece.columns),
        forms_(reads_.order().nodes.size()),
        never_negative_(std::ranges::all_of(piece.columns, [&](std::uint32_t c) {
          return density.support_of(piece.scope[c]) > Support::real;
        })) {}

  std::optional<std::vector<Weighted>> terms() {
    std::vector<Addend> addends = addends_of(piece_.terms->formula, reads_);
    // A Dirichlet has a check that its row sums to 1, times 0.
    if (density_.support_of(piece_.scope[piece_.columns[0]]) == Support::simplex)
      std::erase_if(addends, [](const Addend& a) { return a.factor == 0; });
    std::vector<Scalar> roots;
    roots.reserve(addends.size());
    for (const Addend& addend : addends) roots.push_back(addend.value);
    for (const Node* node : formula::Order(roots, formula::kParameter).nodes) {
      if (reads_(Scalar(node))) forms_[reads_.order()[node]] = form_of(*node);
    }
    constexpr std::size_t kMostMerged = 16;
    Form sum;
    for (const Addend& addend : addends) {
      const bool weighs = addend.factor < 0 && addend.value.is(Op::log);
      MaybeForm own = weighs ? walls(addend.value.node->operands[0]) : std::nullopt;
      if (!own) own = scaled(Op::multiply, (*this)(addend.value), addend.factor);
      if (!own) return std::nullopt;
      for (const Weighted& term : own->terms)
        sum.terms.size() < kMostMerged ? add_term(sum, term) : sum.terms.push_back(term);
    }
    return sum.terms;
  }

 private:
  MaybeForm operator()(Scalar part) const {
    return reads_(part) ? forms_[reads_.order()[part.node]] : Form{part};
  }

  // Here a factor of 0 hides the other.
  Scalar make(Op op, Scalar a, Scalar b) {
    const bool product = op == Op::multiply || op == Op::scale;
    if ((product && b.is(0.0)) || ((product || op == Op::divide) && a.is(0.0))) return 0.0;
    return builder_.make(op, {a, b});
  }

  void add_term(Form& form, const Weighted& term) {
    if (term.statistic == Statistic()) {  // x^0
      form.constant = make(Op::add, form.constant, term.weight);
      return;
    }
    const auto same = std::ranges::find_if(form.terms, [&](const Weighted& other) {
      return other.statistic == term.statistic && other.unit == term.unit;
    });
    if (same != form.terms.end() && !term.statistic.is_wall()) {
      same->weight = make(Op::add, same->weight, term.weight);
      if (same->weight.is(0.0)) form.terms.erase(same);
    } else if (!term.weight.is(0.0) || term.statistic.is_wall()) {
      form.terms.push_back(term);
    }
  }

  // form * by, form / by, or scale(by, form).
  MaybeForm scaled(Op op, MaybeForm form, Scalar by) {
    if (!form || (form->has_wall() && (!by.constant() || by.value <= 0))) return std::nullopt;
    const auto times = [&](Scalar x) {
      return op == Op::scale ? make(op, by, x) : make(op, x, by);
    };
    form->constant = times(form->constant);
    for (Weighted& term : form->terms) {
      if (!term.statistic.is_wall()) term.weight = times(term.weight);
    }
    return form;
  }

  MaybeForm sum(MaybeForm a, const MaybeForm& b) {
    constexpr std::size_t kMostTerms = 256;
    if (!a || !b || a->terms.size() + b->terms.size() > kMostTerms) return std::nullopt;
    if (a->constant.is(kInfinity) || b->constant.is(kInfinity)) return Form{kInfinity};
    a->constant = make(Op::add, a->constant, b->constant);
    for (const Weighted& term : b->terms) add_term(*a, term);
    return a;
  }

  MaybeForm product(const MaybeForm& a, const MaybeForm& b) {
    if (!a || !b) return std::nullopt;
    if (a->terms.empty()) return scaled(Op::multiply, b, a->constant);
    if (b->terms.empty()) return scaled(Op::multiply, a, b->constant);
    Form result{make(Op::multiply, a->constant, b->constant)};
    for (const Weighted& s : a->terms) {
      for (const Weighted& t : b->terms) {
        if (s.unit != t.unit || s.statistic.kind != Kind::power || t.statistic.kind != Kind::power)
          return std::nullopt;
        add_term(result, {{Kind::power, s.statistic.exponent + t.statistic.exponent},
                          s.unit,
                          make(Op::multiply, s.weight, t.weight)});
      }
      add_term(result, {s.statistic, s.unit, make(Op::multiply, s.weight, b->constant)});
    }
    for (const Weighted& t : b->terms)
      add_term(result, {t.statistic, t.unit, make(Op::multiply, t.weight, a->constant)});
    return result;
  }

  MaybeForm power(MaybeForm base, double exponent) {
    if (!base || !base->is_monomial() || exponent == 0 ||
        (exponent != std::floor(exponent) && !never_negative_)) {
      return std::nullopt;
    }
    Weighted& term = base->terms[0];
    term.statistic.exponent *= exponent;
    term.weight = exponent == -1    ? builder_.make(Op::divide, {1.0, term.weight})
                  : exponent == 0.5 ? builder_.make(Op::sqrt, {term.weight})
                                    : builder_.make(Op::power, {term.weight, exponent});
    return base;
  }

  MaybeForm logarithm(const MaybeForm& a) {
    if (!a || a->terms.size() != 1 || a->terms[0].statistic.kind != Kind::power ||
        !never_negative_) {
      return std::nullopt;
    }
    const Weighted& term = a->terms[0];
    if (a->is_monomial()) {
      return Form{builder_.make(Op::log, {term.weight}),
                  {{{Kind::log}, term.unit, term.statistic.exponent}}};
    }
    if (term.statistic.exponent != 1 || !a->constant.constant() ||
        !term.weight.is(-a->constant.value)) {
      return std::nullopt;
    }
    return Form{builder_.make(Op::log, {a->constant}), {{{Kind::log_complement}, term.unit, 1.0}}};
  }

  // The energy that is 0 where the condition holds, and else infinite.
  MaybeForm walls(Scalar condition, int depth = 0) {
    constexpr int kDeepest = 32;
    if (!reads_(condition)) return is_truth(condition) ? MaybeForm(Form()) : std::nullopt;
    const Op op = condition.node->op;
    const std::span<const Scalar> in = condition.node->operands;
    if ((op == Op::all || op == Op::minimum) && depth < kDeepest)
      return sum(walls(in[0], depth + 1), walls(in[1], depth + 1));
    if (op < Op::equal || op > Op::less_equal || op == Op::not_equal ||
        reads_(in[0]) == reads_(in[1])) {
      return std::nullopt;
    }
    const std::size_t k = reads_(in[0]) ? 0 : 1;
    if (op == Op::equal) return either_side(in[k], in[1 - k]);
    if (!is_leaf(*in[k].node)) return std::nullopt;
    return Form{0.0, {{{k == 0 ? Kind::upper : Kind::lower}, unit_of(*in[k].node), in[1 - k]}}};
  }

  static bool is_truth(Scalar s) {
    return s.is(1.0) || (!s.constant() && s.node->op >= Op::equal && s.node->op <= Op::any);
  }

  // Where a comparison has a known outcome, as in a probit model.
  MaybeForm either_side(Scalar comparison, Scalar outcome) {
    MaybeForm form =
        comparison.is(Op::less) || comparison.is(Op::less_equal) ? walls(comparison) : std::nullopt;
    if (!form) return form;
    const Weighted wall = form->terms[0];
    const bool upper = wall.statistic.kind == Kind::upper;
    const double far = upper ? kInfinity : -kInfinity;
    form->terms[0].weight = builder_.make(Op::select, {outcome, wall.weight, far});
    form->terms.push_back({{upper ? Kind::lower : Kind::upper},
                           wall.unit,
                           builder_.make(Op::select, {outcome, -far, wall.weight})});
    return form;
  }

  // The node's choice among other options.
  Scalar pick(const Node& node, const std::vector<Scalar>& options) {
    if (std::ranges::count(options, options[0]) == std::ssize(options)) return options[0];
    const double step = options[1].value - options[0].value;
    bool even = node.op == Op::choose;
    for (std::size_t k = 0; k < options.size() && even; ++k)
      even = options[k].is(options[0].value + step * static_cast<double>(k));
    if (even) return make(Op::add, make(Op::multiply, node.operands[0], step), options[0]);
    std::vector<Scalar> operands{node.operands[0]};
    operands.insert(operands.end(), options.begin(), options.end());
    return builder_.make({.op = node.op, .operands = operands});
  }

  // Takes one term with this statistic from each option that has one.
  Weighted take_term(const Node& node, std::vector<Form>& options, Statistic statistic) {
    std::vector<std::optional<Weighted>> taken;
    Weighted any;
    for (Form& option : options) {
      const auto at = std::ranges::find(option.terms, statistic, &Weighted::statistic);
      taken.emplace_back();
      if (at == option.terms.end()) continue;
      taken.back() = any = *at;
      option.terms.erase(at);
    }
    const bool one_unit = !statistic.is_wall() && std::ranges::all_of(taken, [&](const auto& term) {
      return !term || term->unit == any.unit;
    });
    const Weighted none{statistic, one_unit ? any.unit : nobody_, 0.0};
    std::vector<Scalar> units;
    std::vector<Scalar> weights;
    for (const std::optional<Weighted>& term : taken) {
      units.push_back(term.value_or(none).unit);
      weights.push_back(term.value_or(none).weight);
    }
    return {statistic, pick(node, units), pick(node, weights)};
  }

  // ln(1 - p), moved into the options of a choice.
  MaybeForm log_complement(Scalar p, int depth) {
    constexpr int kDeepest = 3;
    if (!reads_(p)) return Form{builder_.make(Op::log1p, {builder_.make(Op::negate, {p})})};
    if (depth == kDeepest || (!p.is(Op::select) && !p.is(Op::choose)))
      return logarithm(sum(Form{1.0}, scaled(Op::multiply, (*this)(p), -1.0)));
    if (reads_(p.node->operands[0])) return std::nullopt;
    return choice(*p.node, [&](Scalar option) { return log_complement(option, depth + 1); });
  }

  MaybeForm choice(const Node& node, FunctionRef<MaybeForm(Scalar)> of_option) {
    const std::span<const Scalar> in = node.operands;
    if (reads_(in[0])) {
      if (node.op != Op::select) return std::nullopt;
      return in[2].is(kInfinity) ? sum((*this)(in[1]), walls(in[0])) : std::nullopt;
    }
    std::vector<Form> options;
    for (const Scalar option : in.subspan(1)) {
      MaybeForm form = of_option(option);
      if (!form) return std::nullopt;
      options.push_back(*std::move(form));
    }
    const auto some = std::ranges::find_if(options, &Form::is_monomial);
    const Statistic common = some == options.end() ? Statistic() : some->terms[0].statistic;
    const bool powers =
        some != options.end() && std::ranges::all_of(options, [&](const Form& f) {
          return f.terms.empty() || (f.is_monomial() && f.terms[0].statistic == common);
        });
    std::vector<Scalar> constants;
    for (Form& option : options) {
      if (powers && option.terms.empty() && !option.constant.is(0.0) && never_negative_)
        option = {0.0, {{common, nobody_, option.constant}}};
      constants.push_back(option.constant);
    }
    Form result{pick(node, constants)};
    for (std::size_t k = 0; k < options.size(); ++k) {
      while (!options[k].terms.empty())
        result.terms.push_back(take_term(node, options, options[k].terms[0].statistic));
    }
    return result;
  }

  Scalar unit_of(const Node& leaf) {
    const auto k = std::ranges::lower_bound(piece_.columns, leaf.slot) - piece_.columns.begin();
    if (is_single(piece_.units[k])) return static_cast<double>(piece_.units[k].first);
    return builder_.leaf(Op::input, piece_.inputs.size() + k);
  }

  [[nodiscard]] bool is_constant(Scalar part) const {
    if (!reads_(part)) return true;
    const MaybeForm& form = forms_[reads_.order()[part.node]];
    return form && form->terms.empty();
  }

  // Where the variables have dropped out of all operands, as they do from p + (1 - p).
  MaybeForm cancelled(const Node& node) {
    std::vector<Scalar> in;
    for (const Scalar operand : node.operands) {
      if (!is_constant(operand)) return std::nullopt;
      in.push_back((*this)(operand).value_or(Form()).constant);
    }
    return Form{builder_.remake(node, in)};
  }

  MaybeForm form_of(const Node& node) {
    if (is_leaf(node)) return Form{0.0, {{{Kind::power, 1}, unit_of(node), 1.0}}};
    if (MaybeForm constant = cancelled(node)) return constant;
    const std::span<const Scalar> in = node.operands;
    const auto of = [&](std::size_t k) { return (*this)(in[k]); };
    switch (node.op) {
      case Op::held:
      case Op::rough:
        return of(0);
      case Op::check:
        return is_constant(in[1]) ? of(0) : std::nullopt;
      case Op::negate:
        return scaled(Op::multiply, of(0), -1.0);
      case Op::add:
        return sum(of(0), of(1));
      case Op::subtract:
        return sum(of(0), scaled(Op::multiply, of(1), -1.0));
      case Op::scale:
        return reads_(in[0]) ? product(of(0), of(1)) : scaled(Op::scale, of(1), in[0]);
      case Op::multiply:
        if (is_idle_check(in[0]) && in[1].is(0.0)) return Form();
        return product(of(0), of(1));
      case Op::divide:
        if (!is_constant(in[1])) return product(of(0), power(of(1), -1));
        return scaled(Op::divide, of(0), of(1).value_or(Form()).constant);
      case Op::sqrt:
        return power(of(0), 0.5);
      case Op::power:
        return in[1].constant() ? power(of(0), in[1].value) : std::nullopt;
      case Op::log:
        return logarithm(of(0));
      case Op::log1p:
        if (in[0].is(Op::negate)) return log_complement(in[0].node->operands[0], 0);
        return logarithm(sum(Form{1.0}, of(0)));
      case Op::select:
      case Op::choose:
        return choice(node, [&](Scalar option) { return (*this)(option); });
      default:
        return std::nullopt;
    }
  }

  [[nodiscard]] bool is_idle_check(Scalar part) const {
    return part.is(Op::check) &&
           density_.support_of(piece_.scope[piece_.columns[0]]) == Support::simplex;
  }

  const Piece& piece_;
  const Density& density_;
  formula::Builder& builder_;
  Scalar nobody_;
  Dependence reads_;
  std::vector<MaybeForm> forms_;  // by the order of `reads_`
  bool never_negative_;
};

}  // namespace

std::optional<Combination> combination_of(const Piece& piece, const Density& density,
                                          Index nobody) {
  std::optional<std::vector<Weighted>> terms = FormFinder(piece, density, nobody).terms();
  if (!terms) return std::nullopt;
  Combination made{piece, *std::move(terms)};
  for (const IndexColumn& units : piece.units) made.piece.inputs.push_back({units});
  return made;
}

}  // namespace sepset::continuous::conditionals
