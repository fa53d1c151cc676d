#include <algorithm>

#include "compiler/independence/latent.hpp"
#include "compiler/independence/searches.hpp"
#include "compiler/independence/separation.hpp"
#include "runtime/support/topological_order.hpp"

namespace sepset {
namespace {

using namespace structure;

// Nodes and edges visited before the search gives up: this many, and 50 passes over the graph.
constexpr std::size_t kBaseWork = 50'000'000;
constexpr std::size_t kPasses = 50;

class Lister {
 public:
  Lister(const Model& model, std::size_t limit, const Context& context)
      : model_(model),
        context_(context),
        limit_(limit),
        dag_(model, context),
        blankets_(dag_),
        found_(model.variables.size(), 0),
        rank_(dag_.variables(), kNone) {
    order_variables();
  }

  ImpliedIndependencies list() && {
    for (const VarId v : order_) {
      if (!wants_more(v) || joins_whole_undirected_part(v)) continue;
      if (out_of_work()) break;
      // The variables that count: all the undirected part, or those up to v.
      const Node horizon = std::max(rank_[v] + 1, undirected_);
      const std::vector<VarId> blanket = blankets_.find(
          {&v, 1}, [&](Node n) { return !dag_.is_variable(n) || rank_[n] < horizon; });
      add_local(v, horizon, blanket);
      if (rank_[v] >= undirected_) add_pairs(v, blanket);
    }
    return std::move(result_);
  }

 private:
  // As near to the order of declaration as parents-first allows.
  void order_variables() {
    Roles roles = blank_roles(dag_);
    mark_ancestors(dag_, role::kGiven, roles);
    for (VarId v = 0; v < dag_.variables(); ++v) {
      if (roles[v] != 0) place(v);
    }
    undirected_ = static_cast<Node>(order_.size());
    const TopologicalOrder all = order_topologically(dag_.parent_lists());
    for (const Node n : all.parents_first) {
      if (dag_.is_variable(n) && rank_[n] == kNone) place(n);
    }
  }

  void place(VarId v) {
    rank_[v] = static_cast<Node>(order_.size());
    order_.push_back(v);
  }

  // Spares one term over all of that part from being walked once for each of its variables.
  [[nodiscard]] bool joins_whole_undirected_part(VarId v) const {
    const auto children = dag_.children(v);
    return std::ranges::any_of(children, [&](Node child) {
      return dag_.is_term(child) && dag_.parents(child).size() == undirected_;
    });
  }

  // One statement past the limit is looked for, to know whether the list was cut short.
  [[nodiscard]] bool wants_more(VarId v) const {
    return found_[model_.declaration_of(v)] <= limit_;
  }

  // Counts a statement about v. False if there is no room to list it.
  bool admit(VarId v) {
    const std::size_t declaration = model_.declaration_of(v);
    // Only an array repeats itself, so only an array is cut short.
    if (model_.variables[declaration].axes.empty() || found_[declaration]++ < limit_) return true;
    result_.cut_short.push_back(declaration);
    return false;
  }

  bool out_of_work() {
    context_.throw_if_stopped();
    result_.gave_up = work_ + blankets_.work() > kBaseWork + kPasses * (dag_.size() + dag_.edges());
    return result_.gave_up;
  }

  void add_local(VarId v, Node horizon, const std::vector<VarId>& blanket) {
    // In the undirected part, the statements of earlier variables already cover those variables.
    const bool undirected = rank_[v] < undirected_;
    const auto is_news = [&](VarId w) { return !undirected || rank_[w] > rank_[v]; };
    const std::ptrdiff_t candidates = undirected ? horizon - rank_[v] - 1 : rank_[v];
    if (std::ranges::count_if(blanket, is_news) == candidates || !admit(v)) return;

    Independence statement{.variable = v, .given = as_ranges(blanket)};
    auto next_given = blanket.begin();
    for (VarId w = 0; w < dag_.variables(); ++w) {
      if (next_given != blanket.end() && *next_given == w) {
        ++next_given;
      } else if (w != v && rank_[w] < horizon) {
        append_variable(statement.others, w);
      }
    }
    work_ += dag_.variables();
    result_.statements.push_back(std::move(statement));
  }

  void add_pairs(VarId v, const std::vector<VarId>& blanket) {
    std::vector<Node> neighbours;
    for (const Node parent : dag_.parents(v)) {
      const auto ends = dag_.is_hidden(parent) ? dag_.children(parent) : std::span(&parent, 1);
      neighbours.insert(neighbours.end(), ends.begin(), ends.end());
    }
    std::ranges::sort(neighbours);
    for (const VarId w : blanket) {
      if (std::ranges::binary_search(neighbours, w)) continue;
      if (!wants_more(v) || out_of_work()) return;
      Roles roles = blank_roles(dag_);
      roles[v] = role::kLeft;
      roles[w] = role::kRight;
      const auto separator = minimum_vertex_cut(dag_, std::move(roles), context_);
      work_ += 4 * (dag_.size() + dag_.edges());
      if (separator && admit(v)) result_.statements.push_back({v, {{w, 1}}, as_ranges(*separator)});
    }
  }

  const Model& model_;
  const Context& context_;
  std::size_t limit_;
  Dag dag_;
  BlanketFinder blankets_;
  std::vector<std::size_t> found_;  // statements about each array
  Buffer<Node> rank_;
  std::vector<VarId> order_;
  Node undirected_ = 0;  // how many variables are ancestors of undirected terms
  std::size_t work_ = 0;
  ImpliedIndependencies result_;
};

// The latent variables are cut off from the graph, and each selected one gets an observed child.
// By weak union, what holds given those children holds given the selected variables too.
ImpliedIndependencies list_observable(const Model& model, std::size_t limit,
                                      const Context& context) {
  const std::vector<VarId>& selected = model.marks.selected;
  Model projected{.variables = model.variables, .terms = project_latent(model, context)};
  std::vector<bool> apart(model.variable_count());
  for (const VarId v : model.marks.latent) apart[v] = true;
  for (const VarId v : selected) {
    apart[v] = true;
    projected.terms.push_back({.scope = {IndexColumn::single(v)}});
  }
  ImpliedIndependencies implied = Lister(projected, limit, context).list();
  for (Independence& statement : implied.statements) {
    context.throw_if_stopped();
    for_each_variable(std::exchange(statement.others, {}), [&](VarId v) {
      if (!apart[v] && !apart[statement.variable]) append_variable(statement.others, v);
    });
    std::vector<VarId> given = selected;
    for_each_variable(statement.given, [&](VarId v) {
      if (!apart[v]) given.push_back(v);
    });
    std::ranges::sort(given);
    statement.given = as_ranges(given);
  }
  std::erase_if(implied.statements, [](const Independence& one) { return one.others.empty(); });
  return implied;
}

}  // namespace

VarRanges as_ranges(const std::vector<VarId>& variables) {
  VarRanges ranges;
  for (const VarId v : variables) append_variable(ranges, v);
  return ranges;
}

ImpliedIndependencies implied_independencies(const Model& model, std::size_t limit,
                                             const Context& context) {
  const bool all_seen = model.marks.latent.empty() && model.marks.selected.empty();
  return all_seen ? Lister(model, limit, context).list() : list_observable(model, limit, context);
}

}  // namespace sepset
