#include "compiler/checking/joint.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compiler/checking/collections.hpp"
#include "compiler/checking/conversions.hpp"
#include "compiler/evaluation/explain.hpp"
#include "compiler/limits.hpp"
#include "runtime/distributions/normal_factor.hpp"
#include "runtime/distributions/vectors.hpp"

namespace sepset::semantics {
namespace {

using formula::Symbol;

constexpr double kLargestNumber = std::numeric_limits<double>::max();

// shape_of looks only at a list's first element.
void append_numbers(Specializer& s, const Value& value, std::span<const std::size_t> shape,
                    std::string_view wanted, FunctionRef<void(const Value&)> append) {
  if (shape.empty()) {
    append(value);
    return;
  }
  if (value.is<Bare>()) mismatch(s, value, wanted);
  if (!is_sequence(value)) {
    fail(value.span, fmt::format("expected {}, but this has too few axes", wanted));
  }
  if (const std::size_t length = length_of(s, value); length != shape[0]) {
    fail(value.span, fmt::format("expected {}, but the length of this is {}", wanted, length));
  }
  s.session.charge(4 * shape[0], value.span);
  for (std::size_t k = 0; k < shape[0]; ++k) {
    append_numbers(s, element_at(s, value, static_cast<double>(k), value.span), shape.subspan(1),
                   wanted, append);
  }
}

std::size_t row_length(Specializer& s, const Value& value, std::string_view wanted) {
  if (shape_of(s, value).size() != 1) mismatch(s, value, wanted);
  return length_of(s, value);
}

// Parameter k of whichever option is picked.
Scalar picked(Specializer& s, const Value& value, std::size_t k) {
  if (const auto* choice = value.as<Choice>()) {
    return s.pick_options(*choice, [&](const Value& option) { return picked(s, option, k); });
  }
  return value.as<Distribution>()->parameters->values[k].as<Number>()->value;
}

void require_alike(Specializer& s, const Value& value, const Family& family, std::size_t size,
                   Span child) {
  if (value.is<Failure>()) return;
  if (const auto* choice = value.as<Choice>()) {
    s.session.charge(choice->options->values.size(), value.span);
    for (const Value& option : choice->options->values)
      require_alike(s, option, family, size, child);
    return;
  }
  if (joint_family(value) != &family) {
    fail(value.span, fmt::format("this must be a {}, as an earlier choice is", family.name));
  }
  const std::size_t count = value.as<Distribution>()->parameters->values.size();
  // n + n^2 lies between n^2 and (n + 1)^2.
  const auto own = family.support == Family::Support::vectors
                       ? static_cast<std::size_t>(std::sqrt(static_cast<double>(count)))
                       : count;
  if (own == size) return;
  fail(value.span, fmt::format("this {} is over {} number{}, but {} has {}", family.name, own,
                               own == 1 ? "" : "s", mention(child.text()), size));
}

// Observed proportions are checked here, since a row of cases may bring them.
Symbol on_simplex(Symbol energy, std::span<const Symbol> y, std::span<const Symbol> observed) {
  Symbol sum = 0;
  Symbol whole = 1;
  for (std::size_t k = 0; k < y.size(); ++k) {
    const Symbol share = checked(y[k], of(Op::less_equal, 0, y[k]),
                                 "a proportion must be at least 0, but this is {}");
    sum = sum + of(Op::select, observed[k], share, 0);
    whole = whole * observed[k];
  }
  const Symbol excess = of(Op::select, whole, of(Op::abs, sum - 1), sum - 1);
  return checked(sum, of(Op::less_equal, excess, distributions::kSimplexTolerance),
                 "the observed proportions sum to {}, not 1") *
             0 +
         energy;
}

// For the formula of a large MultiNormal, which lowering/large_normals makes. It mentions all that
// the row depends on, and has no value, so that nothing can take it for the energy.
Scalar stand_in_for(const TermExpression::MultiNormal& parts, Arena& arena, Span span) {
  Scalar all = 0.0;
  const auto include = [&](Scalar x) {
    if (!x.constant()) all = arena.make(Op::add, {all, x}, span);
  };
  std::ranges::for_each(parts.mean, include);
  const std::size_t n = parts.y.size();
  for (std::size_t i = 0; i < n; ++i) {
    for (std::size_t j = 0; j < n; ++j) {
      const Scalar entry = parts.covariance[i * n + j];
      if (i <= j || entry != parts.covariance[j * n + i]) include(entry);
    }
  }
  std::ranges::for_each(parts.y, include);
  return arena.make(
      Op::check, {all, 0.0}, span,
      arena.keep(fmt::format("a MultiNormal of over {} dimensions cannot be used here",
                             limits::kNormalDimensions)));
}

void require_covariance(std::span<const Scalar> matrix, Span span) {
  if (!std::ranges::all_of(matrix, &Scalar::constant)) return;
  std::vector<double> numbers(matrix.size());
  std::ranges::transform(matrix, numbers.begin(), &Scalar::value);
  const distributions::NormalFactor factor(numbers);
  if (!factor.complaint().empty()) fail(span, fill_in(factor.complaint(), factor.culprit()));
}

}  // namespace

std::vector<Scalar> multi_normal_parameters(Specializer& s, std::span<const Value> arguments) {
  const std::size_t n = row_length(s, arguments[0], "a list of means");
  if (n > limits::kCovariance) {
    fail(arguments[0].span, fmt::format("a MultiNormal of {} dimensions is past the limit of {}", n,
                                        limits::kCovariance));
  }
  std::vector<Scalar> parameters;
  const auto append = [&](const Value& value, std::string_view complaint) {
    parameters.push_back(within(s, value, -kLargestNumber, kLargestNumber, complaint));
  };
  append_numbers(s, arguments[0], std::array{n}, {},
                 [&](const Value& x) { append(x, "a mean must be finite, but this is {}"); });
  append_numbers(s, arguments[1], std::array{n, n},
                 fmt::format("a covariance matrix of {} rows and {} columns", n, n),
                 [&](const Value& x) { append(x, "a covariance must be finite, but this is {}"); });
  return parameters;
}

std::vector<Scalar> dirichlet_parameters(Specializer& s, std::span<const Value> arguments) {
  std::vector<Scalar> weights;
  const std::size_t n = row_length(s, arguments[0], "a list of weights");
  append_numbers(s, arguments[0], std::array{n}, {}, [&](const Value& x) {
    weights.push_back(within(s, x, std::numeric_limits<double>::min(), kLargestNumber,
                             "a Dirichlet's weight must be finite and above 0, but this is {}"));
  });
  return weights;
}

const Family* joint_family(const Value& distribution) {
  const auto* named = representative(distribution).as<Distribution>();
  return named != nullptr && named->family->is_joint() ? named->family : nullptr;
}

TermExpression joint_density(Specializer& s, const Value& distribution, std::span<const Scalar> y,
                             formula::Bounds bounds, Span child) {
  const Family& family = *joint_family(distribution);
  const bool normal = family.support == Family::Support::vectors;
  const std::size_t n = y.size();
  if (n == 0) fail(child, fmt::format("{} is empty", mention(child.text())));
  require_alike(s, distribution, family, n, child);
  if (normal && bounds.low >= 0) {
    fail(distribution.span,
         fmt::format("a MultiNormal cannot be renormalized over the values that {} can take",
                     mention(child.text())),
         "declare it as 'real'");
  }
  std::vector<Scalar> parameters(normal ? n + n * n : n);
  for (std::size_t k = 0; k < parameters.size(); ++k) parameters[k] = picked(s, distribution, k);

  TermExpression made{.meaning = TermExpression::Meaning::energy, .span = distribution.span};
  if (normal) {
    const auto matrix = parameters.begin() + static_cast<std::ptrdiff_t>(n);
    const TermExpression::MultiNormal& parts =
        made.multi_normal.emplace(TermExpression::MultiNormal{
            {y.begin(), y.end()}, {parameters.begin(), matrix}, {matrix, parameters.end()}});
    if (n > limits::kNormalDimensions) {
      made.formula = stand_in_for(parts, *s.arena(), made.span);
      made.marginal = [all = made.formula](Arena&, std::span<const Scalar>) { return all; };
      require_constants_sound(made.formula);
      require_covariance(parts.covariance, made.span);
      return made;
    }
    s.session.charge(n * n * n, distribution.span);
  }
  made.marginal = [normal, parameters, row = std::vector(y.begin(), y.end()), child,
                   span = distribution.span](Arena& arena, std::span<const Scalar> flags) {
    const std::vector<Symbol> observed = symbols_of(arena, flags, span);
    const std::vector<Symbol> at = symbols_of(arena, row, child);
    const std::vector<Symbol> p = symbols_of(arena, parameters, span);
    if (normal) {
      const std::span all(p);
      return distributions::multi_normal_energy(at, all.first(at.size()), all.subspan(at.size()),
                                                observed)
          .value;
    }
    const Symbol energy = distributions::dirichlet_energy(at, p, observed);
    return (row[0].on_state() ? on_simplex(energy, at, observed) : energy).value;
  };
  made.formula = made.marginal(*s.arena(), std::vector<Scalar>(n, 1.0));
  require_constants_sound(made.formula);
  return made;
}

}  // namespace sepset::semantics
