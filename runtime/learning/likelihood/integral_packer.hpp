#pragma once

#include <array>
#include <map>

#include "runtime/learning/likelihood/plan.hpp"
#include "runtime/learning/likelihood/relevance.hpp"

namespace sepset::learning {

// Collects the components that have hidden numbers, and stacks them in a plan's integrals. Where
// many differ only in their responses, ln Z is one quadratic in those, and so a few made-up ones
// with the same mean and covariance stand in for them all.
class IntegralPacker {
 public:
  IntegralPacker(const Problem& problem, const Unrolled& unrolled, Plan& plan,
                 const Context& context);

  // `values` has NaN for each hidden variable. Throws FitFailure if they are not Gaussian.
  void add(std::span<const Index> factors, std::span<double> values, double weight, Index line);
  void finish();

 private:
  using Component = GaussianStack::Component;

  struct Waiting {
    Items items;
    Buffer<std::size_t> places;  // per item: of its features, in records_
  };
  // The components with one signature, which is their record without its responses.
  struct Kind {
    Component first;
    std::size_t width = 1;
    std::vector<double> rows;  // each has a weight, and then the responses
  };

  [[noreturn]] void refuse(FitFailure::Cause cause, Index factor, VarId variable, Index line) const;
  [[noreturn]] void refuse_curve(Index factor, const GaussianForm& form, Index line) const;
  Index form_for(Index factor, std::span<const double> values, Index line);
  void add_branch(std::span<const Index> factors, std::span<const double> values, Index line);
  void pack();
  void merge(const Component& component, std::span<double> record);
  void stack_kinds();
  GaussianStack& open_stack(bool curved);
  void close_stack(bool curved);

  const Problem& problem_;
  const Unrolled& unrolled_;
  Plan& plan_;
  const Context& context_;
  std::deque<GaussianForm>& forms_;
  std::vector<std::map<std::vector<bool>, Index>> known_forms_;  // per group
  std::vector<Index> last_form_;

  // The component in hand.
  std::vector<VarId> numbers_;
  std::vector<VarId> states_;
  Index curved_ = kNone;      // a factor that is
  Index definition_ = kNone;  // likewise
  Buffer<Index> places_;      // per variable: in one of those, or kNone

  // These wait for their features.
  std::vector<Component> components_;
  Buffer<double> records_;
  std::vector<std::size_t> ends_;  // per branch
  std::vector<Waiting> waiting_;   // per form

  DistinctLists<double> signatures_;
  std::vector<Kind> kinds_;
  std::vector<double> row_;
  std::size_t held_ = 0;                                // numbers, in those
  std::array<std::optional<GaussianStack>, 2> stacks_;  // the second for curved components
};

}  // namespace sepset::learning
