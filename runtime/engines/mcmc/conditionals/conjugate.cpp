#include "runtime/density/addends.hpp"
#include "runtime/density/expansion.hpp"
#include "runtime/engines/mcmc/conditionals/conditionals.hpp"
#include "runtime/engines/mcmc/conditionals/families.hpp"
#include "runtime/engines/mcmc/conditionals/gaussian_block.hpp"
#include "runtime/support/disjoint_sets.hpp"

namespace sepset::continuous {
namespace conditionals {
namespace {

// Sorts reals into sets in each of which the energy is jointly quadratic, greedily and an array at
// a time.
class BlockChooser {
 public:
  explicit BlockChooser(TermIndex& index)
      : index_(index),
        members_(index.density.arrays.size()),
        sets_(members_.size(), kNone),
        linked_(members_.size()) {}

  // These are in one array.
  void offer(std::span<const VarId> variables) {
    constexpr Index kMostSets = 8;
    const Index array = number_of(variables[0]);
    std::vector<bool> refused(variables.size());
    std::vector<Piece> pieces = index_.pieces(each_alone(variables));
    for (const Piece& piece : pieces) {
      if (fits(piece, kMostSets)) continue;
      for (const IndexColumn& units : piece.units) {
        for (std::size_t i = 0; i < instances_to_visit(units, piece.count); ++i)
          refused[units[i]] = true;
      }
    }
    std::vector<VarId> kept;
    for (std::size_t i = 0; i < variables.size(); ++i) {
      if (!refused[i]) kept.push_back(variables[i]);
    }
    if (kept.empty()) return;
    if (kept.size() < variables.size()) pieces = index_.pieces(each_alone(kept));
    for (Index set = 0; set < kMostSets; ++set) {
      if (!std::ranges::all_of(pieces, [&](const Piece& p) { return fits(p, set); })) continue;
      for (const Piece& piece : pieces) {
        for (const IndexColumn& column : piece.scope) {
          if (sets_[number_of(column[0])] == set) linked_.unite(array, number_of(column[0]));
        }
      }
      sets_[array] = set;
      members_[array] = std::move(kept);
      return;
    }
  }

  // A block that is too much work is tried again by arrays.
  void add_blocks(Updates& updates) {
    std::map<Index, std::vector<VarId>> blocks;
    for (Index a = 0; a < members_.size(); ++a) {
      for (const VarId v : members_[a]) blocks[linked_.find(a)].push_back(v);
    }
    for (const auto& [first, variables] : blocks) {
      if (std::unique_ptr<Update> block = gaussian_block(index_, variables)) {
        updates.push_back(std::move(block));
        continue;
      }
      for (const std::span<const VarId> part : by_array(index_.density, variables)) {
        if (part.size() == variables.size()) break;
        if (std::unique_ptr<Update> block = gaussian_block(index_, part))
          updates.push_back(std::move(block));
      }
    }
  }

 private:
  [[nodiscard]] Index number_of(VarId v) const {
    return static_cast<Index>(&index_.density.array_of(v) - index_.density.arrays.data());
  }

  // Whether it is quadratic in its own columns together with those of a set.
  [[nodiscard]] bool fits(const Piece& piece, Index set) const {
    std::vector<bool> flags;
    flags.reserve(piece.scope.size());
    for (const IndexColumn& column : piece.scope)
      flags.push_back(sets_[number_of(column[0])] == set);
    for (const std::uint32_t c : piece.columns) flags[c] = true;
    return is_quadratic(piece.terms->formula, flags);
  }

  TermIndex& index_;
  std::vector<std::vector<VarId>> members_;  // these three by array
  std::vector<Index> sets_;
  DisjointSets linked_;
};

}  // namespace
}  // namespace conditionals

Updates conjugate_updates(const Density& density, std::span<const VarId> variables,
                          const Context& context) {
  using namespace conditionals;
  if (variables.empty()) return {};
  TermIndex index(density, variables, context);
  std::vector<VarId> left(variables.begin(), variables.end());
  std::erase_if(left, [&](VarId v) { return index.feeds_recursion(v); });
  BlockChooser chooser(index);
  for (const std::span<const VarId> own : by_array(density, left)) {
    if (density.array_of(own[0]).support == Support::real) chooser.offer(own);
  }
  Updates updates;
  chooser.add_blocks(updates);
  std::vector<bool> taken(density.variable_count());
  for (const auto& update : updates) {
    for (const VarId v : update->variables) taken[v] = true;
  }
  std::erase_if(left, [&](VarId v) { return taken[v]; });
  for (const std::span<const VarId> own : by_array(density, left))
    add_conjugate_families(index, own, updates);
  return updates;
}

}  // namespace sepset::continuous
