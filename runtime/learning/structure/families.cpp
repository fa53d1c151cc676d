#include "runtime/learning/structure/families.hpp"

#include <utility>

namespace sepset::structure {
namespace {

constexpr std::size_t kFirstRoom = 4;  // for parents besides the required

double rounding_of(double score) { return 1e-7 + 1e-12 * std::abs(score); }

// A parent has to earn more than rounding errors.
double merit(const Family* family) {
  return family->score - static_cast<double>(family->parents.size()) * rounding_of(family->score);
}

}  // namespace

inline bool Families::Entry::comes_before(std::span<const Index> positions, Index limit) const {
  Index last = 0;
  for (const Index parent : first_parents) last = std::max(last, positions[parent]);
  return last <= limit &&
         std::ranges::all_of(family->parents, [&](Index v) { return positions[v] <= limit; });
}

Families::Families(Scores& scores, const Constraints& constraints, const Context& context)
    : scores_(scores),
      constraints_(constraints),
      context_(context),
      lists_(scores.sample().width()) {
  for (Index child = 0; child < lists_.size(); ++child) {
    lists_[child].by_parent.resize(lists_.size());
    add(child, constraints.required[child]);
    lists_[child].room = constraints.required[child].size() + kFirstRoom;
  }
}

bool Families::make_room(Index child, const Family& kept) {
  Lists& lists = lists_[child];
  if (kept.parents.size() < lists.room) return false;
  lists.room = kept.parents.size() + 1;
  for (Family* family : std::exchange(lists.cramped, {})) family->explored = false;
  return true;
}

bool Families::obeys(Index child, const Set& parents) const {
  return std::ranges::includes(parents, constraints_.required[child]) &&
         std::ranges::all_of(parents, [&](Index v) { return constraints_.allows(v, child); });
}

void Families::add(Index child, const Set& parents) {
  if (!lists_[child].known.contains(parents)) enter(child, parents, scores_.of(child, parents));
}

Family& Families::enter(Index child, const Set& parents, double score) {
  Lists& lists = lists_[child];
  const auto [place, fresh] = lists.known.try_emplace(parents, Family{parents, score});
  Family& family = place->second;
  if (!fresh) return family;
  // No order prefers a family to a subset of it that scores as well.
  const bool useless = std::ranges::any_of(parents, [&](Index v) {
    const auto smaller = lists.known.find(without(parents, v));
    return smaller != lists.known.end() && merit(&smaller->second) >= merit(&family);
  });
  if (useless) return family;
  Entry entry{merit(&family), {}, &family};
  for (std::size_t i = 0; i < entry.first_parents.size(); ++i) {
    entry.first_parents[i] = i < parents.size() ? parents[i] : lists_.size();
  }
  const auto rank = [&](Ranking& ranking) {
    ranking.insert(std::ranges::upper_bound(ranking, entry.merit, std::greater(), &Entry::merit),
                   entry);
  };
  rank(lists.all);
  for (const Index parent : parents) rank(lists.by_parent[parent]);
  return family;
}

void Families::explore(Index child, Family& family) {
  family.explored = true;
  const Set& parents = family.parents;
  const Sample& sample = scores_.sample();
  const double entries = sample.configurations(with(parents, child));
  // A table's log likelihood is at most 0, so its penalty alone can rule a parent out.
  const double penalty = sample.columns[child].discrete() ? scores_.penalty(child, parents) : 0;
  const std::size_t room = std::min(lists_[child].room, constraints_.max_parents);
  if (parents.size() >= lists_[child].room) lists_[child].cramped.push_back(&family);
  Set candidates;
  for (Index v = 0; v < lists_.size() && parents.size() < room; ++v) {
    const double states = sample.columns[v].states;
    if (v == child || states == 1 || contains(parents, v) || !constraints_.allows(v, child) ||
        entries * states > kLargestTable || (penalty > 0 && -penalty * states <= family.score)) {
      continue;
    }
    candidates.push_back(v);
  }
  const std::vector<double> scores = scores_.with_each(child, parents, candidates);
  for (std::size_t i = 0; i < scores.size(); ++i) {
    if (scores[i] > family.score) enter(child, with(parents, candidates[i]), scores[i]);
  }
  for (const Index parent : parents) {
    if (contains(constraints_.required[child], parent)) continue;
    const Set others = without(parents, parent);
    add(child, others);
    // The same table with this arc reversed.
    if (parents.size() <= lists_[parent].room && obeys(parent, with(others, child)))
      add(parent, with(others, child));
  }
}

void Families::explore_supersets(Index child, const Set& parents, Index from, std::size_t more) {
  if (context_.should_stop()) return;
  add(child, parents);
  Family& family = lists_[child].known.at(parents);
  if (!family.explored) explore(child, family);
  if (more == 0 || parents.size() + 1 >= constraints_.max_parents) return;
  for (Index v = from; v < lists_.size(); ++v) {
    if (v == child || contains(parents, v) || !constraints_.allows(v, child)) continue;
    const Set larger = with(parents, v);
    if (scores_.sample().configurations(with(larger, child)) > kLargestTable) continue;
    explore_supersets(child, larger, v + 1, more - 1);
  }
}

void Families::explore_all(std::size_t size) {
  for (Index child = 0; child < lists_.size(); ++child) {
    lists_[child].room =
        std::max(lists_[child].room, constraints_.required[child].size() + size + 1);
    explore_supersets(child, constraints_.required[child], 0, size);
  }
}

const Family* Families::best(Index child, std::span<const Index> positions, Index limit) {
  for (;;) {
    Family* family = std::ranges::find_if(lists_[child].all, [&](const Entry& e) {
                       return e.comes_before(positions, limit);
                     })->family;
    if (family->explored || frozen || context_.should_stop()) return family;
    explore(child, *family);
  }
}

const Family* Families::best_with(Index child, const Family* current, Index newcomer,
                                  std::span<const Index> positions, Index limit) {
  for (const Entry& entry : lists_[child].by_parent[newcomer]) {
    if (entry.merit <= current->score) break;
    if (!entry.comes_before(positions, limit)) continue;
    return entry.family->explored || frozen ? entry.family : best(child, positions, limit);
  }
  return current;
}

}  // namespace sepset::structure
