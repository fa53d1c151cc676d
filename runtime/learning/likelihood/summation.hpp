#pragma once

#include <deque>
#include <vector>

#include "runtime/formula/derivatives.hpp"
#include "runtime/learning/likelihood/form.hpp"

// From expected counts to what a step needs. Every such thing is a sum over the tables' entries.
namespace sepset::learning {

enum class Want : std::uint8_t {
  gradient,    // of the energy, per number of the parameters
  statistics,  // the atoms' coefficients, per kind and number; then the squares' moments
  curvature,   // a rough size for each number's second derivative
  reach,       // squared slopes, as if all hidden states were alike: 0 where the data say nothing
};

// Where a square's moments are: for each cell, the sums of weight * v[a] * v[b] for b <= a. The
// basis v has 1, the residuals and the slopes' coefficients.
struct Moments {
  struct Slope {
    std::size_t residual;
    std::size_t basis;
    double multiplier;
    Buffer<double> index;  // of its parameter, per cell
  };

  [[nodiscard]] std::size_t per_cell() const { return basis * (basis + 1) / 2; }
  [[nodiscard]] double at(std::span<const double> sums, std::size_t cell, std::size_t a,
                          std::size_t b) const {
    if (a < b) std::swap(a, b);
    return weight * sums[first + cell * per_cell() + a * (a + 1) / 2 + b];
  }

  Atom::Kind kind = Atom::Kind::inverse_square;  // these two are the square's
  bool matrix = false;
  std::size_t first = 0;
  std::size_t cells = 0;
  std::size_t basis = 1;
  double weight = 1;                   // the part of it that is left out of the sums
  std::vector<std::size_t> residuals;  // in the basis
  std::vector<Slope> slopes;
  Buffer<double> spread;  // its index per cell; empty if there is none
};

// The compiled sums of all forms, for one Want.
class Summation {
 public:
  // `closed` says for each block whether its statistics are wanted.
  Summation(Want want, const std::deque<Form>& forms, std::size_t numbers,
            const std::vector<bool>& closed, formula::Builder& builder, const Context& context);

  [[nodiscard]] Want want() const { return want_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::span<const Moments> moments() const { return moments_; }

  // Adds what the counts of some tables of form number `form` give. It may change the counts.
  void add(Index form, Rows rows, std::span<const double> parameters, TableMemory memory,
           std::span<double> sums) const;
  // After the last add().
  void finish(std::span<const double> parameters, Buffer<double>& sums) const;

 private:
  using Addends = std::vector<formula::Addend>;

  Scalar size_of(const Form& form, formula::Adjoint slope, bool affordable,
                 formula::Builder& builder) const;
  Addends slopes_of(const Form& form, formula::Builder& builder);
  void add_moments(const Form& form, const Square& square, formula::Builder& builder,
                   Addends& addends, const Context& context);

  Want want_;
  const std::deque<Form>& forms_;
  std::size_t size_;
  std::vector<formula::Accumulator> sums_;  // per form
  // What depends on parameters but on no data gets its adjoint summed first, past the gradient.
  std::vector<std::pair<const Form*, formula::Accumulator>> hoisted_;
  std::vector<Moments> moments_;
};

}  // namespace sepset::learning
