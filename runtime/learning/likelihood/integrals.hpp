#pragma once

#include <algorithm>
#include <deque>

#include "runtime/learning/likelihood/gaussian_stack.hpp"
#include "runtime/learning/likelihood/summation.hpp"

namespace sepset::learning {

// The components of a plan that have hidden numbers.
struct Integrals {
  // What the questions below say of some integrals.
  struct Outline {
    bool any = false;
    bool curved = false;
    std::vector<bool> read;
    std::vector<bool> shaping;
  };

  [[nodiscard]] bool empty() const { return stacks.empty() && !elsewhere.any; }
  [[nodiscard]] bool are_exact() const {
    return !elsewhere.curved && std::ranges::none_of(forms, &GaussianForm::is_curved);
  }
  // Per block: whether they depend on it, and whether their Hessians do.
  [[nodiscard]] std::vector<bool> reads(std::size_t blocks) const;
  [[nodiscard]] std::vector<bool> shaped_by(std::size_t blocks) const;
  // Adds their part of a pass. No block that they read has statistics.
  void add_to(Pass& pass, std::span<const ParameterBlock> blocks, std::span<const double> values,
              Want want, const Context& context) const;
  // Whether so few numbers are read that their curvatures are found by differences.
  [[nodiscard]] bool read_few(std::span<const ParameterBlock> blocks) const;
  // Of GaussianForm::Job::couplings, as if the hidden numbers were observed.
  [[nodiscard]] Buffer<double> couplings(std::span<const double> values,
                                         const Context& context) const;

  formula::Builder builder;
  std::deque<GaussianForm> forms;
  std::vector<GaussianStack> stacks;
  Outline elsewhere;  // those of shards
};

}  // namespace sepset::learning
