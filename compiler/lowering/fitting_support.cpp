#include "compiler/lowering/fitting_support.hpp"

#include <algorithm>

#include "compiler/lowering/listing.hpp"
#include "compiler/lowering/rolling.hpp"
#include "compiler/lowering/sparse_terms.hpp"
#include "runtime/learning/parameter_bounds.hpp"

namespace sepset::semantics {
namespace {

// A row's sum that fails its check fails at the entries that have weight, too.
Scalar with_zero_shares(Scalar energy, Arena& arena) {
  return arena.rewrite(energy, [&](const Node& node, std::span<const Scalar> in) {
    if (node.op != Op::divide || !in[1].is(Op::check)) return arena.remake(node, in);
    return arena.make(Op::select, {in[0], arena.remake(node, in), 0.0});
  });
}

std::optional<CommonEntries> listed_entries(Scalar energy, const Space& space,
                                            BoxSearch::Given given, const Context& context) {
  if (!is_fixed(energy, space)) {
    Arena arena;
    return common_entries(with_zero_shares(energy, arena), space, kInfinity, given, context);
  }
  std::optional<Listing> listing =
      list_entries(energy, {.axes = space.axes}, Need::rough, nullptr, context);
  if (!listing) return std::nullopt;
  return CommonEntries{std::move(listing->entries), Reach::of(listing->values[0])};
}

}  // namespace

void find_support(learning::Factors& factors, const learning::Problem& problem, Arena& arena,
                  const Context& context) {
  Space space{.count = factors.count, .inputs = factors.inputs};
  std::vector<State> shape;
  for (std::uint32_t c = 0; c < factors.scope.size(); ++c) {
    const State size = problem.cardinality[factors.scope[c][0]];
    if (size > 0) space.axes.push_back({c, shape.emplace_back(size)});
  }
  if (factors.multi_normal || !is_large_table(shape, factors.count, false) || !has_few_rows(space))
    return;
  const auto given = [&](const Node& leaf) -> Reach {
    const formula::Bounds bounds =
        leaf.op == Op::parameter ? bounds_of(problem.blocks[leaf.slot].space) : formula::Bounds();
    return {bounds.low, bounds.high};
  };
  factors.energy = with_lists_rolled(arena, factors.energy, space, context, given);
  std::optional<CommonEntries> common = listed_entries(factors.energy, space, given, context);
  if (!common) return;
  factors.has_background = common->background.low != kInfinity;
  if (factors.has_background && factors.normalize) return;
  common->entries.erase(common->entries.begin());
  factors.support = share(std::move(common->entries));
}

}  // namespace sepset::semantics
