#include "runtime/pairwise/pairwise.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "runtime/graph/absorb.hpp"
#include "runtime/graph/sparse_tables.hpp"
#include "runtime/reduced_graph/listed_tables.hpp"
#include "runtime/support/lists.hpp"
#include "runtime/support/memory.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset::pairwise {
namespace {

constexpr std::string_view kWhat = "listing the model's pairwise terms";

// Below these sizes a plain message costs less than finding the table's form.
constexpr State kFewestLabelsToClassify = 6;
constexpr std::size_t kFewestEdgesToClassify = 8;

// Terms on one pair of variables are added up, since the sum may be submodular, and bounds the
// energy better, where the parts do not. Large tables stay apart when there are many edges.
constexpr std::size_t kAlwaysMergedEntries = 16;
constexpr std::size_t kMostMergedEntries = std::size_t{1} << 24;

// Infinities count as whole numbers.
bool all_integral(std::span<const double> values) {
  return std::ranges::all_of(values, [](double value) {
    return std::abs(value) >= 0x1p52 ||
           value == static_cast<double>(static_cast<std::int64_t>(value));
  });
}

}  // namespace

bool all_integral(const Lattice& lattice) {
  const auto whole = [](const Lattice::Direction& d) {
    if (d.weights) return all_integral(*d.weights) && all_integral(d.interaction.table);
    std::vector<double> table = d.interaction.table;
    for (double& energy : table) energy *= d.weight;
    return all_integral(table);
  };
  return std::ranges::all_of(lattice.directions, whole) && all_integral(*lattice.unary);
}

class ListModel::Builder {
 public:
  Builder(const FactorGraph& graph, const Context& context) : graph_(graph), context_(context) {}

  std::optional<ListModel> build() {
    number_nodes();
    const std::optional<std::size_t> edges = count_edges();
    if (!edges) return std::nullopt;
    constexpr double kEdgeBytes = sizeof(Edge) + 2 * (sizeof(ListTopology::Link) + sizeof(size_t));
    reserve(kEdgeBytes * *edges + 8.0 * model_.unary_starts_.back());
    model_.edges_.reserve(*edges);
    model_.unary_.assign(model_.unary_starts_.back(), 0);
    model_.constant_ = graph_.constant_energy;
    for (const FactorGroup& group : graph_.groups) add(group);
    normalize_unaries();
    if (model_.constant_ == kInfinity) throw NoAnswer::impossible();
    merge_repeated_pairs();
    link();
    return std::move(model_);
  }

 private:
  void reserve(double bytes) { require_total(context_, start_, bytes_ += bytes, kWhat); }

  void number_nodes() {
    reserve(24.0 * graph_.variable_count());
    nodes_.assign(graph_.variable_count(), kNone);
    model_.unary_starts_.push_back(0);
    for (const VariableBlock& block : graph_.blocks) {
      if (block.cardinality == 1) continue;
      for (VarId v = block.range.first; v < block.range.end(); ++v) {
        if (graph_.clamp_of(v) != kFree) continue;
        nodes_[v] = static_cast<Node>(model_.variables_.size());
        model_.variables_.push_back(v);
        model_.unary_starts_.push_back(model_.unary_starts_.back() + block.cardinality);
        model_.most_labels_ = std::max(model_.most_labels_, block.cardinality);
      }
    }
  }

  [[nodiscard]] std::optional<std::size_t> count_edges() const {
    std::size_t edges = 0;
    bool wide = false;
    for (const FactorGroup& group : graph_.groups) {
      if (group.arity() < 2) continue;
      for_each_scope(group.scope, group.count, [&](std::size_t, std::span<const VarId> scope) {
        const auto free = std::ranges::count_if(scope, [&](VarId v) { return nodes_[v] != kNone; });
        edges += free == 2 ? 1 : 0;
        wide |= free > 2;
      });
      if (wide) return std::nullopt;
    }
    return edges;
  }

  // Keeps a table for as long as the model lives.
  const double* keep(Buffer<double> table) {
    return model_.tables_.emplace_back(share(std::move(table)))->data();
  }

  std::span<const double> energies_of(const Tables& tables) {
    const Buffer<double>& values = *tables.values;
    if (tables.scale == Tables::Scale::energy) return *model_.tables_.emplace_back(tables.values);
    reserve(8.0 * values.size());
    Buffer<double> energies(values.size());
    std::transform(values.begin(), values.end(), energies.begin(),
                   [](double weight) { return -std::log(weight); });
    return {keep(std::move(energies)), values.size()};
  }

  const Interaction* fast_form(const FactorGroup& group, std::span<const double> energies) {
    if (group.arity() != 2 || group.shape[0] != group.shape[1] ||
        group.tables.layout == Tables::Layout::packed || group.count < kFewestEdgesToClassify ||
        group.shape[0] < kFewestLabelsToClassify ||
        std::ranges::find(energies, kInfinity) != energies.end()) {
      return nullptr;
    }
    auto found = std::make_unique<Interaction>(classify_interaction(group.shape[0], energies));
    if (found->form == Interaction::Form::general) return nullptr;
    return model_.interactions_.emplace_back(std::move(found)).get();
  }

  // Whether a sparse table is Potts or a truncated distance, which have quicker messages still.
  static bool has_fast_form(const FactorGroup& group) {
    constexpr std::size_t kMostClassified = 1 << 22;
    const Tables& tables = group.tables;
    if (group.arity() != 2 || group.shape[0] != group.shape[1] ||
        tables.layout == Tables::Layout::packed || group.count < kFewestEdgesToClassify ||
        tables.size > kMostClassified || tables.energy_at(0, Sparsity::kBackground) == kInfinity) {
      return false;
    }
    const Tables whole = expanded(tables);
    std::vector<double> energies(whole.size);
    for (std::size_t e = 0; e < whole.size; ++e) energies[e] = whole.energy(0, e);
    return find_form(group.shape[0], energies).form != Interaction::Form::general;
  }

  // The energy of a slice over two variables, seen from the first.
  PairEnergy view_of(const Tables& tables, std::size_t i, State second_labels) {
    Buffer<double> energies(tables.numbers(i).size());
    reserve(8.0 * static_cast<double>(energies.size()));
    for (std::size_t k = 0; k < energies.size(); ++k) energies[k] = tables.energy_at(i, k);
    model_.integral_ = model_.integral_ && all_integral(energies);
    const double* const table = keep(std::move(energies));
    if (!tables.sparsity) return {table, static_cast<std::size_t>(second_labels), 1, 1, nullptr};
    auto& indexes = model_.indexes_;
    if (indexes.empty() || &indexes.back()->sparsity() != tables.sparsity.get()) {
      reserve(reduced::RunIndex::bytes(*tables.sparsity));
      indexes.push_back(std::make_unique<reduced::RunIndex>(tables.sparsity));
    }
    return {table, 0, 1, 1, nullptr, indexes.back().get()};
  }

  void add_sparse(const FactorGroup& group) {
    const Tables& tables = group.tables;
    std::map<std::vector<State>, PairEnergy> views;  // by the clamps
    std::vector<State> given(group.arity());
    for_each_scope(group.scope, group.count, [&](std::size_t i, std::span<const VarId> scope) {
      const PairSlice slice(group, scope, [&](VarId v) { return graph_.clamp_of(v); });
      const Node second = nodes_[slice.variables[0]];
      if (slice.rank == 0) model_.constant_ += tables.energy(i, slice.first);
      for (State k = 0; slice.rank == 1 && k < model_.labels(second); ++k) {
        model_.unary_[model_.unary_starts_[second] + k] +=
            tables.energy(i, slice.first + k * slice.strides[0]);
      }
      if (slice.rank < 2) return;
      for (std::size_t c = 0; c < scope.size(); ++c)
        given[c] = group.shape[c] == 1 ? 0 : graph_.clamp_of(scope[c]);
      if (tables.layout == Tables::Layout::packed) views.clear();
      const auto [known, fresh] = views.try_emplace(given);
      if (fresh) {
        const bool whole = scope.size() == 2;
        known->second = view_of(whole ? tables : reduced::slice_of(tables, i, given, context_),
                                whole ? i : 0, model_.labels(second));
      }
      const Node first = nodes_[slice.variables[1]];
      const PairEnergy& energy = known->second;
      model_.edges_.push_back(first < second ? Edge{first, second, energy}
                                             : Edge{second, first, energy.reversed()});
    });
  }

  void add(const FactorGroup& group) {
    const Tables& tables = group.tables;
    if (!tables.sparsity) return add_dense(group);
    if (reduced::keeps_runs(*tables.sparsity) && !has_fast_form(group)) return add_sparse(group);
    reserve(8.0 * static_cast<double>(tables.size *
                                      (tables.layout == Tables::Layout::packed ? group.count : 1)));
    FactorGroup whole = group;
    whole.tables = expanded(tables);
    add_dense(whole);
  }

  void add_dense(const FactorGroup& group) {
    const Tables& tables = group.tables;
    const std::span<const double> energies = energies_of(tables);
    const Interaction* interaction = fast_form(group, energies);
    const std::size_t edges_before = model_.edges_.size();
    for_each_scope(group.scope, group.count, [&](std::size_t i, std::span<const VarId> scope) {
      const auto [found, variables, strides, first] =
          PairSlice(group, scope, [&](VarId v) { return graph_.clamp_of(v); });
      const std::array free{nodes_[variables[0]], nodes_[variables[1]]};
      const double* table =
          energies.data() + (tables.layout == Tables::Layout::packed ? i * tables.size : 0) + first;
      const double weight = tables.multiplier(i);
      if (found == 0) {
        model_.constant_ += weight * *table;
      } else if (found == 1) {
        double* unary = &model_.unary_[model_.unary_starts_[free[0]]];
        for (State k = 0; k < model_.labels(free[0]); ++k)
          unary[k] += weight * table[k * strides[0]];
      } else {
        const int low = free[0] < free[1] ? 0 : 1;
        model_.edges_.push_back({free[low],
                                 free[1 - low],
                                 {table, strides[low], strides[1 - low], weight, interaction}});
      }
    });
    if (model_.integral_ && model_.edges_.size() > edges_before) {
      model_.integral_ = all_integral(energies) && (tables.layout != Tables::Layout::scaled ||
                                                    all_integral(*tables.multipliers));
    }
  }

  void normalize_unaries() {
    for (Node p = 0; p < model_.variables_.size(); ++p) {
      const std::span<double> unary(&model_.unary_[model_.unary_starts_[p]], model_.labels(p));
      const double least = *std::min_element(unary.begin(), unary.end());
      if (least == kInfinity) throw NoAnswer::impossible();
      for (double& energy : unary) energy -= least;
      model_.constant_ += least;
    }
    model_.integral_ = model_.integral_ && all_integral(model_.unary_);
  }

  Edge sum_of(std::span<const Edge> edges) {
    const State rows = model_.labels(edges[0].from);
    const auto cols = static_cast<std::size_t>(model_.labels(edges[0].to));
    reserve(8.0 * rows * cols + 96);
    Buffer<double> table(rows * cols, 0);
    for (const Edge& edge : edges) {
      for (State a = 0; a < rows; ++a) {
        for (std::size_t b = 0; b < cols; ++b) table[a * cols + b] += edge.energy(a, b);
      }
    }
    return {edges[0].from, edges[0].to, {keep(std::move(table)), cols, 1, 1, nullptr}};
  }

  void merge_repeated_pairs() {
    Buffer<Edge>& edges = model_.edges_;
    const auto before = [](const Edge& a, const Edge& b) {
      return a.from != b.from ? a.from < b.from : a.to < b.to;
    };
    std::ranges::sort(edges, before);
    std::size_t kept = 0;
    for (std::size_t begin = 0, end = 0; begin < edges.size(); begin = end) {
      const std::size_t entries = static_cast<std::size_t>(model_.labels(edges[begin].from)) *
                                  model_.labels(edges[begin].to);
      const bool small =
          edges[begin].energy.runs == nullptr &&
          entries <= std::max(kAlwaysMergedEntries, kMostMergedEntries / edges.size());
      end = begin + 1;
      while (small && end < edges.size() && !before(edges[begin], edges[end])) ++end;
      edges[kept++] = end - begin == 1 ? edges[begin] : sum_of({&edges[begin], end - begin});
    }
    edges.resize(kept);
  }

  void link() {
    ListTopology& topology = model_.topology_;
    topology.starts =
        sort_by_key<std::size_t>(model_.variables_.size(), model_.arc_edges_, [&](auto add) {
          for (std::size_t e = 0; e < model_.edges_.size(); ++e) {
            add(model_.edges_[e].from, e);
            add(model_.edges_[e].to, e);
          }
        });
    topology.links.resize(topology.starts.back());
    Buffer<ListTopology::Arc> used(topology.size(), 0);
    for (const Edge& edge : model_.edges_) {
      const std::size_t out = topology.starts[edge.from] + used[edge.from];
      const std::size_t back = topology.starts[edge.to] + used[edge.to];
      topology.links[out] = {edge.to, used[edge.to]++};
      topology.links[back] = {edge.from, used[edge.from]++};
    }
  }

  const FactorGraph& graph_;
  const Context& context_;
  ListModel model_;
  Buffer<Node> nodes_;  // of each variable
  double start_ = memory_in_use();
  double bytes_ = 0;
};

std::optional<ListModel> ListModel::from(const FactorGraph& graph, const Context& context) {
  return Builder(graph, context).build();
}

}  // namespace sepset::pairwise
