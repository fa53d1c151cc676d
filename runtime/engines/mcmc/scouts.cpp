#include "runtime/engines/mcmc/scouts.hpp"

#include <algorithm>

#include "runtime/engines/mcmc/starts.hpp"

namespace sepset::continuous {
namespace {

constexpr std::size_t kScoutBurnIn = 40;
constexpr std::size_t kScoutStride = 2;
constexpr std::size_t kScoutSweeps = kScoutBurnIn + kScoutStride * kTrailLength;

// Empty if the chain is lost: so far out, a formula may well have no value.
Trail trail_from(const Density& density, const Updates& prototypes, Chain chain) {
  // The numbers first settle to the labels, which would else all take their widest states.
  constexpr std::size_t kHeld = 12;
  const Updates updates = copies_of(prototypes);
  Trail trail;
  chain.burn_in = kScoutBurnIn;
  try {
    for (; chain.sweep < kScoutSweeps; ++chain.sweep) {
      for (const auto& update : updates) {
        if (chain.sweep >= kHeld || density.array_of(update->variables[0]).support > Support::count)
          update->apply(chain);
      }
      if (chain.sweep >= kScoutBurnIn && chain.sweep % kScoutStride == 0)
        trail.push_back(chain.point);
    }
  } catch (const NoAnswer&) {
    return {};
  }
  return trail;
}

}  // namespace

std::optional<Buffer<double>> find_missed_mode(const Job& job, const Planner& planner,
                                               const Run& run, double work) {
  constexpr double kFewestScouts = 4;
  constexpr double kMostScouts = 64;
  constexpr std::size_t kHomeScouts = 2;
  constexpr double kNegligible = 5;  // ln of a ratio of masses
  constexpr std::uint64_t kScoutStream = ~std::uint64_t{2};
  const std::vector<Trail> trails = run.trails();
  if (job.unknowns.numbers.empty() || trails[0].size() < kTrailLength) return std::nullopt;
  const Updates updates = planner.updates({Plan::Kind::slices});
  double each = 0;
  for (const auto& update : updates) each += update->work * kScoutSweeps;
  const double count = std::min(work / each, kMostScouts);
  if (count < kFewestScouts) return std::nullopt;

  Surveyor surveyor(job.density, job.unknowns, job.context);
  std::vector<Basin> known;
  known.reserve(trails.size());
  for (const Trail& trail : trails) known.push_back(surveyor.basin_of(trail));
  const Random random = Random(job.context.seed).keyed(kScoutStream);
  std::uint64_t key = 0;
  // A short chain sees too little of a long ridge, so it is compared with others like it.
  double bar = -kInfinity;
  for (std::size_t k = 0; k < kHomeScouts; ++k) {
    const Buffer<double>& home = trails[k % trails.size()][kTrailLength - 1 - k];
    const Trail trail = trail_from(job.density, updates, {home, random.keyed(key++)});
    if (!trail.empty()) bar = std::max(bar, surveyor.basin_of(trail).free_energy + kNegligible);
  }
  std::optional<Buffer<double>> found;
  for (Buffer<double>& start :
       far_starts(job.density, job.unknowns, static_cast<std::size_t>(count), job.context)) {
    job.context.throw_if_stopped();
    Trail trail = trail_from(job.density, updates, {std::move(start), random.keyed(key++)});
    if (trail.empty()) continue;
    const Basin basin = surveyor.basin_of(trail);
    if (basin.free_energy < bar &&
        std::ranges::all_of(known, [&](const Basin& own) { return basin.is_apart_from(own); })) {
      bar = basin.free_energy;
      found = std::move(trail.back());
    }
  }
  return found;
}

}  // namespace sepset::continuous
