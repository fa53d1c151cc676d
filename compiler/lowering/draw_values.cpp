#include "compiler/lowering/draw_values.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "compiler/evaluation/term_expression.hpp"
#include "compiler/lowering/value_tables.hpp"

namespace sepset::semantics {

DrawValues::DrawValues(std::span<const Quantity* const> quantities, VarRanges variables,
                       const Model& model, const Evidence& evidence, Context context)
    : model_(model),
      variables_(std::move(variables)),
      context_(std::move(context)),
      observed_(model.variable_count(), kNaN) {
  context_.deadline.reset();
  context_.interrupted = nullptr;
  parameters_->values.assign(model.fitted.begin(), model.fitted.end());
  for (const Variable& variable : model.variables) {
    std::ranges::copy(evidence.values(variable), observed_.begin() + variable.range.first);
  }
  work_ = 4 * static_cast<double>(count_variables(variables_));
  for (const Quantity* quantity : quantities) {
    for (std::size_t k = 0; k < quantity->sums.size(); ++k) {
      for (const Term& term : quantity->sums[k]) add_step(*quantity, term, k, {});
    }
    for (const auto& [term, places] : quantity->elements) add_step(*quantity, term, {}, places);
    observed_.resize(observed_.size() + quantity->sums.size(), 0.0);
    add_reaches(*quantity);
    count_ += quantity->size();
  }
}

void DrawValues::enclose(const Term& term, std::span<const Reach> sums,
                         FunctionRef<void(std::size_t, std::size_t, Reach)> take) const {
  constexpr std::size_t kMostRuns = 4096;
  const TermExpression& expression = *term.expression;
  Space space = expression.instances;
  space.parameters = model_.fitted;
  std::unordered_map<const Node*, Buffer<double>> by_instance;
  const std::size_t length = term.count / kMostRuns + 1;
  for (std::size_t begin = 0; begin < term.count; begin += length) {
    const std::size_t size = std::min(length, term.count - begin);
    double variables = 0;
    const Intervals intervals(expression.formula, [&](const Node& node) {
      if (node.op == Op::axis) {
        variables += sums[node.slot].variables;
        return sums[node.slot].values;
      }
      if (node.op == Op::variable) {
        Buffer<VarId> read(size);
        term.scope[expression.columns.at(&node)].read(begin, read);
        Buffer<double> seen;
        for (const VarId v : read) {
          if (!std::isnan(seen.emplace_back(observed_[v]))) continue;
          ++variables;
          return Interval::of_states(model_.variable_of(v).domain.size());
        }
        return Interval::of(seen);
      }
      Buffer<double>& values = by_instance[&node];
      if (values.empty()) values = evaluate_all(Scalar(&node), space, context_).values;
      return Interval::of(values.size() == term.count ? std::span(values).subspan(begin, size)
                                                      : std::span(values));
    });
    take(begin, begin + size, {intervals(expression.formula), variables});
  }
}

void DrawValues::add_reaches(const Quantity& quantity) {
  std::vector<Reach> sums;
  for (const std::vector<Term>& terms : quantity.sums) {
    Reach sum{{0, 0}};
    for (const Term& term : terms) {
      enclose(term, {}, [&](std::size_t begin, std::size_t end, Reach addend) {
        const auto count = static_cast<double>(end - begin);
        sum.values.low += count * addend.values.low;
        sum.values.high += count * addend.values.high;
        sum.variables += count * addend.variables;
      });
    }
    sums.push_back(sum);
  }
  reaches_.resize(count_ + quantity.size());
  for (const Quantity::Elements& elements : quantity.elements) {
    enclose(elements.term, sums, [&](std::size_t begin, std::size_t end, Reach reach) {
      for (std::size_t i = begin; i < end; ++i) reaches_[count_ + elements.places[i]] = reach;
    });
  }
}

void DrawValues::add_step(const Quantity& quantity, const Term& term,
                          std::optional<std::size_t> sum, IndexColumn places) {
  constexpr double kWorkOfRun = 1000;
  constexpr double kWorkOfLoneOperation = 20;
  const TermExpression& expression = *term.expression;
  Space space = expression.instances;
  const std::size_t first_variable = space.inputs.size();
  const auto read = [&](IndexColumn column) {
    space.inputs.push_back({std::move(column)});
    return arena_.leaf(Op::input, space.inputs.size() - 1);
  };
  const Scalar formula =
      arena_.rewrite(expression.formula, [&](const Node& node, std::span<const Scalar> operands) {
        if (node.op == Op::variable) return read(term.scope[expression.columns.at(&node)]);
        if (node.op == Op::parameter) return arena_.make(Op::gather, parameters_, operands[0]);
        if (node.op != Op::axis) return arena_.remake(node, operands);
        return read(IndexColumn::single(static_cast<VarId>(observed_.size()) + node.slot));
      });
  const formula::Evaluator evaluator(formula, space, Need::exact);
  work_ += kWorkOfRun + evaluator.operations(space) * (space.count == 1 ? kWorkOfLoneOperation : 1);
  steps_.push_back({&quantity, &term, formula, std::move(space), first_variable, evaluator,
                    sum ? observed_.size() : count_, sum, std::move(places)});
}

std::unique_ptr<DrawValues::Scratch> DrawValues::take_scratch() const {
  if (const std::scoped_lock lock(guard_); !spare_.empty()) {
    std::unique_ptr<Scratch> scratch = std::move(spare_.back());
    spare_.pop_back();
    return scratch;
  }
  auto scratch = std::make_unique<Scratch>(Scratch{observed_});
  for (const Step& step : steps_) {
    std::vector<Space::Input>& inputs = scratch->spaces.emplace_back(step.space).inputs;
    for (std::size_t c = step.first_variable; c < inputs.size(); ++c) {
      inputs[c].values = scratch->values.data();
    }
  }
  return scratch;
}

void DrawValues::evaluate(std::span<const State> draw, std::span<double> out) const {
  std::unique_ptr<Scratch> scratch = take_scratch();
  Buffer<double>& values = scratch->values;
  for (const VarRange range : variables_) {
    std::copy_n(draw.begin(), range.count, values.begin() + range.first);
    draw = draw.subspan(range.count);
  }
  std::fill(values.begin() + model_.variable_count(), values.end(), 0.0);
  for (std::size_t k = 0; k < steps_.size(); ++k) {
    const Step& step = steps_[k];
    const Buffer<double> results =
        step.evaluator.table(scratch->spaces[k], context_, [](const Run&) {}).values;
    if (step.sum) {
      values[step.first + *step.sum] += std::reduce(results.begin(), results.end());
      continue;
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (!std::isfinite(results[i])) fail_at(k, i, *scratch);
      out[step.first + step.places[i]] = results[i];
    }
  }
  const std::scoped_lock lock(guard_);
  spare_.push_back(std::move(scratch));
}

void DrawValues::fail_at(std::size_t step, std::size_t instance, const Scratch& scratch) const {
  constexpr std::size_t kMostShown = 12;
  const Step& failed = steps_[step];
  // The cause may lie in one of its sums.
  for (std::size_t k = 0; k < step && !failed.sum; ++k) {
    const Step& other = steps_[k];
    if (!other.sum || other.quantity != failed.quantity) continue;
    const Buffer<double> addends = evaluate_all(other.formula, scratch.spaces[k], context_).values;
    const auto wrong = std::ranges::find_if(addends, [](double x) { return !std::isfinite(x); });
    if (wrong != addends.end()) fail_at(k, wrong - addends.begin(), scratch);
  }
  Error error =
      undefined_value(*failed.quantity, failed.formula, scratch.spaces[step], instance, 0);
  std::vector<std::string>& notes = error.diagnostic.notes;
  const Term& term = *failed.term;
  if (!term.plates.empty()) notes.push_back(term.expression->describe(instance));
  std::string states;
  for (std::size_t c = 0; c < std::min(term.scope.size(), kMostShown); ++c) {
    const VarId v = term.scope[c][instance];
    const Domain& domain = model_.variable_of(v).domain;
    const double value = scratch.values[v];
    states += fmt::format(
        "{} {} = {}", c == 0 ? "when" : ",", model_.name_of(v),
        domain.finite() ? domain.text(static_cast<State>(value)) : format_number(value));
  }
  if (!states.empty()) notes.push_back(states);
  throw Error(error);
}

}  // namespace sepset::semantics
