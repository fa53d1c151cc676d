#include "runtime/engines/conditioning/trail.hpp"

#include <algorithm>

namespace sepset::conditioning {

Trail::Trail(const Clauses& formula)
    : depths(formula.booleans(), 0),
      formula_(formula),
      implied_(formula.log_weights.size(),
               [&](auto add) {
                 for (Index c = 0; c < formula.clauses.size(); ++c) {
                   const std::span<const Literal> clause = formula.clauses[c];
                   if (clause.size() != 2) continue;
                   add(clause[0] ^ 1, clause[1]);
                   add(clause[1] ^ 1, clause[0]);
                 }
               }),
      watches_(formula.log_weights.size()),
      values_(formula.log_weights.size(), 0),
      levels_(formula.booleans(), 0),
      reasons_(formula.booleans(), kNone),
      activity_(formula.booleans(), 0),
      sides_(formula.booleans(), 1),
      seen_(formula.booleans(), 0) {
  implied_.drop_repeats(formula.log_weights.size());
  for (Index c = 0; c < formula.clauses.size(); ++c) {
    if (formula.clauses[c].size() > 2) add_clause(formula.clauses[c]);
  }
  first_learned_ = static_cast<Index>(store_.size());
}

Index Trail::add_clause(std::span<const Literal> literals) {
  const auto clause = static_cast<Index>(store_.size());
  store_.insert(store_.end(), {static_cast<Index>(literals.size()), conflicts_});
  store_.insert(store_.end(), literals.begin(), literals.end());
  if (literals.size() == 1) {
    units_.push_back(clause);
  } else {
    watches_[literals[0]].push_back({clause, literals[1]});
    watches_[literals[1]].push_back({clause, literals[0]});
  }
  return clause;
}

void Trail::set(Literal literal, Index reason) {
  values_[literal] = 1;
  sides_[literal / 2] = literal % 2;
  levels_[literal / 2] = static_cast<Index>(level_starts_.size());
  reasons_[literal / 2] = reason;
  trail_.push_back(literal);
}

bool Trail::start() {
  for (Index c = 0; c < formula_.clauses.size(); ++c) {
    const std::span<const Literal> clause = formula_.clauses[c];
    if (clause.size() > 1) continue;
    if (clause.empty() || is_true(clause[0] ^ 1)) return false;
    if (!is_true(clause[0])) set(clause[0], kNone);
  }
  return propagate();
}

bool Trail::assume(Literal literal, Index depth) {
  if (learned_ > most_learned_) forget();
  depth_ = depth;
  level_starts_.push_back(trail_.size());
  set(literal, kNone);
  const auto holds = [&](Index clause) { return recall(clause); };
  if (std::ranges::all_of(units_, holds) && std::ranges::all_of(recent_, holds) && propagate())
    return true;
  learn();
  return false;
}

void Trail::retract() {
  for (std::size_t i = level_starts_.back(); i < trail_.size(); ++i) values_[trail_[i]] = 0;
  trail_.resize(propagated_ = level_starts_.back());
  level_starts_.pop_back();
}

// The search never jumps back, so a clause can be a unit from a level that is long propagated.
bool Trail::recall(Index clause) {
  const std::span<Literal> literals = clause_at(clause);
  work += 4;
  Literal open = kNone;
  for (const Literal literal : literals) {
    if (is_true(literal ^ 1)) continue;
    if (is_true(literal) || open != kNone) return true;
    open = literal;
  }
  if (open == kNone) {
    conflict_.assign(literals.begin(), literals.end());
  } else if (depths[open / 2] == depth_) {
    set(open, clause);
  }
  return open != kNone;
}

bool Trail::propagate() {
  while (propagated_ < trail_.size()) {
    const Literal literal = trail_[propagated_++];
    work += 8 + static_cast<double>(implied_[literal].size() + 5 * watches_[literal ^ 1].size());
    for (const Literal next : implied_[literal]) {
      if (is_true(next)) continue;
      if (is_true(next ^ 1)) {
        conflict_ = {next, literal ^ 1};
        return false;
      }
      set(next, kPair + (literal ^ 1));
    }
    if (!visit_watches(literal ^ 1)) return false;
  }
  return true;
}

bool Trail::visit_watches(Literal falsified) {
  std::vector<Watch>& watches = watches_[falsified];
  for (std::size_t w = 0; w < watches.size();) {
    Watch& watch = watches[w++];
    if (is_true(watch.blocker)) continue;
    const std::span<Literal> clause = clause_at(watch.clause);
    if (clause[0] == falsified) std::swap(clause[0], clause[1]);
    watch.blocker = clause[0];
    if (is_true(clause[0])) continue;
    const auto other = std::find_if(clause.begin() + 2, clause.end(),
                                    [&](Literal literal) { return !is_true(literal ^ 1); });
    work += 8 + static_cast<double>(other - clause.begin());
    if (other != clause.end()) {
      std::swap(clause[1], *other);
      watches_[clause[1]].push_back(watch);
      watches[--w] = watches.back();
      watches.pop_back();
    } else if (is_true(clause[0] ^ 1)) {
      conflict_.assign(clause.begin(), clause.end());
      return false;
    } else if (watch.clause < first_learned_ || depths[clause[0] / 2] == depth_) {
      set(clause[0], watch.clause);
    }
  }
  return true;
}

template <class Visit>
void Trail::for_each_in_reason(Index reason, Visit visit) {
  if (reason >= kPair) {
    visit(reason - kPair);
    return;
  }
  store_[reason + kLastUse] = conflicts_;
  work += 3.0 * store_[reason + kSize];
  for (const Literal literal : clause_at(reason)) {
    if (!is_true(literal)) visit(literal);
  }
}

void Trail::learn() {
  constexpr Index kHalvingPeriod = 128;
  constexpr std::size_t kRecalled = 8;
  const auto level = static_cast<Index>(level_starts_.size());
  std::vector<Literal> clause{kNone};
  std::size_t pending = 0;
  const auto visit = [&](Literal literal) {
    const Index boolean = literal / 2;
    if (levels_[boolean] == 0 || std::exchange(seen_[boolean], 1) != 0) return;
    ++activity_[boolean];
    if (levels_[boolean] == level) {
      ++pending;
    } else {
      clause.push_back(literal);
    }
  };
  for (const Literal literal : conflict_) visit(literal);
  for (std::size_t i = trail_.size(); pending > 0;) {
    const Literal literal = trail_[--i];
    if (std::exchange(seen_[literal / 2], 0) == 0) continue;
    if (--pending == 0) {
      clause[0] = literal ^ 1;
    } else {
      for_each_in_reason(reasons_[literal / 2], visit);
    }
  }
  // A literal is redundant if the rest of its reason is in the clause.
  conflict_.assign(clause.begin() + 1, clause.end());
  const auto redundant = [&](Literal literal) {
    bool within = reasons_[literal / 2] != kNone;
    if (!within) return false;
    for_each_in_reason(reasons_[literal / 2], [&](Literal other) {
      within = within && (seen_[other / 2] != 0 || levels_[other / 2] == 0);
    });
    return within;
  };
  clause.erase(std::remove_if(clause.begin() + 1, clause.end(), redundant), clause.end());
  for (const Literal literal : conflict_) seen_[literal / 2] = 0;
  if (++conflicts_ % kHalvingPeriod == 0) {
    for (double& activity : activity_) activity /= 2;
  }
  if (clause[0] == kNone) return;  // an old clause was false before this level
  const auto by_level = [&](Literal literal) { return levels_[literal / 2]; };
  if (clause.size() > 1) {
    std::swap(clause[1], *std::ranges::max_element(std::span(clause).subspan(1), {}, by_level));
  }
  if (recent_.size() == kRecalled) recent_.erase(recent_.begin());
  recent_.push_back(add_clause(clause));
  ++learned_;
  work += 200;
}

// Drops the half of the learned clauses that has gone unused the longest.
void Trail::forget() {
  constexpr Index kAlwaysKept = 3;  // literals
  const auto next = [&](Index clause) { return clause + kHead + store_[clause + kSize]; };
  for (const Literal literal : trail_) {
    if (reasons_[literal / 2] < kPair) store_[reasons_[literal / 2] + kLastUse] = conflicts_;
  }
  std::vector<Index> uses;
  for (Index c = first_learned_; c < store_.size(); c = next(c))
    uses.push_back(store_[c + kLastUse]);
  std::ranges::nth_element(uses, uses.begin() + std::ssize(uses) / 2);
  const Index least_use = uses[uses.size() / 2];
  std::vector<Index> kept(store_.begin(), store_.begin() + first_learned_);
  learned_ = 0;
  // Each old clause's last use gives way to its new place.
  for (Index c = first_learned_; c < store_.size(); c = next(c)) {
    const bool stays = store_[c + kSize] <= kAlwaysKept || store_[c + kLastUse] >= least_use;
    const auto place = static_cast<Index>(kept.size());
    if (stays) kept.insert(kept.end(), store_.begin() + c, store_.begin() + next(c));
    store_[c + kLastUse] = stays ? place : kNone;
    learned_ += stays ? 1 : 0;
  }
  const auto move = [&](Index& clause) {
    if (clause >= first_learned_ && clause < kPair) clause = store_[clause + kLastUse];
  };
  for (std::vector<Watch>& watches : watches_) {
    for (Watch& watch : watches) move(watch.clause);
    std::erase_if(watches, [](const Watch& watch) { return watch.clause == kNone; });
  }
  for (const Literal literal : trail_) move(reasons_[literal / 2]);
  for (Index& unit : units_) move(unit);
  recent_.clear();
  work += 3 * static_cast<double>(store_.size());
  store_ = std::move(kept);
  most_learned_ = std::max(most_learned_ + most_learned_ / 20, learned_ + learned_ / 2);
}

}  // namespace sepset::conditioning
