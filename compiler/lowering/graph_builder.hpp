#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "compiler/evaluation/arena.hpp"
#include "compiler/lowering/lower.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset::semantics {

// A term has weight 0 whatever the unobserved variables are.
struct ImpossibleTerm : NoAnswer {
  ImpossibleTerm(std::optional<std::size_t> position, std::optional<std::size_t> row)
      : NoAnswer(impossible()), term(position), instance(row) {}

  std::optional<std::size_t> term;      // as in Lowered::origins
  std::optional<std::size_t> instance;  // unknown where the evidence has split the term
};

// What the evidence says of the variables that one column ranges over.
struct Observations {
  std::span<const double> values;  // from variable `base` on; empty if none is observed
  VarId base = 0;
  bool complete = false;  // they are all observed, and so have no place in the graph

  [[nodiscard]] double at(VarId v) const { return values[v - base]; }
};

class Springs;

// The graph under construction, and where the model's variables stand in it.
class GraphBuilder {
 public:
  // Adds the blocks, the clamps and the likelihoods.
  GraphBuilder(const Model& model, const Evidence& evidence, const Context& context);

  [[nodiscard]] const Model& model() const { return model_; }
  [[nodiscard]] const Context& context() const { return context_; }
  // To go on from one that was lowered before, under the same evidence.
  FactorGraph& graph() { return lowered_.graph; }

  [[nodiscard]] const Domain& domain_of(VarId v) const {
    return model_.variables[declaration_of(v)].domain;
  }
  // Evidence::kUnobserved if there is none.
  [[nodiscard]] double value_of(VarId v) const;
  [[nodiscard]] VarId place_of(VarId v) const;
  // The same for the first `count` variables of a column.
  Observations observations_of(const IndexColumn& column, std::size_t count);
  [[nodiscard]] IndexColumn place_of(const IndexColumn& column, std::size_t count) const;

  // The numbers of the parameters: Model::fitted, unless others are set.
  void set_parameters(std::span<const double> values);
  [[nodiscard]] const std::shared_ptr<const NumberArray>& parameters() const { return parameters_; }

  // The term that the groups added from now on come from.
  void set_origin(std::optional<std::size_t> term) {
    origin_ = term;
    children_.reset();
  }
  [[nodiscard]] std::optional<std::size_t> origin() const { return origin_; }
  // For Lowered::children: those of the groups added from now on.
  void start_noting_children() {
    notes_children_ = true;
    lowered_.children.resize(lowered_.graph.groups.size());
  }
  [[nodiscard]] bool notes_children() const { return notes_children_; }
  void note_children(IndexColumn children) { children_ = std::move(children); }
  // Large tables that have mostly their least weight become sparse, from now on.
  void start_making_sparse_tables() { makes_sparse_tables_ = true; }
  [[nodiscard]] bool makes_sparse_tables() const { return makes_sparse_tables_; }
  // Counts `entries` more numbers against the memory limit, before they are allocated.
  void price(double entries);
  void price_sparse(const Tables& tables);
  // A group with an empty scope goes into the constant.
  void add(FactorGroup group);
  VarId add_helper(State cardinality, VariableBlock::Role role);

  KnownSums& sums() { return lowered_.sums; }
  void note_rounding(double bound) {
    double& most = lowered_.roundings[origin_.value_or(model_.terms.size())];
    most = std::max(most, bound);
  }
  bool rounds_sums = false;    // as in LoweringOptions
  Springs* springs = nullptr;  // if set, it takes the terms that it can

  // Throws ImpossibleTerm if the constant is a weight of 0.
  Lowered finish();

 private:
  [[nodiscard]] std::size_t declaration_of(VarId v) const {
    return only_scalars_ ? v : model_.declaration_of(v);
  }
  [[nodiscard]] bool is_scattered(const IndexColumn& column, std::size_t count) const;
  void compress(FactorGroup& group);
  void add_likelihood(VarId v, const std::vector<double>& weights);

  const Model& model_;
  const Context& context_;
  bool only_scalars_ = true;
  bool any_observed_ = false;
  std::vector<std::span<const double>> values_;  // per declaration
  Buffer<double> every_value_;                   // per variable, once a scattered column needs it
  std::shared_ptr<const NumberArray> parameters_;
  std::optional<std::size_t> origin_;
  bool makes_sparse_tables_ = false;
  bool notes_children_ = false;
  std::optional<IndexColumn> children_;
  double in_use_before_;
  double entries_ = 0;
  long double constant_ = 0;
  std::optional<ImpossibleTerm> impossible_;
  Lowered lowered_;
};

}  // namespace sepset::semantics
