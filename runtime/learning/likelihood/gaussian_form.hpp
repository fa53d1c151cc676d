#pragma once

#include <optional>
#include <vector>

#include "runtime/formula/quick.hpp"
#include "runtime/learning/likelihood/features.hpp"
#include "runtime/learning/likelihood/summation.hpp"

namespace sepset::learning {

// A group's energy E, for one choice of the columns that are hidden numbers x, with its slopes g
// and second derivatives H in those. Where x has the mean m and the covariance S, a quadratic has
// the expectation E(m) + tr(H S) / 2.
class GaussianForm {
 public:
  // A second derivative that is not 0 everywhere, by two of the hidden columns.
  struct Pair {
    Index first;
    Index second;
  };

  // Some factors, whose unknowns are those of one system of equations.
  struct Rows {
    std::size_t count = 0;
    Buffer<double> features;            // `count` numbers for the first, then for the second...
    std::vector<IndexColumn> unknowns;  // per hidden column
    std::vector<IndexColumn> entries;   // per pair: its place in the system's matrix
  };
  struct Point {
    std::span<const double> parameters;
    const double* means;        // per unknown
    const double* covariances;  // per entry
  };

  // `hidden` has a flag per column.
  GaussianForm(const Problem& problem, const Factors& factors, std::vector<bool> hidden,
               formula::Builder& builder);

  [[nodiscard]] const Factors& factors() const { return *factors_; }
  [[nodiscard]] const std::vector<bool>& hidden() const { return hidden_; }
  // A column in which the energy is not quadratic. If there is one, the rest is not to be used.
  [[nodiscard]] std::optional<std::size_t> curved_column() const { return curved_column_; }
  [[nodiscard]] std::size_t unknowns() const { return unknowns_; }
  [[nodiscard]] std::span<const Pair> pairs() const { return pairs_; }
  [[nodiscard]] const Features& features() const { return features_; }
  // The energy is quadratic in these features and the hidden numbers together.
  [[nodiscard]] std::span<const Index> responses() const { return responses_; }
  // The blocks that the energy depends on, and those that H does.
  [[nodiscard]] std::span<const std::uint32_t> blocks() const { return blocks_; }
  [[nodiscard]] std::span<const std::uint32_t> shaping_blocks() const { return shaping_blocks_; }
  [[nodiscard]] double work() const { return work_; }    // of a row in a pass, in nanoseconds
  [[nodiscard]] double setup() const { return setup_; }  // the same, of any number of rows

  [[nodiscard]] formula::Space space_of(const Rows& rows, const Point& point) const;
  // At the means. False if one is NaN or -inf.
  bool fill(const formula::Space& space, double* energies, const Context& context) const {
    return code_.value().energy.run(space, energies, context);
  }
  // These add each row's g to its unknowns, its H to its entries, and what is wanted of its
  // expectation to the parameters' numbers.
  [[nodiscard]] const formula::Accumulator& slopes() const { return code_.value().slopes; }
  [[nodiscard]] const formula::Accumulator& curvatures() const { return code_.value().curvatures; }
  [[nodiscard]] const formula::Accumulator& sums(Want want) const;

 private:
  struct Code {
    formula::Filler energy;
    formula::Accumulator slopes;
    formula::Accumulator curvatures;
    formula::Accumulator gradient;
    formula::Accumulator sizes;
    formula::Accumulator reach;
  };

  Scalar bind(const Problem& problem, formula::Builder& builder);
  void find_degrees(Scalar energy);
  void compile(Scalar energy, formula::Builder& builder);

  const Factors* factors_;
  std::vector<bool> hidden_;
  std::uint32_t first_slot_;  // a hidden number is an Op::parameter past those of the blocks
  std::size_t unknowns_ = 0;
  Features features_;
  std::optional<std::size_t> curved_column_;
  std::vector<Index> responses_;
  std::vector<Pair> pairs_;
  std::vector<std::uint32_t> blocks_;
  std::vector<std::uint32_t> shaping_blocks_;
  std::optional<Code> code_;
  double work_ = 0;
  double setup_ = 0;
};

}  // namespace sepset::learning
