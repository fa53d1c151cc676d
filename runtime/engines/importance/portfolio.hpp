#pragma once

#include <array>

#include "runtime/engines/conditioning/clauses.hpp"
#include "runtime/engines/exact/reduction/compact.hpp"
#include "runtime/engines/importance/annealing.hpp"
#include "runtime/engines/importance/likelihood_weighting.hpp"
#include "runtime/options.hpp"

namespace sepset::importance {

// What a sampler may spend, and when it may stop sooner.
struct Budget {
  ImportanceOptions options;
  double work = exact::kUsualWork;
  double log_z_error = 0.003;
  double cell_error = 0.002;
  bool offers_beliefs = false;  // gbp's marginals may stand in, if the samples bear them out

  [[nodiscard]] Budget times(double effort) const;
};

// Tries the samplers briefly, holds each against the others, and gives the rest of the work to the
// best. Each estimates Z without bias, so one that fails mostly falls short: the higher estimate is
// the one to believe.
class Portfolio {
 public:
  // Borrows the problem, the order and the context.
  Portfolio(const exact::Compact& problem, std::span<const Index> order, const Budget& budget,
            const Context& context);

  // A first trial, with a small share of the work. Returns whether some sampler did well.
  bool try_briefly();
  // A longer one, unless all have died. Returns whether one did well and is borne out.
  bool try_again();
  [[nodiscard]] double work_left() const { return left_; }
  void deduct(double work) { left_ -= work; }
  // No value if no sampler found a state of positive weight.
  std::optional<Solution> finish();
  // The least that is proven so far.
  [[nodiscard]] double upper_bound() const { return upper_bound_; }

 private:
  enum Method : std::uint8_t {
    kMiniBuckets,  // as a proposal they spread too widely, and so miss no mode
    kAnnealing,
    kWeighting,  // of a network's own draws, for rare causes
    kBeliefs,    // those of gbp: a sharper proposal, which may hold to one mode
    kNearMode,   // around the best state that an optimizer finds, which the others may never reach
    kSearch,     // for where all others die on the zeros
    kMethods,
  };

  void propose(Method method, double work);
  void try_all(double work);
  void try_near_mode(double work);
  void bound_heaviest_state(double log_z);
  bool confirms_beliefs();
  void run(Method method, double work, std::optional<std::size_t> count = std::nullopt);
  [[nodiscard]] std::optional<Estimate> sample(Method method, double work,
                                               std::optional<std::size_t> count);
  [[nodiscard]] double shortfall(const Estimate& estimate) const;
  [[nodiscard]] double needed_work(const Estimate& estimate) const;
  [[nodiscard]] std::optional<Method> best() const;
  [[nodiscard]] bool does_well(Method method) const;
  // Whether one state could outweigh such an estimate.
  [[nodiscard]] bool may_hide_a_state(double log_z) const { return heaviest_ > log_z + 1; }
  [[nodiscard]] std::optional<double> missed_by(Method method) const;
  [[nodiscard]] Solution solution_of(Method method) const;

  const exact::Compact& problem_;
  const exact::LogModel& model_;
  std::span<const Index> order_;
  Budget budget_;
  const Context& context_;
  double left_;
  Random random_;
  std::array<std::optional<Proposal>, kMethods> proposals_;
  std::optional<Annealing> annealing_;
  std::optional<LikelihoodWeighting> weighting_;
  std::optional<conditioning::Clauses> formula_;
  std::array<std::optional<Estimate>, kMethods> estimates_;  // the latest of each
  Buffer<double> beliefs_;
  bool exact_ = false;  // a join graph had no split, so the beliefs and the bound are the answer
  std::vector<State> mode_;
  double lower_bound_ = -kInfinity;
  double upper_bound_ = kInfinity;
  double heaviest_ = -kInfinity;      // above ln of any one weight, where that matters
  double likely_floor_ = -kInfinity;  // of ln Z, by every estimate so far
  bool tried_ = false;
  bool tried_again_ = false;
};

}  // namespace sepset::importance
