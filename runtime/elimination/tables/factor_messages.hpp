#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>

#include "runtime/recognition/interaction.hpp"
#include "runtime/reduced_graph/line_messages.hpp"
#include "runtime/reduced_graph/reduced_graph.hpp"
#include "runtime/reduced_graph/run_messages.hpp"

// Sums one factor down to one of its variables: too little work to repay the tiles of a
// Contraction.
namespace sepset::reduced {

// Semirings: sums of weights, least energies, and sums of weights written as energies.
// minus(a, b) is what plus() must add to b to give a, which weighs no less.
struct SumProduct {
  static constexpr double kZero = 0;
  static constexpr double kOne = 1;
  static double plus(double a, double b) { return a + b; }
  static double minus(double a, double b) { return a - b; }
  static double times(double a, double b) { return a * b; }
};

struct MinSum {
  static constexpr double kZero = kInfinity;
  static constexpr double kOne = 0;
  static double plus(double a, double b) { return std::min(a, b); }
  static double minus(double a, double /*b*/) { return a; }
  static double times(double a, double b) { return a + b; }
};

struct LogSum : MinSum {
  static double plus(double a, double b) {
    const double gap = std::abs(a - b);  // NaN if both are infinite
    return std::min(a, b) - (gap < kNegligibleGap ? std::log1p(std::exp(-gap)) : 0);
  }
  static double minus(double a, double b) {
    return a < b ? a - std::log(-std::expm1(a - b)) : kInfinity;
  }
};

// A vector for each variable of a factor's scope.
using Inputs = std::array<const double*, kMostArity>;

// The outer product of the inputs of places [begin, end), in `scratch` if it has to be made.
template <class Ring>
std::span<const double> outer_product(std::span<const Edge> scope, const Inputs& inputs,
                                      std::size_t begin, std::size_t end, double* scratch) {
  if (begin == end) return {&Ring::kOne, 1};
  const double* product = inputs[end - 1];
  std::size_t size = scope[end - 1].states;
  for (std::size_t c = end - 1; c-- > begin; product = scratch) {
    for (std::size_t i = 0; i < size; ++i) {
      const double value = product[i];
      for (State s = 0; s < scope[c].states; ++s) {
        scratch[s * size + i] = Ring::times(inputs[c][s], value);
      }
    }
    size *= scope[c].states;
  }
  return {product, size};
}

template <class Ring>
void contract_tuples(const ReducedGraph& graph, std::uint32_t f, std::size_t at,
                     const double* values, const Inputs& inputs, double* out) {
  const Table& table = graph.table_of(f);
  const std::size_t arity = graph.scope(f).size();
  std::fill_n(out, graph.scope(f)[at].states, Ring::kZero);
  const std::uint32_t* tuple = &graph.tuples[table.first_tuple];
  for (std::size_t t = 0; t < table.allowed; ++t, tuple += arity + 1) {
    double product = values[tuple[arity]];
    for (std::size_t c = 0; c < arity; ++c) {
      if (c != at) product = Ring::times(product, inputs[c][tuple[c]]);
    }
    out[tuple[at]] = Ring::plus(out[tuple[at]], product);
  }
}

// out[k] = sum over x with x[at] = k of values[x] * product over c != at of inputs[c][x[c]].
// `values` is laid out as f's table, and is the ring's zero where that forbids. `scratch` has room
// for a table.
template <class Ring, class Count>
void contract(const ReducedGraph& graph, std::uint32_t f, std::size_t at, Count states,
              const double* values, const Inputs& inputs, double* scratch, double* out) {
  if (const RunIndex* runs = graph.table_of(f).runs) {
    if (!std::is_same_v<Ring, SumProduct> && is_convex_line(runs->sparsity(), values)) {
      const auto message = std::is_same_v<Ring, MinSum> ? min_along_lines : sum_along_lines;
      return message(runs->sparsity(), at, values, inputs[1 - at], out);
    }
    return contract_runs<Ring>(runs->sparsity(), at, values, inputs.data(), out);
  }
  if (graph.table_of(f).sparse) return contract_tuples<Ring>(graph, f, at, values, inputs, out);
  const std::span<const Edge> scope = graph.scope(f);
  const std::span<const double> before = outer_product<Ring>(scope, inputs, 0, at, scratch);
  const std::span<const double> after =
      outer_product<Ring>(scope, inputs, at + 1, scope.size(), scratch + before.size());
  const std::size_t run = after.size();

  std::array<double, 4> registers;
  double* const sums = std::is_same_v<Count, State> ? out : registers.data();
  for (State k = 0; k < states; ++k) sums[k] = Ring::kZero;
  for (const double outer : before) {
    if (run == 1) {
      for (State k = 0; k < states; ++k)
        sums[k] = Ring::plus(sums[k], Ring::times(outer, values[k]));
    } else {
      for (std::size_t i = 0; i < run; ++i) {
        const double weight = Ring::times(outer, after[i]);
        for (State k = 0; k < states; ++k) {
          sums[k] = Ring::plus(sums[k], Ring::times(weight, values[k * run + i]));
        }
      }
    }
    values += states * run;
  }
  for (State k = 0; k < states; ++k) out[k] = sums[k];
}

// The tables whose messages have a form that costs less than K^2.
class FastInteractions {
 public:
  static constexpr State kLeastStates = 5;

  explicit FastInteractions(const ReducedGraph& graph);

  // Null for any other table. The offset is 0.
  [[nodiscard]] const Interaction* of(std::uint32_t table) const {
    return index_.empty() || index_[table] == kNone ? nullptr : &interactions_[index_[table]];
  }

 private:
  std::vector<std::uint32_t> index_;
  std::vector<Interaction> interactions_;
};

}  // namespace sepset::reduced
