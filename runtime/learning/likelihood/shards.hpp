#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "runtime/learning/likelihood/pass.hpp"
#include "runtime/learning/likelihood/planner.hpp"
#include "runtime/learning/likelihood/summation.hpp"

// Cases that lie in other processes. Each shard plans its own, and a pass is the sum of theirs.
namespace sepset::learning {

// What the methods have to know of a plan that they cannot see.
struct Outline {
  bool hidden = false;
  bool kinked = false;
  bool many_peaks = false;
  bool normalizes = false;
  double cases = 0;
  double work = 0;
  double shared_work = 0;
  std::vector<Index> ties;  // per block, and last for all that is numeric: the first of its set
  Integrals::Outline integrals;
};

// It says all that its reply depends on, so a shard that was lost and made again gives the same.
struct ShardRequest {
  enum class Job : std::uint8_t {
    census,     // `rows`, `distinct`, `weight` and `filled`
    tally,      // `cases`: the distinct ones, each with its total weight
    pick,       // `cases`: the `picked`
    outline,    // `outline`, or else `too_wide` or the failure of `pass`
    pass,       // `pass`
    moments,    // `moments`
    couplings,  // the sums of `pass`
  };

  Job job = Job::census;
  std::vector<std::size_t> picked;  // among the shard's rows that have weight
  PlanSettings settings;
  std::vector<bool> closed;
  Want want = Want::gradient;
  std::vector<double> values;
};

struct ShardReply {
  std::size_t rows = 0;      // that have weight
  std::size_t distinct = 0;  // of those, counted only until they are too many for a sample
  double weight = 0;
  std::vector<bool> filled;  // per column: some row has a value
  CaseSample cases;
  Outline outline;
  std::optional<TooWide> too_wide;
  Pass pass;
  std::vector<Moments> moments;
};

struct Shards {
  // One request for all of them, or one for each. Threads may call it at the same time.
  std::function<std::vector<ShardReply>(std::span<const ShardRequest>)> ask;
  std::vector<ShardReply> census;
};

}  // namespace sepset::learning
