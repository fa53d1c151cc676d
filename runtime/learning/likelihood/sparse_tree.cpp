#include "runtime/learning/likelihood/sparse_tree.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>

#include "runtime/elimination/tables/kernels.hpp"
#include "runtime/learning/likelihood/pattern.hpp"
#include "runtime/support/disjoint_sets.hpp"

namespace sepset::learning {

class SparseTree::Planner {
 public:
  Planner(const Scopes& scopes, SparseTree& tree, const Context& context)
      : scopes_(scopes),
        graph_(scopes.graph),
        tree_(tree),
        context_(context),
        nodes_of_(graph_.size()),
        joined_(graph_.size()) {}

  bool plan() {
    std::vector<Index> factors(graph_.edges.size());
    std::iota(factors.begin(), factors.end(), 0);
    std::ranges::stable_sort(factors, std::greater(), [&](Index f) {
      return std::pair(graph_.edges[f].size(),
                       scopes_.pattern_of(f) != nullptr && !has_background(f));
    });
    for (const Index f : factors) {
      if (graph_.edges[f].size() == 1) {
        tree_.unaries_.emplace_back(f, graph_.edges[f][0]);
        tree_.strides_.push_back(scopes_.strides[f][0]);
      } else if (!add_to_a_node(f) && !add_node(f)) {
        return false;
      }
    }
    for (const Node& node : nodes_) {
      if (node.has_background && (node.tables.size() > 1 || node.members.size() > 2)) return false;
    }
    lay_out();
    return true;
  }

 private:
  // Equal factors share their lists: the key has all that a list depends on.
  using Key = std::vector<std::size_t>;

  [[nodiscard]] bool has_background(Index f) const {
    return scopes_.pattern_of(f) != nullptr && scopes_.pattern_of(f)->has_background();
  }
  void describe(Index f, Key& key) const {
    key.push_back(std::bit_cast<std::uintptr_t>(scopes_.pattern_of(f)));
    key.push_back(graph_.edges[f].size());
    for (const Index v : graph_.edges[f]) key.push_back(graph_.cardinality[v]);
    key.insert(key.end(), scopes_.strides[f].begin(), scopes_.strides[f].end());
  }
  std::span<const Index> list_for(const Key& key, std::size_t size,
                                  FunctionRef<std::size_t(std::size_t)> item) {
    const auto [at, fresh] = lists_.try_emplace(key);
    if (!fresh) return at->second;
    context_.require_memory(static_cast<double>(size * sizeof(Index)), "exact inference");
    Buffer<Index>& list = tree_.lists_.emplace_back(size);
    for (std::size_t k = 0; k < size; ++k) list[k] = static_cast<Index>(item(k));
    return at->second = list;
  }

  std::span<const Index> states_of(Index f, std::size_t axis) {
    if (const Pattern* pattern = scopes_.pattern_of(f)) return pattern->states(axis).subspan(1);
    const std::span<const Index> scope = graph_.edges[f];
    std::size_t size = 1;
    std::size_t stride = 1;
    for (std::size_t c = 0; c < scope.size(); ++c) {
      size *= graph_.cardinality[scope[c]];
      if (c > axis) stride *= graph_.cardinality[scope[c]];
    }
    const auto states = static_cast<std::size_t>(graph_.cardinality[scope[axis]]);
    return list_for({0, size, stride, states}, size,
                    [&](std::size_t k) { return k / stride % states; });
  }

  void add_table(Index f, Node& node) {
    const std::span<const Index> scope = graph_.edges[f];
    Key key{1};
    describe(node.tables.empty() ? f : node.tables[0].factor, key);
    describe(f, key);
    std::vector<std::span<const Index>> states;
    for (const Index v : scope) {
      const auto member = std::ranges::find(node.members, v, &Member::variable);
      key.push_back(member - node.members.begin());
      states.push_back(member->states);
    }
    const Pattern* pattern = scopes_.pattern_of(f);
    const auto place = [&](std::size_t k) -> std::size_t {
      std::size_t entry = 0;
      for (std::size_t c = 0; c < scope.size(); ++c) {
        entry = pattern != nullptr ? entry * graph_.cardinality[scope[c]] + states[c][k]
                                   : entry + std::size_t{states[c][k]} * scopes_.strides[f][c];
      }
      return pattern != nullptr ? pattern->place_of(entry) : entry;
    };
    node.tables.push_back({f, list_for(key, states[0].size(), place)});
  }

  bool add_to_a_node(Index f) {
    const std::span<const Index> scope = graph_.edges[f];
    const Index rarest = std::ranges::min(scope, {}, [&](Index v) { return nodes_of_[v].size(); });
    for (const Index n : nodes_of_[rarest]) {
      const std::span<const Index> host = graph_.edges[nodes_[n].tables[0].factor];
      if (!std::ranges::all_of(scope, [&](Index v) { return std::ranges::count(host, v) > 0; }))
        continue;
      add_table(f, nodes_[n]);
      return true;
    }
    return false;
  }

  bool add_node(Index f) {
    const std::span<const Index> scope = graph_.edges[f];
    Node node{.has_background = has_background(f)};
    for (std::size_t c = 0; c < scope.size(); ++c) {
      if (c > 0 && joined_.find(scope[c]) == joined_.find(scope[0])) return false;
      joined_.unite(scope[c], scope[0]);
      nodes_of_[scope[c]].push_back(static_cast<Index>(nodes_.size()));
      node.members.push_back({scope[c], states_of(f, c)});
    }
    add_table(f, node);
    nodes_.push_back(std::move(node));
    return true;
  }

  void lay_out() {
    constexpr double kPerEntry = 8;
    constexpr double kPerState = 10;
    std::size_t room = 0;
    for (const State states : graph_.cardinality) {
      tree_.beliefs_.push_back(std::exchange(room, room + states));
      tree_.most_states_ = std::max<std::size_t>(tree_.most_states_, states);
    }
    tree_.beliefs_.push_back(room);
    tree_.work_ = kPerState * static_cast<double>(room);
    std::vector<bool> taken(nodes_.size());
    for (std::vector<Index> pending{0}; !pending.empty();) {
      const Index parent = pending.back();
      pending.pop_back();
      for (const Index n : nodes_of_[parent]) {
        if (taken[n]) continue;
        taken[n] = true;
        Node& node = tree_.nodes_.emplace_back(std::move(nodes_[n]));
        std::swap(*std::ranges::find(node.members, parent, &Member::variable), node.members.back());
        for (const Member& child : std::span(node.members).first(node.members.size() - 1))
          pending.push_back(child.variable);
        node.message = std::exchange(room, room + graph_.cardinality[parent]);
        const std::size_t entries = node.tables[0].places.size();
        tree_.most_entries_ = std::max(tree_.most_entries_, entries);
        tree_.work_ += kPerEntry * static_cast<double>(entries);
      }
    }
    tree_.messages_end_ = room;
  }

  const Scopes& scopes_;
  const exact::Hypergraph& graph_;
  SparseTree& tree_;
  const Context& context_;
  std::vector<Node> nodes_;
  std::vector<std::vector<Index>> nodes_of_;  // per variable
  DisjointSets joined_;
  std::map<Key, std::span<const Index>> lists_;
};

// Beliefs are logarithms on the way up, and become marginals on the way down.
class SparseTree::Run {
 public:
  Run(const SparseTree& tree, const Offset* offsets, TableMemory memory, double* scratch)
      : tree_(tree),
        offsets_(offsets),
        memory_(memory),
        scratch_(scratch),
        values_(scratch + tree.messages_end_),
        tops_(values_ + tree.most_entries_),
        sums_(tops_ + tree.most_states_),
        rests_(sums_ + tree.most_states_),
        spare_(rests_ + tree.most_states_) {}

  // Returns ln Z.
  double collect(const Context& context) {
    std::fill_n(scratch_, tree_.beliefs_.back(), 0.0);
    for_each_unary(memory_.energies, [](double& belief, double energy) { belief -= energy; });
    double log_z = 0;
    for (std::size_t n = tree_.nodes_.size(); n-- > 0;) {
      context.throw_if_stopped();
      const Node& node = tree_.nodes_[n];
      for (const Member& child : children_of(node)) log_z += level(belief_of(child.variable));
      if (log_z == -kInfinity) return log_z;
      send(node);
    }
    const std::span<double> root = belief_of(0);
    log_z += level(root);
    if (log_z == -kInfinity) return log_z;
    exact::exponentiate(root.data(), root.size(), root.data());
    const double sum = std::accumulate(root.begin(), root.end(), 0.0);
    for (double& p : root) p /= sum;
    return log_z + std::log(sum);
  }

  void distribute(double weight, const Context& context) {
    // What is smaller counts for nothing, and its products would be slow.
    constexpr double kLeast = 1e-150;
    for (const Node& node : tree_.nodes_) {
      context.throw_if_stopped();
      // Few states of a long band are still possible.
      const double* const marginal = belief_of(node.members.back().variable).data();
      std::span<const Index> states = node.members.back().states;
      std::size_t begin = 0;
      while (!states.empty() && marginal[states.back()] < kLeast)
        states = states.first(states.size() - 1);
      while (begin < states.size() && marginal[states[begin]] < kLeast) ++begin;
      states = states.subspan(begin);

      const std::span<double> values = log_weights(node, begin, states.size());
      shift_and_exponentiate(values, states, scratch_ + node.message);
      for (std::size_t k = 0; k < values.size(); ++k) {
        const double p = marginal[states[k]];
        values[k] = (values[k] < kLeast ? 0 : values[k]) * (p < kLeast ? 0 : p);
      }
      for (const Table& table : node.tables) {
        double* const counts = memory_.counts + offsets_[table.factor];
        for (std::size_t k = 0; k < values.size(); ++k)
          counts[table.places[begin + k]] += weight * values[k];
      }
      for (const Member& child : children_of(node)) {
        const std::span<double> own = belief_of(child.variable);
        if (node.has_background) {
          count_background(node, weight);
        } else {
          std::ranges::fill(own, 0.0);
        }
        for (std::size_t k = 0; k < values.size(); ++k) own[child.states[begin + k]] += values[k];
      }
    }
    for_each_unary(memory_.counts, [&](double p, double& count) { count += weight * p; });
  }

 private:
  [[nodiscard]] std::span<double> belief_of(Index v) const {
    return {scratch_ + tree_.beliefs_[v], scratch_ + tree_.beliefs_[v + 1]};
  }
  static std::span<const Member> children_of(const Node& node) {
    return std::span(node.members).first(node.members.size() - 1);
  }
  template <class Visit>
  void for_each_unary(double* tables, Visit visit) const {
    for (std::size_t u = 0; u < tree_.unaries_.size(); ++u) {
      const auto [factor, variable] = tree_.unaries_[u];
      const std::span<double> belief = belief_of(variable);
      const std::size_t stride = tree_.strides_[u];
      double* const table = tables + offsets_[factor];
      for (std::size_t k = 0; k < belief.size(); ++k) visit(belief[k], table[k * stride]);
    }
  }

  // Takes off the largest, and returns it.
  static double level(std::span<double> logs) {
    double top = -kInfinity;
    for (const double value : logs) top = std::max(top, value);
    if (top == -kInfinity) return top;
    for (double& value : logs) value -= top;
    return top;
  }

  [[nodiscard]] std::span<double> log_weights(const Node& node, std::size_t begin,
                                              std::size_t count) const {
    const std::span<double> values(values_, count);
    const double* const own = memory_.energies + offsets_[node.tables[0].factor];
    const double* const first = belief_of(node.members[0].variable).data();
    for (std::size_t k = 0; k < values.size(); ++k)
      values[k] = first[node.members[0].states[begin + k]] - own[node.tables[0].places[begin + k]];
    for (const Table& table : std::span(node.tables).subspan(1)) {
      const double* const energies = memory_.energies + offsets_[table.factor];
      for (std::size_t k = 0; k < values.size(); ++k)
        values[k] -= energies[table.places[begin + k]];
    }
    for (const Member& child : children_of(node).subspan(1)) {
      const double* const belief = belief_of(child.variable).data();
      for (std::size_t k = 0; k < values.size(); ++k) values[k] += belief[child.states[begin + k]];
    }
    return values;
  }

  static void shift_and_exponentiate(std::span<double> values, std::span<const Index> states,
                                     const double* shifts) {
    for (std::size_t k = 0; k < values.size(); ++k) values[k] -= shifts[states[k]];
    exact::exponentiate(values.data(), values.size(), values.data());
  }

  // For each state b of one side, ln of the sum of exp(logs[a]) over the a with (a, b) not listed.
  // That is the total less the listed, except for the few b at which those would cancel.
  void sum_unlisted(std::span<const double> logs, std::span<const Index> from,
                    std::span<const Index> to, std::span<double> out) const {
    constexpr double kLeastShare = 1e-3;
    const std::span<double> weights(spare_, logs.size());
    const auto total_of = [&](double& top) {
      top = level(weights);
      exact::exponentiate(weights.data(), weights.size(), weights.data());
      return std::accumulate(weights.begin(), weights.end(), 0.0);
    };
    std::ranges::copy(logs, weights.begin());
    double top = 0;
    const double total = total_of(top);
    std::fill_n(sums_, out.size(), total);
    for (std::size_t k = 0; k < from.size(); ++k) sums_[to[k]] -= weights[from[k]];
    std::ranges::fill(out, top);
    for (std::size_t b = 0; b < out.size(); ++b) {
      if (sums_[b] >= kLeastShare * total) continue;
      std::ranges::copy(logs, weights.begin());
      for (std::size_t k = 0; k < from.size(); ++k) {
        if (to[k] == b) weights[from[k]] = -kInfinity;
      }
      sums_[b] = total_of(out[b]);
    }
    exact::add_logs(out.data(), sums_, out.size(), false, out.data());
  }

  // Leaves as the child's belief the part of its marginal that comes by way of the background.
  void count_background(const Node& node, double weight) {
    const Member& parent = node.members[1];
    const std::span<const double> marginal = belief_of(parent.variable);
    const std::span<double> own = belief_of(node.members[0].variable);
    const Offset offset = offsets_[node.tables[0].factor];
    for (std::size_t k = 0; k < marginal.size(); ++k)
      tops_[k] = -memory_.energies[offset] - scratch_[node.message + k];
    exact::add_logs(tops_, marginal.data(), marginal.size(), false, tops_);
    sum_unlisted({tops_, marginal.size()}, parent.states, node.members[0].states,
                 {rests_, own.size()});
    for (std::size_t k = 0; k < own.size(); ++k) own[k] += rests_[k];
    exact::exponentiate(own.data(), own.size(), own.data());
    memory_.counts[offset] += weight * std::accumulate(own.begin(), own.end(), 0.0);
  }

  // A message that is kept has a finite number in place of -inf, so that it can be subtracted.
  void send(const Node& node) {
    constexpr double kLowest = std::numeric_limits<double>::lowest();
    const Member& parent = node.members.back();
    const std::span<double> belief = belief_of(parent.variable);
    const std::span<double> values = log_weights(node, 0, parent.states.size());
    std::fill_n(tops_, belief.size(), kLowest);
    std::fill_n(sums_, belief.size(), 0.0);
    for (std::size_t k = 0; k < values.size(); ++k)
      tops_[parent.states[k]] = std::max(tops_[parent.states[k]], values[k]);
    shift_and_exponentiate(values, parent.states, tops_);
    for (std::size_t k = 0; k < values.size(); ++k) sums_[parent.states[k]] += values[k];
    double* const message = scratch_ + node.message;
    exact::add_logs(tops_, sums_, belief.size(), false, message);
    if (node.has_background) {
      sum_unlisted(belief_of(node.members[0].variable), node.members[0].states, parent.states,
                   {rests_, belief.size()});
      std::fill_n(sums_, belief.size(), 1.0);
      const double energy = memory_.energies[offsets_[node.tables[0].factor]];
      for (std::size_t k = 0; k < belief.size(); ++k) rests_[k] -= energy;
      exact::add_logs(rests_, sums_, belief.size(), true, message);
    }
    for (std::size_t k = 0; k < belief.size(); ++k) {
      belief[k] += message[k];
      message[k] = std::max(message[k], kLowest);
    }
  }

  const SparseTree& tree_;
  const Offset* offsets_;
  TableMemory memory_;
  double* scratch_;
  double* values_;  // per entry of the node in hand
  double* tops_;    // per state of its parent
  double* sums_;
  double* rests_;
  double* spare_;
};

std::unique_ptr<const SparseTree> SparseTree::of(const Scopes& scopes, const Context& context) {
  auto tree = std::make_unique<SparseTree>();
  if (!Planner(scopes, *tree, context).plan()) return nullptr;
  return tree;
}

double SparseTree::expect(const Offset* offsets, double weight, TableMemory memory,
                          Buffer<double>& scratch, const Context& context) const {
  const std::size_t room = messages_end_ + most_entries_ + 4 * most_states_;
  if (scratch.size() < room) {
    scratch = Buffer<double>();
    context.require_memory(static_cast<double>(room * sizeof(double)), "exact inference");
    scratch.resize(room);
  }
  Run run(*this, offsets, memory, scratch.data());
  const double log_z = run.collect(context);
  if (log_z > -kInfinity) run.distribute(weight, context);
  return log_z;
}

}  // namespace sepset::learning
