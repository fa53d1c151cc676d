#pragma once

#include <algorithm>

#include "runtime/engines/gibbs/state_counts.hpp"

namespace sepset::mcmc {

// Runs the chains, lanes() of them side by side: burn-in, batches, draws, stops and the verdict.
// `Chains` holds their states, and has
//   lanes()                  1, or all the chains
//   slice()                  how many sweeps are worth threads, and still stop on time
//   start(chain)             puts the chain in lane chain % lanes()
//   sweep(lane, keep)        draws every variable anew, and if `keep` adds to counts()
//   states(v), state(lane, v), read(lane, range, out)
//   mixing(), marginals(targets, sweeps)
//   found_every_mode(mixing, sweeps)    its own test, for what no statistic sees
template <class Chains>
class Driver {
 public:
  Driver(Chains& chains, const SweepPlan& plan, const Task& task, const Context& context)
      : chains_(chains), plan_(plan), task_(task), context_(context), lanes_(chains.lanes()) {}

  Solution run() {
    std::size_t cells = task_.kind == Task::Kind::joint ? 1 : 0;
    if (cells > 0) for_each_variable(task_.targets, [&](VarId v) { cells *= chains_.states(v); });
    solution_.probabilities.assign(cells, 0.0);
    solution_.states.resize(plan_.draws * width_);
    if (task_.measure != nullptr) solution_.traces.resize(plan_.chains);
    for (std::size_t first = 0; first < plan_.chains && !stopped_; first += lanes_.size())
      run_lanes(first);
    // After a stop there are fewer rows than were asked for, and none is a copy made to fill up.
    solution_.states.resize(rows_ * width_);

    const auto sweeps = static_cast<double>(kept_ * lanes_.size());
    Summary& summary = solution_.summary;
    summary = {.engine = GibbsOptions::kName,
               .stopped = stopped_,
               .converged = false,
               .iterations = std::min(plan_.sweeps, kept_)};
    const Mixing mixing = chains_.mixing();
    chains_.counts().free_sums();
    if (!stopped_) {
      summary.r_hat = mixing.r_hat;
      summary.ess = mixing.ess;
      summary.converged = mixing.suffices() && chains_.found_every_mode(mixing, sweeps);
      summary.stopped = mixing.suffices() && !*summary.converged && context_.should_stop();
    }
    for (double& count : solution_.probabilities) count /= sweeps;
    if (task_.kind == Task::Kind::marginals)
      solution_.probabilities = chains_.marginals(task_.targets, sweeps);
    return std::move(solution_);
  }

 private:
  struct Lane {
    std::size_t kept;  // sweeps
    std::size_t next_draw;
    std::size_t next_row;
    std::vector<std::size_t> cells;  // of the joint table, not yet counted
    Buffer<State> states;            // of the draw that is being measured
  };

  void run_lanes(std::size_t first_chain) {
    for (std::size_t l = 0; l < lanes_.size(); ++l) {
      chains_.start(first_chain + l);
      lanes_[l] = {0, first_chain + l, rows_ + l};
    }
    advance(plan_.burn_in, false);
    for (std::size_t batch = 1; batch <= plan_.batches && !stopped_; ++batch) {
      advance(plan_.batch_length, true);
      chains_.counts().end_batch(batch % (plan_.batches / 2) == 0);
    }
    const std::size_t rest = plan_.sweeps - plan_.batches * plan_.batch_length;
    advance(rest, true);
    if (kept_ == 0) sweep_lanes(1, true);  // stopped in the burn-in
    if (rest > 0 || stopped_) chains_.counts().end_rest();
    rows_ = plan_.draws;
    for (std::size_t l = 0; l < lanes_.size(); ++l) {
      if (lanes_[l].next_row < std::min(plan_.draws, lanes_.size())) take_draw(l);
      rows_ = std::min(rows_, lanes_[l].next_row);
    }
  }

  void advance(std::size_t sweeps, bool keep) {
    const auto all = static_cast<double>(plan_.chains * (plan_.burn_in + plan_.sweeps));
    while (sweeps > 0 && !stopped_) {
      const std::size_t count = std::min(sweeps, chains_.slice());
      sweep_lanes(count, keep);
      sweeps -= count;
      done_ += count * lanes_.size();
      context_.report(GibbsOptions::kName, static_cast<double>(done_) / all);
      stopped_ = context_.should_stop();
    }
  }

  void sweep_lanes(std::size_t count, bool keep) {
    parallel_for(context_, lanes_.size(), 1, [&](std::size_t l, std::size_t /*end*/) {
      for (std::size_t i = 0; i < count; ++i) {
        chains_.sweep(l, keep);
        if (keep) record(l, lanes_[l].kept + i);
      }
    });
    if (!keep) return;
    kept_ += count;
    for (Lane& lane : lanes_) {
      lane.kept += count;
      for (const std::size_t cell : lane.cells) ++solution_.probabilities[cell];
      lane.cells.clear();
    }
  }

  void record(std::size_t l, std::size_t sweep) {
    Lane& lane = lanes_[l];
    if (task_.kind == Task::Kind::joint) {
      std::size_t cell = 0;
      for_each_variable(task_.targets,
                        [&](VarId v) { cell = cell * chains_.states(v) + chains_.state(l, v); });
      lane.cells.push_back(cell);
    }
    if (lane.next_draw < plan_.draws && plan_.sweep_of_draw(lane.next_draw) == sweep) take_draw(l);
  }

  // The lanes take turns at the rows, so that a stop leaves no gaps.
  void take_draw(std::size_t l) {
    Buffer<State>& own = lanes_[l].states;
    if (task_.measure != nullptr) own.resize(count_variables(task_.targets));
    State* row = own.empty() ? solution_.states.data() + lanes_[l].next_row * width_ : own.data();
    for (const VarRange range : task_.targets) {
      chains_.read(l, range, row);
      row += range.count;
    }
    if (const Measure* measure = task_.measure) {
      Buffer<double>& trace = solution_.traces[lanes_[l].next_draw % plan_.chains];
      trace.resize(trace.size() + measure->count);
      measure->of(own, std::span(trace).last(measure->count));
    }
    lanes_[l].next_draw += plan_.chains;
    lanes_[l].next_row += lanes_.size();
  }

  Chains& chains_;
  const SweepPlan& plan_;
  const Task& task_;
  const Context& context_;
  std::size_t width_ = task_.measure != nullptr ? 0 : count_variables(task_.targets);  // of a row
  std::vector<Lane> lanes_;
  Solution solution_;
  std::size_t rows_ = 0;  // of draws, from the chains that have ended
  std::size_t kept_ = 0;  // sweeps per lane
  std::size_t done_ = 0;  // sweeps of all chains
  bool stopped_ = false;
};

}  // namespace sepset::mcmc
