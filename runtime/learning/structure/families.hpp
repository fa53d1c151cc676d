#pragma once

#include <array>

#include "runtime/learning/structure/graphs.hpp"
#include "runtime/learning/structure/scores.hpp"

namespace sepset::structure {

struct Family {
  Set parents;
  double score = 0;
  bool explored = false;  // its neighbours, with a parent more or less, have been scored
};

// The parent sets that have been scored for each column, best first. Asking for the best among
// some columns grows and shrinks the answer until no single change helps, and all that is met on
// the way is kept: so counting soon ends, and the search goes on in these lists alone.
class Families {
 public:
  // Borrows all three.
  Families(Scores& scores, const Constraints& constraints, const Context& context);

  // `parents` obey the constraints.
  void add(Index child, const Set& parents);
  // Explores every family of up to `size` parents besides the required, however poor.
  void explore_all(std::size_t size);

  // The best whose parents all have a position below `limit`, as the required ones do. No
  // parent is at the limit. After the columns' positions comes a 0.
  const Family* best(Index child, std::span<const Index> positions, Index limit);
  // The same, where `current` was the best before `newcomer` came below the limit.
  const Family* best_with(Index child, const Family* current, Index newcomer,
                          std::span<const Index> positions, Index limit);

  // A poor order calls for large families, which would swamp the lists. So a column's families
  // grow only one parent past the largest that was worth keeping. Returns whether that has changed.
  bool make_room(Index child, const Family& kept);

  // While set, only what is known is used.
  bool frozen = false;

 private:
  // Most of the search is spent reading these, so they are compact.
  struct Entry {
    [[nodiscard]] bool comes_before(std::span<const Index> positions, Index limit) const;

    double merit;
    std::array<std::uint16_t, 4> first_parents;  // padded with the number of columns
    Family* family;
  };
  using Ranking = std::vector<Entry>;
  struct Lists {
    std::unordered_map<Set, Family, SetHash> known;
    Ranking all;
    std::size_t room = 0;          // for parents
    std::vector<Family*> cramped;  // explored without room to grow
    std::vector<Ranking> by_parent;
  };

  Family& enter(Index child, const Set& parents, double score);
  void explore(Index child, Family& family);
  void explore_supersets(Index child, const Set& parents, Index from, std::size_t more);
  [[nodiscard]] bool obeys(Index child, const Set& parents) const;

  Scores& scores_;
  const Constraints& constraints_;
  const Context& context_;
  std::vector<Lists> lists_;
};

}  // namespace sepset::structure
