#include "compiler/model/evidence.hpp"

#include <algorithm>

#include "compiler/model/model.hpp"

namespace sepset {
namespace {

bool is_observed(double value) { return !std::isnan(value); }

VarRanges merge_ranges(VarRanges ranges) {
  std::ranges::sort(ranges, [](VarRange a, VarRange b) { return a.first < b.first; });
  VarRanges merged;
  for (const VarRange range : ranges) {
    if (merged.empty() || merged.back().end() < range.first) {
      merged.push_back(range);
    } else {
      merged.back().count = std::max(merged.back().end(), range.end()) - merged.back().first;
    }
  }
  return merged;
}

void set_flag(std::vector<bool>& flags, VarRange range, VarId v) {
  flags.resize(range.count);
  flags[v - range.first] = true;
}

template <class Visit>
void for_each_set(const std::map<VarId, std::vector<bool>>& arrays, Visit visit) {
  for (const auto& [first, flags] : arrays) {
    for (VarId i = 0; i < flags.size(); ++i) {
      if (flags[i]) visit(first + i);
    }
  }
}

}  // namespace

Buffer<double>& Evidence::writable(VarRange range) {
  std::shared_ptr<Buffer<double>>& values = values_[range.first];
  if (!values) {
    values = std::make_shared<Buffer<double>>(range.count, kUnobserved);
  } else if (values.use_count() > 1) {
    values = std::make_shared<Buffer<double>>(*values);
  }
  return *values;
}

bool Evidence::is_set(const Flags& flags, VarId v) {
  const auto after = flags.upper_bound(v);
  if (after == flags.begin()) return false;
  const auto& [first, own] = *std::prev(after);
  return v - first < own.size() && own[v - first];
}

bool Evidence::observe(const Variable& variable, VarId v, double value) {
  if (is_set(withdrawn_, v) || likelihoods_.contains(v)) return false;
  double& held = writable(variable.range)[v - variable.range.first];
  if (is_observed(held) && held != value) return false;
  held = value;
  return true;
}

bool Evidence::withdraw(const Variable& variable, VarId v) {
  if (is_intervened(v)) return true;  // as in `y = _, do(y[0] = 1)`
  if (is_observed(value(variable, v)) || likelihoods_.contains(v)) return false;
  set_flag(withdrawn_[variable.range.first], variable.range, v);
  return true;
}

bool Evidence::intervene(const Variable& variable, VarId v, double value) {
  if (!observe(variable, v, value)) return false;
  set_flag(intervened_[variable.range.first], variable.range, v);
  return true;
}

void Evidence::require(Condition condition) {
  if (std::ranges::count(conditions_, condition) == 0) conditions_.push_back(std::move(condition));
}

bool Evidence::set_likelihood(const Variable& variable, VarId v, std::vector<double> weights) {
  if (is_observed(value(variable, v)) || is_set(withdrawn_, v)) return false;
  const auto old = likelihoods_.find(v);
  if (old != likelihoods_.end()) return old->second == weights;
  likelihoods_.emplace(v, std::move(weights));
  return true;
}

std::vector<VarId> Evidence::observe_all(const Variable& variable, Buffer<double> values) {
  const VarRange range = variable.range;
  if (std::ranges::none_of(values, is_observed)) return {};
  if (likelihoods_.empty() && !values_.contains(range.first) && !withdrawn_.contains(range.first)) {
    values_[range.first] = std::make_shared<Buffer<double>>(std::move(values));
    return {};
  }
  std::vector<VarId> conflicts;
  for (VarId v = range.first; v < range.end(); ++v) {
    const double value = values[v - range.first];
    if (is_observed(value) && !observe(variable, v, value)) conflicts.push_back(v);
  }
  return conflicts;
}

void Evidence::forget(VarId v) {
  likelihoods_.erase(v);
  auto held = values_.upper_bound(v);
  if (held == values_.begin()) return;
  --held;
  const VarRange range{held->first, static_cast<VarId>(held->second->size())};
  if (range.contains(v)) writable(range)[v - range.first] = kUnobserved;
}

void Evidence::drop_empty_arrays() {
  std::erase_if(values_,
                [](const auto& entry) { return std::ranges::none_of(*entry.second, is_observed); });
  std::erase_if(intervened_,
                [](const auto& entry) { return std::ranges::count(entry.second, true) == 0; });
}

void Evidence::overlay(const Evidence& upper) {
  if (!intervened_.empty() || !wordings_.empty()) {
    for_each_variable(upper.mentioned(), [&](VarId v) {
      wordings_.erase(v);
      if (!is_intervened(v)) return;
      auto& [first, flags] = *std::prev(intervened_.upper_bound(v));
      flags[v - first] = false;
    });
  }
  wordings_.insert(upper.wordings_.begin(), upper.wordings_.end());
  for (const auto& [first, flags] : upper.intervened_) {
    std::vector<bool>& own = intervened_[first];
    own.resize(flags.size());
    for (VarId i = 0; i < flags.size(); ++i) own[i] = own[i] || flags[i];
  }
  std::erase_if(conditions_, [&](const Condition& condition) {
    const std::vector<IndexColumn>& scope = condition.term->scope;
    return !scope.empty() && std::ranges::all_of(scope, [&](const IndexColumn& column) {
      return is_set(upper.withdrawn_, column[0]);
    });
  });
  for (const Condition& condition : upper.conditions_) require(condition);

  for_each_set(upper.withdrawn_, [&](VarId v) { forget(v); });
  for (const auto& [v, weights] : upper.likelihoods_) {
    forget(v);
    likelihoods_[v] = weights;
  }
  for (const auto& [first, values] : upper.values_) {
    if (values_.try_emplace(first, values).second && likelihoods_.empty()) continue;
    Buffer<double>& own = writable({first, static_cast<VarId>(values->size())});
    for (VarId i = 0; i < own.size(); ++i) {
      if (!is_observed((*values)[i])) continue;
      own[i] = (*values)[i];
      likelihoods_.erase(first + i);
    }
  }
  withdrawn_.clear();
  drop_empty_arrays();
}

VarRanges Evidence::intervened() const {
  VarRanges ranges;
  for_each_set(intervened_, [&](VarId v) { append_variable(ranges, v); });
  return ranges;
}

Evidence Evidence::without_interventions() const {
  Evidence rest = *this;
  for_each_set(intervened_, [&](VarId v) { rest.forget(v); });
  rest.intervened_.clear();
  rest.drop_empty_arrays();
  return rest;
}

std::span<const double> Evidence::values(const Variable& variable) const {
  const auto held = values_.find(variable.range.first);
  // An empty array has the same first variable as the declaration after it.
  if (held == values_.end() || variable.range.count == 0) return {};
  return *held->second;
}

double Evidence::value(const Variable& variable, VarId v) const {
  const std::span<const double> held = values(variable);
  return held.empty() ? kUnobserved : held[v - variable.range.first];
}

bool Evidence::wholly_observed(const Variable& variable) const {
  const std::span<const double> held = values(variable);
  return !held.empty() && std::ranges::all_of(held, is_observed);
}

VarRanges Evidence::observed() const {
  VarRanges ranges;
  for (const auto& [first, values] : values_) {
    for (VarId i = 0; i < values->size(); ++i) {
      if (is_observed((*values)[i])) append_variable(ranges, first + i);
    }
  }
  return ranges;
}

VarRanges Evidence::mentioned() const {
  VarRanges ranges = observed();
  for_each_set(withdrawn_, [&](VarId v) { append_variable(ranges, v); });
  for (const auto& entry : likelihoods_) append_variable(ranges, entry.first);
  return merge_ranges(std::move(ranges));
}

bool Evidence::mentions(const Variable& variable, VarId v) const {
  return is_observed(value(variable, v)) || is_set(withdrawn_, v) || likelihoods_.contains(v);
}

bool Evidence::operator==(const Evidence& other) const {
  const auto same_value = [](double a, double b) {
    return a == b || (!is_observed(a) && !is_observed(b));
  };
  const auto same_array = [&](const auto& a, const auto& b) {
    return a.first == b.first &&
           (a.second == b.second || std::ranges::equal(*a.second, *b.second, same_value));
  };
  return withdrawn_ == other.withdrawn_ && likelihoods_ == other.likelihoods_ &&
         intervened_ == other.intervened_ && conditions_ == other.conditions_ &&
         std::ranges::equal(values_, other.values_, same_array);
}

}  // namespace sepset
