#pragma once

#include <optional>
#include <vector>

#include "runtime/formula/quick.hpp"
#include "runtime/learning/likelihood/atoms.hpp"
#include "runtime/learning/likelihood/features.hpp"

namespace sepset::learning {

// A group's energy E, for one choice of the columns that are hidden numbers x, with its slopes g
// and second derivatives H in those. Where x has the mean m and the covariance S, a quadratic has
// the expectation E(m) + tr(H S) / 2.
//
// A definition c(x) = 0 has a last unknown u, its Lagrange multiplier, and with any scale r the
// energy u r c + (r c)^2 / 2 + ln(2 pi / r). The same equations then hold, for |det H|.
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
    const double* extras;       // per unknown: a multiplier's r, or else v of Job::shift
  };

  // Each adds something of every row to the row's unknowns, entries or parameters.
  enum class Job : std::uint8_t {
    slopes,      // g
    curvatures,  // H
    gradient,    // of the expectation, by the parameters
    sizes,       // for Want::curvature
    reach,
    couplings,  // second derivatives by real numbers i >= j, at i * kCouplingBand + (i - j)
    // For Laplace's approximation, where H depends on x:
    skew,       // the slopes in x of tr(H S) / 2
    shift,      // of -v' g, by the parameters
    concavity,  // more than 0 where H is not positive semidefinite
  };

  static constexpr std::size_t kCouplingBand = 64;

  // `hidden` has a flag per column.
  GaussianForm(const Problem& problem, const Factors& factors, std::vector<bool> hidden,
               formula::Builder& builder);

  [[nodiscard]] const Factors& factors() const { return *factors_; }
  [[nodiscard]] const std::vector<bool>& hidden() const { return hidden_; }
  // A column in which the energy is not quadratic, or a definition is not linear.
  [[nodiscard]] std::optional<std::size_t> curved_column() const { return curved_column_; }
  [[nodiscard]] bool is_curved() const { return curved_column_.has_value(); }
  // A curved one is only if it is the smooth likelihood of something observed. The rest needs this.
  [[nodiscard]] bool is_usable() const { return energy_.has_value(); }
  // Without a multiplier.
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
    return energy_.value().run(space, energies, context);
  }
  [[nodiscard]] const formula::Accumulator& operator[](Job job) const {
    return jobs_[static_cast<std::size_t>(job)];
  }

 private:
  class Compiler;

  Scalar bind(const Problem& problem, formula::Builder& builder);
  void find_degrees(Scalar energy);
  [[nodiscard]] bool is_smooth_likelihood(Scalar energy) const;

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
  std::optional<formula::Filler> energy_;
  std::vector<formula::Accumulator> jobs_;
  double work_ = 0;
  double setup_ = 0;
};

}  // namespace sepset::learning
