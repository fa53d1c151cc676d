#pragma once

#include <span>
#include <vector>

#include "runtime/formula/builder.hpp"
#include "runtime/learning/problem.hpp"

// An energy as a sum of the few forms whose expected value has a least point in closed form.
namespace sepset::learning {

// coefficient * f(one parameter)
struct Atom {
  enum class Kind : std::uint8_t {
    log,             // -ln x
    complement,      // -ln(1 - x)
    linear,          // x
    square,          // x^2
    inverse,         // 1 / x
    inverse_square,  // 1 / x^2
  };
  static constexpr std::size_t kKinds = 6;

  static constexpr double power_of(Kind kind) {
    return kind == Kind::linear ? 1 : kind == Kind::square ? 2 : kind == Kind::inverse ? -1 : -2;
  }

  Kind kind;
  Scalar coefficient;
  const formula::Node* parameter;
};

// weight * r' P r, where each residual in r is linear in real parameters. P is 1, or the power of
// one parameter, or the inverse of a covariance whose ln det has the same weight.
struct Square {
  struct Slope {
    std::size_t residual;
    Scalar coefficient;
    const formula::Node* parameter;
  };

  Scalar weight;
  std::vector<Scalar> residuals;
  std::vector<Slope> slopes;
  const formula::Node* spread = nullptr;  // of a covariance, its first number
  Atom::Kind kind = Atom::Kind::inverse_square;
  bool matrix = false;
};

struct Atoms {
  std::vector<Atom> atoms;
  std::vector<Square> squares;
  std::vector<std::uint32_t> others;  // the blocks of parameters in what is neither
};

// No coefficient, weight or index depends on a parameter.
Atoms find_atoms(formula::Builder& builder, Scalar energy, std::span<const ParameterBlock> blocks);
Atoms find_atoms(formula::Builder& builder, const MultiNormalParts& parts,
                 std::span<const ParameterBlock> blocks);

// The blocks that some formulas mention, with repeats.
std::vector<std::uint32_t> blocks_in(std::span<const Scalar> formulas);

}  // namespace sepset::learning
