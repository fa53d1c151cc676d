#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/formula/space.hpp"
#include "runtime/graph/factor_graph.hpp"
#include "runtime/learning/parameter_block.hpp"
#include "runtime/support/function_ref.hpp"

// What is to be fitted: factors whose numbers depend on parameters, and cases. The log likelihood
// of a case is  ln Z(all that it observes) - ln Z(what is given).
namespace sepset::learning {

using formula::Scalar;

// A group whose energy is -ln Normal(y | mean, covariance), in parts. The matrix is by rows.
struct MultiNormalParts {
  std::vector<Scalar> y;
  std::vector<Scalar> mean;
  std::vector<Scalar> covariance;
};

// `count` factors of one shape. The scope may be empty; no variable occurs twice in a factor.
struct Factors {
  std::size_t count = 1;
  std::vector<IndexColumn> scope;  // the variables of a column are equal in cardinality
  // Each factor is the distribution of its last `children` variables, given the others.
  std::size_t children = 0;

  // Either fixed numbers over discrete variables,
  std::optional<Tables> tables;
  // or -ln weight. Op::axis with slot c is the state, or else the number, of the variable in column
  // c. Op::input reads `inputs`, and Op::parameter reads the values of all blocks, back to back.
  Scalar energy;
  std::vector<formula::Space::Input> inputs;
  bool normalize = false;  // the weights of the one child's states are scaled to sum to 1
  // Null, or some entries of a table over the discrete columns, ascending. In each factor all the
  // others have one weight, which is 0 unless it `has_background`.
  SharedBuffer<std::size_t> support;
  bool has_background = false;
  std::optional<MultiNormalParts> multi_normal;
  bool is_definition = false;  // of a number: `energy` is no energy, but the child less its value
};

struct Problem {
  [[nodiscard]] bool is_real(VarId v) const { return v < real.size() && real[v]; }

  std::vector<ParameterBlock> blocks;  // in order, without gaps
  std::vector<double> start;  // empty, or per number of the blocks: NaN where none is given
  std::vector<Factors> factors;
  std::vector<Factors> priors;  // without scopes; they count once, however many cases there are

  // Per variable.
  std::vector<State> cardinality;  // 0 for a number
  Buffer<double> evidence;         // in every case: a state's position, a number, or NaN
  std::vector<bool> given;         // where observed, it is conditioned on and not explained
  std::vector<bool> real;          // a number on the whole line; it may end early
  // The declarations, in order and without gaps. The variables of one share their kinds of state.
  std::vector<VariableBlock> arrays;

  std::vector<std::shared_ptr<const void>> owners;  // of the formulas and their data
};

// Some consecutive cases.
struct CaseBlock {
  std::span<const double> values;      // per case and column; NaN leaves Problem::evidence in force
  std::span<const double> weights;     // per case: finite and at least 0
  std::span<const std::size_t> lines;  // per case, for errors
};

struct Shards;

// Independent cases. Without `read`, the problem's evidence is the one case.
struct Cases {
  std::vector<VarId> columns;  // distinct
  // Hands over all cases, in order and in blocks of any size. It may be called more than once.
  std::function<void(FunctionRef<void(const CaseBlock&)>)> read;
  const Shards* shards = nullptr;  // more cases, which stay where they are
};

// Cases in memory.
struct CaseSample {
  [[nodiscard]] std::size_t size() const { return weights.size(); }
  [[nodiscard]] std::span<const double> row(std::size_t i) const {
    return std::span(values).subspan(i * columns.size(), columns.size());
  }
  void add(std::span<const double> cells, double weight, std::size_t line = 0) {
    values.insert(values.end(), cells.begin(), cells.end());
    weights.push_back(weight);
    lines.push_back(line);
  }
  // Borrows this.
  [[nodiscard]] Cases cases() const {
    return {columns,
            [this](FunctionRef<void(const CaseBlock&)> take) { take({values, weights, lines}); }};
  }

  std::vector<VarId> columns;
  std::vector<double> values;
  std::vector<double> weights;
  std::vector<std::size_t> lines;
  std::size_t drawn_from = 0;  // how many cases there were
};

}  // namespace sepset::learning
