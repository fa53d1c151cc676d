#include <map>

#include "runtime/engines/mcmc/chart.hpp"
#include "runtime/engines/mcmc/entry_table.hpp"

namespace sepset::continuous {

Terms Chart::in_logarithms(Terms terms) const {
  using formula::Node, formula::Op, formula::Symbol;
  std::map<std::uint32_t, std::optional<std::pair<Symbol, bool>>> known;  // by column
  const auto entry_for = [&](Scalar x) -> std::optional<std::pair<Symbol, bool>> {
    if (!x.is(Op::parameter)) return std::nullopt;
    const auto [at, fresh] = known.try_emplace(x.node->slot);
    if (!fresh) return at->second;
    const IndexColumn& column = terms.scope[x.node->slot];
    const bool odds = logarithms[column[0]].odds;
    std::vector<VarId> entries;
    for (std::size_t i = 0; i < instances_to_visit(column, terms.count); ++i) {
      const Logarithm own = logarithms[column[i]];
      if (own.entry == kNone || own.odds != odds) return std::nullopt;
      entries.push_back(own.entry);
    }
    terms.scope.push_back(column_of(entries));
    return at->second = {{*builder, leaf_of(*builder, terms.scope.size() - 1, Support::real)},
                         odds};
  };
  terms.formula =
      builder->rewrite(terms.formula, [&](const Node& node, std::span<const Scalar> in) {
        if (node.op == Op::log) {
          if (const auto z = entry_for(in[0]))
            return (z->second ? -of(Op::softplus, -z->first) : z->first).value;
        } else if (node.op == Op::log1p && in[0].is(Op::negate)) {
          const auto z = entry_for(in[0].node->operands[0]);
          if (z && z->second) return (-of(Op::softplus, z->first)).value;
        }
        return builder->remake(node, in);
      });
  return terms;
}

}  // namespace sepset::continuous
