
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "compiler/api/answering.hpp"
#include "compiler/api/regression/stored_answer.hpp"

namespace sepset {
namespace {

using Json = nlohmann::json;

// Weights whose ratio is this near to 1 are equal.
constexpr double kTie = 1e-9;
// In tolerances: how much better the new state of an element may be, and still be a close call.
constexpr double kCloseCall = 100;

std::optional<State> read_state(const Json& value, const Domain& domain) {
  if (domain.grid() != nullptr) return domain.find_text(value.dump());
  if (!value.is_primitive() || value.is_string() != (domain.kind() == Domain::Kind::named) ||
      value.is_boolean() != (domain.kind() == Domain::Kind::boolean)) {
    return std::nullopt;
  }
  return domain.find_text(value.is_string() ? value.get<std::string>() : value.dump());
}

// Each appends to `states`, and returns false at anything that does not fit.

bool read_nested(const Json& value, std::span<const Axis> axes, const Domain& domain,
                 std::vector<State>& states) {
  if (axes.empty()) {
    const std::optional<State> state = read_state(value, domain);
    if (state) states.push_back(*state);
    return state.has_value();
  }
  const Axis& axis = axes.front();
  if (!value.is_structured() || value.size() != axis.size) return false;
  for (std::size_t i = 0; i < axis.size; ++i) {
    const auto member = value.is_array() ? value.begin() + static_cast<std::ptrdiff_t>(i)
                        : axis.labels    ? value.find(axis.labels->text(static_cast<State>(i)))
                                         : value.end();
    if (member == value.end() || !read_nested(*member, axes.subspan(1), domain, states))
      return false;
  }
  return true;
}

bool read_runs(const Json& runs, const TargetResult& result, std::vector<State>& states) {
  if (!runs.is_array() || runs.size() % 2 != 0) return false;
  for (std::size_t i = 0; i < runs.size(); i += 2) {
    if (!runs[i].is_number_unsigned() || !runs[i + 1].is_number_unsigned()) return false;
    const auto state = runs[i].get<std::size_t>();
    const auto length = runs[i + 1].get<std::size_t>();
    if (std::cmp_greater_equal(state, result.domain->size()) ||
        length > result.states.size() - states.size()) {
      return false;
    }
    states.insert(states.end(), length, static_cast<State>(state));
  }
  return states.size() == result.states.size();
}

// The energy of the map with these targets fixed, and the non-targets summed out as before.
double energy_of(const Program& program, Query query, std::span<const TargetResult> fixed) {
  const Model& model = program.model();
  Evidence evidence = evidence_for(program.evidence(), query);
  query.evidence = {};
  Evidence settled;  // where a condition had left several states
  for (const TargetResult& result : fixed) {
    for (VarId i = 0; i < result.range.count; ++i) {
      const VarId v = result.range.first + i;
      const auto weights = evidence.likelihoods().find(v);
      const bool open = weights != evidence.likelihoods().end();
      if (open && weights->second[result.states[i]] == 0) return kInfinity;
      if (!(open ? settled : evidence).observe(model.variable_of(v), v, result.states[i]))
        return kInfinity;
    }
  }
  evidence.overlay(settled);
  try {
    Stats unused;
    const Answer answer = answer_query(model, evidence, query, program.context(), unused);
    if (answer.summary.stopped) program.context().throw_if_stopped();
    return answer.value;
  } catch (const NoAnswer& error) {
    using Reason = NoAnswer::Reason;
    if (error.reason() != Reason::impossible && error.reason() != Reason::none_found) throw;
    return kInfinity;
  }
}

// The usual bound on a sum's rounding: one unit in the last place for each term.
double rounding(const Model& model, double energy) {
  double terms = 4;
  for (const Term& term : model.terms) terms += static_cast<double>(term.count);
  return kTie + terms * std::numeric_limits<double>::epsilon() * std::abs(energy);
}

}  // namespace

std::optional<std::string> check_stored_map(const Program& program, const Query& query,
                                            const Answer& answer, const Json& stored,
                                            double tolerance, std::size_t rank) {
  const std::vector<TargetResult> results = results_by_target(program.model(), answer, rank);
  std::vector<std::vector<State>> states(results.size());
  std::vector<TargetResult> before;
  std::vector<TargetResult> now;
  double moved = 0;
  for (std::size_t t = 0; t < results.size(); ++t) {
    const TargetResult& result = results[t];
    if (!stored.contains(result.name)) continue;
    const Json* digest = find_digest(stored[result.name]);
    if (digest != nullptr && !digest->contains("runs")) continue;
    if (digest != nullptr
            ? !read_runs((*digest)["runs"], result, states[t])
            : !read_nested(stored[result.name], result.axes, *result.domain, states[t])) {
      return fmt::format("the stored assignment does not fit '{}'", result.name);
    }
    for (std::size_t i = 0; i < states[t].size(); ++i) {
      if (states[t][i] != result.states[i]) ++moved;
    }
    now.push_back(result);
    before.emplace_back(result).states = states[t];
  }
  if (moved == 0) return std::nullopt;

  Query rest = query;
  rest.targets = answer.targets;
  rest.count = 1;
  if (before.size() == results.size()) rest.engine = AutoOptions{};  // only the sum is left
  // Both by the same route, so that they round alike.
  const double energy = energy_of(program, rest, before);
  if (std::isinf(energy)) return "the stored assignment is now impossible";
  const double best = energy_of(program, rest, now);
  // Not the energy's size, which any constant in the model changes.
  const double scale = std::min<double>(program.model().variable_count(), kCloseCall * moved);
  if (energy - best <= rounding(program.model(), best) + tolerance * scale) return std::nullopt;
  return fmt::format("the stored assignment is no longer {}: its energy is {}, against {}",
                     rank == 0 ? "a best one" : "of this rank", format_number(energy),
                     format_number(best));
}

}  // namespace sepset
