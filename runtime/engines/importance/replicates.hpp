#pragma once

#include <optional>
#include <span>

#include "runtime/elimination/join_graph/log_model.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/function_ref.hpp"
#include "runtime/support/random.hpp"

namespace sepset::importance {

// One run of a sampler. Z times any cell is an unbiased estimate, and so is Z.
using Replicate = exact::Sums;

// What independent runs say together.
struct Estimate {
  double log_z = 0;
  double log_z_error = 0;
  Buffer<double> cells;
  Buffer<double> errors;  // per cell
  double cell_error = 0;  // the largest
  double draws = 0;
  double work = 0;
  bool balanced = false;  // no few runs carry all the weight
  bool stopped = false;
};

// The largest difference, if the samples cannot tell the beliefs from the truth.
std::optional<double> distance_if_borne_out(std::span<const double> beliefs,
                                            const Estimate& estimate);

// How much a sampler does: `runs` in each of `groups`, of `particles` each.
struct Quota {
  static constexpr std::size_t kGroups = 16;

  std::size_t groups = kGroups;
  std::size_t runs = 1;
  std::size_t particles = 1;
  std::size_t looks = 1;  // at each particle, for the cells

  // About `draws` in all, in runs of at most `most_particles`.
  static Quota of(double draws, double most_particles, std::size_t groups = kGroups);
  [[nodiscard]] double draws() const { return static_cast<double>(groups * runs * particles); }
};

// Calls run(random) as the quota says, the groups on threads, and takes the errors from their
// spread by the jackknife. A run that is stopped throws NoAnswer, and is left out. No value if
// fewer than two groups have positive weight.
std::optional<Estimate> replicate(const Quota& quota, std::size_t cells, Random random,
                                  FunctionRef<Replicate(Random)> run, const Context& context);

// Leaves out a sampler that has no room, or is stopped.
void attempt(FunctionRef<void()> work);

// The weights of a population of particles, and the estimate of Z that they carry.
class Weights {
 public:
  explicit Weights(std::size_t count) : logs(count, 0.0), shares_(count) {}

  // Returns the effective share of the particles: 0 if all have weight 0.
  double normalize();
  // These are as of the last normalize().
  [[nodiscard]] double log_z() const { return log_z_; }
  [[nodiscard]] std::span<const double> shares() const { return shares_; }
  // Systematic resampling: `count` ancestors in ascending order, whose weights are then equal.
  std::vector<std::uint32_t> resample(std::size_t count, double uniform);

  Buffer<double> logs;

 private:
  Buffer<double> shares_;
  double log_z_ = 0;
};

}  // namespace sepset::importance
