#pragma once

#include <span>
#include <vector>

#include "runtime/density/request.hpp"
#include "runtime/support/context.hpp"

namespace sepset::continuous {

// Keeps the targets of each draw, and makes any outcome but a map or log Z of them. Past a few
// hundred megabytes it keeps every second draw, then every fourth, and so on.
class DrawLog {
 public:
  // Borrows its arguments. With 0 chains the draws are independent, and go to chain 0. `watched`
  // are entries of the point, other than targets, that count toward the summary's R-hat.
  DrawLog(const Density& density, const Request& request, std::size_t chains,
          const Context& context, const VarRanges& watched = {});

  // Different chains may be recorded at the same time.
  void record(std::size_t chain, const double* point);
  // How many draws of a chain it holds before it thins them, which bounds the effective size.
  [[nodiscard]] std::size_t capacity() const { return capacity_; }

  // From as many draws of each chain as all have, which is at least one. A sample has fewer rows
  // than it asks for if there are no more. Of the summary it fills in `sampled`, `standard_error`
  // and, for chains that are long enough, the worst `r_hat` and the targets' least `ess`.
  //
  // `tail_size` becomes the least effective number of draws that carry a target's variance: few for
  // a long tail or a rare event, where the standard error is itself in doubt.
  [[nodiscard]] Outcome outcome(double* tail_size = nullptr) const;

 private:
  struct Chain {
    Buffer<double> rows;
    std::size_t kept = 0;
    std::size_t seen = 0;
    std::size_t stride = 1;
  };
  struct Statistics;

  [[nodiscard]] std::size_t common_length() const;
  // Of draw `i` among those that all chains have.
  [[nodiscard]] const double* row(const Chain& chain, std::size_t i) const;
  [[nodiscard]] std::vector<Statistics> statistics() const;
  void add_rows(Outcome& outcome) const;
  void add_covariance(Outcome& outcome, std::span<const Statistics> all) const;
  void add_probabilities(Outcome& outcome, std::span<const Statistics> all) const;

  const Density& density_;
  const Request& request_;
  const Context& context_;
  bool independent_;
  std::vector<VarId> variables_;  // the targets, and then the watched
  std::size_t targets_;
  std::size_t capacity_;
  std::vector<Chain> chains_;
};

}  // namespace sepset::continuous
