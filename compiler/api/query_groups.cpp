#include "compiler/api/query_groups.hpp"

#include <bit>

#include "compiler/api/composite.hpp"
#include "compiler/lowering/gaussian_kernels.hpp"
#include "runtime/dispatch/engines.hpp"
#include "runtime/support/random.hpp"

namespace sepset {
namespace {

std::uint64_t hash_of_evidence(const Model& model, const Evidence& evidence) {
  std::uint64_t hash = 0;
  const auto add = [&](double number) {
    hash = mix_bits(hash + std::bit_cast<std::uint64_t>(number + 0.0));
  };
  for_each_variable(evidence.mentioned(), [&](VarId v) {
    add(v);
    add(evidence.value(model.variable_of(v), v));
  });
  for (const auto& likelihood : evidence.likelihoods())
    std::ranges::for_each(likelihood.second, add);
  for (const Condition& condition : evidence.conditions())
    hash = mix_bits(hash + std::hash<std::string>()(condition.text));
  return hash;
}

bool has_own_graph(const Query& query) {
  return query.event || !query.on.empty() || query.start != Evidence();
}

}  // namespace

std::vector<QueryGroup> group_by_evidence(const Model& model, std::span<const Query> queries) {
  QueryGroup numeric;
  for (const Query& query : queries) {
    if (about(query.kind).task) numeric.push_back(&query);
  }
  if (numeric.size() == 1) return {numeric};
  return group_alike(
      numeric, [&](const Query* query) { return hash_of_evidence(model, query->evidence); },
      [](const Query* a, const Query* b) { return a->evidence == b->evidence; });
}

bool share_graph(const Query& a, const Query& b) {
  return !has_own_graph(a) && !has_own_graph(b) && a.evidence == b.evidence;
}

// An engine that runs once per task is only given one, so that a failure costs no finished answer.
bool share_call(const Query& a, const Query& b) {
  const std::optional<Task::Kind> task = about(a.kind).task;
  return a.engine == b.engine && !is_composite(a) && !is_composite(b) &&
         (about(a.engine).shares_work ||
          (task == about(b.kind).task && a.targets == b.targets && task != Task::Kind::sample));
}

std::vector<QueryGroup> group_by_graph(const Model& model, const QueryGroup& queries) {
  const bool dense = std::ranges::any_of(model.terms, semantics::is_dense_term);
  const auto graph_of = [&](const Query* query) -> std::uintptr_t {
    if (has_own_graph(*query)) return std::bit_cast<std::uintptr_t>(query);
    return dense && filters_pairs(model, *query) ? 1 : 0;
  };
  return group_alike(queries, graph_of, [](const Query*, const Query*) { return true; });
}

std::vector<QueryGroup> group_by_call(const QueryGroup& queries) {
  const auto hash = [](const Query* query) -> std::uint64_t {
    if (!share_call(*query, *query)) return std::bit_cast<std::uintptr_t>(query);
    std::uint64_t own = query->engine.index();
    if (about(query->engine).shares_work) return own;
    for (const Target& target : query->targets)
      own = mix_bits(own + target.variable + target.element.value_or(0));
    return own;
  };
  return group_alike(queries, hash,
                     [](const Query* a, const Query* b) { return share_call(*a, *b); });
}

}  // namespace sepset
