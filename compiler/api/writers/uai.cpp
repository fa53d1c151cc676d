#include <fmt/core.h>

#include <numbers>

#include "compiler/api/writers/pieces.hpp"

namespace sepset {
namespace {

using Kind = Query::Kind;

std::vector<Target> every_variable(const Model& model) {
  std::vector<Target> targets;
  for (std::size_t i = 0; i < model.variables.size(); ++i) {
    if (model.variables[i].domain.finite()) targets.push_back({i});
  }
  return targets;
}

}  // namespace

void fit_to_uai(const Model& model, Query& query) {
  if (query.kind == Kind::map && query.count > 1) {
    throw InputError(error_at(
        query.span, fmt::format("the UAI result formats cannot hold query '{}'", query.name),
        "they hold one state of a map, so leave out 'count'"));
  }
  if (query.kind == Kind::log_z || (query.kind == Kind::map && !query.targets.empty())) return;
  if ((query.kind != Kind::marginals && query.kind != Kind::map) || !query.targets.empty()) {
    throw InputError(error_at(
        query.span, fmt::format("the UAI result formats cannot hold query '{}'", query.name),
        "they hold log_z(), map(...), and marginals() without targets"));
  }
  query.targets = every_variable(model);
}

std::string answer_uai(const Model& model, const Answer& answer) {
  if (answer.kind == Kind::log_z) {
    return fmt::format("PR\n{}\n", format_number(answer.value / std::numbers::ln10));
  }
  if (answer.kind == Kind::map && !answer.numbers.empty()) {
    throw InputError(
        fmt::format("the UAI result formats cannot hold the numbers of query '{}'", answer.name));
  }
  if (answer.kind != Kind::map &&
      (answer.kind != Kind::marginals || answer.targets != every_variable(model))) {
    throw InputError(fmt::format("query '{}' was not fitted to the UAI formats", answer.name));
  }
  // MAP has every variable's state in order; MMAP pairs a variable's number with its state.
  const bool marginal_map = answer.kind == Kind::map && answer.targets != every_variable(model);
  std::size_t count = 0;
  std::string numbers;
  for (const TargetResult& result : results_by_target(model, answer)) {
    count += result.range.count;
    for (VarId i = 0; i < result.states.size(); ++i) {
      if (marginal_map) numbers += fmt::format(" {}", result.range.first + i);
      numbers += fmt::format(" {}", result.states[i]);
    }
    for (VarId i = 0; answer.kind == Kind::marginals && i < result.range.count; ++i) {
      numbers += fmt::format(" {}", result.domain->size());
      for (const double p : result.distribution(i)) numbers.append(" ").append(format_number(p));
    }
  }
  const char* heading = marginal_map ? "MMAP" : answer.kind == Kind::map ? "MAP" : "MAR";
  return fmt::format("{}\n{}{}\n", heading, count, numbers);
}

}  // namespace sepset
