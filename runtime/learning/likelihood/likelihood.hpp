#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <optional>

#include "runtime/learning/likelihood/shards.hpp"
#include "runtime/learning/likelihood/surrogate.hpp"

namespace sepset::learning {

// The likelihood of a problem's cases, planned once. A pass fills the tables from their formulas,
// finds each entry's expected count, and sums what is wanted over the entries:
//   d ln L = -sum of (count given the case - count given what is given) d energy.
// Borrows the problem.
class Likelihood {
 public:
  // As make_plan.
  Likelihood(const Problem& problem, const Cases& cases, const PlanSettings& settings,
             std::span<const double> probe, const Context& context);
  ~Likelihood();

  [[nodiscard]] std::span<const ParameterBlock> blocks() const { return problem_.blocks; }
  [[nodiscard]] const Plan& plan() const { return plan_; }
  // Per block: whether the expected energy has its least point there in closed form, whatever the
  // other kind of block holds.
  [[nodiscard]] const std::vector<bool>& closed() const { return closed_; }
  // For a shard, before its first pass: another's cases may leave a block no closed form.
  void close_only(std::vector<bool> closed) { closed_ = std::move(closed); }
  [[nodiscard]] Outline outline() const;
  [[nodiscard]] std::span<const Moments> moments() const;  // after a pass for statistics
  // Null unless the settings leave something to a chain.
  Surrogate* surrogate() { return surrogate_.get(); }
  const Summation& summation(Want want, const Context& context) const;

  // Threads may call this at the same time, and none changes the result.
  [[nodiscard]] Pass evaluate(std::span<const double> values, Want want,
                              const Context& context) const;
  // As Integrals::couplings.
  [[nodiscard]] Buffer<double> couplings(std::span<const double> values,
                                         const Context& context) const;

 private:
  struct Stripe;
  class Sweep;

  [[nodiscard]] std::vector<ShardReply> ask_shards(ShardRequest::Job job,
                                                   std::span<const double> values = {},
                                                   Want want = Want::gradient) const;
  void add_shards(Pass& pass, std::span<const double> values, Want want) const;

  const Problem& problem_;
  PlanSettings settings_;
  const Shards* shards_;
  mutable std::once_flag gathered_;
  mutable std::vector<Moments> moments_;  // with shards: this plan's, and then each of theirs
  mutable Plan plan_;                     // its builder grows under `guard_`
  std::unique_ptr<Surrogate> surrogate_;
  std::vector<bool> closed_;
  mutable std::mutex guard_;
  mutable std::array<std::optional<Summation>, 4> summations_;
  mutable std::vector<std::unique_ptr<Stripe>> idle_;
};

}  // namespace sepset::learning
