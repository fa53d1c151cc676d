#pragma once

#include <algorithm>
#include <optional>

#include "runtime/pairwise/model.hpp"
#include "runtime/support/no_answer.hpp"

// What `auto` may spend on a map. The unit of work is about a nanosecond of one core, so that the
// answer does not depend on the clock.
namespace sepset::pairwise {

inline constexpr double kSmallWork = 3e7;  // too little to be worth saving
// A few seconds each: what a user who has chosen no engine will wait for.
inline constexpr double kMostMessageWork = 3e9;
inline constexpr double kMostAnnealingWork = 2e9;
inline constexpr double kWorkPerVisit = 20;  // of a variable or factor, apart from its entries
inline constexpr double kWorkPerLookup = 4;  // finding a factor's entries for one variable
inline constexpr double kWorkPerCutNode = 200;

// Where the work above would allow a small model far more, so that it is still answered at once.
inline constexpr std::size_t kMostCycles = 20;
inline constexpr std::size_t kMostSweeps = 5000;
inline constexpr std::size_t kMostBpIterations = 200;
inline constexpr std::size_t kBriefCycles = 2;  // of moves; the first ones make most of the gain

// Gaps between energy and bound, as parts of Scale::excess.
inline constexpr double kCloseGap = 1e-3;  // counts as converged
inline constexpr double kWideGap = 2e-2;   // the relaxation misleads, so other engines get a turn

// What the engines before `search` may spend.
struct Allowance {
  double effort;
  bool search_leads;  // the model is small enough for it to do most of the job

  [[nodiscard]] double messages() const {
    return effort * kMostMessageWork / (search_leads ? 3 : 1);
  }
  [[nodiscard]] double annealing() const { return effort * kMostAnnealingWork; }
};

inline std::size_t affordable(double work, double each, std::size_t least, std::size_t most) {
  return static_cast<std::size_t>(std::clamp<double>(work / std::max(each, 1.0), least, most));
}

// The entries that a sweep of single-variable updates reads.
inline double sweep_work(const FactorGraph& graph) {
  double work = kWorkPerVisit * graph.variable_count();
  for (const FactorGroup& group : graph.groups) {
    for (const State states : group.shape)
      work += static_cast<double>(group.count) * (states + kWorkPerLookup);
  }
  return work;
}

inline double cycle_work(const Model& model) {
  return kWorkPerCutNode * node_count(model) * most_labels(model);
}

// No value if the engine finds no allowed state or has no room, since another one may do better.
template <class Work>
std::optional<std::invoke_result_t<Work>> attempt(const Work& engine) {
  try {
    return engine();
  } catch (const NoAnswer& error) {
    if (error.reason() == NoAnswer::Reason::impossible) throw;
    return std::nullopt;
  }
}

}  // namespace sepset::pairwise
