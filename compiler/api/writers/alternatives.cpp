// A map's best states, for people.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compiler/api/writers/pieces.hpp"
#include "compiler/diagnostics/phrases.hpp"

namespace sepset {
namespace {

constexpr std::size_t kAlternativesShown = 24;

// "z[3] = calm and z[4] = calm"
std::string changes_text(const Model& model, std::span<const TargetResult> best,
                         std::span<const TargetResult> other) {
  std::vector<std::pair<const TargetResult*, std::size_t>> changes;
  for (std::size_t t = 0; t < best.size(); ++t) {
    for (std::size_t i = 0; i < best[t].states.size(); ++i) {
      if (other[t].states[i] != best[t].states[i]) changes.emplace_back(&other[t], i);
    }
  }
  return list_some(changes.size(), [&](std::size_t c) {
    const auto& [result, i] = changes[c];
    return result->name_of(model, i) + " = " + result->domain->text(result->states[i]);
  });
}

}  // namespace

std::string alternatives_text(const Model& model, const Answer& answer) {
  if (answer.energies.empty()) return {};
  if (answer.count == 1) {
    return answer.summary.exact ? "  no other state is possible\n" : "  no other state was found\n";
  }
  const std::vector<TargetResult> best = results_by_target(model, answer);
  const std::size_t shown = std::min(answer.count, kAlternativesShown + 1);
  TextTable table("rrrl");
  table.add({"rank", "energy", "odds", "differs in"});
  for (std::size_t rank = 1; rank < shown; ++rank) {
    table.add({std::to_string(rank + 1), fmt::format("{:.10g}", answer.energies[rank]),
               fmt::format("{:.4g}", std::exp(answer.value - answer.energies[rank])),
               changes_text(model, best, results_by_target(model, answer, rank))});
  }
  const std::size_t rest = answer.count - shown;
  return table.str() + (rest == 0 ? "" : "  " + rest_text(rest, "state") + "\n");
}

}  // namespace sepset
