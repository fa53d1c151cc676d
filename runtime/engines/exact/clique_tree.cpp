#include "runtime/engines/exact/clique_tree.hpp"

namespace sepset::exact {
namespace {

ExactCost plan_by(CliqueTree& tree, const Buckets& buckets, PlanOptions options,
                  const Context& context) {
  const OrderCost& cost = buckets.cost;
  if (!cost.complete || cost.entries > most_entries(context)) return cost_of_refusal(cost);
  options.branches = options.keep_messages || cost.separator_entries < memory_entries(context) / 8;
  tree.plan = make_plan(tree.reduction, tree.problem, buckets, options);
  return {.width = cost.width,
          .entries = tree.plan.entries,
          .bytes = tree.plan.bytes(),
          // The order counts on sweeps that the plan may not be able to make.
          .fits = buckets.swept.empty() || tree.plan.entries <= 2 * most_entries(context)};
}

}  // namespace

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
  const ExactCost cost = plan_by(*this, search->best(), options, context);
  if (cost.fits) search.reset();
  return cost;
}

// Where steps also touch a variable that they share, the focus may cross the whole tree each time.
ExactCost CliqueTree::finish(PlanOptions options, bool brief, const Timeline& timeline,
                             const Flags& targets, const Context& context) {
  constexpr double kLongestDetour = 16;  // in passes over the tree
  std::vector<Index> first_order = search->best().order;
  ExactCost cost = finish(options, brief, context);
  if (!cost.fits) return cost;
  double pass = 0;
  for (const Node& node : plan.nodes) pass += plan.work_of(node);
  const double most = most_entries(context);
  tour =
      plan_tour(problem, plan, timeline, targets, std::min(most, kLongestDetour * pass), context);
  if (!tour->complete) {
    if (first_order.size() == problem.graph.size()) {
      const Buckets shallow =
          make_buckets(problem.graph, dissect_time(problem, timeline, std::move(first_order)),
                       std::min(memory_entries(context), pass * timeline.steps / kLongestDetour));
      if (shallow.cost.complete) cost = plan_by(*this, shallow, options, context);
    }
    tour = plan_tour(problem, plan, timeline, targets, most, context);
  }
  cost.entries = tour->entries;
  cost.bytes += tour->bytes();
  cost.at_least = !tour->complete;
  cost.fits = tour->complete;
  return cost;
}

}  // namespace sepset::exact
