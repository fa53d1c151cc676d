#include "compiler/api/filled_cases.hpp"

#include "runtime/learning/fit.hpp"
#include "runtime/learning/structure/imputation.hpp"

namespace sepset {
namespace {

structure::Sample draw_blanks(const CasesWithGaps& cases, const Context& context) {
  constexpr int kFewestSweeps = 8;
  constexpr int kMostSweeps = 64;
  constexpr std::size_t kLeastBudget = 1U << 16;
  Context unhurried = context;
  unhurried.deadline.reset();
  unhurried.interrupted = nullptr;
  const structure::Sample merged = merge_equal_rows(cases.sample);
  structure::Imputation imputation(
      merged, static_cast<double>(std::max(cases.sample.rows(), kLeastBudget)), unhurried);
  for (int sweeps = 0; sweeps < kMostSweeps; sweeps += kFewestSweeps) {
    imputation.redraw(cases.dag, kFewestSweeps);
    if (context.should_stop()) break;
  }
  return imputation.completed();
}

}  // namespace

std::optional<Index> CasesWithGaps::find_gap() const {
  for (std::size_t row = 0; row < sample.rows(); ++row) {
    double states = 1;
    for (Index v = 0; v < sample.width(); ++v) {
      if (sample.columns[v].blank(row)) states *= std::max(domains[v].size(), 1);
    }
    for (Index child = 0; child < dag.size() && states > learning::kMostBranches; ++child) {
      for (const Index parent : sample.measured_in(dag[child])) {
        if (sample.columns[parent].blank(row) && !sample.columns[child].blank(row)) return parent;
      }
    }
  }
  return std::nullopt;
}

std::vector<MemoryColumn> CasesWithGaps::fill(const Context& context) const {
  structure::Sample filled = draw_blanks(*this, context);
  std::vector<MemoryColumn> columns;
  for (Index v = 0; v < filled.width(); ++v) {
    structure::Column& column = filled.columns[v];
    const Domain& domain = domains[v];
    if (domain.kind() == Domain::Kind::named) {
      std::vector<std::string> texts;
      texts.reserve(filled.rows());
      for (const State state : column.codes) texts.push_back(domain.text(state));
      columns.push_back({names[v], std::move(texts)});
    } else {
      for (const State state : column.codes) column.numbers.push_back(domain.number(state));
      columns.push_back({names[v], std::move(column.numbers)});
    }
  }
  std::string weights = "the weight of the row";
  while (find_column(names, weights)) weights += " again";
  for (double& weight : filled.weights) weight *= filled.unit;
  columns.push_back({weights, std::move(filled.weights)});
  return columns;
}

}  // namespace sepset
