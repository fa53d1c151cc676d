#include "runtime/engines/mcmc/conditionals/finite_draws.hpp"

#include <array>
#include <cmath>

#include "runtime/distributions/draws.hpp"
#include "runtime/elimination/ordering/buckets.hpp"
#include "runtime/engines/mcmc/conditionals/state_tables.hpp"

namespace sepset::continuous::conditionals {
namespace {

class Labels final : public Copyable<Labels> {
 public:
  Labels(TermIndex& index, std::span<const VarId> members)
      : Copyable(members, "enumeration"),
        tables_(index, members),
        draws_(TableSet::in_vectors(members.size()), 0.0) {
    work = tables_.work() + 3 * static_cast<double>(members.size());
  }

  void apply(Chain& chain) override {
    double* const point = chain.point.data();
    chain.work += work - tables_.work() + tables_.fill(point);
    const TableSet tables = tables_.unaries[0].tables;
    if (tables.count == 1) {
      const std::span<const double> weights(tables_.weights.data(), tables.entries);
      const std::size_t state = distributions::draw_by_weight(chain.random, weights);
      draws_[0] = weights[state] > 0 ? static_cast<double>(state) : -1;
    } else {
      Random random = chain.random;
      for (std::size_t i = 0; i < tables.count; ++i) draws_[i] = random.uniform();
      chain.random = random;
      draw_entries(tables_.weights.data(), tables, draws_.data());
    }
    for (std::size_t i = 0; i < tables.count; ++i) {
      if (draws_[i] >= 0) point[variables[i]] = draws_[i];
    }
    tables_.check(point);
  }

 private:
  StateTables tables_;
  Buffer<double> draws_;
};

// The buckets of an elimination order, as places in the tables.
struct BucketPlan {
  struct Axis {
    VarId variable;
    Index size;
  };
  // A table that a bucket sums: its variable's own, a coupling's, or an earlier bucket's message.
  struct Input {
    std::size_t first;
    std::size_t first_stride;  // there is one for each axis
  };
  struct Bucket {
    std::size_t message;  // its place among the energies
    std::size_t rows;     // the states of the separator
  };
  // A bucket of a forest. All but a root have one coupling, with their parent.
  struct Link {
    Axis own;
    Index parent = kNone;
    bool only_child = false;
    std::size_t first = 0;  // of its own weights
    std::size_t stride = 0;
    std::size_t table = 0;
    std::size_t own_stride = 0;
    std::size_t parent_stride = 0;
  };

  std::vector<Bucket> buckets;
  ListsOf<Axis> axes;     // the variable, and then its separator
  ListsOf<Input> inputs;  // its variable's own comes first
  Buffer<std::size_t> strides;
  std::vector<Link> links;  // none, unless it is a forest
  std::size_t end = 0;      // of the messages
  double entries = 0;

  BucketPlan(const Density& density, const StateTables& tables, std::span<const VarId> variables,
             std::span<const VarId> order)
      : end(tables.weights.size()) {
    exact::Hypergraph graph;
    for (const VarId v : variables) graph.add_variable(density.array_of(v).size);
    std::vector<std::pair<const StateTables::Coupling*, std::size_t>> instances;
    for (const StateTables::Coupling& coupling : tables.couplings) {
      for_each_scope(coupling.piece->units, coupling.piece->count,
                     [&](std::size_t i, std::span<const Index> units) {
                       graph.edges.add(units);
                       instances.emplace_back(&coupling, coupling.tables.count == 1 ? 0 : i);
                     });
    }
    std::vector<Index> units;
    for (const VarId v : order)
      units.push_back(std::ranges::lower_bound(variables, v) - variables.begin());
    const exact::Buckets tree = exact::make_buckets(graph, units, kInfinity);
    entries = tree.cost.entries;

    std::vector<Index> scope;
    const auto add_input = [&](std::size_t first, std::span<const Index> own, std::size_t stride) {
      inputs.push({first, strides.size()});
      strides.resize(strides.size() + scope.size(), 0);
      for (std::size_t k = own.size(); k-- > 0; stride *= graph.cardinality[own[k]])
        *(strides.end() - (scope.end() - std::ranges::find(scope, own[k]))) = stride;
    };
    bool forest = true;
    for (Index b = 0; b < tree.size(); ++b) {
      scope.assign(1, units[b]);
      scope.insert(scope.end(), tree.separators[b].begin(), tree.separators[b].end());
      for (const Index u : scope)
        axes.push({variables[u], static_cast<Index>(graph.cardinality[u])});
      axes.close();
      const StateTables::Unary& unary = *(
          std::ranges::upper_bound(tables.unaries, units[b], {}, &StateTables::Unary::first_unit) -
          1);
      add_input(unary.tables.first + units[b] - unary.first_unit, {&units[b], 1},
                unary.tables.stride());
      for (const Index edge : tree.edges[b]) {
        const auto [coupling, i] = instances[edge];
        add_input(coupling->tables.first + i, graph.edges[edge], coupling->tables.stride());
      }
      tree.for_each_child(
          b, [&](Index child) { add_input(buckets[child].message, tree.separators[child], 1); });
      inputs.close();
      buckets.push_back({end, static_cast<std::size_t>(tree.entries[b]) / axes[b][0].size});
      end += buckets.back().rows;
      forest = forest && scope.size() <= 2 && tree.edges[b].size() + 1 == scope.size();
    }
    for (Index b = 0; b < tree.size() && forest; ++b) add_link(b, tree.parent[b]);
  }

 private:
  void add_link(Index b, Index parent) {
    Link& link = links.emplace_back(
        Link{axes[b][0], parent, false, inputs[b][0].first, strides[inputs[b][0].first_stride]});
    if (parent == kNone) return;
    link.only_child = inputs[parent].size() == axes[parent].size() + 1;
    link.table = inputs[b][1].first;
    link.own_stride = strides[inputs[b][1].first_stride];
    link.parent_stride = strides[inputs[b][1].first_stride + 1];
  }
};

class Block final : public Copyable<Block> {
 public:
  Block(TermIndex& index, std::span<const VarId> order)
      : Copyable(order, "elimination"),
        tables_(index, variables),
        plan_(std::make_shared<const BucketPlan>(index.density, tables_, variables, order)) {
    index.context.require_memory(sizeof(double) * static_cast<double>(plan_->end),
                                 "the messages between finite variables");
    tables_.energies.resize(plan_->end);
    drawn_.resize(plan_->links.size());
    for (Index b = 0; b < plan_->buckets.size(); ++b) {
      row_.resize(std::max<std::size_t>(row_.size(), plan_->axes[b][0].size));
      states_.resize(std::max(states_.size(), plan_->axes[b].size()));
    }
    const auto count = static_cast<double>(order.size());
    weights_work_ = 8 * count + 0.5 * plan_->entries;
    energies_work_ = 50 * count + 10 * plan_->entries;
    work = tables_.work() + (plan_->links.empty() ? energies_work_ : weights_work_);
    if (!plan_->links.empty()) method = "forward-backward";
    const auto has_all_states = [&](const BucketPlan::Link& l) {
      return l.own.size == row_.size();
    };
    if (std::ranges::all_of(plan_->links, has_all_states)) common_size_ = row_.size();
  }

  void apply(Chain& chain) override {
    double* const point = chain.point.data();
    chain.work += tables_.fill(point);
    if (!plan_->links.empty() && draw_forest(point, chain.random)) {
      chain.work += weights_work_;
    } else {
      chain.work += energies_work_;
      if (eliminate_energies()) draw_by_energies(point, chain.random);
    }
    tables_.check(point);
  }

 private:
  // kSize is the number of states of every variable, or 0 if they are many or differ.
  template <Index kSize = 4>
  bool draw_forest(double* point, Random& random) {
    if constexpr (kSize > 0) {
      if (common_size_ != kSize) return draw_forest < kSize == 2 ? 0 : kSize - 1 > (point, random);
    }
    std::array<double, std::max(kSize, 1U)> few{};
    double* const row = kSize > 0 ? few.data() : row_.data();
    if (!filter_weights<kSize>(row)) return false;
    draw_by_weights<kSize>(row, point, random);
    return true;
  }

  // No weight is above 1e20, so one that underflows is off by under 1e-280. False if a sum is small
  // enough for that to matter.
  template <Index kSize>
  bool filter_weights(double* sums) {
    constexpr double kLeastSum = 1e-200;
    constexpr double kDrift = 1e20;
    double* const weights = tables_.weights.data();
    for (const BucketPlan::Link& link : plan_->links) {
      const double* const own = weights + link.first;
      const Index size = kSize > 0 ? kSize : link.own.size;
      if (link.parent == kNone) {
        double sum = 0;
        for (Index k = 0; k < size; ++k) sum += own[k * link.stride];
        if (sum < kLeastSum) return false;
        continue;
      }
      const BucketPlan::Link& parent = plan_->links[link.parent];
      const Index above = kSize > 0 ? kSize : parent.own.size;
      std::fill_n(sums, above, 0.0);
      for (Index k = 0; k < size; ++k) {
        const double weight = own[k * link.stride];
        const double* const row = weights + link.table + k * link.own_stride;
        for (Index j = 0; j < above; ++j) sums[j] += weight * row[j * link.parent_stride];
      }
      double largest = sums[0];
      double least = sums[0];
      for (Index j = 1; j < above; ++j) {
        largest = std::max(largest, sums[j]);
        least = std::min(least, sums[j]);
      }
      if (least < kLeastSum) return false;
      if (!link.only_child || largest > kDrift || largest < 1 / kDrift) [[unlikely]] {
        for (Index j = 0; j < above; ++j) sums[j] /= largest;
      }
      for (Index j = 0; j < above; ++j) weights[parent.first + j * parent.stride] *= sums[j];
    }
    return true;
  }

  template <Index kSize>
  void draw_by_weights(double* sums, double* point, Random& random) {
    const double* const weights = tables_.weights.data();
    for (std::size_t b = plan_->links.size(); b-- > 0;) {
      const BucketPlan::Link& link = plan_->links[b];
      const Index size = kSize > 0 ? kSize : link.own.size;
      const bool root = link.parent == kNone;
      const double one = 1;
      const double* const column =
          root ? &one : weights + link.table + drawn_[link.parent] * link.parent_stride;
      double sum = 0;
      for (Index k = 0; k < size; ++k)
        sums[k] = sum += weights[link.first + k * link.stride] * column[k * link.own_stride];
      const double mark = sum * random.uniform();
      Index state = 0;
      for (Index k = 0; k + 1 < size; ++k) state += sums[k] <= mark ? 1 : 0;
      point[link.own.variable] = drawn_[b] = state;
    }
  }

  // The energies of a bucket's variable, where its separator has `states_`.
  std::span<double> row_of(Index b) {
    const std::span<const BucketPlan::Axis> axes = plan_->axes[b];
    const std::span<double> row(row_.data(), axes[0].size);
    std::ranges::fill(row, 0.0);
    for (const BucketPlan::Input input : plan_->inputs[b]) {
      const std::size_t* const strides = &plan_->strides[input.first_stride];
      const double* table = &tables_.energies[input.first];
      for (std::size_t a = 1; a < axes.size(); ++a) table += states_[a] * strides[a];
      for (std::size_t k = 0; k < row.size(); ++k) row[k] += table[k * strides[0]];
    }
    return row;
  }

  // False if no state is allowed.
  bool eliminate_energies() {
    constexpr double kNegligible = 40;
    for (Index b = 0; b < plan_->buckets.size(); ++b) {
      const std::span<const BucketPlan::Axis> axes = plan_->axes[b];
      const std::span<double> message(&tables_.energies[plan_->buckets[b].message],
                                      plan_->buckets[b].rows);
      std::fill_n(states_.begin(), axes.size(), 0);
      for (double& entry : message) {
        const std::span<const double> row = row_of(b);
        const double least = std::ranges::min(row);
        double sum = 0;
        for (const double energy : row) {
          if (energy - least < kNegligible) sum += std::exp(least - energy);
        }
        entry = sum > 1 ? least - std::log(sum) : least;
        for (std::size_t a = axes.size() - 1; a > 0 && ++states_[a] == axes[a].size; --a)
          states_[a] = 0;
      }
      const double least = std::ranges::min(message);
      if (least == kInfinity) return false;
      for (double& entry : message) entry -= least;
    }
    return true;
  }

  void draw_by_energies(double* point, Random& random) {
    for (auto b = static_cast<Index>(plan_->buckets.size()); b-- > 0;) {
      const std::span<const BucketPlan::Axis> axes = plan_->axes[b];
      for (std::size_t a = 1; a < axes.size(); ++a)
        states_[a] = static_cast<Index>(point[axes[a].variable]);
      point[axes[0].variable] =
          static_cast<Index>(distributions::draw_by_energy(random, row_of(b)));
    }
  }

  StateTables tables_;
  std::shared_ptr<const BucketPlan> plan_;
  std::vector<double> row_;
  std::vector<Index> drawn_;  // per link
  std::size_t common_size_ = 0;
  std::vector<Index> states_;  // per axis of the bucket in hand
  double weights_work_ = 0;
  double energies_work_ = 0;
};

}  // namespace

std::unique_ptr<Update> label_draws(TermIndex& index, std::span<const VarId> variables) {
  return std::make_unique<Labels>(index, variables);
}

std::unique_ptr<Update> block_draws(TermIndex& index, std::span<const VarId> order) {
  return std::make_unique<Block>(index, order);
}

}  // namespace sepset::continuous::conditionals
