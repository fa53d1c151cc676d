#pragma once

#include "runtime/learning/likelihood/likelihood.hpp"
#include "runtime/learning/methods/latent.hpp"

namespace sepset::learning {

// The starts that the problem gives, and else 0, 1, even chances and the identity.
std::vector<double> plain_start(const Problem& problem);
// Values at random about those, at a distance of the order of `spread`.
std::vector<double> scattered_start(const Problem& problem, double spread, Random random);

// A sequence of starts, each of which depends only on its number and the seed. Hidden states get
// theirs by fitting to clusters of the data, and curves and hidden numbers from its sizes.
class Starts {
 public:
  // Borrows the problem and the sample. `sizes` are the natural ones, if numbers are hidden.
  Starts(const Problem& problem, const CaseSample& sample, std::vector<double> sizes,
         const Context& context);

  // Takes the sizes of the data from this plan, where the likelihood's own has no cases. Borrows
  // it.
  void look_at(const Plan& plan) { data_ = &plan; }

  [[nodiscard]] bool has_latent() const { return !latent_.empty(); }
  [[nodiscard]] bool all_given() const;
  // From the first to the last of the first given centres that differ; 0 without any or hidden
  // states.
  [[nodiscard]] double given_rise() const;
  [[nodiscard]] std::vector<double> make(std::size_t number, const Likelihood& likelihood,
                                         const Context& context) const;

 private:
  [[nodiscard]] std::vector<double> from_clusters(std::size_t number, Random random,
                                                  std::vector<double> near_centre,
                                                  const Context& context) const;
  [[nodiscard]] std::vector<double> from_sizes(std::size_t number, const Likelihood& likelihood,
                                               const Context& context) const;

  const Problem& problem_;
  const CaseSample& sample_;
  std::vector<double> sizes_;
  const Plan* data_ = nullptr;
  LatentArrays latent_;
  Problem conditionals_;  // some thousands of each kind that has parameters, and no others
};

}  // namespace sepset::learning
