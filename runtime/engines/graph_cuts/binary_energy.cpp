#include "runtime/engines/graph_cuts/binary_energy.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "runtime/engines/graph_cuts/max_flow.hpp"
#include "runtime/recognition/interaction.hpp"
#include "runtime/support/lists.hpp"

namespace sepset::pairwise {
namespace {

constexpr std::size_t kMostNodes = 32;  // of a table
constexpr double kResidue = 1e-14;      // of a sum that is 0 on paper
constexpr std::size_t kMostLinks = 16;  // of a new node: the search reads them anew for each path

// The Moebius transform: from values to the coefficients of the products of the nodes.
void to_polynomial(std::span<double> table, double residue) {
  for (std::size_t bit = 1; bit < table.size(); bit *= 2) {
    for (std::size_t set = bit; set < table.size(); set = (set + 1) | bit)
      table[set] -= table[set ^ bit];
  }
  for (double& coefficient : table.subspan(1))
    coefficient = std::abs(coefficient) <= residue ? 0 : coefficient;
}

}  // namespace

Node BinaryEnergy::add_node() {
  slopes_.push_back(0);
  return static_cast<Node>(slopes_.size() - 1);
}

void BinaryEnergy::add_pair(Node p, Node q, double weight) {
  if (weight != 0) pairs_.push_back({std::min(p, q), std::max(p, q), weight});
}

// It is the least of weight z (corner - sum) over z. With the sum's complement in place of a small
// corner, no large slopes cancel.
void BinaryEnergy::add_hinge(std::span<const Node> nodes, double corner, double weight) {
  const auto count = static_cast<double>(nodes.size());
  if (weight == 0 || corner >= count) return;
  const bool low = 2 * corner < count;
  for (const Node p : low ? nodes : nodes.first(0)) slopes_[p] -= weight;
  if (low) constant_ += weight * std::min(corner, 0.0);
  if (corner <= 0) return;
  std::vector<std::pair<Node, double>> level;
  for (const Node p : nodes) level.emplace_back(p, weight);
  do {
    std::vector<std::pair<Node, double>> above;
    for (std::size_t i = 0; i < level.size(); ++i) {
      if (i % kMostLinks == 0) above.emplace_back(add_node(), 0);
      const auto [p, cost] = level[i];
      links_.push_back({p, above.back().first, low ? cost : 0, low ? 0 : cost});
      above.back().second += cost;
    }
    level = std::move(above);
  } while (level.size() > 1);
  slopes_[level[0].first] += weight * (low ? corner : corner - count);
}

// by_degree[d] multiplies each product of d nodes, from 3 on. With the right multiple of all pairs,
// which is then taken off again, that is a concave function of the count.
void BinaryEnergy::add_count_terms(std::span<const Node> nodes, std::span<double> by_degree) {
  // The second differences at 1, 2, ..., from the differences of all orders at 0.
  const std::span<double> differences = by_degree.subspan(2, nodes.size() - 1);
  const double residue = kResidue * largest_size(differences) * std::exp2(nodes.size());
  differences[0] = 0;
  std::array<double, kMostNodes> bends{};
  for (std::size_t corner = 1; corner < nodes.size(); ++corner) {
    bends[corner] = differences[0];
    for (std::size_t d = 0; d + 1 < differences.size(); ++d) differences[d] += differences[d + 1];
  }
  const double most = std::ranges::max(bends);
  for (std::size_t corner = 1; corner < nodes.size(); ++corner) {
    if (most - bends[corner] > residue)
      add_hinge(nodes, static_cast<double>(corner), most - bends[corner]);
  }
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (std::size_t j = 0; j < i; ++j) add_pair(nodes[i], nodes[j], most);
  }
}

void BinaryEnergy::add_table(std::span<const Node> nodes, std::span<double> table) {
  const double residue = kResidue * largest_size(table) * static_cast<double>(table.size());
  to_polynomial(table, residue);
  constant_ += table[0];
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    slopes_[nodes[i]] += table[std::size_t{1} << i];
    for (std::size_t j = 0; j < i; ++j) add_pair(nodes[i], nodes[j], table[1U << i | 1U << j]);
  }
  if (nodes.size() < 3) return;
  std::array<double, kMostNodes + 1> by_degree{};
  for (std::size_t d = 3; d <= nodes.size(); ++d) by_degree[d] = table[(std::size_t{1} << d) - 1];
  bool symmetric = true;
  for (std::size_t set = 0; set < table.size() && symmetric; ++set) {
    const int degree = std::popcount(set);
    symmetric = degree < 3 || std::abs(table[set] - by_degree[degree]) <= residue;
  }
  if (symmetric) return add_count_terms(nodes, by_degree);
  std::vector<Node> some;
  for (std::size_t set = 0; set < table.size(); ++set) {
    if (std::popcount(set) < 3 || table[set] == 0) continue;
    some.clear();
    for (std::size_t bits = set; bits != 0; bits &= bits - 1)
      some.push_back(nodes[std::countr_zero(bits)]);
    by_degree.fill(0);
    by_degree[some.size()] = table[set];
    add_count_terms(some, by_degree);
  }
}

void BinaryEnergy::merge_pairs() {
  const ListsOf<Term, std::size_t> by_first(choices_, [&](auto add) {
    for (const Term& term : pairs_) add(term.p, term);
  });
  pairs_.clear();
  Buffer<std::size_t> places(choices_, 0);  // of the last term with this second node, plus 1
  std::vector<double> sizes;
  for (Node p = 0; p < choices_; ++p) {
    const std::size_t first = pairs_.size();
    sizes.clear();
    for (const Term& term : by_first[p]) {
      if (places[term.q] <= first) {
        pairs_.push_back({p, term.q, 0});
        sizes.push_back(0);
        places[term.q] = pairs_.size();
      }
      pairs_[places[term.q] - 1].weight += term.weight;
      sizes[places[term.q] - 1 - first] += std::abs(term.weight);
    }
    for (std::size_t k = 0; k < sizes.size(); ++k) {
      double& weight = pairs_[first + k].weight;
      if (std::abs(weight) <= kRoundingError * sizes[k]) weight = 0;
    }
  }
  std::erase_if(pairs_, [](const Term& term) { return term.weight == 0; });
}

bool BinaryEnergy::submodular() {
  merge_pairs();
  return std::ranges::all_of(pairs_, [](const Term& term) { return term.weight < 0; });
}

std::optional<std::vector<State>> BinaryEnergy::cut(std::span<const double> slopes,
                                                    std::span<const Link> links,
                                                    const Context& context) {
  constexpr double kBytesPerNode = 48;
  constexpr double kBytesPerLink = 32;
  context.require_memory(kBytesPerNode * static_cast<double>(slopes.size()) +
                             kBytesPerLink * static_cast<double>(links.size()),
                         "the graph cut");
  ListTopology topology;
  topology.starts.assign(slopes.size() + 1, 0);
  for (const Link& link : links) {
    ++topology.starts[link.p + 1];
    ++topology.starts[link.q + 1];
  }
  std::partial_sum(topology.starts.begin(), topology.starts.end(), topology.starts.begin());
  topology.links.resize(2 * links.size());
  FlowNetwork network(topology);
  Buffer<ListTopology::Arc> used(slopes.size(), 0);
  for (const auto [p, q, down, up] : links) {
    const ListTopology::Arc forth = used[p]++;
    const ListTopology::Arc back = used[q]++;
    topology.links[topology.starts[p] + forth] = {q, back};
    topology.links[topology.starts[q] + back] = {p, forth};
    network.capacity(p, forth) = up;
    network.capacity(q, back) = down;
  }
  const auto fill = [&](Node begin, Node end, std::vector<Node>& members) {
    for (Node p = begin; p < end; ++p) network.excess(members.emplace_back(p)) = slopes[p];
  };
  if (!network.solve(fill, context)) return std::nullopt;
  std::vector<State> sides(slopes.size());
  for (Node p = 0; p < sides.size(); ++p) sides[p] = network.with_sink(p) ? 1 : 0;
  return sides;
}

std::optional<BinaryEnergy::Minimum> BinaryEnergy::minimize(const Context& context) {
  const bool mirrored = !submodular();
  const auto count = static_cast<Node>(slopes_.size());
  // Node count + p stands for 1 - x[p]. Each term is there twice, so the cut costs twice the bound.
  context.require_memory(
      (mirrored ? 2.0 : 1.0) * sizeof(Link) * static_cast<double>(links_.size() + pairs_.size()),
      "the graph cut");
  for (const auto [p, q, weight] : pairs_) {
    // x y = (x + y - [x != y]) / 2
    slopes_[p] += weight / 2;
    slopes_[q] += weight / 2;
    constant_ -= std::max(weight, 0.0) / 2;
    links_.push_back({p, weight < 0 ? q : count + q, std::abs(weight) / 2, std::abs(weight) / 2});
  }
  long double mirror_constant = 0;
  if (mirrored) {
    for (std::size_t k = 0, size = links_.size(); k < size; ++k) {
      const auto [p, q, down, up] = links_[k];
      links_.push_back({count + p, q < count ? count + q : q - count, up, down});
    }
    for (Node p = 0; p < count; ++p) {
      mirror_constant += slopes_[p];
      slopes_.push_back(-slopes_[p]);
    }
  }
  std::optional<std::vector<State>> sides = cut(slopes_, links_, context);
  if (!sides) return std::nullopt;
  std::vector<State>& x = *sides;
  long double cost = mirror_constant;
  for (Node p = 0; p < x.size(); ++p) cost += slopes_[p] * x[p];
  for (const auto [p, q, down, up] : links_) cost += x[p] > x[q] ? down : x[p] < x[q] ? up : 0;
  for (Node p = 0; mirrored && p < choices_; ++p) x[p] = x[p] == x[count + p] ? kFree : x[p];
  x.resize(choices_);
  return Minimum{std::move(x), static_cast<double>(constant_ + (mirrored ? cost / 2 : cost))};
}

}  // namespace sepset::pairwise
