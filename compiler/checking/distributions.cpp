#include "compiler/checking/distributions.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compiler/checking/collections.hpp"
#include "compiler/checking/conversions.hpp"
#include "compiler/checking/families.hpp"
#include "compiler/checking/joint.hpp"
#include "compiler/checking/parameter_rows.hpp"
#include "compiler/checking/rows.hpp"
#include "compiler/evaluation/explain.hpp"
#include "compiler/evaluation/intervals.hpp"
#include "compiler/evaluation/tabulate.hpp"

namespace sepset::semantics {
namespace {

using Support = Family::Support;

constexpr const char* kLoneNumber =
    "Bernoulli(p) gives one of two states probability p; ':=' sets a value";
constexpr int kNormalizedRows = 100;  // a purpose for Session::cached

std::vector<Scalar> scalars_of(const Numbers& numbers) {
  std::vector<Scalar> scalars;
  scalars.reserve(numbers.values.size());
  for (std::size_t k = 0; k < numbers.values.size(); ++k) scalars.emplace_back(numbers[k]);
  return scalars;
}

bool is_numeric(const Value& value) {
  const auto* distribution = value.as<Distribution>();
  return distribution != nullptr && distribution->family->is_numeric();
}

std::vector<formula::Symbol> parameters_of(Specializer& s, const Distribution& distribution,
                                           Span span) {
  const std::vector<Value>& given = distribution.parameters->values;
  std::vector<Scalar> parameters;
  for (std::size_t k = 0; k + (distribution.has_on ? 1 : 0) < given.size(); ++k) {
    parameters.push_back(given[k].as<Number>()->value);
  }
  return symbols_of(*s.arena(), parameters, span);
}

Scalar energy_at(Specializer& s, const Distribution& distribution, Scalar y, formula::Bounds bounds,
                 Span span) {
  const distributions::Law& law = *distribution.family->law;
  const Scalar energy = law.energy_within(bounds, {*s.arena(), y, origin_of(span)},
                                          parameters_of(s, distribution, span))
                            .value;
  if (&law == &distributions::kUniform) require_constants_sound(energy);
  return energy;
}

// Uniform() is a density only over the probabilities.
bool is_flat(const Value& value, formula::Bounds bounds) {
  const auto* distribution = value.as<Distribution>();
  return distribution != nullptr && distribution->family->support == Support::states &&
         bounds.high == 1;
}

// Whether these come from `normalize` or `softmax`, and so need no second check.
bool is_normalized(Specializer& s, const std::vector<Value>& items) {
  Scalar sum = 0.0;
  Scalar divisor;
  for (const Value& item : items) {
    const auto* number = item.as<Number>();
    if (number == nullptr || !number->value.is(Op::divide)) return false;
    const std::span<const Scalar> in = number->value.node->operands;
    if (!in[1].is(Op::check) || in[1].node->text != kNotNormalizable) return false;
    if (!divisor.constant() && divisor != in[1]) return false;
    divisor = in[1];
    sum = s.make(Op::add, {sum, in[0]});
  }
  return !divisor.constant() && divisor.node->operands[0] == sum;
}

class DensityBuilder {
 public:
  DensityBuilder(Specializer& s, const Declared& child, Scalar state)
      : s_(s), child_(child), domain_(*child.domain), state_(state), size_(domain_.size()) {}

  TermExpression build(const Value& value) {
    energy_ = !domain_.finite() || has_numeric(value);
    using Meaning = TermExpression::Meaning;
    TermExpression made{density(value), !energy_           ? Meaning::weight
                                        : domain_.finite() ? Meaning::unnormalized
                                                           : Meaning::energy};
    made.truncated = truncated_;
    made.options = std::move(options_);
    if (cuts_count_) {
      only_counts_ = true;
      made.counts = has_rescaled_ ? density(value) : made.formula;
    }
    const auto* named = value.as<Distribution>();
    if (named != nullptr && named->family->support == Support::noisy_states) {
      made.off = {named->parameters->values[0].as<Number>()->value, 1 - on_state(*named)};
    }
    return made;
  }

 private:
  bool has_numeric(const Value& value) {
    const auto* choice = value.as<Choice>();
    if (choice == nullptr) return is_numeric(value);
    const std::vector<Value>& options = choice->options->values;
    s_.session.charge(options.size(), value.span);
    return std::ranges::any_of(options, [&](const Value& option) { return has_numeric(option); });
  }

  Scalar density(const Value& value) {
    if (is_numeric(value)) return numeric_energy(*value.as<Distribution>(), value.span);
    if (is_flat(value, bounds_of(domain_))) {
      options_.push_back({0.0, nullptr});
      return 0.0;
    }
    const auto* choice = value.as<Choice>();
    if (const Family* joint = choice == nullptr ? joint_family(value) : nullptr) {
      fail(value.span,
           fmt::format("a {} is over a row of numbers, but its variable is a single one",
                       joint->name),
           "put an array, or a row of one, on the left: 'y[n] ~ ...'");
    }
    if (choice != nullptr && (!domain_.finite() || !has_constant_rows(*choice))) {
      return s_.pick_options(*choice, [&](const Value& option) { return density(option); });
    }
    if (!value.is<Distribution>() && !value.is<Map>() && choice == nullptr && !is_sequence(value)) {
      mismatch(s_, value, "a distribution", value.is<Number>() ? kLoneNumber : "");
    }
    if (!domain_.finite()) {
      fail(value.span, fmt::format("this distribution needs a finite domain, but '{}' is {}",
                                   child_.name, domain_.describe()));
    }
    const Scalar p = choice != nullptr ? stacked(*choice) : weight(value);
    return energy_ ? s_.make(Op::negate, {s_.make(Op::log, {p})}) : p;
  }

  static bool has_constant_rows(const Choice& choice) {
    const std::vector<Value>& options = choice.options->values;
    return choice.index.on_state() && std::ranges::all_of(options, [](const Value& v) {
             return !v.is<Failure>() && !is_numeric(v) && joint_family(v) == nullptr &&
                    !is_simplex(v) && dependence_of(v) == 0;
           });
  }

  // A conditional probability table as one array.
  Scalar stacked(const Choice& choice) {
    const std::vector<Value>& options = choice.options->values;
    s_.session.charge(options.size() * size_ / 4, options[0].span);
    Numbers table;
    std::vector<Diagnostic> errors;
    for (const Value& option : options) {
      try {
        for (const Scalar p : row(option)) table.push_back(p.precise());
      } catch (const Error& error) {
        errors.push_back(error.diagnostic);
        if (errors.size() >= 10) break;
      }
    }
    if (const std::string hint = errors.empty() ? "" : hint_for(options); !hint.empty()) {
      errors[0].hint = hint;
    }
    fail_if_any(errors);
    return s_.arena()->gather(std::move(table), entry_of(choice.index));
  }

  // For rows that are lists of numbers, all of one length.
  static std::string hint_for(const std::vector<Value>& rows) {
    std::vector<double> matrix;
    for (const Value& row : rows) {
      const auto* array = row.as<Array>();
      if (array == nullptr || array->shape().size() != 1) return {};
      const std::span<const double> numbers = numbers_of(*array);
      if (numbers.size() != rows[0].as<Array>()->shape()[0]) return {};
      matrix.insert(matrix.end(), numbers.begin(), numbers.end());
    }
    return transposition_hint(matrix, rows.size());
  }

  Scalar entry_of(Scalar row_index) {
    return s_.make(Op::step, {row_index, state_, static_cast<double>(size_)});
  }

  Scalar weight(const Value& value) {
    const auto* distribution = value.as<Distribution>();
    if (distribution != nullptr) {
      const Scalar y = !distribution->family->has_two_states() ? Scalar(static_cast<double>(size_))
                       : on_state(*distribution) == 1          ? state_
                                                               : s_.make(Op::equal, {state_, 0.0});
      return formula_at(y, *distribution, value.span);
    }
    if (is_simplex(value)) return simplex_entry(s_, value, child_, state_);
    const auto* array = value.as<Array>();
    if (array == nullptr || array->offset.constant()) return s_.pick(state_, row(value));
    require_row_shape(value);
    const auto rows = std::static_pointer_cast<const NormalizedRows>(s_.session.cached(
        array->data, nullptr, kNormalizedRows, [&] { return normalize_rows(array->data); }));
    s_.has_doubtful_rows = s_.has_doubtful_rows || (rows->doubtful && array->offset.on_state());
    return s_.make(Op::gather, rows, entry_of(array->offset), value.span);
  }

  void require_row_shape(const Value& value) {
    if (!is_sequence(value))
      mismatch(s_, value, "a distribution", value.is<Number>() ? kLoneNumber : "");
    const std::vector<std::size_t> shape = shape_of(s_, value);
    if (shape.size() != 1) {
      mismatch(s_, value, "one row of probabilities",
               "give each state of the parent a row, and index by the parent: 'rows[parent]'");
    }
    if (shape[0] == size_) return;
    const auto* array = value.as<Array>();
    fail(value.span,
         fmt::format("this has {} probabilit{}, but '{}' has the {} states {}", shape[0],
                     shape[0] == 1 ? "y" : "ies", child_.name, size_, domain_.describe()),
         array != nullptr ? transposition_hint(*array->data, 0) : "");
  }

  // The probability of each state.
  std::vector<Scalar> row(const Value& value) {
    s_.session.charge(size_ / 4, value.span);
    if (const auto* distribution = value.as<Distribution>())
      return row_of(*distribution, value.span);
    std::vector<Value> items;
    if (const auto* map = value.as<Map>()) {
      items.resize(size_, Value(Number{0.0}, value.span));
      const Wanted wanted{child_.domain, fmt::format("a state of '{}'", child_.name)};
      for (State k = 0; k < map->keys->size(); ++k) {
        items[position_of_name(map->keys->text(k), (*map->key_spans)[k], wanted)] =
            map->items->values[k];
      }
      return checked_row(items, value.span);
    }
    require_row_shape(value);
    if (const auto* array = value.as<Array>()) {
      const auto r = static_cast<std::size_t>(array->offset.value);
      Numbers numbers;
      for (std::size_t k = 0; k < size_; ++k) numbers.push_back((*array->data)[r * size_ + k]);
      if (!normalize_row(numbers, 0, size_)) return scalars_of(numbers);
      refuse(explain_row(*array->data, r, value.span));
    }
    for_each_leaf(s_, value, [&](const Value& item) { items.push_back(item); });
    return checked_row(items, value.span);
  }

  // No guard excuses a wrong row of constants.
  [[noreturn]] void refuse(Diagnostic error) const { throw Error(std::move(error), !s_.guarded()); }

  std::vector<Scalar> checked_row(const std::vector<Value>& items, Span span) {
    if (auto whole = row_that_sums_to_one(s_, items)) return *std::move(whole);
    std::vector<Scalar> row;
    if (is_normalized(s_, items)) {
      for (const Value& item : items) row.push_back(item.as<Number>()->value);
      return row;
    }
    Scalar sum = 0.0;
    for (const Value& item : items) {
      sum = s_.make(Op::add, {sum, row.emplace_back(probability_within(s_, item, kSumTolerance))});
    }
    if (sum.constant()) {
      Numbers numbers;
      for (const Scalar p : row) numbers.push_back(p.precise());
      if (const auto complaint = normalize_row(numbers, 0, size_))
        refuse(error_at(span, complaint->message, complaint->hint));
      return scalars_of(numbers);
    }
    sum = within(s_, {Number{sum}, span}, 1 - kSumTolerance, 1 + kSumTolerance,
                 "the probabilities sum to {}, not 1");
    for (Scalar& p : row) p = s_.make(Op::divide, {p, sum});
    return row;
  }

  State on_state(const Distribution& distribution) {
    const std::vector<Value>& parameters = distribution.parameters->values;
    return on_state_of(s_, child_, distribution.has_on ? &parameters.back() : nullptr,
                       distribution.family->name, parameters[0].span);
  }

  Scalar formula_at(Scalar y, const Distribution& distribution, Span span) {
    return distribution.family
        ->weight({*s_.arena(), y, origin_of(span)}, parameters_of(s_, distribution, span))
        .value;
  }

  std::vector<Scalar> row_of(const Distribution& distribution, Span span) {
    if (!distribution.family->has_two_states()) {
      std::vector<Scalar> row(size_, formula_at(static_cast<double>(size_), distribution, span));
      return row;
    }
    const double on = on_state(distribution);
    return {formula_at(1 - on, distribution, span), formula_at(on, distribution, span)};
  }

  void require_support(bool counts, Span span) const {
    if (domain_.kind() == Domain::Kind::named) {
      fail(span, fmt::format("this distribution is over numbers, but '{}' has the named states {}",
                             child_.name, domain_.describe()));
    }
    if (domain_.kind() == (counts ? Domain::Kind::real : Domain::Kind::integer)) {
      fail(span,
           fmt::format("this distribution is over {} numbers, but '{}' is {}",
                       counts ? "whole" : "real", child_.name, domain_.describe()),
           fmt::format("declare it as '{}', or with a range", counts ? "int" : "real"));
    }
  }

  // Whether the domain has every count from 0 to `trials`, in all instances and states.
  [[nodiscard]] bool holds_every_count(Scalar trials) const {
    const Intervals interval(trials, [&](const Node& node) {
      if (node.op == Op::variable) {
        const Domain& domain = s_.session.model().variables[node.slot].domain;
        return domain.finite() ? Interval::of_states(domain.size()) : Interval();
      }
      return Interval::of(
          evaluate_all(Scalar(&node), s_.frame()->space, s_.session.context()).values);
    });
    return Interval{0, std::max(interval(trials).high, 0.0), true}.within(domain_);
  }

  Scalar numeric_energy(const Distribution& distribution, Span span) {
    const Support support = distribution.family->support;
    require_support(support != Support::reals, span);
    const bool rescaled = distribution.truncated || support == Support::reals;
    if (only_counts_ && rescaled) return std::log(static_cast<double>(size_));
    if (domain_.finite() && !(rescaled ? truncated_ : cuts_count_) &&
        (support != Support::bounded_counts ||
         !holds_every_count(distribution.parameters->values[0].as<Number>()->value))) {
      truncated_ = true;
      cuts_count_ = cuts_count_ || !rescaled;
    }
    has_rescaled_ = has_rescaled_ || rescaled;
    const Scalar y = domain_.finite() ? number_of(s_, {state_, child_.domain}) : state_;
    const Scalar energy = energy_at(s_, distribution, y, bounds_of(domain_), span);
    if (domain_.finite()) return energy;
    options_.push_back({energy, distribution.family->law});
    for (const formula::Symbol& parameter : parameters_of(s_, distribution, span))
      options_.back().parameters.push_back(parameter.value);
    return energy;
  }

  Specializer& s_;
  const Declared& child_;
  const Domain& domain_;
  Scalar state_;
  std::size_t size_;
  std::vector<TermExpression::Option> options_;
  bool energy_ = false;
  bool truncated_ = false;
  bool cuts_count_ = false;    // the domain may cut short a count that is not `truncated`
  bool has_rescaled_ = false;  // some option is meant to be renormalized
  bool only_counts_ = false;   // such an option now stands for any row that sums to 1
};

}  // namespace

Value make_distribution(Specializer& s, const Family& family, std::span<const Value> arguments,
                        Span span) {
  std::vector<Value> parameters;
  for (const Scalar checked : family.check(s, arguments))
    parameters.emplace_back(Number{checked}, span);
  const bool has_on = !arguments.empty() && family.arguments[arguments.size() - 1].empty();
  if (has_on) parameters.push_back(arguments.back());
  return {Distribution{&family, make_items(std::move(parameters)), has_on}, span};
}

Value truncate(Specializer& s, const Value& distribution, Span span) {
  if (const auto* choice = distribution.as<Choice>()) {
    return s.map_options(*choice, span,
                         [&](const Value& option) { return truncate(s, option, span); });
  }
  if (!is_numeric(distribution)) mismatch(s, distribution, "a count or a density");
  Distribution marked = *distribution.as<Distribution>();
  marked.truncated = true;
  return {std::move(marked), span};
}

formula::Bounds bounds_of(const Domain& domain) { return {domain.low(), domain.high()}; }

Scalar prior_energy(Specializer& s, const Value& distribution, std::span<const Scalar> y,
                    double low, double high, Span child) {
  // A fitted number never reaches the end of its space.
  formula::Bounds bounds;
  if (low >= 0) bounds.low = std::numeric_limits<double>::min();
  if (high <= 1) bounds.high = 1;
  const std::string name = mention(child.text());
  if (const Family* joint = joint_family(distribution)) {
    if (joint->support == Support::proportions && !y.empty() && y[0].is(Op::parameter) &&
        s.session.model().parameters[y[0].node->slot].block.space !=
            learning::ParameterBlock::Space::simplex) {
      fail(distribution.span, fmt::format("a Dirichlet is over a simplex, which {} is not", name));
    }
    return joint_density(s, distribution, y, bounds, child).formula;
  }
  if (const auto* choice = distribution.as<Choice>()) {
    return s.pick_options(
        *choice, [&](const Value& option) { return prior_energy(s, option, y, low, high, child); });
  }
  if (y.size() == 1 && is_flat(distribution, bounds)) return 0.0;
  const auto* named = distribution.as<Distribution>();
  if (named == nullptr || named->family->support != Support::reals) {
    fail(distribution.span, "a prior must be a density, such as Normal, Gamma, Beta or Dirichlet");
  }
  if (y.size() != 1) {
    fail(child,
         fmt::format("a {} is over one number, but {} has {}", named->family->name, name, y.size()),
         "put the statement in a plate, and index the array");
  }
  const formula::Bounds support = named->family->law->support;
  if (support.low > bounds.low || support.high < bounds.high) {
    fail(distribution.span,
         fmt::format("a {} leaves out some of the values that {} can take", named->family->name,
                     name),
         fmt::format("declare it as '{}'", support.high == 1 ? "probability" : "positive"));
  }
  return energy_at(s, *named, y[0], bounds, distribution.span);
}

TermExpression density_of(Specializer& s, const Value& distribution, const Declared& child,
                          Scalar state) {
  return DensityBuilder(s, child, state).build(distribution);
}

}  // namespace sepset::semantics
