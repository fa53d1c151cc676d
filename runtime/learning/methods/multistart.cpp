#include "runtime/learning/methods/multistart.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/learning/likelihood/landscape.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset::learning {
namespace {

constexpr double kFirstRound = 1e9;  // work for all starts together

// Permuted states give the same objective but for rounding, which must not decide between them.
// Returns how many of the first `count` are neither failed nor such repeats.
std::size_t rank(std::vector<Ascent>& ascents, std::vector<std::size_t>& order, std::size_t count) {
  const auto height = [&](std::size_t a) {
    return ascents[a].failure ? -kInfinity : ascents[a].score.objective();
  };
  const std::span<std::size_t> live = std::span(order).first(count);
  std::vector<bool> repeats(ascents.size());
  for (const std::size_t a : live) {
    const double slack = 1e-4 + 1e-7 * std::abs(height(a));
    repeats[a] = height(a) == -kInfinity || std::ranges::any_of(live, [&](std::size_t b) {
                   return b < a && ascents[a].converged && std::abs(height(b) - height(a)) <= slack;
                 });
  }
  std::ranges::sort(live, {},
                    [&](std::size_t a) { return std::tuple(bool{repeats[a]}, -height(a), a); });
  return std::ranges::count_if(live, [&](std::size_t a) { return !repeats[a]; });
}

}  // namespace

std::size_t usual_starts(const Likelihood& likelihood, const Starts& starts) {
  const double work = likelihood.plan().work;
  if (starts.all_given()) return starts.given_rise() != 0 ? 2 : 1;
  if (!starts.has_latent()) {
    if (has_one_peak(likelihood.plan())) return 1;
    // Hidden numbers make few peaks, and their starts take passes of their own.
    if (!likelihood.plan().integrals.empty())
      return static_cast<std::size_t>(std::clamp(kFirstRound / (1000 * work), 1.0, 6.0));
    const double most = std::ranges::count(likelihood.closed(), false) == 0 ? 6 : 120;
    return static_cast<std::size_t>(std::clamp(kFirstRound / (100 * work), 1.0, most));
  }
  constexpr double kSmall = 3e6;
  const double affordable = kFirstRound / (40 * work);
  return static_cast<std::size_t>(std::clamp(affordable, work < kSmall ? 40.0 : 8.0, 120.0));
}

void race(const Likelihood& likelihood, const Starts& starts, FitMethod method,
          std::vector<Ascent>& ascents, Goal goal, const Context& context) {
  constexpr double kRoughly = 1e-8;
  const double each = kFirstRound / (likelihood.plan().work * static_cast<double>(ascents.size()));
  auto passes = static_cast<std::size_t>(std::clamp(each, 10.0, 60.0));
  Context quiet = context;
  quiet.progress = nullptr;
  std::vector<std::size_t> order(ascents.size());
  std::iota(order.begin(), order.end(), 0);
  std::size_t live = ascents.size();
  const auto put_in_order = [&] {
    std::vector<Ascent> sorted;
    sorted.reserve(order.size());
    for (const std::size_t a : order) sorted.push_back(std::move(ascents[a]));
    ascents = std::move(sorted);
  };
  try {
    for (; live > 1; passes *= 2) {
      context.report("trying starts", 1 - std::log(live) / std::log(ascents.size()));
      const Goal round{std::min(passes, goal.passes),
                       goal.tolerance > 0 ? std::max(goal.tolerance, kRoughly) : 0,
                       goal.least_gain};
      parallel_for(context, live, 1, [&](std::size_t k, std::size_t /*end*/) {
        Ascent& ascent = ascents[order[k]];
        if (ascent.values.empty()) ascent.values = starts.make(order[k], likelihood, quiet);
        if (!ascent.converged && !ascent.failure) ascend(likelihood, method, ascent, round, quiet);
      });
      live = std::min(rank(ascents, order, live), (live + 2) / 3);
    }
  } catch (const NoAnswer&) {
    rank(ascents, order, live);
    put_in_order();
    throw;
  }
  put_in_order();
}

}  // namespace sepset::learning
