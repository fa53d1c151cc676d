#pragma once

#include <array>
#include <span>

#include "runtime/formula/operations.hpp"
#include "runtime/graph/index_column.hpp"

// The machine that runs a Tape.
namespace sepset::continuous {

struct TapeStep {
  enum class Kind : std::uint8_t {
    load,  // the column in[0]
    negate,
    add,
    subtract,
    multiply,
    divide,
    sqrt,
    exp,
    log,
    log1p,
    power,
    lgamma,    // of a + b
    digamma,   // of a
    products,  // a plus the products of in[2] pairs of slots, listed from in[1] on
    choose,    // among slots listed from in[1] on
    // softplus and sigmoid share their costly parts, also between a and -a.
    decay,     // exp(-|a|)
    softplus,  // given b = log1p(decay)
    sigmoid,   // given b = decay and c = 1 / (1 + decay)
    other,     // the node's operation
  };

  Kind kind;
  std::uint32_t place = 0;            // of the result, in the memory
  std::array<std::uint32_t, 3> in{};  // slots
  const formula::Node* node = nullptr;
};

struct TapeState {
  const formula::Lanes* lanes;  // per slot
  double* memory;
  const std::uint32_t* lists;
  const IndexColumn* scope;
  const double* point;
};

// For one instance. Each result fills a widest vector.
void run_steps_once(std::span<const TapeStep> steps, const TapeState& state, std::size_t instance);
void run_steps(std::span<const TapeStep> steps, const TapeState& state, std::size_t begin,
               std::size_t count);

double sum_of_products(formula::Lanes a, formula::Lanes b, std::size_t count);
void add_lanes(formula::Lanes values, std::size_t count, double* sums);

}  // namespace sepset::continuous
