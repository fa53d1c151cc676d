#include "runtime/learning/likelihood/integral_packer.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/learning/likelihood/stand_ins.hpp"

namespace sepset::learning {
namespace {

template <class Visit>
void for_each_response(const std::deque<GaussianForm>& forms, std::span<double> record,
                       Visit visit) {
  for (std::size_t at = 1; at < record.size();) {
    const GaussianForm& form = forms[static_cast<std::size_t>(record[at])];
    at += 1 + form.unknowns();
    for (const Index k : form.responses()) visit(record[at + k]);
    at += form.features().size();
  }
}

}  // namespace

IntegralPacker::IntegralPacker(const Problem& problem, const Unrolled& unrolled, Plan& plan,
                               const Context& context)
    : problem_(problem),
      unrolled_(unrolled),
      plan_(plan),
      context_(context),
      forms_(plan.integrals.forms),
      known_forms_(problem.factors.size()),
      last_form_(problem.factors.size(), kNone),
      places_(problem.cardinality.size(), kNone) {}

void IntegralPacker::refuse(FitFailure::Cause cause, Index factor, VarId variable,
                            Index line) const {
  FitFailure failure(cause);
  if (line > 0) failure.line = line;
  failure.factors = unrolled_.group[factor];
  failure.variable = variable;
  throw FitFailure(failure);
}

void IntegralPacker::refuse_curve(Index factor, const GaussianForm& form, Index line) const {
  const VarId v = unrolled_.scopes[factor][form.curved_column().value_or(0)];
  const Index own = unrolled_.conditional[v];
  const bool is_defined = own != kNone && problem_.factors[unrolled_.group[own]].is_definition;
  if (!is_defined && !form.factors().is_definition)
    refuse(FitFailure::Cause::not_gaussian, factor, v, line);
  const Index blamed = form.factors().is_definition ? factor : own;
  refuse(FitFailure::Cause::defined, blamed, unrolled_.scopes[blamed].back(), line);
}

Index IntegralPacker::form_for(Index factor, std::span<const double> values, Index line) {
  const Index group = unrolled_.group[factor];
  const std::span<const VarId> scope = unrolled_.scopes[factor];
  const auto is_hidden = [&](VarId v) { return std::isnan(values[v]); };
  Index& last = last_form_[group];
  if (last != kNone && std::ranges::equal(forms_[last].hidden(), scope, {}, {}, is_hidden))
    return last;
  std::vector<bool> hidden(scope.size());
  for (std::size_t c = 0; c < scope.size(); ++c) hidden[c] = is_hidden(scope[c]);
  const auto [at, fresh] = known_forms_[group].try_emplace(hidden, forms_.size());
  if (!fresh) return last = at->second;
  const Factors& factors = problem_.factors[group];
  if (factors.normalize) refuse(FitFailure::Cause::not_gaussian, factor, numbers_[0], line);
  const GaussianForm& form =
      forms_.emplace_back(problem_, factors, std::move(hidden), plan_.integrals.builder);
  if (!form.is_usable()) refuse_curve(factor, form, line);
  waiting_.emplace_back();
  return last = at->second;
}

// All finite variables have their states.
void IntegralPacker::add_branch(std::span<const Index> factors, std::span<const double> values,
                                Index line) {
  const std::size_t first = records_.size();
  records_.push_back(0);
  for (const Index factor : factors) {
    const Index group = unrolled_.group[factor];
    const Index instance = factor - unrolled_.first[group];
    if (const std::optional<Tables>& tables = problem_.factors[group].tables) {
      std::size_t entry = 0;
      for (const VarId v : unrolled_.scopes[factor])
        entry = entry * problem_.cardinality[v] + static_cast<std::size_t>(values[v]);
      records_[first] += tables->energy(instance, entry);
      continue;
    }
    const Index f = form_for(factor, values, line);
    if (forms_[f].is_curved()) curved_ = factor;
    if (forms_[f].factors().is_definition) definition_ = factor;
    Waiting& waiting = waiting_[f];
    records_.push_back(f);
    waiting.items.instances.push_back(instance);
    for (const VarId v : unrolled_.scopes[factor]) {
      std::isnan(values[v]) ? records_.push_back(places_[v])
                            : waiting.items.values.push_back(values[v]);
    }
    waiting.places.push_back(records_.size());
    records_.resize(records_.size() + forms_[f].features().size());
  }
  ends_.push_back(records_.size());
}

void IntegralPacker::add(std::span<const Index> factors, std::span<double> values, double weight,
                         Index line) {
  numbers_.clear();
  states_.clear();
  curved_ = definition_ = kNone;
  std::size_t branches = 1;
  std::optional<std::pair<Index, VarId>> excess;
  for (const Index factor : factors) {
    for (const VarId v : unrolled_.scopes[factor]) {
      if (!std::isnan(values[v]) || places_[v] != kNone) continue;
      const State size = problem_.cardinality[v];
      if (size == 0 && !problem_.is_real(v))
        refuse(FitFailure::Cause::not_gaussian, factor, v, line);
      std::vector<VarId>& list = size == 0 ? numbers_ : states_;
      places_[v] = static_cast<Index>(list.size());
      list.push_back(v);
      if (size == 0 || excess) continue;
      branches *= size;
      if (branches > kMostBranches) excess.emplace(factor, v);
    }
  }
  if (excess) refuse(FitFailure::Cause::mixed, excess->first, excess->second, line);
  if (branches > 1) {
    context_.require_memory(64 * static_cast<double>(branches * factors.size()),
                            "the integrals of the fit");
  }
  components_.push_back({weight, line, numbers_[0], static_cast<Index>(numbers_.size()),
                         static_cast<Index>(branches)});
  for (std::size_t branch = 0; branch < branches; ++branch) {
    std::size_t rest = branch;
    for (const VarId v : states_) {
      values[v] = static_cast<double>(rest % problem_.cardinality[v]);
      rest /= problem_.cardinality[v];
    }
    add_branch(factors, values, line);
  }
  components_.back().is_curved = curved_ != kNone;
  if (curved_ != kNone && definition_ != kNone)
    refuse(FitFailure::Cause::defined, definition_, unrolled_.scopes[definition_].back(), line);
  if (curved_ != kNone && weight < 0)
    refuse(FitFailure::Cause::integral, curved_, numbers_[0], line);
  plan_.hidden = plan_.hidden || (branches > 1 && weight > 0);
  for (const VarId v : states_) values[v] = formula::kNaN;
  for (const std::vector<VarId>* list : {&numbers_, &states_}) {
    for (const VarId v : *list) places_[v] = kNone;
  }
  constexpr std::size_t kMostWaiting = 1U << 17;
  if (records_.size() > kMostWaiting) pack();
}

void IntegralPacker::pack() {
  for (std::size_t f = 0; f < forms_.size(); ++f) {
    const Waiting waiting = std::exchange(waiting_[f], {});
    const Features& features = forms_[f].features();
    features.tabulate(forms_[f].factors(), waiting.items, features.size(), context_,
                      [&](std::size_t item, std::span<double> row) {
                        std::ranges::copy(row, records_.data() + waiting.places[item]);
                      });
  }
  std::size_t branch = 0;
  const auto next_record = [&] {
    const std::size_t begin = branch == 0 ? 0 : ends_[branch - 1];
    return std::span(records_).subspan(begin, ends_[branch++] - begin);
  };
  for (const Component& component : components_) {
    constexpr Index kMostMergedUnknowns = 512;
    if (component.branches == 1 && !component.is_curved &&
        component.unknowns <= kMostMergedUnknowns) {
      merge(component, next_record());
      continue;
    }
    GaussianStack& stack = open_stack(component.is_curved);
    stack.add_component(component);
    for (Index b = 0; b < component.branches; ++b) stack.add_branch(next_record());
  }
  components_.clear();
  records_.clear();
  ends_.clear();
  constexpr std::size_t kMostHeld = 1U << 23;
  if (held_ > kMostHeld) stack_kinds();
}

void IntegralPacker::merge(const Component& component, std::span<double> record) {
  row_.assign(1, std::abs(component.weight));
  for_each_response(forms_, record, [&](double& x) { row_.push_back(std::exchange(x, 0)); });
  // A normalizer is kept apart by a last number, its sign.
  row_.insert(row_.end(), record.begin(), record.end());
  row_.push_back(std::copysign(1, component.weight));
  const std::size_t width = row_.size() - record.size() - 1;
  const Index k = signatures_.add(std::span(row_).subspan(width));
  if (k == kinds_.size()) {
    kinds_.push_back({component, width});
    held_ += record.size() + sizeof(Kind) / sizeof(double);
  }
  std::vector<double>& rows = kinds_[k].rows;
  held_ -= rows.size();
  rows.insert(rows.end(), row_.data(), row_.data() + width);
  if (rows.size() >= (256 + 4 * width) * width) condense(rows, width);
  held_ += rows.size();
}

void IntegralPacker::stack_kinds() {
  std::vector<double> record;
  for (Index k = 0; k < kinds_.size(); ++k) {
    Component& component = kinds_[k].first;
    std::vector<double>& rows = kinds_[k].rows;
    condense(rows, kinds_[k].width);
    record.assign(signatures_[k].begin(), signatures_[k].end() - 1);
    for (std::size_t at = 0; at < rows.size();) {
      component.weight = std::copysign(rows[at++], component.weight);
      for_each_response(forms_, record, [&](double& x) { x = rows[at++]; });
      GaussianStack& stack = open_stack(false);
      stack.add_component(component);
      stack.add_branch(record);
    }
  }
  signatures_ = {};
  kinds_.clear();
  held_ = 0;
}

GaussianStack& IntegralPacker::open_stack(bool curved) {
  std::optional<GaussianStack>& stack = stacks_[curved ? 1 : 0];
  if (stack && stack->is_full()) close_stack(curved);
  return stack ? *stack : stack.emplace(problem_, forms_);
}

void IntegralPacker::close_stack(bool curved) {
  std::optional<GaussianStack>& stack = stacks_[curved ? 1 : 0];
  if (!stack) return;
  context_.throw_if_stopped();
  stack->plan(context_);
  plan_.work += stack->work();
  plan_.integrals.stacks.push_back(std::move(*stack));
  stack.reset();
}

void IntegralPacker::finish() {
  pack();
  records_ = {};
  stack_kinds();
  close_stack(false);
  close_stack(true);
}

}  // namespace sepset::learning
