#include "compiler/causality/simplify.hpp"

#include <map>

#include "compiler/independence/searches.hpp"
#include "runtime/support/disjoint_sets.hpp"

namespace sepset::causality {
namespace {

// For each of the variables, the positions of the factors that depend on it.
Lists find_holders(const Parts& parts, const Nodes& variables, const PartIds& factors) {
  return {variables.size(), [&](auto add) {
            for (Index i = 0; i < factors.size(); ++i) {
              for (const Node v : parts[factors[i]].free) {
                const auto at = std::ranges::lower_bound(variables, v);
                if (at != variables.end() && *at == v) add(at - variables.begin(), i);
              }
            }
          }};
}

}  // namespace

// A "no" is always safe, and is the answer once the tests have cost enough.
bool Simplifier::separated(const Nodes& a, const Nodes& b, const Nodes& given, Rules rules) {
  namespace role = structure::role;
  constexpr double kMostSearched = 2e7;
  if (b.empty()) return true;
  if (rules == Rules::any_distribution || searched_ > kMostSearched) return false;
  searched_ += static_cast<double>(dag_.size() + dag_.edges());
  structure::Roles roles = structure::blank_roles(dag_);
  for (const Node v : a) roles[v] = role::kLeft;
  for (const Node v : b) roles[v] = role::kRight;
  for (const Node v : given) roles[v] = role::kGiven;
  structure::mark_ancestors(dag_, role::kEvidence, roles);
  return structure::find_open_path(dag_, roles).path.empty();
}

// Without the conditions that make no difference.
PartId Simplifier::probability(const Nodes& variables, Nodes given, Rules rules) {
  for (std::size_t i = given.size(); !variables.empty() && i-- > 0;) {
    budget_.require(given.size() / 8);
    Nodes rest = set_difference(given, {given[i]});
    if (separated(variables, {given[i]}, rest, rules)) given = std::move(rest);
  }
  return parts_.probability(variables, std::move(given));
}

// P(a | b, c) P(b | c) = P(a, b | c), once each is given what only the other has.
std::optional<PartId> Simplifier::chain(PartId later, PartId earlier, Rules rules) {
  const Part& a = parts_[later];
  const Part& b = parts_[earlier];
  if (a.kind != Part::Kind::probability || b.kind != Part::Kind::probability) return std::nullopt;
  budget_.require(1);
  if (!holds(a.given, b.variables[0]) || !std::ranges::includes(a.given, b.variables)) {
    return std::nullopt;
  }
  budget_.require(a.free.size() + b.free.size());
  // Otherwise one of b's variables could be conditioned on a variable that depends on it.
  if (b.variables.size() > 1) rules = Rules::any_distribution;
  if (!set_intersection(a.variables, b.given).empty() ||
      !separated(b.variables, set_difference(a.given, b.free), b.given, rules) ||
      !separated(a.variables, set_difference(b.given, a.given), a.given, rules)) {
    return std::nullopt;
  }
  return parts_.probability(set_union(a.variables, b.variables),
                            set_difference(set_union(a.given, b.given), b.variables));
}

PartId Simplifier::chain_all(PartIds factors) {
  for (std::size_t i = 0; i < factors.size(); ++i) {
    for (const PartId earlier : factors) {
      const std::optional<PartId> both = chain(factors[i], earlier, Rules::any_distribution);
      if (!both) continue;
      factors[i] = *both;
      std::erase(factors, PartId{earlier});
      i = -1;  // start again
      break;
    }
  }
  return parts_.product(factors);
}

// Σ_v of one factor, if the sum can go into it.
std::optional<PartId> Simplifier::sum_inside(Node v, PartId id, Rules rules) {
  const Part part = parts_[id];
  if (part.kind == Part::Kind::probability && holds(part.variables, v)) {
    return probability(set_difference(part.variables, {v}), part.given, rules);
  }
  if (part.kind == Part::Kind::sum) {
    return sum(set_union(part.variables, {v}), part.operands[0], rules);
  }
  if (part.kind == Part::Kind::ratio && !holds(parts_[part.operands[1]].free, v)) {
    return parts_.ratio(sum({v}, part.operands[0], rules), part.operands[1]);
  }
  return std::nullopt;
}

// One pass, in which each factor changes at most once. Returns whether any did.
bool Simplifier::eliminate_some(Nodes& variables, PartIds& factors, Rules rules) {
  const Lists holders = find_holders(parts_, variables, factors);
  budget_.require(holders.total() + factors.size());
  std::vector<bool> changed(factors.size());
  Nodes left;
  for (Index i = 0; i < variables.size(); ++i) {
    const auto at = holders[i];
    std::optional<PartId> holder;
    if (at.size() <= 2 && !changed[at.front()] && !changed[at.back()]) {
      const PartId a = factors[at.front()];
      const PartId b = factors[at.back()];
      holder = at.size() == 1                             ? a
               : holds(parts_[b].variables, variables[i]) ? chain(a, b, rules)
                                                          : chain(b, a, rules);
    }
    const std::optional<PartId> summed =
        holder ? sum_inside(variables[i], *holder, rules) : std::nullopt;
    if (!summed) {
      left.push_back(variables[i]);
      continue;
    }
    changed[at.front()] = changed[at.back()] = true;
    factors[at.back()] = parts_.product({});
    factors[at.front()] = *summed;
  }
  factors = parts_.factors(parts_.product(factors));
  return std::exchange(variables, left).size() > left.size();
}

PartId Simplifier::sum(Nodes variables, PartId product, Rules rules) {
  PartIds factors = parts_.factors(product);
  while (eliminate_some(variables, factors, rules)) continue;

  // Factors that share no summed variable go into separate sums.
  const Lists holders = find_holders(parts_, variables, factors);
  DisjointSets sets(factors.size());
  for (Index i = 0; i < variables.size(); ++i) {
    for (const Index at : holders[i]) sets.unite(holders[i][0], at);
  }
  std::map<Index, std::pair<Nodes, PartIds>> groups;
  for (Index i = 0; i < variables.size(); ++i) {
    groups[sets.find(holders[i][0])].first.push_back(variables[i]);
  }
  for (Index at = 0; at < factors.size(); ++at) groups[sets.find(at)].second.push_back(factors[at]);
  PartIds sums;
  for (const auto& [first, group] : groups) {
    sums.push_back(parts_.sum(group.first, chain_all(group.second)));
  }
  return parts_.product(sums);
}

PartId Simplifier::marginal(const Nodes& variables, const PartIds& factors) {
  for (const PartId id : factors) budget_.require(parts_[id].free.size());
  return sum(variables, parts_.product(factors), Rules::this_graph);
}

PartId Simplifier::conditional(PartId joint, Node v) {
  const PartId result = parts_.ratio(joint, sum({v}, joint, Rules::any_distribution));
  if (parts_[result].kind != Part::Kind::ratio) return result;
  const Part& above = parts_[parts_[result].operands[0]];
  if (above.kind != Part::Kind::probability || !holds(above.variables, v)) return result;
  return probability({v}, set_difference(above.free, {v}), Rules::this_graph);
}

}  // namespace sepset::causality
