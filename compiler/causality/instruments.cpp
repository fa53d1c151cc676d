#include "compiler/causality/instruments.hpp"

#include <optional>

namespace sepset::causality {
namespace {

// It works in the moral graph of some ancestors, without the exposures. There, what cannot be given
// is "near" the outcomes if it is joined to them by more of its kind, and the variables around it
// are the "fence": every separator lies on the fence or beyond. The outcomes' own ancestors are
// laid out once, and each candidate's are added and taken back.
class InstrumentSearch {
 public:
  InstrumentSearch(const Problem& problem, Budget& budget)
      : problem_(problem),
        dag_(problem.dag),
        budget_(budget),
        exposed_(flags_of(dag_, problem.exposures)),
        feeds_(ancestors_of(dag_, problem.exposures)),
        usable_(descendants_of(dag_, set_union(problem.exposures, problem.outcomes))),
        state_(dag_.size(), 0),
        seen_(dag_.size()),
        families_(dag_.size()) {
    for (Node n = 0; n < dag_.size(); ++n) usable_[n] = usable_[n] == 0 ? problem.observed[n] : 0;
    add_ancestors(problem.outcomes);
    for (const Node y : problem.outcomes) set(y, kNear);
    spread(problem.outcomes);
    trail_.clear();
  }

  // All instruments and some other variables, those near the exposures first.
  Nodes candidates() {
    Nodes parents;
    for (const Node x : problem_.exposures) {
      for (const Node parent : dag_.parents(x)) {
        if (is_open(parent)) parents.push_back(parent);
      }
    }
    // A common effect can be open only above a fence, and no candidate has a wider one than this.
    extend(nodes_of(usable_));
    Nodes seeds = parents;
    for (Node n = 0; n < dag_.size(); ++n) {
      if (is(n, kFence)) seeds.push_back(n);
    }
    take_back();
    add_ancestors(seeds);
    Nodes reached = flood(parents).inside;
    take_back();
    for (std::size_t i = 0; i < reached.size(); ++i) {
      for (const Node child : dag_.children(reached[i])) {
        if (is_open(child) && seen_.mark(child)) reached.push_back(child);
      }
    }
    std::erase_if(reached, [&](Node n) { return usable_[n] == 0; });
    return reached;
  }

  // What makes `z` an instrument, if anything does.
  std::optional<Nodes> test(Node z) {
    std::optional<Nodes> given;
    extend({z});
    if (!is(z, kFence)) {
      Region region = flood({z});
      if (std::ranges::any_of(region.inside, [&](Node n) { return leads_to_exposure(n); })) {
        given = as_set(std::move(region.fence));
      }
    }
    take_back();
    return given;
  }

 private:
  static constexpr std::uint8_t kPresent = 1;
  static constexpr std::uint8_t kNear = 2;
  static constexpr std::uint8_t kFence = 4;
  static constexpr std::uint8_t kJoined = 8;  // its family is near or on the fence

  struct Region {
    Nodes inside;  // in the order of their distance
    Nodes fence;
  };

  [[nodiscard]] bool is(Node n, std::uint8_t bits) const { return (state_[n] & bits) != 0; }
  [[nodiscard]] bool is_open(Node n) const { return exposed_[n] == 0 && !is(n, kNear | kFence); }
  // False if it was so already.
  bool set(Node n, std::uint8_t bit) {
    if (is(n, bit)) return false;
    trail_.emplace_back(n, state_[n]);
    state_[n] |= bit;
    return true;
  }
  void take_back() {
    for (; !trail_.empty(); trail_.pop_back()) state_[trail_.back().first] = trail_.back().second;
  }

  // Returns the new ones.
  Nodes add_ancestors(const Nodes& seeds) {
    Nodes added;
    for (const Node n : seeds) {
      if (set(n, kPresent)) added.push_back(n);
    }
    for (std::size_t i = 0; i < added.size(); ++i) {
      budget_.spend(1 + dag_.parents(added[i]).size());
      for (const Node parent : dag_.parents(added[i])) {
        if (exposed_[parent] == 0 && set(parent, kPresent)) added.push_back(parent);
      }
    }
    return added;
  }

  // Visits the members of each of n's families that `enter` accepts.
  template <class Enter, class Visit>
  void for_each_neighbour(Node n, Enter enter, Visit visit) {
    const auto visit_family = [&](Node child) {
      if (!is(child, kPresent) || !enter(child)) return;
      budget_.spend(dag_.parents(child).size());
      visit(child);
      for (const Node parent : dag_.parents(child)) {
        if (exposed_[parent] == 0) visit(parent);
      }
    };
    budget_.spend(1 + dag_.children(n).size());
    visit_family(n);
    for (const Node child : dag_.children(n)) visit_family(child);
  }

  void spread(Nodes near) {
    while (!near.empty()) {
      const Node n = near.back();
      near.pop_back();
      for_each_neighbour(
          n, [&](Node child) { return set(child, kJoined); },
          [&](Node other) {
            if (usable_[other] != 0) {
              set(other, kFence);
            } else if (set(other, kNear)) {
              near.push_back(other);
            }
          });
    }
  }

  void extend(const Nodes& seeds) {
    Nodes near;
    for (const Node n : add_ancestors(seeds)) {
      for (const Node parent : dag_.parents(n)) {
        if (is(parent, kNear)) near.push_back(parent);
      }
    }
    spread(as_set(std::move(near)));
  }

  Region flood(const Nodes& seeds) {
    Region region;
    seen_.clear();
    families_.clear();
    const auto visit = [&](Node n) {
      if (seen_.mark(n)) (is_open(n) ? region.inside : region.fence).push_back(n);
    };
    std::ranges::for_each(seeds, visit);
    for (std::size_t next = 0; next < region.inside.size();) {  // which grows
      for_each_neighbour(
          region.inside[next++], [&](Node child) { return families_.mark(child); }, visit);
    }
    return region;
  }

  // Nothing is given outside the graph at hand, so a path that leaves it is open to its end.
  [[nodiscard]] bool leads_to_exposure(Node n) const {
    return std::ranges::any_of(
        dag_.children(n), [&](Node child) { return feeds_[child] != 0 && !is(child, kPresent); });
  }

  const Problem& problem_;
  const Dag& dag_;
  Budget& budget_;
  Flags exposed_;
  Flags feeds_;   // an exposure, or an ancestor of one
  Flags usable_;  // as an instrument, or as given
  std::vector<std::uint8_t> state_;
  std::vector<std::pair<Node, std::uint8_t>> trail_;
  Marks seen_;
  Marks families_;
};

}  // namespace

Instruments find_instruments(const Problem& problem, std::size_t limit, const Context& context) {
  constexpr double kLeastSteps = 3e7;
  const double pass = 4.0 * static_cast<double>(problem.dag.size() + problem.dag.edges());
  Budget budget(kLeastSteps + pass * (static_cast<double>(limit) + 4), context);
  InstrumentSearch search(problem, budget);
  Instruments instruments;
  for (const Node z : search.candidates()) {
    std::optional<Nodes> given = search.test(z);
    instruments.complete = !budget.spent() && (!given || instruments.found.size() < limit);
    if (!instruments.complete) break;
    if (given) instruments.found.push_back({z, std::move(*given)});
  }
  std::ranges::sort(instruments.found, {},
                    [](const Instrument& z) { return std::pair(z.given.size(), z.variable); });
  return instruments;
}

}  // namespace sepset::causality
