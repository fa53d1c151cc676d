#include "runtime/engines/newton/objective.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/density/polynomial.hpp"
#include "runtime/density/request.hpp"
#include "runtime/engines/newton/relaxation.hpp"
#include "runtime/formula/symbol.hpp"

namespace sepset::continuous::newton {
namespace {

using formula::Node, formula::Op, formula::Symbol;

// What is left of a distance to an edge after a step of `towards` it. Past half way it follows a
// hyperbola, so that one number near its edge does not cut the step short for all.
double distance_after(double distance, double towards) {
  return towards <= distance / 2 ? distance - towards : distance * (distance / (4 * towards));
}

}  // namespace

Objective::Objective(const Density& density, Goal goal, const Context& context)
    : density_(density), context_(context) {
  find_unknowns();
  for (const Terms& terms : density.terms) add_terms(terms, goal);
  add_edge_barriers();
  if (!density.definitions.empty())
    definer_.emplace(pointers_to(density.definitions), density.variable_count(), context);
}

void Objective::find_unknowns() {
  for (const Array& array : density_.arrays) {
    if (array.support <= Support::count) continue;
    const auto first = static_cast<Index>(unknowns_.size());
    for (VarId v = array.range.first; v < array.range.end(); ++v) {
      if (density_.roles[v] == Role::hidden) unknowns_.push_back(v);
    }
    supports_.resize(unknowns_.size(), array.support);
    const auto size = static_cast<Index>(array.size);
    for (Index i = first; array.support == Support::simplex && i < unknowns_.size(); i += size) {
      if ((unknowns_[i] - array.range.first) % size != 0 || i + size > unknowns_.size() ||
          unknowns_[i + size - 1] != unknowns_[i] + size - 1) {
        throw Failure(NoAnswer::Reason::unsupported,
                      "newton needs all of a simplex to be hidden, but the row of {variables} is "
                      "not; ask for map() over all of it",
                      {unknowns_[i]});
      }
      simplexes_.push_back({i, size});
    }
  }
}

Terms Objective::with_settings(Terms terms) const {
  for (VarId k = 0; k < kSettings; ++k)
    terms.scope.push_back(IndexColumn::single(density_.variable_count() + k));
  terms.children = 0;
  terms.laws.clear();
  return terms;
}

// A leaf of a finite variable, which has no derivative.
Scalar Objective::setting_in(const Terms& terms, Setting which) {
  return builder_.leaf(Op::axis, terms.scope.size() - kSettings + which);
}

void Objective::add(Terms terms, Scalar formula) {
  values_.emplace_back(terms, std::span(&formula, 1), context_);
  terms.formula = blended(builder_, formula, setting_in(terms, caution), terms.scope.size());
  groups_.push_back(std::move(terms));
}

// The instances in which the formula reads a variable that is not observed.
std::optional<Terms> Objective::where_it_moves(const Terms& terms, Scalar formula) const {
  std::vector<IndexColumn> read;
  for (const Node* node : formula::Order(formula, formula::kParameter).nodes) {
    if (node->op == Op::parameter) read.push_back(terms.scope[node->slot]);
  }
  Selection rows;
  for_each_scope(read, terms.count, [&](std::size_t i, std::span<const VarId> scope) {
    if (std::ranges::any_of(scope, [&](VarId v) { return density_.roles[v] != Role::observed; }))
      rows.push_back(static_cast<std::uint32_t>(i));
  });
  if (rows.empty()) return std::nullopt;
  Terms part = terms;
  if (rows.size() < terms.count) static_cast<Plate&>(part) = terms.select(rows);
  return part;
}

void Objective::add_terms(const Terms& terms, Goal goal) {
  std::vector<bool> flags;
  flags.reserve(terms.scope.size());
  for (const IndexColumn& column : terms.scope)
    flags.push_back(density_.support_of(column) > Support::count);
  const Scalar counts_held =
      builder_.rewrite(terms.formula, [&](const Node& node, std::span<const Scalar> in) {
        return node.op == Op::parameter && !flags[node.slot] ? builder_.leaf(Op::axis, node.slot)
                                                             : builder_.remake(node, in);
      });
  const Scalar energy = Polynomial(builder_, counts_held, flags).formula();
  const Terms wider = with_settings(terms);
  const Symbol margin(builder_, setting_in(wider, width));
  if (goal == Goal::energy) {
    const Scalar smooth = smoothed(builder_, energy, margin.value);
    has_kinks_ = has_kinks_ || smooth != energy;
    add(wider, smooth);
  }
  const Limits limits = limits_of(builder_, energy);
  if (limits.has_equation) {
    throw Failure(NoAnswer::Reason::unsupported,
                  "newton cannot keep to the equation between hidden numbers in {term}; define one "
                  "of them from the others with ':='",
                  {}, terms.origin);
  }
  for (const Scalar formula : limits.slacks) {
    const std::optional<Terms> part = where_it_moves(wider, formula);
    if (!part) continue;
    has_limits_ = true;
    const Symbol slack = margin.with(formula);
    const Symbol lack = margin - slack;
    add(*part, goal == Goal::energy
                   ? (-(slack.with(setting_in(wider, barrier)) * ln(slack))).value
                   : of(Op::select, of(Op::less, slack, margin), lack * lack, 0).value);
  }
}

void Objective::add_edge_barriers() {
  for (const Array& array : density_.arrays) {
    if (array.support <= Support::real) continue;
    const auto begin = std::ranges::lower_bound(unknowns_, array.range.first);
    const auto end = std::ranges::lower_bound(unknowns_, array.range.end());
    if (begin == end) continue;
    Terms terms;
    terms.count = end - begin;
    terms.scope.push_back(compact_column(0, Buffer<VarId>(begin, end)));
    terms = with_settings(std::move(terms));
    const Symbol x(builder_, leaf_of(builder_, 0, array.support));
    const Symbol room = array.support == Support::probability ? ln(x) + ln(1 - x) : ln(x);
    add(terms, (-(x.with(setting_in(terms, barrier)) * room)).value);
  }
}

double Objective::total(std::vector<Tape>& tapes, Point& point) {
  if (definer_) definer_->define(point.data());
  double sum = 0;
  for (Tape& tape : tapes) tape.run(point.data(), [&] { sum += tape.sum(0); });
  return sum;
}

double Objective::value(Point& point) { return total(values_, point); }

double Objective::true_energy(Point& point) {
  for (std::size_t g = energies_.size(); g < density_.terms.size(); ++g)
    energies_.emplace_back(density_.terms[g], std::span(&density_.terms[g].formula, 1), context_);
  return total(energies_, point);
}

double Objective::scale(const Point& point, std::size_t unknown) const {
  const double x = point[unknowns_[unknown]];
  if (supports_[unknown] == Support::real) return 1 + std::abs(x);
  return supports_[unknown] == Support::probability ? std::min(x, 1 - x) : x;
}

void Objective::move(const Point& from, std::span<const double> step, double t, Point& to) const {
  to = from;
  for (std::size_t i = 0; i < unknowns_.size(); ++i) {
    double& x = to[unknowns_[i]];
    const double change = t * step[i];
    if (supports_[i] == Support::probability && change > (1 - x) / 2) {
      x = std::min(1 - distance_after(1 - x, change), 1 - 0x1p-53);
    } else {
      x = supports_[i] == Support::real ? x + change : distance_after(x, -change);
    }
  }
  normalize(to);
}

void Objective::normalize(Point& point) const {
  for (const Simplex simplex : simplexes_) {
    const std::span row(&point[unknowns_[simplex.first]], simplex.size);
    const double sum = std::accumulate(row.begin(), row.end(), 0.0);
    for (double& x : row) x /= sum;
  }
}

}  // namespace sepset::continuous::newton
