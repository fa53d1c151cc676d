#pragma once

#include "runtime/engines/mcmc/conditionals/quadratic.hpp"
#include "runtime/engines/mcmc/conditionals/statistics.hpp"

namespace sepset::continuous::conditionals {

// For each of some variables, the weights of two statistics, summed over all instances, and its
// nearest walls. What depends only on data is summed once. A copy may run on another thread.
class Tally {
 public:
  // All other statistics of the combinations are the same one, the second.
  Tally(const TermIndex& index, std::span<const Combination> combinations, Index units,
        Statistic first);

  // Returns its work.
  double run(const double* point);
  [[nodiscard]] double work() const { return work_; }

  [[nodiscard]] double first(Index unit) const { return sums_[unit]; }
  [[nodiscard]] double second(Index unit) const { return sums_[stride_ + unit]; }
  [[nodiscard]] double lower(Index unit) const {
    return has_walls_ ? sums_[2 * stride_ + unit] : -kInfinity;
  }
  [[nodiscard]] double upper(Index unit) const {
    return has_walls_ ? sums_[3 * stride_ + unit] : kInfinity;
  }

 private:
  // An output of a tape, which goes to one row of the sums.
  struct Flow {
    Index row;
    Index weight;
    std::optional<IndexColumn> units;  // or else they are the next output
  };
  struct Source {
    Tape tape;
    std::vector<Flow> flows;
  };
  struct SumOfSquares {
    std::size_t place;
    Quadratic sum;
  };

  Source source_of(const Combination& combination, std::span<const Weighted> terms,
                   const Context& context) const;
  // Keeps the term as sufficient statistics, if those are far less work than its instances.
  bool summarize(const TermIndex& index, const Piece& piece, const Weighted& term);
  void pour(Source& source, const double* point);
  [[nodiscard]] Index row_of(Statistic statistic) const;

  std::shared_ptr<Store> store_;
  Statistic first_;
  std::size_t stride_;  // a row has a last place for nobody
  bool has_walls_ = false;
  Buffer<double> fixed_;
  Buffer<double> sums_;
  std::vector<Source> sources_;
  std::vector<SumOfSquares> summaries_;
  double work_ = 0;
};

}  // namespace sepset::continuous::conditionals
