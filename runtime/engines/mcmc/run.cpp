#include "runtime/engines/mcmc/run.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/distributions/laws.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset::continuous {
namespace {

// Marks the children of distributions whose shapes are hidden. A small shape puts them nearer to an
// end than a double can tell, and its own update depends on how near.
void mark_children_of_shapes(const Density& density, std::vector<bool>& marks) {
  const auto is_hidden = [](Scalar x) { return (x.depends() & ~formula::kInstance) != 0; };
  const auto has_hidden_shape = [&](const Terms::Named& named) {
    return named.law == &distributions::kGamma ? is_hidden(named.parameters[0])
                                               : std::ranges::any_of(named.parameters, is_hidden);
  };
  for (const Terms& terms : density.terms) {
    if (terms.children == terms.scope.size()) continue;
    if (terms.laws.size() == 1 && !has_hidden_shape(terms.laws[0])) continue;
    for (const IndexColumn& child : std::span(terms.scope).last(terms.children)) {
      for (std::size_t i = 0; i < terms.count; ++i) marks[child[i]] = true;
    }
  }
}

}  // namespace

Updates copies_of(const Updates& updates) {
  Updates copies;
  for (const auto& update : updates) copies.push_back(update->clone());
  return copies;
}

Run::Run(const Job& job, const Updates& updates, std::span<const Buffer<double>> starts,
         std::uint64_t key)
    : job_(job),
      log_(job.density, job.request, starts.size(), job.context),
      monitor_(job.density, job.unknowns, starts.size(), job.context),
      expected_work_(job.predictor.work() + 20) {
  std::vector<bool> marks(job.density.variable_count());
  // NUTS by itself keeps the logarithms from sweep to sweep.
  if (updates.size() > 1) mark_children_of_shapes(job.density, marks);
  for (const auto& update : updates) {
    expected_work_ += update->work;
    if (!update->method.starts_with("slice")) continue;
    for (const VarId v : update->variables) marks[v] = true;
  }
  for (const VarId v : job.unknowns.numbers) {
    const Support support = marks[v] ? job.density.array_of(v).support : Support::real;
    if (support >= Support::positive)
      delicate_.emplace_back(v, support == Support::probability ? 1 - 1e-14 : kInfinity);
  }
  for (const Buffer<double>& start : starts) {
    const Random random = Random(job.context.seed).keyed(key).keyed(walkers_.size());
    walkers_.push_back({{start, random}, copies_of(updates), job.predictor});
  }
}

void Run::keep(std::size_t c) {
  Walker& walker = walkers_[c];
  double* const point = walker.chain.point.data();
  walker.predictor.complete(point, walker.chain.random);
  log_.record(c, point);
  monitor_.record(c, point);
  walker.chain.work += walker.predictor.work() + 20;
  ++walker.kept;
  const auto is_rounded = [point](std::pair<VarId, double> own) {
    return point[own.first] < 1e-280 || point[own.first] > own.second;
  };
  walker.rounded += std::ranges::any_of(delicate_, is_rounded) ? 1 : 0;
}

// In slices, so that the chains are about equally long whenever they are stopped.
void Run::advance(std::size_t sweeps, bool keeps) {
  constexpr double kSlice = 3e7;
  constexpr std::size_t kFirstSlice = 50;  // after which the work of a sweep is known
  constexpr double kBetweenLooks = 1e6;
  constexpr double kWorthThreads = 3e5;
  const Context& context = job_.context;
  for (std::size_t done = 0; done < sweeps && !stopped_ && !given_up();) {
    const double each =
        std::max(expected_work_,
                 work() / static_cast<double>(walkers_.size() * (walkers_[0].chain.sweep + 1)));
    const auto slice = std::min({sweeps - done, 1 + static_cast<std::size_t>(kSlice / each),
                                 kFirstSlice + 2 * walkers_[0].chain.sweep});
    const std::size_t grain =
        static_cast<double>(slice) * each < kWorthThreads ? walkers_.size() : 1;
    parallel_for(context, walkers_.size(), grain, [&](std::size_t begin, std::size_t end) {
      for (std::size_t c = begin; c < end; ++c) {
        Chain& chain = walkers_[c].chain;
        double looked = chain.work;
        for (std::size_t i = 0; i < slice; ++i, ++chain.sweep) {
          if (chain.work > looked + kBetweenLooks && context.should_stop()) break;
          if (chain.work > looked + kBetweenLooks) looked = chain.work;
          for (const auto& update : walkers_[c].updates) update->apply(chain);
          if (keeps) keep(c);
          walkers_[c].mark_trail();
        }
      }
    });
    done += slice;
    stopped_ = context.should_stop();
    context.report(keeps ? "sampling" : "warming up",
                   static_cast<double>(done) / static_cast<double>(sweeps));
  }
  length_ = std::ranges::min_element(walkers_, {}, &Walker::kept)->kept;
}

void Run::begin_trails(std::size_t sweeps) {
  constexpr VarId kMostVariables = 10'000;
  if (job_.density.variable_count() > kMostVariables) return;
  for (Walker& walker : walkers_) {
    walker.trail.clear();
    walker.trail_stride = std::max<std::size_t>(sweeps / kTrailLength, 1);
    walker.next_mark = walker.chain.sweep;
  }
}

// A trail is thinned as it grows, so that it spans the whole run.
void Run::Walker::mark_trail() {
  if (trail_stride == 0 || chain.sweep < next_mark) return;
  if (trail.size() == 2 * kTrailLength) {
    for (std::size_t i = 1; i < kTrailLength; ++i) trail[i].swap(trail[2 * i]);
    trail.resize(kTrailLength);
    trail_stride *= 2;
  }
  trail.push_back(chain.point);
  next_mark = chain.sweep + trail_stride;
}

// A chain may be caught in a mode that has no mass to speak of: one whose energy is far higher than
// another's, and whose volume does not make up for that. It goes on from the best chain.
void Run::rescue_strays() {
  constexpr double kGap = 30;
  constexpr double kGapPerNumber = 5;
  const Density& density = job_.density;
  Surveyor surveyor(density, job_.unknowns, job_.context);
  double gap = kGap + kGapPerNumber * static_cast<double>(job_.unknowns.numbers.size());
  for (const VarId v : job_.unknowns.discrete) {
    if (std::ranges::binary_search(surveyor.summed(), v)) continue;
    const Array& array = density.array_of(v);
    gap += array.support == Support::finite ? std::log(array.size) : kGapPerNumber;
  }
  std::vector<Basin> basins;
  for (const Walker& walker : walkers_) {
    basins.push_back(surveyor.basin_of(walker.trail.empty() ? std::span(&walker.chain.point, 1)
                                                            : std::span(walker.trail)));
    if (!std::isfinite(basins.back().energy)) return;
  }
  const std::size_t best = std::ranges::min_element(basins, {}, &Basin::energy) - basins.begin();
  for (std::size_t c = 0; c < walkers_.size(); ++c) {
    if (basins[c].energy < basins[best].energy + gap ||
        basins[c].free_energy < basins[best].free_energy + kGap)
      continue;
    walkers_[c].chain.point = walkers_[best].chain.point;
    walkers_[c].updates = copies_of(walkers_[best].updates);
  }
}

void Run::warm_up(std::size_t sweeps, bool rescues) {
  constexpr std::size_t kLongEnough = 100;  // for a chain to have found its mode
  for (Walker& walker : walkers_) walker.chain.burn_in = sweeps;
  advance(sweeps / 2 - sweeps / 8, false);
  begin_trails(sweeps / 8);
  advance(sweeps / 8, false);
  if (rescues && sweeps / 2 >= kLongEnough && walkers_.size() > 1 && !stopped_ && !given_up())
    rescue_strays();
  advance(sweeps - sweeps / 2, false);
  warm_up_work_ = work();
}

void Run::draw(std::size_t sweeps) {
  if (length_ == 0) begin_trails(sweeps);
  advance(sweeps, true);
}

Outcome Run::outcome() {
  for (std::size_t c = 0; c < walkers_.size(); ++c) {
    if (walkers_[c].kept == 0) keep(c);
  }
  Outcome outcome = log_.outcome(&tail_size_);
  outcome.point = walkers_[0].chain.point;
  outcome.summary.stopped = stopped_;
  outcome.summary.iterations = length_;
  if (std::ranges::none_of(walkers_[0].updates,
                           [](const auto& update) { return is_nuts(*update); }))
    return outcome;
  outcome.summary.divergences = 0;
  for (const Walker& walker : walkers_) *outcome.summary.divergences += walker.chain.divergences;
  return outcome;
}

std::vector<Buffer<double>> Run::points() const {
  std::vector<Buffer<double>> points;
  points.reserve(walkers_.size());
  for (const Walker& walker : walkers_) points.push_back(walker.chain.point);
  return points;
}

std::vector<Trail> Run::trails() const {
  std::vector<Trail> trails;
  trails.reserve(walkers_.size());
  for (const Walker& walker : walkers_) trails.push_back(walker.trail);
  return trails;
}

std::size_t Run::faults() const {
  std::size_t total = 0;
  for (const Walker& walker : walkers_) total += walker.chain.divergences + walker.rounded;
  return total;
}

double Run::work() const {
  double total = 0;
  for (const Walker& walker : walkers_) total += walker.chain.work;
  return total;
}

double Run::work_per_sweep() const {
  return (work() - warm_up_work_) / static_cast<double>(std::max<std::size_t>(length_, 1));
}

}  // namespace sepset::continuous
