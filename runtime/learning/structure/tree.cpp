#include "runtime/learning/structure/tree.hpp"

#include <numeric>

namespace sepset::structure {
namespace {

struct Link {
  double gain = kNoScore;
  Arc arc;
};

// links[b][a] leads from a to b; the last node is a root above all the others.
using Links = std::vector<std::vector<Link>>;

// Each node takes its best link. A cycle becomes one node, whose links gain only what they add to
// those that they would replace; once it has its link, the member where that ends gives up its own.
class Branching {
 public:
  explicit Branching(Links links)
      : links_(std::move(links)), root_(links_.size()), group_(root_ + 1), chosen_(root_) {
    std::iota(group_.begin(), group_.end(), 0);
  }

  // The parent of each node.
  std::vector<Index> solve() {
    std::vector<bool> rooted(root_ + 1);
    rooted[root_] = true;
    for (Index start = 0; start < root_; ++start) {
      std::vector<Index> path;
      for (Index v = group_[start]; !rooted[v]; v = group_[chosen_[v].arc.first]) {
        if (const auto again = std::ranges::find(path, v); again != path.end()) {
          contract({again, path.end()});
          path.erase(again, path.end());
        }
        chosen_[v] = std::ranges::max(links_[v], {}, [&](const Link& link) {
          return group_[link.arc.first] == v ? kNoScore : link.gain;
        });
        path.push_back(v);
      }
      for (const Index v : path) rooted[v] = true;
    }
    for (; !cycles_.empty(); cycles_.pop_back()) {
      const Cycle& cycle = cycles_.back();
      const Link entry = chosen_[cycle.members[0].first];
      for (const auto& [member, link] : cycle.members) chosen_[member] = link;
      chosen_[cycle.groups[entry.arc.second]] = entry;
    }
    std::vector<Index> parents;
    parents.reserve(chosen_.size());
    for (const Link& link : chosen_) parents.push_back(link.arc.first);
    return parents;
  }

 private:
  struct Cycle {
    std::vector<std::pair<Index, Link>> members;
    std::vector<Index> groups;  // as they were before
  };

  void contract(const std::vector<Index>& members) {
    Cycle& cycle = cycles_.emplace_back(Cycle{.groups = group_});
    std::vector<Link> merged(root_ + 1);
    for (const Index member : members) {
      cycle.members.emplace_back(member, chosen_[member]);
      for (Index from = 0; from <= root_; ++from) {
        const Link& link = links_[member][from];
        const double gain = link.gain - chosen_[member].gain;
        if (gain > merged[from].gain) merged[from] = {gain, link.arc};
      }
      std::ranges::replace(group_, member, members[0]);
    }
    links_[members[0]] = std::move(merged);
  }

  Links links_;
  Index root_;
  std::vector<Index> group_;  // the node that stands for each
  std::vector<Link> chosen_;
  std::vector<Cycle> cycles_;
};

}  // namespace

ParentSets best_tree(Scores& scores, const Constraints& constraints, const Context& context) {
  const Index width = scores.sample().width();
  const double rounding = 1e-12 * scores.sample().cases();
  Links links(width, std::vector<Link>(width + 1));
  for (Index child = 0; child < width; ++child) {
    context.report("measuring pairs", static_cast<double>(child) / width);
    const Set& required = constraints.required[child];
    const Index forced = required.empty() ? width : required[0];
    links[child][forced] = {0, {forced, child}};
    if (!required.empty() || constraints.max_parents == 0 || context.should_stop()) continue;
    Set candidates;
    for (Index v = 0; v < width; ++v) {
      if (v != child && constraints.allows(v, child)) candidates.push_back(v);
    }
    const std::vector<double> fits = scores.with_each(child, {}, candidates);
    const double alone = scores.of(child, {}) + scores.penalty(child, {});
    for (std::size_t i = 0; i < fits.size(); ++i) {
      const double gain = fits[i] + scores.penalty(child, {candidates[i]}) - alone;
      if (gain > rounding) links[child][candidates[i]] = {gain, {candidates[i], child}};
    }
  }
  ParentSets dag;
  for (const Index parent : Branching(std::move(links)).solve()) {
    dag.push_back(parent == width ? Set{} : Set{parent});
  }
  return dag;
}

}  // namespace sepset::structure
