#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "runtime/grid_kernels/layout.hpp"
#include "runtime/recognition/interaction.hpp"

namespace sepset::grids {

// An interaction V(own label, neighbour's label) as the kernels use it.
template <class T>
struct Coupling {
  Interaction::Form form = Interaction::Form::general;
  T slope = 0;
  T cap = 0;  // V's largest value if it is not truncated
  bool truncated = false;
  bool repels = false;  // some weight is negative
  int reach = 0;
  std::vector<T> table;
  std::vector<T> factors;  // exp(-weight V), where sum-product has one weight for a whole table

  bool operator==(const Coupling&) const = default;
};

// Sites of one row that are not neighbours of one another. Every pointer is at the first of them,
// in plane 0, and is good for `count` rounded up to kMaxLanes.
template <class T>
struct Run {
  std::size_t row;
  std::size_t offset;  // of the first site, in its row's layout
  std::size_t count;
  std::size_t all_live;  // so many lanes at the start are live: a multiple of kMaxLanes
  std::size_t stride;    // from one plane to the next
  int labels;
  int neighbours;
  bool measure;   // whether anyone still needs to know if these values move
  const T* live;  // 0 for a lane that has to keep its value
  const T* unary;
  const T* old;           // the sites' own values
  T* next;                // where their new values go; may be `old`
  std::size_t later_row;  // one that the sweep comes to soon, and the same columns there
  const T* later_unary;
  const T* later_values;
  std::array<const T*, kMaxNeighbours> other;   // each neighbour's values
  std::array<const T*, kMaxNeighbours> weight;  // as for no interaction where there is no edge
  std::optional<T> common_weight;               // of all the edges, if they have one
  const Coupling<T>* const* couplings;          // one per neighbour; equal ones are the same
};

template <class T>
struct Relaxation {
  T damping;
  T tolerance;
};

// One random word for a row and a sweep, and where to count the labels drawn (null: nowhere).
struct Draw {
  std::uint64_t key;
  std::uint32_t* tally;  // a plane per label; with two labels, one for label 1
  const std::uint32_t* later_tally;
};

// Each update returns whether some value was `tolerance` or more away from its proposal. For
// sum-product, a change by sqrt(tolerance) of its own size counts too (fixed_point.hpp). The
// answer may be either unless the run asks to `measure`.
template <class T>
struct Kernels {
  using Update = bool (*)(const Run<T>&, Relaxation<T>);

  // Values: the odds of the message to each neighbour. Unary: odds. Weights: exp(-weight).
  Update binary_sum_product;
  // Values: the message to each neighbour, of mean 1, label by label. Unary: exp(-energy).
  Update sum_product;
  // Values: the message to each neighbour as energies, of minimum 0. Unary: energies.
  Update max_product;
  // Values: P(1). Unary: log odds.
  Update binary_mean_field;
  // Values: probabilities. Unary: energies.
  Update mean_field;
  // In place; 0 near the bottom of T's range.
  void (*exponentiate)(std::span<T>);
};

struct GibbsKernels {
  // Values: -1 or 1, and 0 beyond the border. Unary: log odds.
  void (*binary)(const Run<float>&, Draw);
  // Values: the label. Unary: energies.
  void (*general)(const Run<float>&, Draw);
};

struct KernelSet {
  Kernels<float> single;
  Kernels<double> twice;
  GibbsKernels gibbs;
};

// For the best SIMD target of this processor.
const KernelSet& kernel_set();

template <class T>
const Kernels<T>& kernels() {
  if constexpr (sizeof(T) == sizeof(float)) {
    return kernel_set().single;
  } else {
    return kernel_set().twice;
  }
}

}  // namespace sepset::grids
