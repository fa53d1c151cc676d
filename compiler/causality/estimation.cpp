#include "compiler/causality/estimation.hpp"

#include <optional>

#include "runtime/support/no_answer.hpp"

namespace sepset::causality {
namespace {

// A state that no row has. It stands for all those that an undefined probability could give.
constexpr Index kUnseen = kNone;

struct Amount {
  double number = 0;
  Index lack = kNone;  // if it is undefined: which stratum is lacking

  [[nodiscard]] bool defined() const { return lack == kNone; }
  [[nodiscard]] bool zero() const { return defined() && number == 0; }
};

// A sum is a nest of loops. Each takes some variables through the states that occur together with
// those that are set already, and multiplies the factors that are then complete.
struct Loop {
  std::vector<Index> columns;
  const Strata* outer = nullptr;
  const Strata* inner = nullptr;
  Lists within;  // for each outer stratum, its inner ones
  PartIds factors;
  // What this loop and the later ones depend on. Empty if the same states never come again.
  std::optional<std::vector<Index>> context;
  DistinctLists<Index> contexts;
  std::vector<Amount> remembered;
};

class Estimator {
 public:
  Estimator(const Estimand& estimand, const Frequencies& frequencies, const Context& context)
      : estimand_(estimand),
        parts_(estimand.parts),
        measured_(frequencies.measured),
        strata_(frequencies, context),
        budget_(kInfinity, context),
        states_(strata_.width(), kUnseen),
        plans_(estimand.root + 1) {}

  Estimate at(const Setting& exposure, std::span<const Setting> outcomes) {
    set(exposure);
    const Strata& arbitrary = strata_.by(estimand_.arbitrary);
    std::vector<double> totals(outcomes.size());
    double weight = 0;
    Index lack = kNone;
    for (Index s = 0; s < arbitrary.states.size(); ++s) {
      set(arbitrary, s);
      std::vector<double> values;
      for (const Setting& outcome : outcomes) {
        set(outcome);
        const Amount amount = evaluate(estimand_.root);
        if (!amount.defined()) {
          lack = clearer(lack, amount.lack);
          break;
        }
        values.push_back(amount.number);
      }
      if (values.size() < outcomes.size()) continue;
      weight += arbitrary.weights[s];
      for (std::size_t i = 0; i < values.size(); ++i) totals[i] += arbitrary.weights[s] * values[i];
    }
    if (weight == 0) return {.lacking = lacks_[lack].stratum};
    for (double& total : totals) total /= weight;
    return {std::move(totals)};
  }

 private:
  struct Plan {
    const Strata* joint = nullptr;  // of a probability
    const Strata* given = nullptr;
    std::vector<Loop> loops;  // of a sum
  };
  struct Lack {
    Setting stratum;
    bool whole = true;  // none of its states was kUnseen
  };

  void set(const Setting& setting) {
    for (const auto& [v, state] : setting) states_[strata_.columns_of({v})[0]] = state;
  }
  void set(const Strata& strata, Index stratum) {
    const auto states = strata.states[stratum];
    for (Index i = 0; i < states.size(); ++i) states_[strata.columns[i]] = states[i];
  }

  Amount lacking(const std::vector<Index>& columns) {
    Lack lack;
    for (const Index c : columns) {
      if (states_[c] != kUnseen) lack.stratum.emplace_back(strata_.variable(c), states_[c]);
    }
    lack.whole = lack.stratum.size() == columns.size();
    lacks_.push_back(std::move(lack));
    return {.lack = static_cast<Index>(lacks_.size() - 1)};
  }
  [[nodiscard]] Index clearer(Index first, Index second) const {
    if (first == kNone || second == kNone) return std::min(first, second);
    return lacks_[first].whole || !lacks_[second].whole ? first : second;
  }
  [[nodiscard]] Amount times(Amount a, Amount b) const {
    if (a.zero() || b.zero()) return {};
    return {a.number * b.number, clearer(a.lack, b.lack)};
  }

  Amount evaluate(PartId id) {
    const Part& part = parts_[id];
    budget_.spend(1 + part.given.size());
    if (part.kind == Part::Kind::probability) return frequency(id);
    if (part.kind == Part::Kind::product) return multiply(part.operands);
    if (part.kind == Part::Kind::sum) {
      if (plans_[id].loops.empty()) plans_[id].loops = plan_loops(part);
      return run(plans_[id].loops);
    }
    const Amount below = evaluate(part.operands[1]);
    if (below.zero()) return lacking(strata_.columns_of(parts_[part.operands[1]].free));
    const Amount above = evaluate(part.operands[0]);
    return {above.number / below.number, clearer(below.lack, above.lack)};
  }

  Amount frequency(PartId id) {
    Plan& plan = plans_[id];
    if (plan.joint == nullptr) plan = {&strata_.by(parts_[id].free), &strata_.by(parts_[id].given)};
    const Index given = strata_.find(*plan.given, states_);
    if (given == kNone) return lacking(plan.given->columns);
    const Index joint = strata_.find(*plan.joint, states_);
    if (joint == kNone) return {};
    const bool mean = holds(parts_[id].variables, measured_);
    return {(mean ? plan.joint->totals : plan.joint->weights)[joint] / plan.given->weights[given]};
  }

  Amount multiply(const PartIds& factors) {
    Amount product{1};
    for (std::size_t i = 0; i < factors.size() && !product.zero(); ++i) {
      product = times(product, evaluate(factors[i]));
    }
    return product;
  }

  Amount run(std::span<Loop> loops) {
    if (loops.empty()) return {1};
    Loop& loop = loops[0];
    if (!loop.context) return add_up(loops);
    std::vector<Index> key;
    for (const Index c : *loop.context) key.push_back(states_[c]);
    const Index known = loop.contexts.add(key);
    if (known == loop.remembered.size()) loop.remembered.push_back(add_up(loops));
    return loop.remembered[known];
  }

  Amount add_up(std::span<Loop> loops) {
    const Loop& loop = loops[0];
    const auto term = [&] {
      const Amount product = multiply(loop.factors);
      return product.zero() ? product : times(product, run(loops.subspan(1)));
    };
    std::vector<Index> outside;  // an outer sum may use the same variables
    outside.reserve(loop.columns.size());
    for (const Index c : loop.columns) outside.push_back(states_[c]);

    Amount total;
    const auto add = [&](Amount amount) {
      total = {total.number + amount.number, clearer(total.lack, amount.lack)};
    };
    if (const Index outer = strata_.find(*loop.outer, states_); outer != kNone) {
      for (const Index inner : loop.within[outer]) {
        set(*loop.inner, inner);
        add(term());
        if (!total.defined()) break;
      }
    }
    if (total.defined()) {
      for (const Index c : loop.columns) states_[c] = kUnseen;
      add(term());
    }
    for (Index i = 0; i < outside.size(); ++i) states_[loop.columns[i]] = outside[i];
    return total;
  }

  // The probabilities that are factors of the part, at any depth, without the variables that a sum
  // on the way takes for its own.
  void list_kernels(PartId id, const Nodes& shadowed, std::vector<Part>& kernels) const {
    const Part& part = parts_[id];
    if (part.kind == Part::Kind::probability) {
      kernels.push_back({.variables = set_difference(part.variables, shadowed),
                         .given = set_difference(part.given, shadowed)});
      return;
    }
    for (const PartId operand : part.operands) {
      list_kernels(operand, set_union(shadowed, part.variables), kernels);
      if (part.kind == Part::Kind::ratio) return;
    }
  }

  std::vector<Loop> plan_loops(const Part& sum) {
    constexpr std::size_t kMostLoops = 1000;  // each takes room on the stack
    std::vector<Part> kernels;
    list_kernels(sum.operands[0], {}, kernels);
    std::vector<Loop> loops;
    PartIds waiting = parts_.factors(sum.operands[0]);
    for (Nodes unset = sum.variables; !unset.empty();) {
      if (loops.size() == kMostLoops) {
        throw NoAnswer(NoAnswer::Reason::too_large,
                       "the formula sums over more than 1,000 probabilities in a row");
      }
      // The kernel with the fewest conditions still unset: none, unless they go round in a circle.
      const Part& next = *std::ranges::min_element(kernels, {}, [&](const Part& kernel) {
        const auto is_unset = [&](Node v) { return holds(unset, v); };
        return std::pair(std::ranges::none_of(kernel.variables, is_unset),
                         std::ranges::count_if(kernel.given, is_unset));
      });
      budget_.spend(kernels.size());
      const Nodes own = set_intersection(next.variables, unset);
      Loop& loop = loops.emplace_back(
          loop_over(own, set_difference(set_union(next.variables, next.given), unset)));
      Nodes context;
      for (const PartId id : waiting) {
        context.insert(context.end(), parts_[id].free.begin(), parts_[id].free.end());
      }
      context = set_difference(as_set(std::move(context)), unset);
      const std::size_t known = sum.free.size() + sum.variables.size() - unset.size();
      if (loops.size() == 1 || context.size() < known) loop.context = strata_.columns_of(context);
      unset = set_difference(unset, own);
      std::ranges::copy_if(waiting, std::back_inserter(loop.factors), [&](PartId id) {
        return std::ranges::none_of(parts_[id].free, [&](Node v) { return holds(unset, v); });
      });
      waiting = set_difference(waiting, loop.factors);
    }
    return loops;
  }

  Loop loop_over(const Nodes& own, const Nodes& known) {
    Loop loop{strata_.columns_of(own), &strata_.by(known), &strata_.by(set_union(known, own))};
    std::vector<Index> outer_of(loop.inner->states.size());
    for (Index row = 0; row < loop.inner->of_row.size(); ++row) {
      outer_of[loop.inner->of_row[row]] = loop.outer->of_row[row];
    }
    loop.within = Lists::by_key(outer_of, loop.outer->states.size());
    return loop;
  }

  const Estimand& estimand_;
  const Parts& parts_;
  Node measured_;
  Stratifier strata_;
  Budget budget_;
  std::vector<Index> states_;  // of each column
  std::vector<Plan> plans_;    // of each part
  std::vector<Lack> lacks_;
};

}  // namespace

std::vector<Estimate> estimate(const Estimand& estimand, const Frequencies& frequencies,
                               std::span<const Setting> exposures,
                               std::span<const Setting> outcomes, const Context& context) {
  Estimator estimator(estimand, frequencies, context);
  std::vector<Estimate> estimates;
  estimates.reserve(exposures.size());
  for (const Setting& exposure : exposures) estimates.push_back(estimator.at(exposure, outcomes));
  return estimates;
}

}  // namespace sepset::causality
