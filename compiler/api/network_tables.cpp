#include "compiler/api/network_tables.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/diagnostics/phrases.hpp"
#include "runtime/formula/builder.hpp"

namespace sepset {
namespace {

// The file's numbers say what a hidden variable's states mean. EM would never leave a zero, or a
// table that treats all those states alike.
std::vector<double> start_from(std::span<const double> table, std::size_t states) {
  constexpr double kShareOfUniform = 0.01;
  const std::size_t period = table.size() > states ? states : 1;
  if (std::equal(table.begin() + period, table.end(), table.begin())) return {};
  std::vector<double> start;
  for (const double p : table) {
    start.push_back((1 - kShareOfUniform) * p + kShareOfUniform / static_cast<double>(states));
  }
  return start;
}

formula::Scalar table_energy(formula::Builder& builder, const Parameter& table, std::size_t slot) {
  using formula::Op;
  formula::Scalar cell = builder.leaf(Op::axis, 0);
  for (std::size_t a = 1; a < table.axes.size(); ++a) {
    cell = builder.make(Op::step,
                        {cell, builder.leaf(Op::axis, a), static_cast<double>(table.axes[a].size)});
  }
  const std::array index{builder.make(Op::add, {cell, static_cast<double>(table.block.first)})};
  const formula::Scalar weight = builder.make(
      {.op = Op::parameter, .slot = static_cast<std::uint32_t>(slot), .operands = index});
  return builder.make(Op::negate, {builder.make(Op::log, {weight})});
}

}  // namespace

std::string conditional_name(std::string_view head, std::string_view subject,
                             std::span<const std::string> parents) {
  return fmt::format("{}({}{}{})", head, subject, parents.empty() ? "" : " | ",
                     fmt::join(parents, ", "));
}

NetworkTables::NetworkTables(const Model& model, const std::vector<bool>& hidden,
                             const std::vector<bool>& given, Warnings& warnings)
    : model_(model) {
  std::vector<const Term*> kept;
  for (const Term& term : model.terms) {
    if (!term.has_child()) {
      throw InputError(error_at(
          Location{.file = model.name},
          "this file has undirected factors, and only a Bayesian network's tables can be fitted",
          "write the model as a .sep file, with a 'param' in each 'energy'"));
    }
    if (term.kind == Term::Kind::deterministic || !term.tables) {
      kept.push_back(&term);
      continue;
    }
    if (term.scope.size() == 1 && given[term.scope[0][0]]) continue;  // it cancels out

    Parameter table{.span = term.span};
    std::vector<std::string> names;
    bool meets_hidden = false;
    for (const IndexColumn& column : term.scope) {
      const Domain& domain = model.variable_of(column[0]).domain;
      names.push_back(model.name_of(column[0]));
      table.axes.push_back({static_cast<std::size_t>(domain.size()), domain, names.back()});
      meets_hidden = meets_hidden || hidden[column[0]];
    }
    const std::size_t states = table.axes.back().size;
    table.name = conditional_name("P", names.back(), std::span(names).first(names.size() - 1));
    table.block = {.space = learning::ParameterBlock::Space::simplex,
                   .first = parameters_.empty() ? 0 : parameters_.back().block.end(),
                   .count = term.tables->size / states,
                   .order = states};
    if (meets_hidden) table.start = start_from(term.tables->stored(0), states);
    positions_.emplace(&term, parameters_.size());
    parameters_.push_back(std::move(table));
  }
  if (kept.empty()) return;
  const auto child = [&](std::size_t i) {
    return "'" + model.name_of(kept[i]->scope.back()[0]) + "'";
  };
  warnings.push_back(warning_at(
      kept[0]->span, fmt::format("nothing is fitted for {}: the file gives a rule, not a table",
                                 list_some(kept.size(), child))));
}

void NetworkTables::open(FittingProblem& lowered) const {
  learning::Problem& problem = lowered.problem;
  for (const Parameter& table : parameters_) {
    if (table.start.empty()) continue;
    problem.start.resize(parameters_.back().block.end(), formula::kNaN);
    std::ranges::copy(table.start, &problem.start[table.block.first]);
  }
  const auto builder = std::make_shared<formula::Builder>();
  problem.owners.push_back(builder);
  for (std::size_t f = 0; f < problem.factors.size(); ++f) {
    const auto found = positions_.find(lowered.origins[f]);
    if (found == positions_.end()) continue;
    problem.factors[f].tables.reset();
    problem.factors[f].energy = table_energy(*builder, parameters_[found->second], found->second);
  }
}

Model NetworkTables::filled(std::span<const double> values) const {
  Model model = model_;
  for (const auto& [term, position] : positions_) {
    const learning::ParameterBlock& block = parameters_[position].block;
    const std::span<const double> table = values.subspan(block.first, block.size());
    model.terms[term - model_.terms.data()].tables =
        Tables::shared(Tables::Scale::weight, {table.begin(), table.end()});
  }
  return model;
}

}  // namespace sepset
