#include "runtime/engines/exact/clique_tree.hpp"

namespace sepset::exact {

double most_entries(const Context& context) {
  constexpr double kEntriesPerByte = 16;
  constexpr double kLargestCount = 0x1p50;  // sums of such counts are exact in a double
  return std::min(kEntriesPerByte * static_cast<double>(context.memory_bytes), kLargestCount);
}

double memory_entries(const Context& context) { return most_entries(context) / 64; }

ExactCost cost_of_refusal(const OrderCost& cost) {
  return {.width = cost.width,
          .entries = cost.entries,
          .bytes = cost.separator_entries * sizeof(double),
          .at_least = !cost.complete,
          .fits = false};
}

CliqueTree::CliqueTree(const Reduction& source, Relevance kept, const Flags& left_out,
                       std::span<const VarId> observable)
    : reduction(source), relevance(std::move(kept)), problem(source, relevance, left_out) {
  for (Index column = 0; column < observable.size(); ++column) {
    if (!problem.has(observable[column])) continue;
    problem.add_indicator(observable[column]);
    columns.push_back(column);
  }
}

void CliqueTree::start_search(const Context& context) {
  search.emplace(problem.graph, memory_entries(context), context);
}

double CliqueTree::work() const {
  constexpr double kWorkPerEdge = 500;
  constexpr double kWorkPerVariable = 20;  // kept or not
  return order_cost().entries + kWorkPerEdge * problem.graph.edges.size() +
         kWorkPerVariable * static_cast<double>(problem.local.size());
}

ExactCost CliqueTree::finish(PlanOptions options, bool brief, const Context& context) {
  constexpr double kBriefSearch = 1e5;
  const double work = brief ? kBriefSearch : OrderSearch::kMostWork;
  search->improve(work, !draws);
  if (draws && order_cost().entries > memory_entries(context)) search->improve(2 * work);
  const OrderCost cost = order_cost();
  if (!cost.complete || cost.entries > most_entries(context)) return cost_of_refusal(cost);
  options.branches = options.keep_messages || cost.separator_entries < memory_entries(context) / 8;
  plan = make_plan(reduction, problem, search->best(), options);
  search.reset();
  return {.width = cost.width, .entries = plan.entries, .bytes = plan.bytes()};
}

}  // namespace sepset::exact
