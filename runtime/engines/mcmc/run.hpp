#pragma once

#include <vector>

#include "runtime/engines/mcmc/basins.hpp"
#include "runtime/engines/mcmc/monitor.hpp"
#include "runtime/posterior/draw_log.hpp"
#include "runtime/posterior/predictor.hpp"

namespace sepset::continuous {

// What all runs for one request share.
struct Job {
  const Density& density;
  const Request& request;
  const Unknowns& unknowns;
  const Context& context;
  Predictor predictor;
};

Updates copies_of(const Updates& updates);

// Chains that follow one plan, and their draws.
class Run {
 public:
  // Runs with different keys have independent random numbers.
  Run(const Job& job, const Updates& updates, std::span<const Buffer<double>> starts,
      std::uint64_t key);

  // It is given up once its work passes this.
  void limit_work(double work) { most_work_ = work; }
  [[nodiscard]] bool given_up() const { return work() > most_work_; }

  // These two end early then, and at the time limit or an interrupt.
  void warm_up(std::size_t sweeps, bool rescues);
  void draw(std::size_t sweeps);

  // Without `converged`. If there are no draws yet, it takes the chains' points for such.
  [[nodiscard]] Outcome outcome();
  [[nodiscard]] Monitor::Report report() const { return monitor_.report(); }
  [[nodiscard]] std::vector<Buffer<double>> points() const;
  // Per chain, from its kept sweeps. Those of a large model are empty.
  [[nodiscard]] std::vector<Trail> trails() const;
  // As DrawLog has it, at the last `outcome`.
  [[nodiscard]] double tail_size() const { return tail_size_; }

  [[nodiscard]] std::size_t length() const { return length_; }  // kept sweeps of each chain
  [[nodiscard]] std::size_t capacity() const { return log_.capacity(); }
  [[nodiscard]] bool stopped() const { return stopped_; }
  // Kept sweeps that may have missed some of the posterior: with a divergence, or with a number so
  // near an end of its domain that its logarithm, which an update needs, is lost.
  [[nodiscard]] std::size_t faults() const;
  // In about nanoseconds: of all chains so far, and of a kept sweep of them all.
  [[nodiscard]] double work() const;
  [[nodiscard]] double work_per_sweep() const;

 private:
  struct Walker {
    Chain chain;
    Updates updates;
    Predictor predictor;
    std::size_t kept = 0;
    std::size_t rounded = 0;
    Trail trail;
    std::size_t trail_stride = 0;
    std::size_t next_mark = 0;

    void mark_trail();
  };

  void advance(std::size_t sweeps, bool keeps);
  void keep(std::size_t c);
  void begin_trails(std::size_t sweeps);
  void rescue_strays();

  const Job& job_;
  std::vector<Walker> walkers_;
  std::vector<std::pair<VarId, double>> delicate_;  // those that may be so, and an upper end
  DrawLog log_;
  Monitor monitor_;
  double expected_work_ = 0;  // of one chain's sweep
  double warm_up_work_ = 0;
  double most_work_ = kInfinity;
  double tail_size_ = kInfinity;
  std::size_t length_ = 0;
  bool stopped_ = false;
};

}  // namespace sepset::continuous
