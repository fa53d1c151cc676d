#pragma once

#include <memory>
#include <mutex>

#include "runtime/learning/likelihood/likelihood.hpp"

namespace sepset::learning {

// Some of the cases of a fit that another process runs. It plans them once. Borrows the problem.
class Shard {
 public:
  // Reads the cases, and keeps those that have weight.
  Shard(const Problem& problem, const Cases& cases);

  // Threads may call this at the same time.
  [[nodiscard]] ShardReply reply(const ShardRequest& request, const Context& context) const;

 private:
  [[nodiscard]] CaseSample tally() const;
  [[nodiscard]] std::shared_ptr<const Likelihood> planned(const ShardRequest& request,
                                                          const Context& context) const;

  const Problem& problem_;
  CaseSample cases_;
  std::vector<bool> filled_;
  mutable std::mutex guard_;
  mutable PlanSettings settings_;
  mutable std::shared_ptr<Likelihood> likelihood_;
};

}  // namespace sepset::learning
