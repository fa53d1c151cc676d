#pragma once

#include "runtime/learning/likelihood/plan.hpp"
#include "runtime/learning/methods/latent.hpp"

namespace sepset::learning {

// The starts that the problem gives, and else 0, 1, even chances and the identity.
std::vector<double> plain_start(const Problem& problem);
// Values at random about those, at a distance of the order of `spread`.
std::vector<double> scattered_start(const Problem& problem, double spread, Random random);

// A sequence of starts, each of which depends only on its number and the seed. Hidden states get
// theirs by fitting to clusters of the data, and curves from the sizes of its numbers.
class Starts {
 public:
  // Borrows the problem.
  Starts(const Problem& problem, const CaseSample& sample, const Context& context);

  [[nodiscard]] bool has_latent() const { return !latent_.empty(); }
  [[nodiscard]] bool all_given() const;
  // From the first to the last of the first given centres that differ; 0 without any or hidden
  // states.
  [[nodiscard]] double given_rise() const;
  [[nodiscard]] std::vector<double> make(std::size_t number, const Plan& plan,
                                         const Context& context) const;

 private:
  [[nodiscard]] std::vector<double> from_clusters(std::size_t number, Random random,
                                                  const Context& context) const;

  const Problem& problem_;
  LatentArrays latent_;
  Problem conditionals_;  // some thousands of each kind that has parameters, and no others
};

}  // namespace sepset::learning
