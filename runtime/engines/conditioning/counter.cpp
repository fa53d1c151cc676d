#include "runtime/engines/conditioning/counter.hpp"

#include <algorithm>
#include <functional>

#include "runtime/engines/conditioning/trace.hpp"
#include "runtime/engines/conditioning/trail.hpp"
#include "runtime/support/memory.hpp"

namespace sepset::conditioning {
namespace {

constexpr Index kDeepest = 2500;  // decisions: each is two frames on a thread's stack

// The work, the memory or the stack.
struct Spent {};

class Counter {
 public:
  Counter(const Clauses& formula, double work, Random random, const Context& context)
      : formula_(formula),
        most_work_(work),
        random_(random),
        context_(context),
        trail_(formula),
        long_clauses_(formula.booleans(),
                      [&](auto add) {
                        for (Index c = 0; c < formula.clauses.size(); ++c) {
                          if (formula.clauses[c].size() <= 2) continue;
                          for (const Literal literal : formula.clauses[c]) add(literal / 2, c);
                        }
                      }),
        marks_(formula.booleans() + formula.clauses.size(), 0),
        scores_(formula.booleans()),
        possible_(trail_.start()) {
    Random bits(0);
    keys_.resize(marks_.size());
    for (PartKey& key : keys_) key = {bits.bits(), bits.bits()};
    for (Index b = 0; b < formula.booleans(); ++b) members_.push_back(b);
  }

  // Parts of more than `most_counted` Booleans are sampled. Throws Spent, and is then good only for
  // evaluate().
  Trace::Branch run(double most_counted) {
    if (!possible_) return {};
    most_counted_ = most_counted;
    Trace::Branch root = finish_branch({0, formula_.booleans()}, 0, 0);
    root.log_z += formula_.constant;
    if (root.log_z > -kInfinity) density_ = std::max(0.0, freedom_ / formula_.booleans());
    return root;
  }
  [[nodiscard]] exact::Sums evaluate(std::span<const Trace::Branch> roots) const {
    return trace_.evaluate(formula_, roots);
  }
  [[nodiscard]] double work() const { return trail_.work; }

 private:
  struct Part {
    Index begin;  // in members_
    Index end;
    PartKey key;
    Index node = kNone;

    [[nodiscard]] Index size() const { return end - begin; }
  };

  [[nodiscard]] double weight_from(std::size_t first_literal) const {
    double total = 0;
    for (const Literal literal : trail_.literals().subspan(first_literal)) {
      total += formula_.log_weights[literal];
    }
    return total;
  }

  // What is left of a part once the literals from `first_literal` on are set.
  Trace::Branch finish_branch(const Part& part, std::size_t first_literal, Index depth) {
    Trace::Branch branch{weight_from(first_literal)};
    const std::size_t first_part = parts_.size();
    const std::size_t first_member = members_.size();
    const Trace::Mark mark = trace_.mark();
    ++mark_;
    for (Index i = part.begin; i < part.end; ++i) {
      const Index b = members_[i];
      if (marks_[b] != mark_ && trail_.is_open(b)) parts_.push_back(gather(b));
    }
    // Small parts first: they may show cheaply that the branch is impossible.
    std::ranges::sort(std::span(parts_).subspan(first_part), {},
                      [](const Part& left) { return std::pair(left.size(), left.begin); });
    for (std::size_t p = first_part; p < parts_.size() && branch.log_z > -kInfinity; ++p) {
      if (parts_[p].size() == 1) {
        const double* const weights =
            &formula_.log_weights[std::size_t{2} * members_[parts_[p].begin]];
        branch.log_z += exact::log_sum(weights[0], weights[1]);
      } else {
        const Index node = count(parts_[p], depth + 1);
        branch.log_z += trace_.log_z(parts_[p].node = node);
      }
    }
    if (branch.log_z == -kInfinity) {
      // Beside an impossible part, learned clauses may have cut solutions from the others.
      trace_.roll_back(mark);
    } else if (!formula_.cells.empty()) {
      record(branch, first_literal, first_part);
    }
    if (depth == 0) freedom_ = branch.log_z;
    parts_.resize(first_part);
    members_.resize(first_member);
    return branch;
  }

  void record(Trace::Branch& branch, std::size_t first_literal, std::size_t first_part) {
    branch.begin = static_cast<Index>(trace_.mark().items);
    for (const Literal literal : trail_.literals().subspan(first_literal)) {
      trace_.add_item(Trace::Item::literal, literal);
    }
    for (const Part& left : std::span(parts_).subspan(first_part)) {
      const bool free = left.size() == 1;
      trace_.add_item(free ? Trace::Item::free_boolean : Trace::Item::node,
                      free ? members_[left.begin] : left.node);
    }
    branch.end = static_cast<Index>(trace_.mark().items);
  }

  // The open Booleans that unsatisfied clauses join to `seed`, each scored by those clauses.
  Part gather(Index seed) {
    constexpr float kPairScore = 0.3F;
    Part part{static_cast<Index>(members_.size())};
    const auto reach = [&](Index b) {
      if (std::exchange(marks_[b], mark_) == mark_) return;
      scores_[b] = 0;
      members_.push_back(b);
    };
    reach(seed);
    std::size_t pairs = 0;
    std::size_t steps = 0;
    for (std::size_t next = part.begin; next < members_.size(); ++next) {
      const Index b = members_[next];
      part.key.add(keys_[b]);
      Index open_pairs = 0;
      for (const Literal side : {2 * b, 2 * b + 1}) {
        pairs += trail_.implied_by(side).size();
        for (const Literal other : trail_.implied_by(side)) {
          if (trail_.is_true(other)) continue;
          reach(other / 2);
          ++open_pairs;
        }
      }
      scores_[b] += kPairScore * static_cast<float>(open_pairs);
      steps += long_clauses_[b].size();
      for (const Index c : long_clauses_[b]) {
        if (std::exchange(marks_[formula_.booleans() + c], mark_) == mark_) continue;
        const std::span<const Literal> clause = formula_.clauses[c];
        steps += clause.size();
        if (std::ranges::any_of(clause, [&](Literal one) { return trail_.is_true(one); })) continue;
        part.key.add(keys_[formula_.booleans() + c]);
        for (const Literal literal : clause) {
          if (trail_.is_true(literal ^ 1)) continue;
          reach(literal / 2);
          ++scores_[literal / 2];
        }
      }
    }
    part.end = static_cast<Index>(members_.size());
    trail_.work +=
        30 + 1.5 * static_cast<double>(steps) + 2 * static_cast<double>(pairs) + 12.0 * part.size();
    return part;
  }

  void check_limits(Index depth) {
    constexpr double kWorkBetweenChecks = 2e5;
    if (depth > kDeepest) throw Spent{};
    if (trail_.work < next_check_) return;
    next_check_ = trail_.work + kWorkBetweenChecks;
    context_.throw_if_stopped();
    if (trail_.work > most_work_ || trace_.bytes_to_grow() > memory_left(context_)) throw Spent{};
  }

  // Returns the part's node.
  Index count(Part part, Index depth) {
    if (const Index known = trace_.find(part.key); known != kNone) return known;
    check_limits(depth);
    trail_.work += 300;
    Index choice = kNone;
    double best = -1;
    for (Index i = part.begin; i < part.end; ++i) {
      const Index b = members_[i];
      trail_.depths[b] = depth;
      const double score = scores_[b] + 2 * trail_.activity(b) + formula_.priorities[b];
      if (score <= best) continue;
      best = score;
      choice = b;
    }
    std::array<Trace::Branch, 2> branches;
    const bool sampled = part.size() > most_counted_;
    if (sampled) {
      branches[0] = draw_branch(part, choice, depth);
    } else {
      for (const Index side : {0, 1}) branches[side] = follow(part, 2 * choice + side, depth);
    }
    for (Index i = part.begin; i < part.end; ++i) trail_.depths[members_[i]] = depth - 1;
    return trace_.add_node(sampled ? PartKey{} : part.key, branches);
  }

  Trace::Branch follow(const Part& part, Literal literal, Index depth) {
    const std::size_t first = trail_.literals().size();
    const Trace::Branch branch =
        trail_.assume(literal, depth) ? finish_branch(part, first, depth) : Trace::Branch{};
    trail_.retract();
    return branch;
  }

  // A value is guessed to be worth its literals' weights, less `density_` for each Boolean set.
  Trace::Branch draw_branch(const Part& part, Index choice, Index depth) {
    constexpr double kLeastChance = 0.03;
    std::array<double, 2> guesses{};
    for (const Index side : {0, 1}) {
      const std::size_t first = trail_.literals().size();
      const bool consistent = trail_.assume(2 * choice + side, depth);
      guesses[side] =
          weight_from(first) - density_ * static_cast<double>(trail_.literals().size() - first);
      trail_.retract();
      if (!consistent || !has_solution(part, 2 * choice + side, depth)) {
        return follow(part, 2 * choice + 1 - side, depth);
      }
    }
    const double chance =
        std::clamp(1 / (1 + std::exp(guesses[1] - guesses[0])), kLeastChance, 1 - kLeastChance);
    const bool first = random_.uniform() < chance;
    Trace::Branch branch = follow(part, 2 * choice + (first ? 0 : 1), depth);
    branch.log_z -= std::log(first ? chance : 1 - chance);
    return branch;
  }

  // Tries each Boolean at its last value. After a conflict, the decision before is made anew, with
  // the clause that was learned.
  bool has_solution(const Part& part, Literal literal, Index depth) {
    constexpr int kConflictsPerRestart = 32;
    std::vector<Index> order(members_.begin() + part.begin, members_.begin() + part.end);
    std::vector<Literal> decisions;
    std::size_t next = 0;
    for (int conflicts = 0; literal != kNone;) {
      check_limits(depth);
      if (!trail_.assume(literal, depth)) {
        trail_.retract();
        if (decisions.empty()) return false;
        const bool restarts = ++conflicts % kConflictsPerRestart == 1;
        for (const std::size_t kept = restarts ? 0 : decisions.size() - 1;
             decisions.size() > kept;) {
          literal = decisions.back();
          decisions.pop_back();
          trail_.retract();
        }
        if (restarts) {
          std::ranges::stable_sort(order, std::greater(),
                                   [&](Index b) { return trail_.activity(b); });
        }
        trail_.work += (restarts ? 40.0 : 1.0) * part.size();
        next = 0;
        continue;
      }
      decisions.push_back(literal);
      while (next < order.size() && !trail_.is_open(order[next])) ++next;
      literal = next < order.size() ? trail_.last_value(order[next]) : kNone;
    }
    for (; !decisions.empty(); decisions.pop_back()) trail_.retract();
    return true;
  }

  const Clauses& formula_;
  double most_work_;
  Random random_;
  const Context& context_;
  Trail trail_;
  Trace trace_;
  Lists long_clauses_;                // per Boolean
  std::vector<std::uint64_t> marks_;  // per Boolean, and then per clause; like keys_
  std::vector<PartKey> keys_;
  std::vector<float> scores_;
  bool possible_;
  std::uint64_t mark_ = 0;
  std::vector<Index> members_;  // a stack of parts
  std::vector<Part> parts_;
  double most_counted_ = kInfinity;
  double freedom_ = 0;  // ln Z of the last draw, without the constant
  double density_ = 0;  // the same per Boolean
  double next_check_ = 0;
};

}  // namespace

std::optional<exact::Sums> count_models(const Clauses& formula, double work,
                                        const Context& context) {
  Counter counter(formula, work, Random(0), context);
  try {
    return counter.evaluate(std::array{counter.run(kInfinity)});
  } catch (const Spent&) {
    return std::nullopt;
  }
}

// The parts that are counted grow until a draw takes its share of the work. Draws before that are
// the poorer, and are left out.
std::optional<exact::Sums> sample_models(const Clauses& formula, double work, Random random,
                                         const Context& context) {
  constexpr double kDraws = 100;
  constexpr double kGrowth = 1.1;
  Counter counter(formula, work, random, context);
  std::vector<Trace::Branch> draws;
  bool growing = true;
  try {
    for (double size = 24; counter.work() < work;) {
      const double before = counter.work();
      const Trace::Branch draw = counter.run(size);
      if (growing) draws.clear();
      draws.push_back(draw);
      if (draw.log_z == -kInfinity || size > formula.booleans()) break;
      const bool quick = counter.work() - before < work / kDraws;
      growing = growing && quick;
      size = quick ? size * kGrowth : std::max(2.0, size / kGrowth);
    }
  } catch (const Spent&) {
    if (draws.empty()) return std::nullopt;
  }
  exact::Sums sums = counter.evaluate(draws);
  sums.log_z -= std::log(static_cast<double>(draws.size()));
  return sums;
}

}  // namespace sepset::conditioning
