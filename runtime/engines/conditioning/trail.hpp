#pragma once

#include "runtime/engines/conditioning/clauses.hpp"

namespace sepset::conditioning {

// A partial assignment under unit propagation, by two watched literals, which learns a clause from
// each conflict at its first unique implication point (Moskewicz et al. 2001).
class Trail {
 public:
  explicit Trail(const Clauses& formula);

  [[nodiscard]] bool is_true(Literal literal) const { return values_[literal] != 0; }
  [[nodiscard]] bool is_open(Index boolean) const {
    return (values_[2 * boolean] | values_[2 * boolean + 1]) == 0;
  }
  [[nodiscard]] std::span<const Literal> literals() const { return trail_; }
  // The literals that are true once this one is, by the formula's clauses of two.
  [[nodiscard]] std::span<const Literal> implied_by(Literal literal) const {
    return implied_[literal];
  }
  // Its literal that was last true.
  [[nodiscard]] Literal last_value(Index boolean) const { return 2 * boolean + sides_[boolean]; }
  // How much the Boolean has had to do with recent conflicts.
  [[nodiscard]] double activity(Index boolean) const { return activity_[boolean]; }

  // Propagates the formula's units. Like assume(), it returns false on a conflict.
  bool start();
  // Opens a level, and propagates. A learned clause sets only Booleans whose `depths` entry is
  // `depth`, so that a part of the formula never reaches into another.
  bool assume(Literal literal, Index depth);
  // Closes the last level, with or without a conflict.
  void retract();

  std::vector<Index> depths;  // per Boolean
  double work = 0;            // in about nanoseconds

 private:
  struct Watch {
    Index clause;
    Literal blocker;  // if true, the clause needs no look
  };
  // In the store, a clause is these and then its literals.
  enum Field : std::uint8_t { kSize, kLastUse, kHead };
  // A reason is a clause, or this plus the false literal of a clause of two.
  static constexpr Index kPair = 1U << 31;

  [[nodiscard]] std::span<Literal> clause_at(Index clause) {
    return {&store_[clause + kHead], store_[clause + kSize]};
  }
  Index add_clause(std::span<const Literal> literals);
  void set(Literal literal, Index reason);
  bool propagate();
  bool visit_watches(Literal falsified);
  bool recall(Index clause);
  void learn();
  template <class Visit>
  void for_each_in_reason(Index reason, Visit visit);
  void forget();

  const Clauses& formula_;
  Lists implied_;
  std::vector<Index> store_;
  Index first_learned_ = 0;
  std::vector<std::vector<Watch>> watches_;  // per literal
  std::vector<Index> units_;                 // learned clauses of one literal
  std::vector<Index> recent_;                // learned clauses that may be units unnoticed

  std::vector<std::uint8_t> values_;  // per literal
  std::vector<Index> levels_;         // per Boolean
  std::vector<Index> reasons_;
  std::vector<double> activity_;
  std::vector<std::uint8_t> sides_;
  std::vector<std::uint8_t> seen_;
  std::vector<Literal> trail_;
  std::vector<std::size_t> level_starts_;
  std::size_t propagated_ = 0;
  Index depth_ = 0;
  std::vector<Literal> conflict_;
  Index conflicts_ = 0;
  std::size_t learned_ = 0;
  std::size_t most_learned_ = 4000;
};

}  // namespace sepset::conditioning
