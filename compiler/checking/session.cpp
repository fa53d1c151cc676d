#include "compiler/checking/session.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/limits.hpp"
#include "runtime/support/units.hpp"

namespace sepset::semantics {

std::shared_ptr<const Declared> declared_from(const Variable& variable, std::size_t position) {
  Declared declared{position, variable.name, std::make_shared<const Domain>(variable.domain)};
  for (const Axis& axis : variable.axes) {
    declared.shape.push_back(axis.size);
    declared.labels.push_back(axis.labels ? std::make_shared<const Domain>(*axis.labels) : nullptr);
  }
  return std::make_shared<const Declared>(std::move(declared));
}

const Global* Session::find(std::string_view name) const {
  if (environment_ == nullptr) return nullptr;
  const auto found = environment_->globals.find(name);
  return found == environment_->globals.end() ? nullptr : &found->second;
}

std::optional<Value> Session::lookup(const std::string& name, Span span) {
  Value value;
  if (environment_ != nullptr) {
    const Global* global = find(name);
    if (global == nullptr || global->function() != nullptr) return std::nullopt;
    if (global->status < Global::Status::done) resolve(name, span);
    if (global->status == Global::Status::failed) throw AlreadyReported();
    value = global->value;
    value.name = &global->name->text;
  } else {
    const std::optional<std::size_t> position = model_.find(name);
    if (!position) return std::nullopt;
    std::shared_ptr<const Declared>& declared = foreign_[*position];
    if (!declared) declared = declared_from(model_.variables[*position], *position);
    value.content = Variables{declared};
    value.name = &declared->name;
  }
  if (!value.is<Bare>()) value.span = span;
  return value;
}

std::vector<std::string> Session::names() const {
  std::vector<std::string> all;
  if (environment_ != nullptr) {
    for (const auto& entry : environment_->globals) all.emplace_back(entry.first);
    std::sort(all.begin(), all.end());
  } else {
    for (const Variable& variable : model_.variables) all.push_back(variable.name);
  }
  return all;
}

void Session::check_budget(Span span) {
  context_.throw_if_stopped();
  next_check_ = std::min(steps_ + (1U << 16), limits::kGroundingSteps);
  if (steps_ >= limits::kGroundingSteps) throw InputError(too_many_steps(span));
  if (dropped_ == nullptr || steps_ <= patience_) return;
  *dropped_ = true;
  throw AlreadyReported();
}

Diagnostic too_many_steps(Span span) {
  return error_at(
      span,
      fmt::format("writing out the model's functions, lists and sums is past the limit of {} steps",
                  format_count(limits::kGroundingSteps)),
      "plates, and arithmetic on whole arrays, are not written out");
}

Session::Nested::Nested(Session& session, Span span) : session_(session) {
  constexpr std::size_t kDeepest = 4 * limits::kNesting;
  session.charge(1, span);
  if (session.depth_ >= kDeepest) {
    throw InputError(error_at(
        span, fmt::format("with its functions and constants written out, this is nested past the "
                          "limit of {} levels",
                          kDeepest)));
  }
  ++session.depth_;
}

std::shared_ptr<const void> Session::cached(const std::shared_ptr<const void>& first,
                                            const std::shared_ptr<const void>& second, int purpose,
                                            FunctionRef<std::shared_ptr<const void>()> make) {
  std::shared_ptr<const void>& held = cache_[{first, second, purpose}];
  if (!held) held = make();
  return held;
}

}  // namespace sepset::semantics
