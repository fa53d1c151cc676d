#pragma once

#include <deque>
#include <optional>

#include "runtime/learning/likelihood/gaussian_form.hpp"
#include "runtime/learning/likelihood/pass.hpp"
#include "runtime/sparse/cholesky.hpp"

namespace sepset::learning {

// Some Gaussian components as the blocks of one system of equations. With the means m = argmin E,
//   ln Z = -E(m) + (n ln 2 pi - ln det H) / 2,   d ln Z = -(the expectation of dE).
// A component with hidden states has a block, or branch, for each, and Z is the sum of theirs.
// Where E is not quadratic, the same is Laplace's approximation.
class GaussianStack {
 public:
  struct Component {
    double weight = 1;
    Index line = 0;
    VarId variable = 0;  // one of its hidden numbers, for errors
    Index unknowns = 0;  // in each branch
    Index branches = 1;
    bool is_curved = false;  // alike in all of a stack
  };

  // Borrows both.
  GaussianStack(const Problem& problem, const std::deque<GaussianForm>& forms)
      : problem_(&problem), forms_(&forms) {}

  // A component is followed by its branches. A record has a constant energy, and then for each
  // factor the number of its form, its unknowns' numbers within the branch, and its features.
  void add_component(const Component& component) { components_.push_back(component); }
  void add_branch(std::span<const double> record);
  [[nodiscard]] bool is_full() const;
  // After the last branch.
  void plan(const Context& context);

  [[nodiscard]] double work() const { return work_; }  // of a pass, in about nanoseconds
  // Adds the weighted sum of ln Z and that of a job for the parameters, or a failure; throws one
  // that no other values would cure. Threads may share the stack.
  void add_to(Pass& pass, std::span<const double> values, std::optional<GaussianForm::Job> job,
              const Context& context) const;

 private:
  struct Slice {
    Index form;
    GaussianForm::Rows rows;
    Buffer<Index> branches;  // per row
    Buffer<Index> unknowns;  // row by row, until plan()
  };
  class Solver;

  void find_columns(Slice& slice) const;
  void find_pattern();

  const Problem* problem_;
  const std::deque<GaussianForm>* forms_;
  std::vector<Component> components_;
  Buffer<double> constants_;                    // per branch
  Buffer<Index> starts_ = Buffer<Index>(1, 0);  // of each branch's unknowns
  // The multipliers of definitions follow all the other unknowns.
  Buffer<Index> multiplier_starts_ = Buffer<Index>(1, 0);
  Buffer<Index> anchors_;  // per multiplier: the unknown that is defined, or kNone
  std::vector<Slice> slices_;
  std::vector<Index> slice_of_;  // per form, until plan()
  std::size_t rows_ = 0;
  sparse::SymmetricMatrix pattern_;
  std::optional<sparse::Cholesky> cholesky_;
  double work_ = 0;
};

}  // namespace sepset::learning
