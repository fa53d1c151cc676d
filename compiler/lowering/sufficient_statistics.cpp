#include "compiler/lowering/sufficient_statistics.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <map>

#include "compiler/evaluation/intervals.hpp"
#include "runtime/formula/kernels.hpp"
#include "runtime/sparse/doubled.hpp"
#include "runtime/support/memory.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset::semantics {
namespace {

using sparse::Doubled;

constexpr double kLargestFactor = 1e60;  // so that what underflows in a product is negligible

bool is_mixed(Scalar s) { return s.depends() == (kInstance | kState); }

bool is_flag(Scalar s) {
  if (s.constant()) return s.is(1.0);
  if (s.is(Op::multiply)) return is_flag(s.node->operands[0]) && is_flag(s.node->operands[1]);
  return s.node->op >= Op::equal && s.node->op <= Op::less_equal;
}

Buffer<double> rough_values(Scalar formula, const Space& space, const Context& context) {
  return formula::Evaluator(formula, space, Need::rough)
      .table(space, context, [](const Run&) {})
      .values;
}

bool are_moderate(std::span<const double> values) {
  return formula::lanes_within(values.data(), values.size(), -kLargestFactor, kLargestFactor);
}

// Each factor is rounded once, as it would be row by row. Their products are kept to 32 digits.
struct Monomial {
  double multiple = 1;  // a whole number
  std::vector<Index> of_row;
  std::vector<Index> of_states;
  Scalar mixed = 1.0;
};

struct Polynomial {
  std::vector<Monomial> terms;
  bool cancels = false;  // sums have been multiplied out, so no term may be rounded
};

class Expansion {
 public:
  // `space` has just the rows that are summed.
  Expansion(Arena& arena, Scalar energy, const Space& space, const Context& context)
      : arena_(arena),
        rows_{space.count, space.inputs},
        context_(context),
        intervals_(energy, [&](const Node& node) {
          if (node.op != Op::axis) return Interval::of(rough_values(Scalar(&node), rows_, context));
          return Interval::of_states(axes_in(Scalar(&node), space.axes)[0].size);
        }) {
    sum = expand(energy, 0);
  }

  Polynomial sum;
  std::vector<Buffer<double>> row_factors;
  std::vector<Scalar> state_factors;
  bool sound = true;  // every factor of a row is moderate

 private:
  static constexpr int kDeepest = 100;
  static constexpr std::size_t kMostTerms = 300;

  Polynomial factor(Scalar s) {
    if (s.is(0.0)) return {};
    if (s.is(1.0)) return {{{}}};
    if (is_mixed(s)) return {{{.mixed = s}}};
    if (s.depends() == kInstance) {
      const auto [at, fresh] = known_.try_emplace(s.node);
      if (fresh) at->second = row_factor(rough_values(s, rows_, context_));
      return at->second;
    }
    const auto at = static_cast<Index>(std::ranges::find(state_factors, s) - state_factors.begin());
    if (at == state_factors.size()) state_factors.push_back(s);
    return {{{.of_states = {at}}}};
  }

  // Numbers that lie close together are their least plus the differences, which are exact.
  Polynomial row_factor(Buffer<double> values) {
    constexpr double kClose = 1e-3;
    sound = sound && are_moderate(values);
    if (!sound) return {};
    const auto [low, high] = std::ranges::minmax(values);
    if (low == high) return factor(low);
    Polynomial made;
    if (high - low < kClose * std::abs(low)) {
      made = factor(low);
      for (double& value : values) value -= low;
    }
    made.terms.push_back({.of_row = {static_cast<Index>(row_factors.size())}});
    row_factors.push_back(std::move(values));
    return made;
  }

  static void include(Polynomial& p, Monomial term) {
    for (Monomial& like : p.terms) {
      if (like.of_row != term.of_row || like.of_states != term.of_states ||
          like.mixed != term.mixed)
        continue;
      like.multiple += term.multiple;
      return;
    }
    p.terms.push_back(std::move(term));
  }

  // Terms of the states alone become one, so that data near 1e9 meet their mean before any square.
  Polynomial plus(Polynomial a, const Polynomial& b, double sign = 1) {
    a.cancels = a.cancels || b.cancels;
    for (Monomial term : b.terms) {
      term.multiple *= sign;
      include(a, std::move(term));
    }
    const auto is_plain = [](const Monomial& m) { return m.of_row.empty() && m.mixed.is(1.0); };
    if (a.cancels || std::ranges::count_if(a.terms, is_plain) < 2) return a;
    Scalar plain = 0.0;
    for (const Monomial& term : a.terms) {
      if (!is_plain(term)) continue;
      Scalar product = term.multiple;
      for (const Index k : term.of_states)
        product = arena_.make(Op::multiply, {product, state_factors[k]});
      plain = arena_.make(Op::add, {plain, product});
    }
    std::erase_if(a.terms, is_plain);
    for (Monomial& term : factor(plain).terms) a.terms.push_back(std::move(term));
    return a;
  }

  // `whole` is the same as one formula. Mixed factors are multiplied in doubles, so their products
  // must not cancel, unless one of the two is 0 or 1.
  Polynomial times(const Polynomial& a, const Polynomial& b, Scalar whole) {
    const auto has_mixed = [](const Polynomial& p) {
      return std::ranges::any_of(p.terms, [](const Monomial& m) { return !is_flag(m.mixed); });
    };
    const std::size_t count = a.terms.size() * b.terms.size();
    if (count > kMostTerms || (count > 1 && has_mixed(a) && has_mixed(b))) return factor(whole);
    // 0 times a wrong number is still wrong.
    if (count == 0) return factor(whole);
    Polynomial made{.cancels =
                        a.cancels || b.cancels || std::min(a.terms.size(), b.terms.size()) > 1};
    for (const Monomial& x : a.terms) {
      for (const Monomial& y : b.terms) {
        Monomial term{x.multiple * y.multiple,
                      {},
                      {},
                      x.mixed == y.mixed && is_flag(x.mixed)
                          ? x.mixed
                          : arena_.make(Op::multiply, {x.mixed, y.mixed})};
        std::ranges::merge(x.of_row, y.of_row, std::back_inserter(term.of_row));
        std::ranges::merge(x.of_states, y.of_states, std::back_inserter(term.of_states));
        include(made, std::move(term));
      }
    }
    return made;
  }

  // Whether the condition of a check on `x` is sure to hold wherever x is a number.
  [[nodiscard]] bool holds(Scalar condition, Scalar x) const {
    if (!condition.on_state()) return false;
    const std::span<const Scalar> in = condition.node->operands;
    if (condition.is(Op::all)) return holds(in[0], x) && holds(in[1], x);
    const auto is_known = [&](Scalar s) { return s == x || s.constant(); };
    return condition.is(Op::less_equal) && is_known(in[0]) && is_known(in[1]) &&
           intervals_(in[0]).high <= intervals_(in[1]).low;
  }

  [[nodiscard]] Scalar unchecked(Scalar s) const {
    while (is_mixed(s) && s.is(Op::check) && holds(s.node->operands[1], s.node->operands[0]))
      s = s.node->operands[0];
    return s;
  }

  // Of ln s, exp s or 1 / s.
  Polynomial expand_function(Op op, Scalar s, int depth) {
    s = unchecked(s);
    const Scalar whole = op == Op::divide ? arena_.make(op, {1.0, s}) : arena_.make(op, {s});
    if (!is_mixed(s) || depth > kDeepest || --steps_ < 0) return factor(whole);
    const std::span<const Scalar> in = s.node->operands;
    const auto of = [&](std::size_t k) { return expand_function(op, in[k], depth + 1); };
    if (op == Op::log && s.is(Op::exp)) return expand(in[0], depth + 1);
    if (op == Op::log && (s.is(Op::multiply) || s.is(Op::divide)))
      return plus(of(0), of(1), s.is(Op::divide) ? -1 : 1);
    if (op != Op::log && s.is(op == Op::exp ? Op::add : Op::multiply))
      return times(of(0), of(1), whole);
    return factor(whole);
  }

  Polynomial expand_choice(Scalar s, int depth) {
    const std::span<const Scalar> in = s.node->operands;
    Polynomial made;
    for (std::size_t k = 1; k <= 2; ++k) {
      const Scalar chosen = arena_.make(k == 1 ? Op::not_equal : Op::equal, {in[0], 0.0});
      const Polynomial guard = factor(chosen);
      if (guard.terms.empty() || in[k].is(0.0)) continue;
      const Scalar whole = arena_.make(Op::select, {chosen, in[k], 0.0});
      made = plus(std::move(made), times(guard, expand(in[k], depth + 1), whole));
    }
    return made.terms.empty() ? factor(s) : made;
  }

  Polynomial expand(Scalar s, int depth) {
    s = unchecked(s);
    if (!is_mixed(s) || depth > kDeepest || --steps_ < 0) return factor(s);
    const std::span<const Scalar> in = s.node->operands;
    const auto of = [&](std::size_t k) { return expand(in[k], depth + 1); };
    switch (s.node->op) {
      case Op::add:
      case Op::subtract:
        return plus(of(0), of(1), s.is(Op::add) ? 1 : -1);
      case Op::negate:
        return plus({}, of(0), -1);
      case Op::multiply:
      case Op::scale:
        return times(of(0), of(1), s);
      case Op::divide:
        return times(of(0), expand_function(Op::divide, in[1], depth + 1), s);
      case Op::log:
      case Op::exp:
        return expand_function(s.node->op, in[0], depth + 1);
      case Op::select:
        return expand_choice(s, depth);
      default:
        return factor(s);
    }
  }

  Arena& arena_;
  Space rows_;
  const Context& context_;
  Intervals intervals_;
  std::map<const Node*, Polynomial> known_;  // the factors of a row
  int steps_ = 2000;                         // written out, a formula may be exponentially larger
};

// A monomial's sum over the rows, for each group and each entry of the axes of its mixed factor.
struct Statistic {
  std::vector<Space::Axis> axes;
  std::size_t size = 1;
  Buffer<Doubled> sums;
  Buffer<double> magnitudes;  // the sums of the absolute values
};

bool gather_statistic(const Monomial& term, const Expansion& expansion, const WeighedRows& rows,
                      Space space, Context serial, Statistic& statistic) {
  const std::size_t size = statistic.size;
  statistic.sums.assign(rows.group_count * size, Doubled(0));
  statistic.magnitudes.assign(rows.group_count * size, 0.0);
  const auto weight_of = [&](std::size_t r) {
    Doubled weight = term.multiple * rows.repeats[r];
    for (const Index k : term.of_row) weight = weight * expansion.row_factors[k][r];
    return weight;
  };
  const auto add = [&](std::size_t at, Doubled addend) {
    statistic.sums[at] += addend;
    statistic.magnitudes[at] += std::abs(addend.high);
  };
  if (term.mixed.is(1.0)) {
    for (std::size_t r = 0; r < space.count; ++r) add(rows.groups[r], weight_of(r));
    return true;
  }
  space.axes = statistic.axes;
  serial.threads = 1;
  struct NotModerate {};
  try {
    formula::Evaluator(term.mixed, space, Need::rough).run(space, serial, [&](const Run& run) {
      if (!are_moderate(run.values)) throw NotModerate();
      for (std::size_t k = 0, r = run.point / size, entry = run.point % size; k < run.values.size();
           ++r, entry = 0) {
        const Doubled weight = weight_of(r);
        for (; entry < size && k < run.values.size(); ++entry, ++k)
          add(rows.groups[r] * size + entry, weight * run.values[k]);
      }
    });
  } catch (const NotModerate&) {
    return false;
  }
  return true;
}

struct StateFactor {
  std::vector<Space::Axis> axes;
  Buffer<double> values;
};

// Fills in some entries of every group's table. False if too many digits cancel.
bool combine_statistics(std::span<const Monomial> terms, std::span<const Statistic> statistics,
                        std::span<const StateFactor> factors, const Space& space, std::size_t begin,
                        std::size_t count, Buffer<double>& tables) {
  Buffer<Index> places(terms.size() * count);
  Buffer<Doubled> products(terms.size() * count, Doubled(1));
  for (std::size_t t = 0; t < terms.size(); ++t) {
    const std::span<Index> own(&places[t * count], count);
    for (const Index k : terms[t].of_states) {
      project_entries(space.axes, factors[k].axes, begin, own);
      for (std::size_t e = 0; e < count; ++e)
        products[t * count + e] = products[t * count + e] * factors[k].values[own[e]];
    }
    project_entries(space.axes, statistics[t].axes, begin, own);
  }
  const auto size = static_cast<std::size_t>(space.entries());
  for (std::size_t g = 0; g < tables.size() / size; ++g) {
    for (std::size_t e = 0; e < count; ++e) {
      Doubled sum = 0;
      double magnitude = 0;
      for (std::size_t t = 0; t < terms.size(); ++t) {
        const std::size_t at = g * statistics[t].size + places[t * count + e];
        sum += statistics[t].sums[at] * products[t * count + e];
        magnitude += statistics[t].magnitudes[at] * std::abs(products[t * count + e].high);
      }
      constexpr double kMostCancelled = 1e15;
      if (!std::isfinite(sum.high) || magnitude > kMostCancelled * (1 + std::abs(sum.high)))
        return false;
      tables[g * size + begin + e] = sum.high;
    }
  }
  return true;
}

}  // namespace

std::optional<Buffer<double>> sum_by_statistics(Arena& arena, const Bound& energy,
                                                const WeighedRows& rows, const Context& context) {
  constexpr double kPriceOfDoubled = 3;  // a product and a sum, in evaluations of one entry
  constexpr double kFewPoints = 1U << 16;
  const auto count = static_cast<double>(rows.rows.size());
  const auto groups = static_cast<double>(rows.group_count);
  const double entries = energy.space.entries();
  if (count * entries < kFewPoints || count < 2 * kPriceOfDoubled * groups) return std::nullopt;
  const Space space = energy.space.select(rows.rows);
  const Expansion expansion(arena, energy.formula, space, context);
  if (!expansion.sound) return std::nullopt;

  const std::vector<Monomial>& terms = expansion.sum.terms;
  std::vector<Statistic> statistics(terms.size());
  double work = 0;
  double held = 0;
  for (std::size_t t = 0; t < terms.size(); ++t) {
    statistics[t].axes = axes_in(terms[t].mixed, space.axes);
    const double size = Space{.axes = statistics[t].axes}.entries();
    statistics[t].size = static_cast<std::size_t>(size);
    work += count * size + (groups + static_cast<double>(terms[t].of_states.size())) * entries;
    held += 3 * groups * size;
  }
  for (const Scalar s : expansion.state_factors)
    held += Space{.axes = axes_in(s, space.axes)}.entries();
  if (kPriceOfDoubled * work > count * entries ||
      (held + groups * entries) * sizeof(double) > memory_left(context))
    return std::nullopt;

  std::vector<StateFactor> factors;
  for (const Scalar s : expansion.state_factors) {
    const Space own{.axes = axes_in(s, space.axes)};
    factors.push_back({own.axes, rough_values(s, own, context)});
    if (!are_moderate(factors.back().values)) return std::nullopt;
  }
  std::atomic<bool> sound = true;
  parallel_for(context, terms.size(), 1, [&](std::size_t t, std::size_t) {
    if (!gather_statistic(terms[t], expansion, rows, space, context, statistics[t])) sound = false;
  });
  if (!sound) return std::nullopt;
  Buffer<double> tables(static_cast<std::size_t>(groups * entries));
  constexpr std::size_t kBlock = 512;
  parallel_for(
      context, static_cast<std::size_t>(entries), kBlock, [&](std::size_t begin, std::size_t end) {
        context.throw_if_stopped();
        if (!combine_statistics(terms, statistics, factors, space, begin, end - begin, tables))
          sound = false;
      });
  return sound ? std::optional(std::move(tables)) : std::nullopt;
}

}  // namespace sepset::semantics
