#include <algorithm>
#include <cmath>
#include <map>

#include "runtime/elimination/tables/contraction.hpp"
#include "runtime/engines/exact/tree/plan.hpp"

namespace sepset::exact {
namespace {

// Work is counted in entries.
constexpr double kHeaviestBranch = 1 << 20;
constexpr double kWorkPerRange = 1 << 17;
// A shorter table is not worth padding to a cache line, or recycling.
constexpr std::size_t kLongTable = 64;

std::size_t on_cache_line(std::size_t offset) { return (offset + 7) / 8 * 8; }

// Tables that are long enough for vectors start on a cache line.
std::size_t allocate(std::size_t& used, std::size_t entries) {
  if (entries >= kLongTable) used = on_cache_line(used);
  return std::exchange(used, used + entries);
}

// The order that a scope's variables have in memory, four bits for each.
std::uint64_t layout_of(const Plan& plan, std::span<const Index> scope) {
  std::uint64_t layout = 0;
  for (const Index v : scope) {
    const auto slower = [&](Index u) { return plan.speed[u] < plan.speed[v]; };
    layout = layout << 4 | std::ranges::count_if(scope, slower);
  }
  return layout;
}

struct Tally {
  float entries = 0;  // of a variable's cliques
  float missing = 0;  // the same, for each table there that lacks it
};

// A sweep's inner loop goes along the axes outside the sparse table if they are long enough, and
// else along its runs.
void tally_sweep(const Hypergraph& graph, const Buckets& buckets, Index top,
                 std::span<Tally> tallies) {
  constexpr double kLongEnough = 32;
  constexpr float kShunned = 4;
  std::vector<Index> variables(buckets.separators[top].begin(), buckets.separators[top].end());
  Index sparsest = kNone;
  for (Index b = top; b != kNone; b = buckets.joined[b]) {
    variables.push_back(buckets.order[b]);
    for (const Index e : buckets.edges[b]) {
      if (graph.density_of(e) < graph.density_of(sparsest)) sparsest = e;
    }
  }
  const auto is_listed = [&](Index v) { return std::ranges::count(graph.edges[sparsest], v) > 0; };
  double work = graph.density_of(sparsest);
  double rest = 1;
  for (const Index v : variables) {
    work *= graph.cardinality[v];
    if (!is_listed(v)) rest *= graph.cardinality[v];
  }
  for (const Index v : variables) {
    tallies[v].entries += static_cast<float>(work);
    if (is_listed(v) == (rest >= kLongEnough))
      tallies[v].missing += kShunned * static_cast<float>(work);
  }
}

}  // namespace

// A run of entries ends at the first axis that a table lacks. So the best fast axis is long, and
// seldom missing from the large tables of the large cliques that have it.
Buffer<std::uint64_t> choose_speeds(const Hypergraph& graph, const Buckets& buckets) {
  constexpr double kFewestEntries = 128;  // in smaller cliques the layout hardly matters
  // Fitted to timings on public networks.
  constexpr double kWidenedBy = 8;
  constexpr double kLengthPower = 0.7;
  constexpr double kAnyRun = 0.15;
  std::vector<Tally> tallies(graph.size());
  for (Index b = 0; b < buckets.size(); ++b) {
    const double entries = buckets.entries[b];
    if (buckets.is_swept(b)) {
      if (buckets.parent[b] == kNone || buckets.joined[buckets.parent[b]] != b)
        tally_sweep(graph, buckets, b, tallies);
      continue;
    }
    if (entries < kFewestEntries) continue;
    float all_tables = 0;
    const auto count = [&](std::span<const Index> scope) {
      double size = kWidenedBy;
      for (const Index v : scope) size *= graph.cardinality[v];
      // A small table is cheap to widen over the axes that it lacks.
      const auto weight = static_cast<float>(std::min(size, entries));
      all_tables += weight;
      for (const Index v : scope) tallies[v].missing -= weight;
    };
    count(buckets.separators[b]);
    for (const Index e : buckets.edges[b]) count(graph.edges[e]);
    buckets.for_each_child(b, [&](Index child) { count(buckets.separators[child]); });
    const auto add = [&](Index v) {
      tallies[v].entries += static_cast<float>(entries);
      tallies[v].missing += all_tables;
    };
    add(buckets.order[b]);
    for (const Index v : buckets.separators[b]) add(v);
  }

  Buffer<std::uint64_t> speeds(graph.size());
  for (Index v = 0; v < graph.size(); ++v) {
    const double missing = std::max(0.0F, tallies[v].missing) / (tallies[v].entries + 1);
    const double length =
        tallies[v].entries == 0 ? 0 : std::pow(std::min(graph.cardinality[v], 64), kLengthPower);
    // Under sweeps a tie must not go by time, or each step of two chains would transpose.
    const Index tie = buckets.swept.empty() ? buckets.bucket_of[v] : v;
    speeds[v] = static_cast<std::uint64_t>(256 * length / (missing + kAnyRun)) << 32 | tie;
  }
  return speeds;
}

void schedule_nodes(Plan& plan, bool branches) {
  const auto count = static_cast<Index>(plan.nodes.size());
  Buffer<double> subtree_work(count);
  Buffer<Index> subtree_begin(count);
  Buffer<Index> subtree_size(count, 1);
  for (Index n = 0; n < count; ++n) {
    const std::size_t entries = plan.entries_of(plan.nodes[n]);
    plan.entries += static_cast<double>(entries);
    subtree_work[n] = entries >= kThreadedClique ? kInfinity : plan.work_of(plan.nodes[n]);
    subtree_begin[n] = n;
    for (const Operand& operand : plan.operands_of(plan.nodes[n])) {
      if (!operand.is_child()) continue;
      subtree_work[n] += subtree_work[operand.source];
      subtree_size[n] += subtree_size[operand.source];
      subtree_begin[n] = std::min(subtree_begin[n], subtree_begin[operand.source]);
    }
  }

  // From the last node down, each subtree is either a branch or opened. That of a node that only
  // groups operands may have others' nodes among its own, and then is no range.
  double branch_work = 0;
  double trunk_work = 0;
  const auto prepend = [](std::vector<Plan::Range>& ranges, Plan::Range range, double work,
                          double& gathered) {
    if (ranges.empty() || ranges.back().begin != range.end || gathered > kWorkPerRange) {
      ranges.push_back(range);
      gathered = 0;
    }
    ranges.back().begin = range.begin;
    gathered += work;
  };
  for (Index end = count; end > 0;) {
    const Index n = end - 1;
    if (branches && subtree_work[n] <= kHeaviestBranch &&
        subtree_begin[n] + subtree_size[n] == end) {
      prepend(plan.branches, {subtree_begin[n], end}, subtree_work[n], branch_work);
      end = subtree_begin[n];
    } else {
      prepend(plan.trunk, {n, end}, plan.work_of(plan.nodes[n]), trunk_work);
      end = n;
    }
  }
  std::ranges::reverse(plan.trunk);
}

void place_factors(Plan& plan, const Reduction& reduction, const Problem& problem) {
  constexpr std::size_t kWidestShared = 16;
  std::map<std::pair<Index, std::uint64_t>, std::size_t> shared;
  plan.loads.reserve(problem.factors.size());
  const auto place = [&](Index edge) {
    const Index factor = problem.factors[edge];
    const std::span<const Index> scope = problem.graph.edges[edge];
    if (reduction.table_class(factor) != kNone && scope.size() <= kWidestShared) {
      const auto [known, is_new] = shared.try_emplace(
          {reduction.table_class(factor), layout_of(plan, scope)}, plan.loads.size());
      if (!is_new) {
        ++plan.loads[known->second].uses;
        return plan.loads[known->second].table;
      }
    }
    std::size_t entries = 1;
    for (const Index v : scope) entries *= problem.graph.cardinality[v];
    return plan.loads.emplace_back(Plan::Load{factor, 1, allocate(plan.potential_entries, entries)})
        .table;
  };
  std::map<Index, std::size_t> swept;  // by the first factor that has the numbers
  const auto place_numbers = [&](Index edge) {
    const Index factor = problem.factors[edge];
    const Network& network = reduction.network();
    const bool packed = network.group(factor).tables.layout == Tables::Layout::packed;
    const auto [known, is_new] = swept.try_emplace(
        packed ? factor : factor - network.place_in_group(factor), plan.loads.size());
    if (is_new) {
      const std::size_t entries = room_for(*reduction.listing(factor));
      plan.loads.push_back({factor, 0, allocate(plan.potential_entries, entries), true});
    }
    ++plan.loads[known->second].uses;
    return plan.loads[known->second].table;
  };
  for (const Node& node : plan.nodes) {
    for (Index i = 0; i < node.inputs; ++i) {
      Operand& operand = plan.operands[node.first_operand + i];
      if (operand.kind != Operand::Kind::factor) continue;
      const bool listed = i == 0 && node.sweep != kNone;
      operand.table = listed ? place_numbers(operand.source) : place(operand.source);
    }
  }
  for (Index edge = 0; edge < problem.factors.size(); ++edge) {
    if (problem.graph.edges[edge].empty()) place(edge);
  }
}

void place_messages(Plan& plan, const Problem& problem, bool keep_messages) {
  plan.own_tables.resize(problem.indicators + problem.queries());
  std::multimap<std::size_t, std::size_t> unused;  // size, start
  std::map<std::size_t, std::size_t> borrowed;     // start, size
  const auto place = [&](Plan::Range range, bool recycle) {
    for (Index n = range.begin; n < range.end; ++n) {
      const Node& node = plan.nodes[n];
      const std::span<Operand> operands(&plan.operands[node.first_operand], node.operands);
      std::size_t returned = most_copies(plan.entries_of(node));
      for (Operand& operand : operands) {
        if (operand.kind == Operand::Kind::factor) continue;
        const std::size_t entries = entries_on(plan.shape_of(node), operand.axes);
        if (operand.kind == Operand::Kind::wanted_child && !node.one_tile) returned += entries + 7;
        if (operand.is_child()) {
          operand.table = plan.message_of(plan.nodes[operand.source]).table;
        } else if (operand.kind != Operand::Kind::message) {
          operand.table = allocate(plan.run_entries, entries);
          plan.own_tables[operand.source - problem.first_indicator()] = operand.table;
        } else if (!recycle || entries < kLongTable) {
          operand.table = allocate(plan.run_entries, entries);
        } else if (const auto fit = unused.lower_bound(entries); fit != unused.end()) {
          operand.table = fit->second;
          borrowed[fit->second] = fit->first;
          unused.erase(fit);
        } else {
          operand.table = allocate(plan.run_entries, entries);
          borrowed[operand.table] = entries;
        }
      }
      if (node.sweep == kNone) {
        plan.scratch_entries = std::max(plan.scratch_entries, returned);
      } else {
        returned += 2 * entries_on(plan.shape_of(node), operands.back().axes);
        plan.sweep_bytes = std::max(plan.sweep_bytes, static_cast<double>(returned * 8));
      }
      for (const Operand& operand : operands) {
        if (!recycle || !operand.is_child()) continue;
        if (auto loan = borrowed.extract(operand.table)) unused.emplace(loan.mapped(), loan.key());
      }
    }
  };
  for (const Plan::Range& range : plan.branches) place(range, false);
  for (const Plan::Range& range : plan.trunk) place(range, !keep_messages);
  plan.run_entries = on_cache_line(plan.run_entries);
}

}  // namespace sepset::exact
