#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "runtime/graph/ids.hpp"
#include "runtime/pairwise/topology.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/function_ref.hpp"
#include "runtime/support/no_answer.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset::pairwise {

// What is left of each arc's capacity. Arc a leads from p to q.
template <class Topology>
class ArcResiduals {
 public:
  static double bytes(const Topology& topology) { return 8.0 * topology.arcs(); }

  explicit ArcResiduals(const Topology& topology) : topology_(topology), left_(topology.arcs()) {}

  double& capacity(Node p, unsigned a) { return left_[topology_.first_arc(p) + a]; }
  [[nodiscard]] double room(Node p, unsigned a, Node /*q*/) const {
    return left_[topology_.first_arc(p) + a];
  }
  // `back` is the arc from q to p. Returns the room that is left.
  double send(Node p, unsigned a, Node q, unsigned back, double flow) {
    capacity(q, back) += flow;
    return capacity(p, a) -= flow;
  }

 private:
  const Topology& topology_;
  Buffer<double> left_;
};

// Minimum cuts by augmenting paths between two search trees that are mended, not rebuilt, after
// each path (Boykov and Kolmogorov 2004). Ranges of consecutive nodes are solved first, each by
// itself, in cache and on any thread; their trees then grow on across the seams (Liu and Sun 2010).
// Capacities may be infinite.
template <class Topology, class Residuals = ArcResiduals<Topology>>
class FlowNetwork {
 public:
  // Gives each node in [begin, end) that takes part its excess and the capacity of all its arcs,
  // and appends it to `members`. Any other node must be clear().
  using Fill = FunctionRef<void(Node begin, Node end, std::vector<Node>& members)>;

  static double bytes(const Topology& topology) {
    return (sizeof(Vertex) + 4.0) * topology.size() + Residuals::bytes(topology);
  }

  explicit FlowNetwork(const Topology& topology) : FlowNetwork(topology, Residuals(topology)) {}
  FlowNetwork(const Topology& topology, Residuals residuals)
      : topology_(topology), vertices_(topology.size()), residuals_(std::move(residuals)) {}

  // The capacity from the source, less that to the sink.
  double& excess(Node p) { return vertices_[p].excess; }
  double& capacity(Node p, unsigned a) { return residuals_.capacity(p, a); }
  void clear(Node p) {
    vertices_[p] = {};
    for (unsigned a = 0; a < topology_.degree(p); ++a) capacity(p, a) = 0;
  }

  // False if it was stopped first. Throws NoAnswer::impossible() if every cut is infinite.
  bool solve(Fill fill, const Context& context);

  // The sink's side of the cut, which is the smallest of all minimum cuts.
  [[nodiscard]] bool with_sink(Node p) const { return vertices_[p].tree == Tree::sink; }

 private:
  using Arc = typename Topology::Arc;
  static constexpr Arc kRoot = std::numeric_limits<Arc>::max();
  static constexpr Arc kOrphan = kRoot - 1;
  enum class Tree : std::uint8_t { none, source, sink };

  struct Vertex {
    double excess;
    std::uint32_t stamp;  // when `depth` was last known to be right
    std::uint32_t depth;
    Node parent;
    Arc arc;  // to the parent, or kRoot or kOrphan
    Tree tree;
    bool queued;
  };
  class Search;

  const Topology& topology_;
  Buffer<Vertex> vertices_;
  Residuals residuals_;
};

// The search among the nodes of one range.
template <class Topology, class Residuals>
class FlowNetwork<Topology, Residuals>::Search {
 public:
  Search(FlowNetwork& network, Node begin, Node end, std::uint32_t clock)
      : topology_(network.topology_),
        vertices_(network.vertices_.data()),
        residuals_(network.residuals_),
        begin_(begin),
        count_(end - begin),
        clock_(clock) {}

  // Makes a root of each member that still has excess once neighbours have settled with each other.
  void plant(const std::vector<Node>& members) {
    for (const Node p : members) {
      settle(p);
      Vertex& v = vertices_[p];
      const Tree tree = v.excess > 0 ? Tree::source : v.excess < 0 ? Tree::sink : Tree::none;
      v = {v.excess, 0, 0, p, kRoot, tree, false};
      if (tree != Tree::none) wake(p);
    }
  }

  void wake(Node p) {
    if (vertices_[p].queued) return;
    vertices_[p].queued = true;
    queue_.push_back(p);
  }

  bool run(const Context& context) {
    constexpr std::uint32_t kPollEvery = 1024;
    std::vector<Node> front;
    std::uint32_t polled = clock_;
    while (!queue_.empty()) {
      front.swap(queue_);
      queue_.clear();
      for (const Node p : front) {
        Vertex& v = vertices_[p];
        while (v.tree == Tree::source ? grow<Tree::source>(p)
                                      : v.tree == Tree::sink && grow<Tree::sink>(p)) {
          if (clock_ - polled < kPollEvery) continue;
          if (context.should_stop()) return false;
          polled = clock_;
        }
        v.queued = false;
      }
    }
    return true;
  }

  [[nodiscard]] std::uint32_t clock() const { return clock_; }
  // The nodes that had an arc out of the range when they were grown from.
  std::vector<Node> take_seam() { return std::move(seam_); }

 private:
  [[nodiscard]] bool inside(Node p) const { return p - begin_ < count_; }
  [[nodiscard]] double out(Node p, unsigned a, Node q) const { return residuals_.room(p, a, q); }
  [[nodiscard]] double in(Node p, unsigned a, Node q) const {
    return out(q, topology_.reverse(p, a), p);
  }
  double send_out(Node p, unsigned a, Node q, double flow) {
    return residuals_.send(p, a, q, topology_.reverse(p, a), flow);
  }
  double send_in(Node p, unsigned a, Node q, double flow) {
    return residuals_.send(q, topology_.reverse(p, a), p, a, flow);
  }
  // What is left for flow between p and its neighbour q, if q is p's child in the tree, or parent.
  template <Tree kTree>
  [[nodiscard]] double as_child(Node p, unsigned a, Node q) const {
    return kTree == Tree::source ? out(p, a, q) : in(p, a, q);
  }
  template <Tree kTree>
  [[nodiscard]] double as_parent(Node p, unsigned a, Node q) const {
    return kTree == Tree::source ? in(p, a, q) : out(p, a, q);
  }

  // Sends the flow that needs only one edge from p to a later node, without a branch on the data.
  void settle(Node p) {
    constexpr double kLargest = std::numeric_limits<double>::max();
    double own = vertices_[p].excess;
    for (unsigned a = 0; a < topology_.degree(p); ++a) {
      const Node q = topology_.head(p, a);
      if (q <= p || !inside(q)) continue;
      double& other = vertices_[q].excess;
      const double forth = std::max(std::min(std::min(own, -other), out(p, a, q)), 0.0);
      const double back = std::max(std::min(std::min(-own, other), in(p, a, q)), 0.0);
      const double flow = forth - back;
      if (forth + back > kLargest) throw NoAnswer::impossible();
      own -= flow;
      other += flow;
      send_out(p, a, q, flow);
    }
    vertices_[p].excess = own;
  }

  // Takes p's free neighbours into its tree. True if it met the other tree, and sent flow.
  template <Tree kTree>
  bool grow(Node p) {
    const Vertex& v = vertices_[p];
    for (unsigned a = 0; a < topology_.degree(p); ++a) {
      const Node q = topology_.head(p, a);
      if (!inside(q)) {
        if (seam_.empty() || seam_.back() != p) seam_.push_back(p);
        continue;
      }
      Vertex& w = vertices_[q];
      if (w.tree == kTree) {
        // Stamps never fall towards a root, so this shortcut cannot close a cycle.
        if (w.depth > v.depth + 1 && w.stamp <= v.stamp && as_child<kTree>(p, a, q) > 0) {
          attach(w, p, topology_.reverse(p, a));
        }
      } else if (as_child<kTree>(p, a, q) > 0) {
        if (w.tree != Tree::none) {
          kTree == Tree::source ? augment(p, a, q) : augment(q, topology_.reverse(p, a), p);
          return true;
        }
        w.tree = kTree;
        attach(w, p, topology_.reverse(p, a));
        wake(q);
      }
    }
    return false;
  }

  void attach(Vertex& child, Node parent, unsigned arc) {
    child.stamp = vertices_[parent].stamp;
    child.depth = vertices_[parent].depth + 1;
    child.parent = parent;
    child.arc = static_cast<Arc>(arc);
  }

  // From a node to its root.
  struct Path {
    double capacity;
    double excess;  // the size of the root's
  };

  void augment(Node p, unsigned a, Node q) {
    const Path from_source = path_of<Tree::source>(p);
    const Path to_sink = path_of<Tree::sink>(q);
    const double room = std::min({out(p, a, q), from_source.capacity, to_sink.capacity});
    const auto [less, more] = std::minmax(from_source.excess, to_sink.excess);
    // A large excess among many small ones would meet them one path at a time, from ever further
    // away. So it moves on to the small root, which changes sides; no cut's cost changes. The limit
    // keeps rounding from swallowing the small one.
    const double most = std::min(room, more);
    const double flow = most > 8 * less ? std::min(most, 0x1p20 * less) : std::min(room, less);
    if (flow == kInfinity) throw NoAnswer::impossible();
    send_out(p, a, q, flow);
    ++clock_;
    push<Tree::source>(p, flow);
    push<Tree::sink>(q, flow);
  }

  template <Tree kTree>
  Path path_of(Node p) {
    double capacity = kInfinity;
    for (; vertices_[p].arc != kRoot; p = vertices_[p].parent) {
      capacity = std::min(capacity, as_parent<kTree>(p, vertices_[p].arc, vertices_[p].parent));
    }
    return {capacity, std::abs(vertices_[p].excess)};
  }

  // Sends flow between p and its root, and mends the tree where that fills an arc.
  template <Tree kTree>
  void push(Node p, double flow) {
    for (; vertices_[p].arc != kRoot; p = vertices_[p].parent) {
      const Vertex& v = vertices_[p];
      const double left = kTree == Tree::source ? send_in(p, v.arc, v.parent, flow)
                                                : send_out(p, v.arc, v.parent, flow);
      if (left == 0) orphan(p);
    }
    Vertex& root = vertices_[p];
    root.excess -= kTree == Tree::source ? flow : -flow;
    if (root.excess == 0) {
      orphan(p);
    } else if ((root.excess > 0) != (kTree == Tree::source)) {
      release<kTree>(p);
      root.tree = kTree == Tree::source ? Tree::sink : Tree::source;
      wake(p);
    }
    // Those nearest the root go first, since the others may hang on them.
    std::reverse(orphans_.begin(), orphans_.end());
    for (std::size_t next = 0; next < orphans_.size();) adopt<kTree>(orphans_[next++]);
    orphans_.clear();
  }

  void orphan(Node p) {
    vertices_[p].arc = kOrphan;
    orphans_.push_back(p);
  }

  static constexpr std::uint32_t kCutOff = std::numeric_limits<std::uint32_t>::max();

  // How far p is from its root, or kCutOff if an orphan is in the way. Stamps the path.
  std::uint32_t depth_of(Node p) {
    std::uint32_t depth = 0;
    Node top = p;
    for (; vertices_[top].stamp != clock_; top = vertices_[top].parent, ++depth) {
      if (vertices_[top].arc == kOrphan) return kCutOff;
      if (vertices_[top].arc == kRoot) break;
    }
    vertices_[top].stamp = clock_;
    depth += vertices_[top].depth;
    for (std::uint32_t left = depth; p != top; p = vertices_[p].parent) {
      vertices_[p].stamp = clock_;
      vertices_[p].depth = left--;
    }
    return depth;
  }

  // Gives the orphan p the parent nearest to a root, or sets it free and orphans its children.
  template <Tree kTree>
  void adopt(Node p) {
    std::uint32_t least = kCutOff;
    unsigned best = 0;
    for (unsigned a = 0; a < topology_.degree(p); ++a) {
      const Node q = topology_.head(p, a);
      if (!inside(q) || vertices_[q].tree != kTree || as_parent<kTree>(p, a, q) <= 0) continue;
      const std::uint32_t depth = depth_of(q);
      if (depth < least) {
        least = depth;
        best = a;
        if (depth == 0) break;
      }
    }
    if (least != kCutOff) return attach(vertices_[p], topology_.head(p, best), best);
    release<kTree>(p);
  }

  // Takes p out of its tree.
  template <Tree kTree>
  void release(Node p) {
    vertices_[p].tree = Tree::none;
    for (unsigned a = 0; a < topology_.degree(p); ++a) {
      const Node q = topology_.head(p, a);
      if (!inside(q) || vertices_[q].tree != kTree) continue;
      if (as_parent<kTree>(p, a, q) > 0) wake(q);
      if (vertices_[q].parent == p && vertices_[q].arc < kOrphan) orphan(q);
    }
  }

  const Topology& topology_;
  Vertex* vertices_;
  Residuals& residuals_;
  Node begin_;
  Node count_;
  std::uint32_t clock_;  // counts the paths
  std::vector<Node> queue_;
  std::vector<Node> orphans_;
  std::vector<Node> seam_;
};

template <class Topology, class Residuals>
bool FlowNetwork<Topology, Residuals>::solve(Fill fill, const Context& context) {
  constexpr std::size_t kRowsPerRange = 32;
  constexpr std::size_t kSmallestRange = 16384;
  const std::size_t grain = std::max(kRowsPerRange * topology_.bandwidth(), kSmallestRange);
  struct Outcome {
    bool finished = true;
    std::uint32_t clock = 0;
    std::vector<Node> seam;
  };
  std::vector<Outcome> outcomes(topology_.size() / grain + 1);
  parallel_for(context, topology_.size(), grain, [&](std::size_t begin, std::size_t end) {
    std::vector<Node> members;
    fill(begin, end, members);
    Search search(*this, begin, end, 0);
    search.plant(members);
    const bool finished = !context.should_stop() && search.run(context);
    outcomes[begin / grain] = {finished, search.clock(), search.take_seam()};
  });

  std::uint32_t clock = 0;
  for (const Outcome& outcome : outcomes) {
    if (!outcome.finished) return false;
    clock = std::max(clock, outcome.clock);
  }
  Search search(*this, 0, topology_.size(), clock);
  for (const Outcome& outcome : outcomes) {
    for (const Node p : outcome.seam) search.wake(p);
  }
  return search.run(context);
}

}  // namespace sepset::pairwise
