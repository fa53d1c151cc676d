#include "compiler/estimation/findings.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/dispatch/combine.hpp"

namespace sepset {
namespace {

constexpr double kAgreeing = 5;  // standard errors

bool improves_on(const Estimates& drawn, const Estimates& read, std::size_t stride) {
  if (drawn.summary.unsettled()) return false;
  for (std::size_t i = 0; i < read.errors.size(); ++i) {
    const double gap = std::abs(drawn.numbers[i * stride] - read.numbers[i * stride]);
    if (gap > kAgreeing * std::hypot(drawn.errors[i], read.errors[i])) return false;
    if (drawn.errors[i] > read.errors[i] && !read.summary.unsettled()) return false;
  }
  return true;
}

// A mean that is far from the summary's own shows that its spread is wrong too.
void take_means(const Estimates& means, Estimates& summary) {
  constexpr double kFar = 0.25;  // standard deviations
  if (!means.summary.exact && (means.errors.empty() || means.summary.unsettled())) return;
  for (std::size_t i = 0; i < means.numbers.size(); ++i) {
    double* const own = &summary.numbers[i * kSummarySize];
    const double error = means.errors.empty() ? 0 : means.errors[i];
    const bool far = std::abs(means.numbers[i] - own[0]) >
                     kAgreeing * error + kFar * own[1] + 1e-12 * std::abs(own[0]);
    if (far) summary.summary.converged = false;
    if (!far && !summary.errors.empty() && error >= summary.errors[i]) continue;
    own[0] = means.numbers[i];
    if (error > 0 && !summary.errors.empty()) summary.errors[i] = error;
  }
}

}  // namespace

const Estimates* Findings::of(const Quantity* quantity) const {
  const auto found = found_.find(quantity);
  return found == found_.end() ? nullptr : &found->second;
}

std::vector<Estimates> Findings::split(Quantities group, const Estimates& found) const {
  std::vector<Estimates> each;
  std::size_t first = 0;
  for (const Quantity* quantity : group) {
    const std::size_t end = first + quantity->size();
    Estimates& own = each.emplace_back(Estimates{found.summary});
    own.numbers.assign(found.numbers.begin() + first * stride_,
                       found.numbers.begin() + end * stride_);
    if (!found.errors.empty())
      own.errors.assign(found.errors.begin() + first, found.errors.begin() + end);
    first = end;
  }
  return each;
}

void Findings::keep(Quantities group, const Estimates& found) {
  clique_entries_ += found.summary.clique_entries.value_or(0);
  std::vector<Estimates> each = split(group, found);
  for (std::size_t k = 0; k < group.size(); ++k) found_[group[k]] = std::move(each[k]);
}

void Findings::keep_if_better(Quantities group, const Estimates& drawn) {
  std::vector<Estimates> each = split(group, drawn);
  for (std::size_t k = 0; k < group.size(); ++k) {
    Estimates& read = found_.at(group[k]);
    if (improves_on(each[k], read, stride_)) read = std::move(each[k]);
  }
}

void Findings::adopt_means(const Findings& means, Quantities own, Quantities theirs) {
  for (std::size_t k = 0; k < own.size(); ++k) {
    if (const Estimates* found = means.of(theirs[k])) take_means(*found, found_.at(own[k]));
  }
}

// An error of 0 would claim too much of an approximation that states none.
Estimates Findings::gathered(Quantities all) const {
  Estimates whole{found_.at(all[0]).summary};
  bool has_errors = true;
  for (const Quantity* quantity : all) {
    const Estimates& own = found_.at(quantity);
    whole.summary = combine_summaries(whole.summary, own.summary);
    whole.numbers.insert(whole.numbers.end(), own.numbers.begin(), own.numbers.end());
    whole.errors.insert(whole.errors.end(), own.errors.begin(), own.errors.end());
    whole.errors.resize(whole.numbers.size() / stride_, 0.0);
    has_errors = has_errors && (own.summary.exact || own.errors.size() == quantity->size());
  }
  if (whole.summary.clique_entries) whole.summary.clique_entries = clique_entries_;
  if (whole.summary.exact || !has_errors) whole.errors = {};
  return whole;
}

}  // namespace sepset
