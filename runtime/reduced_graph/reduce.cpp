#include <algorithm>
#include <map>
#include <tuple>

#include "runtime/graph/absorb.hpp"
#include "runtime/reduced_graph/domains.hpp"
#include "runtime/reduced_graph/energy_sums.hpp"
#include "runtime/reduced_graph/listed_tables.hpp"
#include "runtime/reduced_graph/reduced_graph.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset::reduced {
namespace {

constexpr std::string_view kWhat = "the graph for a local engine";

// Copies the factors of a graph, leaving out the variables that have one possible state.
class Importer {
 public:
  // `out` has its variables, and unary energies of 0 or +inf.
  Importer(ReducedGraph& out, const Context& context) : out_(out), context_(context) {}

  void import(const FactorGraph& graph) {
    constant_ = graph.constant_energy;
    fixed_.assign(out_.variable_count(), kFree);
    unary_terms_.assign(out_.variable_count(), 0);
    term_.resize(out_.most_states);
    for (const FactorGroup& group : graph.groups) {
      if (group.arity() == 1) add_group(group);
    }
    normalize_unary();
    for (const FactorGroup& group : graph.groups) {
      if (group.arity() > 1) add_group(group);
    }
    normalize_unary();
    out_.factors.push_back({static_cast<std::uint32_t>(out_.edges.size()), kNone, 0});
    out_.constant_energy = static_cast<double>(constant_);
    if (out_.constant_energy == kInfinity) throw NoAnswer::impossible();
    out_.link();
  }

 private:
  struct Slice {
    std::uint32_t table = kNone;
    double lowest = 0;
  };

  void normalize_unary() {
    for (const auto& [v, sums] : hubs_) constant_ += sums.read(&out_.unary[out_.first_state[v]]);
    hubs_.clear();
    for (VarId v = 0; v < out_.variable_count(); ++v) {
      const std::span<double> unary(&out_.unary[out_.first_state[v]], out_.states(v));
      const State best = least_state(unary);
      const double lowest = unary[best];
      if (lowest == kInfinity) throw NoAnswer::impossible();
      State possible = 0;
      for (double& energy : unary) {
        energy -= lowest;
        possible += energy < kInfinity ? 1 : 0;
      }
      constant_ += lowest;
      if (possible == 1) fixed_[v] = best;
    }
  }

  void add_group(const FactorGroup& group) {
    slices_.clear();
    whole_ = {};
    for_each_scope(group.scope, group.count, [&](std::size_t i, std::span<const VarId> scope) {
      std::size_t count = 0;
      const auto add_axis = [&](std::size_t c, std::size_t stride) {
        strides_[count] = stride;
        free_[count++] = {scope[c], group.shape[c], static_cast<std::uint32_t>(stride)};
      };
      const std::size_t offset =
          absorb_evidence(group, scope, [&](VarId v) { return fixed_[v]; }, add_axis);
      std::reverse(free_.begin(), free_.begin() + count);
      if (count == 0) {
        constant_ += group.tables.energy(i, offset);
      } else if (count == 1) {
        add_unary(group.tables, i, offset, strides_[0]);
      } else {
        const bool conditional = group.conditional && free_[count - 1].variable == scope.back();
        if (group.tables.sparsity) note_given(group, scope);
        add_factor(group.tables, i, count, offset, conditional);
      }
    });
  }

  void note_given(const FactorGroup& group, std::span<const VarId> scope) {
    given_.clear();
    for (const VarId v : scope) given_.push_back(fixed_[v]);
    out_.has_sums = out_.has_sums || group.arity() > 2;
  }

  // The term's least value goes to the constant, where a large one cannot round the other terms.
  void add_unary(const Tables& tables, std::size_t i, std::size_t offset, std::size_t stride) {
    const VarId v = free_[0].variable;
    const State states = free_[0].states;
    const std::span<double> unary(&out_.unary[out_.first_state[v]], states);
    double least = kInfinity;
    for (State s = 0; s < states; ++s) {
      term_[s] = tables.energy(i, offset + stride * s);
      least = std::min(least, term_[s]);
    }
    if (least == kInfinity) throw NoAnswer::impossible();
    constant_ += least;
    if (unary_terms_[v] < EnergySums::kFewTerms) {
      ++unary_terms_[v];
      for (State s = 0; s < states; ++s) unary[s] += term_[s] - least;
    } else {
      EnergySums& sums = hubs_.try_emplace(v, unary).first->second;
      for (State s = 0; s < states; ++s) sums.add(s, term_[s] - least);
    }
  }

  void add_factor(const Tables& tables, std::size_t i, std::size_t count, std::size_t offset,
                  bool conditional) {
    const double multiplier = tables.multiplier(i);
    if (multiplier == 0) return;
    const std::size_t first_edge = out_.edges.size();
    out_.edges.resize(first_edge + count);
    const std::span<Edge> scope(&out_.edges[first_edge], count);
    std::size_t size = 1;
    std::uint64_t axes = 0;  // each stride is at least twice the next, so their sum names the set
    for (std::size_t c = count; c-- > 0; size *= free_[c].states) {
      scope[c] = {free_[c].variable, free_[c].states, static_cast<std::uint32_t>(size)};
      axes += strides_[c];
    }

    Slice own;
    const bool negative = multiplier < 0;
    Slice& slice = tables.layout == Tables::Layout::packed ? own
                   : size == tables.size                   ? whole_[negative ? 1 : 0]
                                                           : slices_[{offset, axes, negative}];
    if (slice.table == kNone) {
      slice.table = out_.tables.size();
      if (tables.sparsity) {
        slice.lowest = add_sparse(tables, i, scope, size, conditional);
      } else {
        copy_slice(tables, i, count, offset, size);
        slice.lowest = out_.finish_table(scope, size, conditional);
      }
    }
    constant_ += std::abs(multiplier) * slice.lowest;
    const Table& table = out_.tables[slice.table];
    if (table.highest == 0 && !table.has_zeros()) {
      out_.edges.resize(first_edge);
    } else {
      out_.factors.push_back(
          {static_cast<std::uint32_t>(first_edge), slice.table, std::abs(multiplier)});
    }
  }

  // Returns what was taken off the table.
  double add_sparse(const Tables& tables, std::size_t i, std::span<const Edge> scope,
                    std::size_t size, bool conditional) {
    const bool whole = scope.size() == given_.size() && keeps_runs(*tables.sparsity);
    const Tables slice = whole ? tables : slice_of(tables, i, given_, context_);
    const std::size_t own = whole ? i : 0;
    const std::size_t numbers = slice.numbers(own).size();
    make_room(numbers);
    for (std::size_t place = 0; place < numbers; ++place)
      out_.energies.push_back(slice.energy_at(own, place));
    if (!slice.sparsity) return out_.finish_table(scope, size, conditional);
    if (!whole || i == 0) context_.require_memory(RunIndex::bytes(*slice.sparsity), kWhat);
    return out_.finish_runs(slice.sparsity, conditional);
  }

  void make_room(std::size_t more) const {
    if (const std::size_t entries = out_.energies.size() + more;
        entries > out_.energies.capacity()) {
      context_.require_memory(8.0 * static_cast<double>(entries), kWhat);
    }
  }

  // Appends the entries over free_[0, count) as energies, with the multiplier's sign.
  void copy_slice(const Tables& tables, std::size_t i, std::size_t count, std::size_t offset,
                  std::size_t size) {
    make_room(size);
    const std::span<const double> stored = tables.stored(i);
    const double sign = tables.multiplier(i) < 0 ? -1 : 1;
    const bool weights = tables.scale == Tables::Scale::weight;
    for_each_offset({free_.data(), count}, size, [&](std::size_t from) {
      const double value = stored[offset + from];
      out_.energies.push_back(!weights ? sign * value : value > 0 ? -std::log(value) : kInfinity);
    });
  }

  ReducedGraph& out_;
  const Context& context_;
  long double constant_ = 0;  // a sum of millions of terms
  std::vector<State> fixed_;
  std::vector<double> term_;
  std::vector<std::uint8_t> unary_terms_;  // per variable, until it has so many that it is a hub
  std::map<VarId, EnergySums> hubs_;
  std::array<Edge, kMostArity> free_{};  // of the factor at hand, with strides in its own table
  std::array<std::size_t, kMostArity> strides_{};  // the same in full, the fastest first
  std::vector<State> given_;  // per axis of the sparse factor at hand: its state, or kFree
  // The tables made so far from the shared table of the group at hand.
  std::array<Slice, 2> whole_;
  std::map<std::tuple<std::size_t, std::uint64_t, bool>, Slice> slices_;
};

// The variables and their clamps, with room for the factors.
ReducedGraph start(const FactorGraph& graph, const Context& context) {
  std::size_t states = 0;
  for (const VariableBlock& block : graph.blocks) {
    states += std::size_t{block.range.count} * block.cardinality;
  }
  std::size_t factors = 0;
  std::size_t edges = 0;
  std::size_t tables = 0;
  std::size_t entries = 0;
  for (const FactorGroup& group : graph.groups) {
    if (group.arity() == 1) continue;
    if (group.tables.sparsity && group.arity() > kMostArity) {
      throw NoAnswer(NoAnswer::Reason::too_large,
                     "the local engines take at most 32 variables in one table");
    }
    factors += group.count;
    edges += group.count * group.arity();
    tables += group.tables.layout == Tables::Layout::packed ? group.count : 1;
    entries += group.tables.values->size();
  }
  context.require_memory(
      static_cast<double>(20 * std::size_t{graph.variable_count()} + 9 * states +
                          (sizeof(Factor) + 4) * factors + (sizeof(Edge) + sizeof(Link)) * edges +
                          sizeof(Table) * tables + sizeof(double) * entries),
      kWhat);
  if (edges >= kNone) {
    throw NoAnswer(NoAnswer::Reason::too_large,
                   "the local engines take fewer than 2^32 variables in all scopes together");
  }

  ReducedGraph out;
  out.factors.reserve(factors + 1);
  out.edges.reserve(edges);
  out.tables.reserve(tables);
  out.energies.reserve(entries);
  out.first_state.reserve(graph.variable_count() + std::size_t{1});
  out.first_state.push_back(0);
  out.unary.assign(states, 0.0);
  for (const VariableBlock& block : graph.blocks) {
    out.most_states = std::max(out.most_states, block.cardinality);
    for (VarId v = block.range.first; v < block.range.end(); ++v) {
      double* unary = &out.unary[out.first_state.back()];
      out.first_state.push_back(out.first_state.back() + block.cardinality);
      if (graph.clamp_of(v) == kFree) continue;
      std::fill_n(unary, block.cardinality, kInfinity);
      unary[graph.clamp_of(v)] = 0;
    }
  }
  return out;
}

}  // namespace

ReducedGraph reduce(const FactorGraph& graph, const Context& context, bool merges_nested) {
  std::vector<bool> ruled_out;
  // Propagating fixes variables, and leaving those out can nest factors, whose zeros then say more.
  while (true) {
    ReducedGraph reduced = start(graph, context);
    for (std::size_t i = 0; i < ruled_out.size(); ++i) {
      if (ruled_out[i]) reduced.unary[i] = kInfinity;
    }
    Importer(reduced, context).import(graph);
    if (merges_nested) merge_nested_factors(reduced, context);

    ruled_out.resize(reduced.unary.size());
    Domains domains(reduced);
    if (!domains.propagate_all()) throw NoAnswer::impossible();
    bool changed = !domains.removals().empty();
    for (VarId v = 0; v < reduced.variable_count() && !changed; ++v) {
      changed = domains.size(v) == 1 && !reduced.links_of(v).empty();
    }
    if (!changed) return reduced;
    for (std::size_t i = 0; i < ruled_out.size(); ++i) ruled_out[i] = !domains.live(i);
  }
}

}  // namespace sepset::reduced
