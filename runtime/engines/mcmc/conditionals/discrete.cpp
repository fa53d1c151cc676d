#include <cmath>

#include "runtime/elimination/ordering/greedy.hpp"
#include "runtime/engines/mcmc/conditionals/conditionals.hpp"
#include "runtime/engines/mcmc/conditionals/finite_draws.hpp"
#include "runtime/engines/mcmc/conditionals/slice.hpp"
#include "runtime/engines/mcmc/conditionals/state_tables.hpp"
#include "runtime/engines/mcmc/conditionals/tied_moves.hpp"
#include "runtime/support/disjoint_sets.hpp"

namespace sepset::continuous {
namespace conditionals {
namespace {

// What joins two variables of an instance.
enum class Bond : std::uint8_t { any_term, constraint, same_array };

// Whether it is a recursive `:=` of a hidden finite variable.
bool is_definition(const Piece& piece) {
  const Scalar energy = piece.terms->formula;
  return piece.terms->children == 1 && energy.is(formula::Op::select) &&
         energy.node->operands[1].is(0.0) && energy.node->operands[2].is(kInfinity);
}

// The connected parts of some variables, and whether each can be drawn as a block.
class Parts {
 public:
  Parts(TermIndex& index, std::span<const VarId> variables, Bond bond)
      : index_(index), variables_(variables), pieces_(index.pieces(each_alone(variables))) {
    std::erase_if(pieces_, [](const Piece& piece) { return piece.columns.size() == 1; });
    DisjointSets sets(variables.size());
    for (const Piece& piece : pieces_) {
      hard_.push_back(may_forbid(piece, index.density));
      if (bond == Bond::constraint && !hard_.back()) continue;
      for_each_distinct_scope(piece, [&](std::span<const Index> units, double) {
        for (std::size_t k = 1; k < units.size(); ++k) {
          if (bond != Bond::same_array || &array_of(units[k]) == &array_of(units[k - 1]))
            sets.unite(units[k], units[k - 1]);
        }
      });
    }
    for (Index u = 0; u < variables.size(); ++u) roots_.push_back(sets.find(u));
    members_ = Lists::by_key(roots_, roots_.size());
  }

  // Calls visit(variables) for each part, with its variables ascending.
  template <class Visit>
  void for_each(Visit visit) const {
    std::vector<VarId> own;
    for (Index root = 0; root < members_.size(); ++root) {
      own.clear();
      for (const Index u : members_[root]) own.push_back(variables_[u]);
      if (!own.empty()) visit(root, std::span<const VarId>(own));
    }
  }

  // Adds to `blocks` each part of several variables that is cheap enough, in an elimination order,
  // and calls left(variables, whether a `:=` ties them) for the others.
  template <class Left>
  void find_blocks(Units& blocks, Left left) const {
    const std::map<Index, Cost> costs = find_costs();
    for_each([&](Index root, std::span<const VarId> own) {
      if (own.size() == 1) return left(own, false);
      const Cost& cost = costs.at(root);
      const std::vector<Index> order = cost.order(index_.context);
      if (order.empty()) return left(own, cost.defined);
      for (const Index k : order) blocks.push(own[k]);
      blocks.close();
    });
  }

 private:
  // In entries of tables, per sweep.
  struct Cost {
    exact::Hypergraph graph;
    double alone = 0;  // of drawing each variable by itself
    double tables = 0;
    double largest = 0;  // table
    bool hard = false;
    bool defined = false;

    // Empty if it is too much. A block is worth more the likelier single moves are to be trapped.
    [[nodiscard]] std::vector<Index> order(const Context& context) const {
      constexpr double kSmall = 256;
      constexpr double kLastResort = 2e7;
      constexpr double kLargestTable = 1 << 17;
      const bool tree = graph.edges.total() == 2 * (graph.size() - std::size_t{1});
      const double for_tables = defined ? kLastResort : (hard ? 32 : 8) * (alone + kSmall);
      const double for_sums = defined ? kLastResort : (hard || tree ? 128 : 4) * (alone + kSmall);
      if (tables > for_tables || (largest > kLargestTable && !defined)) return {};
      exact::GreedyOrder found = exact::order_greedily(graph, {}, for_sums, context);
      return found.cost.complete ? std::move(found.order) : std::vector<Index>();
    }
  };

  [[nodiscard]] const Array& array_of(Index unit) const {
    return index_.density.array_of(variables_[unit]);
  }

  // Calls visit(units, how many instances have them).
  template <class Visit>
  static void for_each_distinct_scope(const Piece& piece, Visit visit) {
    const bool same = std::ranges::all_of(piece.units, &is_single);
    for_each_scope(piece.units, same ? 1 : piece.count,
                   [&](std::size_t, std::span<const Index> units) {
                     visit(units, same ? static_cast<double>(piece.count) : 1);
                   });
  }

  [[nodiscard]] std::map<Index, Cost> find_costs() const {
    std::map<Index, Cost> costs;
    Buffer<Index> places(roots_.size());
    for (Index u = 0; u < roots_.size(); ++u) {
      if (members_[roots_[u]].size() > 1)
        places[u] = costs[roots_[u]].graph.add_variable(array_of(u).size);
    }
    std::vector<Index> sorted;
    for (std::size_t p = 0; p < pieces_.size(); ++p) {
      const Piece& piece = pieces_[p];
      const double share = shares_table(piece) ? 1 / static_cast<double>(piece.count) : 1;
      for_each_distinct_scope(piece, [&](std::span<const Index> units, double count) {
        sorted.assign(units.begin(), units.end());
        std::ranges::sort(sorted, {}, [&](Index u) { return roots_[u]; });
        for (auto from = sorted.begin(), to = from; from != sorted.end(); from = to) {
          to =
              std::find_if(from, sorted.end(), [&](Index u) { return roots_[u] != roots_[*from]; });
          if (to - from == 1) continue;
          Cost& cost = costs[roots_[*from]];
          cost.graph.add_edge({from, to}, places);
          double entries = 1;
          for (const Index u : std::span(from, to)) {
            entries *= array_of(u).size;
            cost.alone += count * array_of(u).size;
          }
          cost.tables += entries * count * (to - from == std::ssize(units) ? share : 1);
          cost.largest = std::max(cost.largest, entries);
          cost.hard = cost.hard || hard_[p];
          cost.defined = cost.defined || is_definition(piece);
        }
      });
    }
    return costs;
  }

  TermIndex& index_;
  std::span<const VarId> variables_;
  std::vector<Piece> pieces_;  // that have several of the variables
  std::vector<bool> hard_;
  std::vector<Index> roots_;
  Lists members_;  // by root
};

// Whether to go through all states of these variables of one array.
bool can_enumerate(TermIndex& index, std::span<const VarId> variables) {
  constexpr double kFewStates = 64;
  constexpr double kAffordable = 2e6;
  const Array& array = index.density.array_of(variables[0]);
  if (array.support != Support::finite) return false;
  if (array.size <= kFewStates) return true;

  double rows = 0;
  double entries = array.size * static_cast<double>(variables.size());
  for (const Piece& piece : index.pieces(each_alone(variables))) {
    if (is_definition(piece)) return true;  // only a block can move it
    if (array.size > kAffordable || piece.terms->formula.constant() ||
        ChangePoint::of(piece, index))
      continue;
    const auto mentions = static_cast<double>(piece.count * piece.columns.size());
    rows += mentions;
    entries += array.size * mentions;
  }
  return array.size <= kAffordable && entries <= kAffordable + 4 * kFewStates * rows;
}

// The units share no instance.
void add_draws(TermIndex& index, const Units& units, Updates& updates) {
  constexpr std::size_t kMostEntries = 1 << 21;  // of one batch
  std::vector<VarId> alone;
  std::vector<VarId> order;
  for (Index u = 0; u < units.size(); ++u) {
    std::vector<VarId>& list = units[u].size() == 1 ? alone : order;
    list.insert(list.end(), units[u].begin(), units[u].end());
  }
  if (!order.empty()) updates.push_back(block_draws(index, order));
  std::ranges::stable_sort(alone);
  for (std::span<const VarId> own : by_array(index.density, alone)) {
    const std::size_t most = 1 + kMostEntries / index.density.array_of(own[0]).size;
    for (; !own.empty(); own = own.subspan(std::min(most, own.size())))
      updates.push_back(label_draws(index, own.first(std::min(most, own.size()))));
  }
}

// Whole connected parts where that is cheap. Within the others, what constraints tie together, and
// then each array's own chains, as in a factorial hidden Markov model.
void add_finite(TermIndex& index, std::span<const VarId> variables, Updates& updates,
                Updates& tied) {
  const auto append = [](std::vector<VarId>& list, std::span<const VarId> more) {
    list.insert(list.end(), more.begin(), more.end());
  };
  Units whole;
  std::vector<VarId> coupled;
  Parts(index, variables, Bond::any_term).find_blocks(whole, [&](std::span<const VarId> own, bool) {
    own.size() == 1 ? whole.add(own) : append(coupled, own);
  });
  add_draws(index, whole, updates);

  Units units;
  const auto one_by_one = [&](std::span<const VarId> own, bool /*defined*/) {
    for (const VarId& v : own) units.add({&v, 1});
  };
  std::ranges::stable_sort(coupled);
  std::vector<VarId> untied;
  Parts(index, coupled, Bond::constraint)
      .find_blocks(units, [&](std::span<const VarId> own, bool defined) {
        if (own.size() == 1) return append(untied, own);
        if (defined) {
          throw Failure(
              NoAnswer::Reason::too_large,
              "a recursive ':=' ties {variables} together, with too many states to draw them "
              "at once beside hidden numbers; declare what it defines as 'int' or 'real'",
              {own.begin(), own.end()});
        }
        one_by_one(own, false);
        tied.push_back(tied_moves(index, own));
      });
  Parts(index, untied, Bond::same_array).find_blocks(units, one_by_one);
  const Lists colours = index.colour(units);
  for (Index c = 0; c < colours.size(); ++c)
    add_draws(index, select_units(units, colours[c]), updates);
}

}  // namespace
}  // namespace conditionals

Updates discrete_updates(const Density& density, std::span<const VarId> variables,
                         const Context& context) {
  using namespace conditionals;
  if (variables.empty()) return {};
  TermIndex index(density, variables, context);
  std::vector<VarId> plain(variables.begin(), variables.end());
  std::erase_if(plain, [&](VarId v) { return index.feeds_recursion(v); });
  std::vector<VarId> enumerated;
  std::vector<VarId> sliced;
  for (const std::span<const VarId> own : by_array(density, plain)) {
    std::vector<VarId>& list = can_enumerate(index, own) ? enumerated : sliced;
    list.insert(list.end(), own.begin(), own.end());
  }
  Updates updates;
  Updates tied;
  add_finite(index, enumerated, updates, tied);
  add_slices(index, sliced, updates);
  add_recursion_slices(index, updates);
  for (const Recursion& recursion : index.recursions()) {
    if (recursion.parents.size() > 1)
      tied.push_back(tied_moves(index, recursion.parents, &recursion));
  }
  if (!sliced.empty()) {
    Parts(index, plain, Bond::constraint).for_each([&](Index, std::span<const VarId> own) {
      const auto is_sliced = [&](VarId v) { return std::ranges::binary_search(sliced, v); };
      if (own.size() > 1 && std::ranges::any_of(own, is_sliced))
        tied.push_back(tied_moves(index, own));
    });
  }
  if (tied.empty()) return updates;
  std::ranges::move(tied, std::back_inserter(updates));
  Updates all;
  all.push_back(in_turn(std::move(updates), "single and joint moves"));
  return all;
}

}  // namespace sepset::continuous
