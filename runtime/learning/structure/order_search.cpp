#include "runtime/learning/structure/order_search.hpp"

#include <deque>
#include <numeric>

#include "runtime/learning/structure/families.hpp"
#include "runtime/support/random.hpp"

namespace sepset::structure {
namespace {

struct Ordering {
  [[nodiscard]] double score() const {
    double sum = 0;
    for (const Family* family : families) sum += family->score;
    return sum;
  }
  [[nodiscard]] ParentSets dag() const {
    ParentSets parents;
    for (const Family* family : families) parents.push_back(family->parents);
    return parents;
  }

  std::vector<Index> order;
  std::vector<Index> positions;  // twice the place in `order`, plus 1: there is room in between
  std::vector<const Family*> families;
};

// `wanted`, except that parents are brought forward to stand before their children.
template <class Parents>
std::vector<Index> parents_first(const std::vector<Index>& wanted, const Parents& parents_of) {
  std::vector<Index> order;
  std::vector<bool> placed(wanted.size());
  const auto place = [&](const auto& self, Index v) -> void {
    if (placed[v]) return;
    placed[v] = true;
    for (const Index parent : parents_of(v)) self(self, parent);
    order.push_back(v);
  };
  for (const Index v : wanted) place(place, v);
  return order;
}

class OrderSearch {
 public:
  OrderSearch(Scores& scores, const Constraints& constraints, const Context& context)
      : scores_(scores),
        constraints_(constraints),
        context_(context),
        width_(scores.sample().width()),
        families_(scores, constraints, context),
        random_(context.seed),
        waiting_(width_) {}

  ParentSets run(const ParentSets& start, double effort) {
    context_.report("searching", 0);
    for (Index v = 0; v < width_; ++v) families_.add(v, start[v]);
    explore_small_families(effort);
    std::vector<Index> all(width_);
    std::iota(all.begin(), all.end(), 0);
    adopt(parents_first(all, [&](Index v) -> const Set& { return start[v]; }));
    for (const Index v : all) wake(v);
    descend();
    grow();

    // It ends after many stirs without a better graph, or sooner where they take much counting.
    constexpr double kStirsPerColumn = 15;
    constexpr double kLittleWork = 2e10;
    const double patience = effort * kStirsPerColumn * (width_ + 10);
    Ordering best = now_;
    double idle = 0;
    double work = scores_.work();
    double shown = 0;
    for (double spent = 0; spent < 1 && !context_.should_stop();) {
      try_elsewhere();
      ++idle;
      if (now_.score() > best.score() + tolerance_) {
        grow();
        best = now_;
        idle = 0;
        work = scores_.work();
      }
      spent = std::max(idle / patience, (scores_.work() - work) / (effort * (work + kLittleWork)));
      shown = std::clamp(spent, shown, 1.0);
      context_.report("searching", shown);
    }
    return best.dag();
  }

 private:
  // Goes on from an optimum until no family of it is held back by its size.
  void grow() {
    for (bool cramped = true; cramped;) {
      cramped = false;
      for (Index v = 0; v < width_; ++v) {
        if (!families_.make_room(v, *now_.families[v])) continue;
        wake(v);
        cramped = true;
      }
      adopt(now_.order);
      descend();
    }
  }

  // Most stirs lead nowhere, so counting waits until one comes close without it.
  void try_elsewhere() {
    constexpr double kClose = 20;
    constexpr double kTemperature = 2;
    const Ordering before = now_;
    families_.frozen = true;
    stir();
    descend();
    families_.frozen = false;
    if (now_.score() > before.score() - kClose) {
      for (Index v = 0; v < width_; ++v) {
        if (now_.families[v] != before.families[v]) wake(v);
      }
      adopt(now_.order);
      descend();
    }
    if (now_.score() < before.score() + kTemperature * std::log(random_.uniform())) now_ = before;
  }

  // Two parents may tell much together and nothing alone. As far as it is cheap, try them all.
  void explore_small_families(double effort) {
    families_.explore_all(0);
    double cost = scores_.work();
    std::size_t size = 0;
    constexpr double kCostOfCandidate = 2e3;
    constexpr double kCheap = 2e9;
    for (double families = width_; size + 2 < width_; ++size) {
      const auto others = static_cast<double>(width_ - 1 - size);
      families *= others / static_cast<double>(size + 1);
      cost *= others / static_cast<double>(size + 2);
      if (cost + families * width_ * kCostOfCandidate > effort * kCheap) break;
    }
    families_.explore_all(size);
  }

  void wake(Index v) {
    if (!waiting_[v]) queue_.push_back(v);
    waiting_[v] = true;
  }

  // Takes up an order, and wakes the columns of the families that this changes.
  void adopt(std::vector<Index> order) {
    now_.order = std::move(order);
    now_.positions.resize(width_ + 1);
    now_.families.resize(width_);
    for (Index i = 0; i < width_; ++i) now_.positions[now_.order[i]] = 2 * i + 1;
    for (Index v = 0; v < width_; ++v) {
      assign(v, families_.best(v, now_.positions, now_.positions[v]));
    }
  }

  void assign(Index v, const Family* family) {
    const Family* old = std::exchange(now_.families[v], family);
    if (old == family || old == nullptr) return;
    wake(v);
    for (const Index parent : old->parents) wake(parent);
    for (const Index parent : family->parents) wake(parent);
  }

  void descend() {
    while (!queue_.empty()) {
      const Index v = queue_.front();
      queue_.pop_front();
      if (!context_.should_stop()) move_to_best_place(v);
      waiting_[v] = false;
    }
  }

  struct Move {
    double gain = 0;
    Index place = 0;
    std::vector<std::pair<Index, const Family*>> changes;
  };

  // Passes v over its neighbours in one direction, and notes in `best` any better place.
  void slide(Index v, bool forwards, Move& best) {
    std::vector<Index>& positions = now_.positions;
    const Index home = positions[v];
    const Family* own = now_.families[v];
    double others = 0;
    changes_.clear();
    for (Index place = home / 2; forwards ? ++place < width_ : place-- > 0;) {
      const Index w = now_.order[place];
      if (contains(constraints_.required[forwards ? w : v], forwards ? v : w)) break;
      positions[v] = forwards ? positions[w] + 1 : positions[w] - 1;
      const Family* theirs = now_.families[w];
      const Family* const owned = own;
      if (forwards) {
        own = families_.best_with(v, own, w, positions, positions[v]);
        if (contains(theirs->parents, v)) theirs = families_.best(w, positions, positions[w]);
      } else {
        theirs = families_.best_with(w, theirs, v, positions, positions[w]);
        if (contains(own->parents, w)) own = families_.best(v, positions, positions[v]);
      }
      if (theirs != now_.families[w]) {
        others += theirs->score - now_.families[w]->score;
        changes_.emplace_back(w, theirs);
      } else if (own == owned) {
        continue;
      }
      const double gain = others + own->score - now_.families[v]->score;
      if (gain <= best.gain + tolerance_) continue;
      best = {gain, place, changes_};
      best.changes.emplace_back(v, own);
    }
    positions[v] = home;
  }

  void move_to_best_place(Index v) {
    Move move;
    slide(v, false, move);
    slide(v, true, move);
    if (move.changes.empty()) return;
    now_.order.erase(now_.order.begin() + now_.positions[v] / 2);
    now_.order.insert(now_.order.begin() + move.place, v);
    for (Index i = 0; i < width_; ++i) now_.positions[now_.order[i]] = 2 * i + 1;
    for (const auto& [w, family] : move.changes) assign(w, family);
  }

  void shuffle(std::vector<Index>& items) {
    for (std::size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[random_.below(i)]);
  }

  // A few columns, or seldom many, that are joined by edges if there are any.
  std::vector<Index> draw_region(const std::vector<Set>& children) {
    constexpr double kLargest = 60;
    const auto size = static_cast<std::size_t>(1 + std::pow(kLargest, random_.uniform()));
    std::vector<Index> region{random_.below(width_)};
    for (std::size_t tries = 0; tries < 4 * size && region.size() < size; ++tries) {
      const Index v = region[random_.below(region.size())];
      const Set& parents = now_.families[v]->parents;
      const Index pick = random_.below(parents.size() + children[v].size());
      const Index w = pick < parents.size() ? parents[pick]
                      : children[v].empty() ? random_.below(width_)
                                            : children[v][pick - parents.size()];
      if (std::ranges::count(region, w) == 0) region.push_back(w);
    }
    return region;
  }

  // Draws another order of the same graph, and reverses or shuffles a region within it.
  void stir() {
    std::vector<Index> order = now_.order;
    shuffle(order);
    std::vector<Set> children(width_);
    for (Index v = 0; v < width_; ++v) {
      for (const Index parent : now_.families[v]->parents) children[parent].push_back(v);
    }
    const bool backwards = random_.below(2) == 0;
    order = parents_first(order, [&](Index v) -> const Set& {
      return backwards ? children[v] : now_.families[v]->parents;
    });
    if (backwards) std::ranges::reverse(order);

    std::vector<bool> inside(width_);
    for (const Index v : draw_region(children)) inside[v] = true;
    std::vector<Index> region;
    std::ranges::copy_if(order, std::back_inserter(region), [&](Index v) { return inside[v]; });
    if (random_.below(2) == 0) shuffle(region);
    for (Index& v : order) {
      if (!inside[v]) continue;
      v = region.back();
      region.pop_back();
    }
    adopt(parents_first(order, [&](Index v) -> const Set& { return constraints_.required[v]; }));
  }

  Scores& scores_;
  const Constraints& constraints_;
  const Context& context_;
  Index width_;
  Families families_;
  Random random_;
  double tolerance_ = 1e-6 + 1e-13 * width_ * scores_.sample().cases();
  Ordering now_;
  std::deque<Index> queue_;  // of the columns that may have a better place
  std::vector<bool> waiting_;
  std::vector<std::pair<Index, const Family*>> changes_;
};

}  // namespace

ParentSets search_orders(Scores& scores, const Constraints& constraints, const ParentSets& start,
                         double effort, const Context& context) {
  return OrderSearch(scores, constraints, context).run(start, effort);
}

}  // namespace sepset::structure
