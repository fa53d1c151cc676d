#include "compiler/lowering/graph_builder.hpp"

#include "compiler/lowering/blocks.hpp"
#include "compiler/lowering/constant_factors.hpp"
#include "compiler/lowering/listing.hpp"
#include "runtime/graph/columns.hpp"
#include "runtime/graph/sparse_tables.hpp"
#include "runtime/graph/sparsity.hpp"
#include "runtime/support/memory.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset::semantics {

GraphBuilder::GraphBuilder(const Model& model, const Evidence& evidence, const Context& context)
    : model_(model), context_(context), in_use_before_(memory_in_use()) {
  FactorGraph& graph = lowered_.graph;
  values_.reserve(model.variables.size());
  lowered_.first.reserve(model.variables.size());
  graph.blocks.reserve(model.variables.size());
  graph.groups.reserve(model.terms.size());
  lowered_.origins.reserve(model.terms.size());

  for (const Variable& variable : model.variables) {
    const std::span<const double> values = values_.emplace_back(evidence.values(variable));
    only_scalars_ = only_scalars_ && variable.range.count == 1;
    any_observed_ = any_observed_ || !values.empty();
    if (!variable.domain.finite() || (!values.empty() && evidence.wholly_observed(variable))) {
      lowered_.first.emplace_back();
      continue;
    }
    const VariableBlock block = block_for(variable);
    const VarId first =
        graph.add_block(block.range.count, block.cardinality, block.cols, block.role, block.slices);
    lowered_.first.emplace_back(first);
    for (VarId i = 0; i < values.size(); ++i) {
      if (!std::isnan(values[i])) graph.clamp(first + i, static_cast<State>(values[i]));
    }
  }
  for (const auto& [v, weights] : evidence.likelihoods()) add_likelihood(v, weights);
  set_parameters(model.fitted);
}

void GraphBuilder::set_parameters(std::span<const double> values) {
  auto numbers = std::make_shared<NumberArray>();
  numbers->values.assign(values.begin(), values.end());
  parameters_ = std::move(numbers);
}

void GraphBuilder::add_likelihood(VarId v, const std::vector<double>& weights) {
  add({.scope = {IndexColumn::single(place_of(v))},
       .shape = {domain_of(v).size()},
       .tables = Tables::shared(Tables::Scale::weight, {weights.begin(), weights.end()})});
}

double GraphBuilder::value_of(VarId v) const {
  const std::size_t d = declaration_of(v);
  if (values_[d].empty()) return Evidence::kUnobserved;
  return values_[d][v - model_.variables[d].range.first];
}

VarId GraphBuilder::place_of(VarId v) const {
  const std::size_t d = declaration_of(v);
  return *lowered_.first[d] + (only_scalars_ ? 0 : v - model_.variables[d].range.first);
}

// Whether the column may range over several declarations, which are then scalars.
bool GraphBuilder::is_scattered(const IndexColumn& column, std::size_t count) const {
  if (count == 1 || is_single(column)) return false;
  return model_.variables[declaration_of(column[0])].range.count == 1;
}

Observations GraphBuilder::observations_of(const IndexColumn& column, std::size_t count) {
  if (!any_observed_) return {};
  if (!is_scattered(column, count)) {
    const std::size_t d = declaration_of(column[0]);
    const Variable& variable = model_.variables[d];
    return {values_[d], variable.range.first, variable.domain.finite() && !lowered_.first[d]};
  }
  if (every_value_.empty()) {
    every_value_.resize(model_.variable_count());
    for (VarId v = 0; v < every_value_.size(); ++v) every_value_[v] = value_of(v);
  }
  return {every_value_};
}

IndexColumn GraphBuilder::place_of(const IndexColumn& column, std::size_t count) const {
  if (is_scattered(column, count)) {
    Buffer<VarId> places(count);
    column.read(0, places);
    for (VarId& v : places) v = place_of(v);
    return compact_column(0, std::move(places));
  }
  IndexColumn placed = column;
  const VarId v = column[0];
  placed.first += place_of(v) - v;
  return placed;
}

void GraphBuilder::price(double entries) {
  entries_ += entries;
  require_total(context_, in_use_before_, entries_ * sizeof(double), "building the model's tables");
}

void GraphBuilder::price_sparse(const Tables& tables) {
  const std::size_t per_run = tables.sparsity->shape().size() / 2 + 4;
  price(static_cast<double>(tables.values->size() + per_run * tables.sparsity->runs()));
}

void GraphBuilder::compress(FactorGroup& group) {
  if (!is_large_table(group.shape, group.count, std::ranges::any_of(group.scope, on_edges))) return;
  std::optional<Tables> sparse = compressed(group.tables, group.shape, kListedShare);
  if (!sparse) return;
  if (group.tables.values.use_count() == 1)
    entries_ -= static_cast<double>(group.tables.values->size());
  group.tables = *std::move(sparse);
  price_sparse(group.tables);
}

void GraphBuilder::add(FactorGroup group) {
  if (!group.scope.empty()) {
    // Exports and timelines count on a factor for each instance.
    if (makes_sparse_tables_ && !notes_children_) {
      constant_ += drop_constant_factors(group, lowered_.graph.variable_count());
      if (group.count == 0) return;
    }
    if (makes_sparse_tables_) compress(group);
    entries_ += static_cast<double>(sizeof(FactorGroup) + group.arity() * sizeof(IndexColumn)) /
                sizeof(double);
    lowered_.graph.groups.push_back(std::move(group));
    lowered_.origins.push_back(origin_);
    if (notes_children_) lowered_.children.push_back(children_);
    return;
  }
  const bool shared = group.tables.layout == Tables::Layout::shared;
  const double repeats = shared ? static_cast<double>(group.count) : 1;
  for (std::size_t i = 0; i < (shared ? 1 : group.count); ++i) {
    const double energy = group.tables.energy(i, 0);
    if (energy == kInfinity && !impossible_) {
      const bool whole =
          origin_ && *origin_ < model_.terms.size() && model_.terms[*origin_].count == group.count;
      impossible_.emplace(origin_, whole ? std::optional(i) : std::nullopt);
    }
    constant_ += static_cast<long double>(energy) * repeats;
  }
}

VarId GraphBuilder::add_helper(State cardinality, VariableBlock::Role role) {
  return lowered_.graph.add_block(1, cardinality, 0, role);
}

Lowered GraphBuilder::finish() {
  if (impossible_) throw ImpossibleTerm(*impossible_);
  lowered_.graph.constant_energy = static_cast<double>(constant_);
  if (!std::isfinite(lowered_.graph.constant_energy)) {
    throw InputError("the model's constant energies add up to more than a number can hold");
  }
  return std::move(lowered_);
}

}  // namespace sepset::semantics
