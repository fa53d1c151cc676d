#include "runtime/engines/exact/reduction/reduction.hpp"

#include <algorithm>
#include <map>

#include "runtime/engines/exact/reduction/domains.hpp"
#include "runtime/engines/exact/reduction/sparse_view.hpp"

namespace sepset::exact {
namespace {

// Whether two views of one stored table show the same numbers.
bool same_numbers(const TableView& a, const TableView& b) {
  const auto same = [](const TableView::Axis& x, const TableView::Axis& y) {
    return x.stride == y.stride && x.size == y.size &&
           (x.states == y.states || std::equal(x.states, x.states + x.size, y.states));
  };
  return a.values == b.values && std::equal(a.axes.begin(), a.axes.begin() + a.rank, b.axes.begin(),
                                            b.axes.begin() + b.rank, same);
}

// A bit for each axis that the values vary along.
std::uint64_t varying_axes(TableView& view) {
  if (view.rank == 1) return 1;  // dropping it would not narrow the graph
  std::uint64_t axes = 0;
  for (int a = 0; a < view.rank; ++a) axes |= std::uint64_t{view.depends_on(a)} << a;
  return axes;
}

bool determines(const Reduction& reduction, Index factor, int axis) {
  const Network& network = reduction.network();
  const FactorGroup& group = network.group(factor);
  const Tables& tables = group.tables;
  if (!tables.sparsity) return reduction.view(factor).determines(axis);
  const VarId v = reduction.scope(factor)[axis];
  // Each row of a conditional has some weight, so here each has one entry.
  const bool function = network.conditional_of[v] == factor &&
                        tables.sparsity->listed() == tables.size / group.shape.back() &&
                        tables.numbers(network.place_in_group(factor))[Sparsity::kBackground] ==
                            forbidden_value(tables);
  return function || SparseView(network, reduction.domains(), factor).determines(v);
}

// Each view of a table is a copy. So where the factors of a plate see much the same part of one
// large table, their variables get back some states of probability 0, and all have one view.
void align_views(const Network& network, const Relevance& relevance, Index g, Domains& domains) {
  constexpr std::size_t kLargeTable = 1U << 20;
  constexpr std::size_t kFewFactors = 4;
  constexpr double kMostGrowth = 2;
  const FactorGroup& group = network.graph.groups[g];
  if (group.tables.sparsity || group.tables.layout != Tables::Layout::shared ||
      group.tables.size < kLargeTable)
    return;
  using Ends = std::pair<State, State>;
  std::map<VarId, Ends> ranges;
  std::vector<Index> factors;
  double seen = 0;
  for (Index f = network.group_starts[g], end = f + group.count; f < end; ++f) {
    const auto is_fixed = [&](VarId v) { return domains.size(v) == 1; };
    if (!relevance.keeps_factor(network, f) || std::ranges::any_of(network.scopes[f], is_fixed))
      continue;
    factors.push_back(f);
    seen += static_cast<double>(TableView(network, domains, f).size());
    for (const VarId v : network.scopes[f]) ranges[v] = {domains[v].front(), domains[v].back()};
  }
  if (factors.size() < kFewFactors) return;
  // A variable may be in several columns, which then have one range.
  for (bool widened = true; std::exchange(widened, false);) {
    for (std::size_t c = 0; c < group.arity(); ++c) {
      Ends hull{group.shape[c], 0};
      for (const Index f : factors) {
        const auto [low, high] = ranges[network.scopes[f][c]];
        hull = {std::min(hull.first, low), std::max(hull.second, high)};
      }
      for (const Index f : factors)
        widened = std::exchange(ranges[network.scopes[f][c]], hull) != hull || widened;
    }
  }
  auto aligned = static_cast<double>(factors.size());
  for (const VarId v : network.scopes[factors[0]])
    aligned *= ranges[v].second - ranges[v].first + 1;
  if (aligned > kMostGrowth * seen) return;
  for (const auto& [v, range] : ranges) domains.set_range(v, range.first, range.second);
}

}  // namespace

Reduction::Reduction(const FactorGraph& graph, const Flags& wanted, const Context& context,
                     bool propagate)
    : network_(graph), relevance_(find_relevant(network_, wanted)), domains_(network_) {
  if (propagate) propagate_zeros(network_, relevance_, domains_, context);
  find_scopes();
}

bool Reduction::tighten(double work, const Context& context) {
  if (!refute_states(network_, relevance_, domains_, work, context)) return false;
  find_scopes();
  return true;
}

// Runs are clipped to ranges of states. So a sparse table that is still too large to write out
// gets back the states in the gaps of its domains, which only have probability 0.
void Reduction::close_gaps() {
  constexpr double kWrittenPerListed = 4;
  constexpr double kWrittenPerState = 16;
  const auto is_sparse = [&](Index f) {
    return network_.group(f).tables.sparsity && relevance_.keeps_factor(network_, f);
  };
  std::vector<Index> waiting;
  for (Index f = 0; f < network_.scopes.size(); ++f) {
    if (is_sparse(f)) waiting.push_back(f);
  }
  while (!waiting.empty()) {
    const Index f = waiting.back();
    waiting.pop_back();
    const SparseView view(network_, domains_, f);
    if (view.size() == static_cast<double>(network_.group(f).tables.size)) continue;
    double states = 0;
    for (const VarId v : network_.scopes[f]) states += domains_[v].back() - domains_[v].front() + 1;
    if (view.size() <= kWrittenPerState * states &&
        view.size() <= kWrittenPerListed * view.listed_in_box()) {
      continue;
    }
    for (const VarId v : network_.scopes[f]) {
      const State before = domains_.size(v);
      domains_.set_range(v, domains_[v].front(), domains_[v].back());
      // Whole domains let the factors of a plate share one listing.
      const State whole = network_.cardinality[v];
      if (domains_.size(v) > whole - whole / 8) domains_.set_range(v, 0, whole - 1);
      if (domains_.size(v) > before)
        std::ranges::copy_if(network_.factors_of[v], std::back_inserter(waiting), is_sparse);
    }
  }
}

void Reduction::add_sparse_group(Index group) {
  constexpr double kDensestSwept = 0.4;
  const Tables& tables = network_.graph.groups[group].tables;
  const std::size_t count = network_.graph.groups[group].count;
  bool background = false;
  for (std::size_t i = 0; i < count && !background; ++i)
    background = tables.numbers(i)[Sparsity::kBackground] != forbidden_value(tables);
  listings_.resize(classes_.size());
  std::map<Box, Index> firsts;
  for (Index f = network_.group_starts[group], end = f + count; f < end; scopes_.close(), ++f) {
    if (!relevance_.keeps_factor(network_, f)) continue;
    std::size_t rank = 0;
    for (const VarId v : network_.scopes[f]) {
      if (domains_.size(v) == 1) continue;
      scopes_.push(v);
      ++rank;
    }
    const SparseView view(network_, domains_, f);
    if (view.has_gaps()) continue;
    const Index first = firsts.try_emplace(view.box(), f).first->second;
    if (tables.layout == Tables::Layout::shared) classes_[f] = first;
    listings_[f] = listings_[first];
    if (first != f || rank < 2) continue;
    if (view.listed_in_box() > kDensestSwept * view.size()) continue;
    listings_[f] = std::make_shared<const Listing>(*tables.sparsity, view.box(), background);
    listing_bytes_ += listings_[f]->bytes();
  }
}

void Reduction::find_scopes() {
  // A plate's factors mostly see its table in one of a few ways, so the latest are remembered.
  constexpr std::size_t kRemembered = 16;
  struct Seen {
    TableView view;
    Index factor;
    std::uint64_t axes;
  };
  std::vector<Seen> seen;
  std::size_t misses = 0;

  const Index count = network_.scopes.size();
  for (Index g = 0; g < network_.graph.groups.size(); ++g)
    align_views(network_, relevance_, g, domains_);
  close_gaps();
  listings_.clear();
  listing_bytes_ = 0;
  scopes_ = {};
  scopes_.reserve(count, network_.scopes.total());
  classes_.assign(count, kNone);
  const auto add_dense = [&](const FactorGroup& group, Index f) {
    const Index place = network_.place_in_group(f);
    if (!relevance_.keeps_factor(network_, f) || group.tables.multiplier(place) == 0) return;
    TableView view(network_, domains_, f);
    const auto match =
        std::ranges::find_if(seen, [&](const Seen& s) { return same_numbers(s.view, view); });
    const bool known = match != seen.end();
    const std::uint64_t axes = known ? match->axes : varying_axes(view);
    for (int a = 0; a < view.rank; ++a) {
      if ((axes >> a & 1) != 0) scopes_.push(view.axes[a].variable);
    }
    if (group.count == 1 || group.tables.layout == Tables::Layout::packed) return;
    if (group.tables.layout == Tables::Layout::shared) classes_[f] = known ? match->factor : f;
    if (known) return;
    if (seen.size() < kRemembered) {
      seen.push_back({view, f, axes});
    } else {
      seen[misses++ % kRemembered] = {view, f, axes};
    }
  };
  for (Index g = 0; g < network_.graph.groups.size(); ++g) {
    const FactorGroup& group = network_.graph.groups[g];
    if (group.tables.sparsity) {
      add_sparse_group(g);
      continue;
    }
    seen.clear();
    misses = 0;
    for (Index i = 0; i < group.count; scopes_.close(), ++i)
      add_dense(group, network_.group_starts[g] + i);
  }
}

TableView Reduction::view(Index factor) const {
  TableView view(network_, domains_, factor);
  const std::span<const VarId> kept = scopes_[factor];
  for (int a = 0; a < view.rank;) {
    if (static_cast<std::size_t>(a) < kept.size() && view.axes[a].variable == kept[a]) {
      ++a;
    } else {
      view.drop(a);
    }
  }
  return view;
}

Flags find_unrelated(const Reduction& reduction, const Flags& targets) {
  const Network& network = reduction.network();
  Flags unrelated(targets.size(), 1);
  std::vector<VarId> reached;
  const auto reach = [&](VarId v) {
    if (std::exchange(unrelated[v], 0) != 0) reached.push_back(v);
  };
  for (VarId v = 0; v < targets.size(); ++v) {
    if (targets[v] != 0) reach(v);
  }
  if (reached.size() == targets.size()) return unrelated;
  // The zeros of a factor on one variable have left its domain.
  for_each_with_zeros(network, [&](Index f) {
    if (reduction.scope(f).size() > 1) reach(reduction.scope(f)[0]);
  });
  for (std::size_t next = 0; next < reached.size();) {
    const VarId v = reached[next++];
    for (const Index f : network.factors_of[v]) {
      const std::span<const VarId> scope = reduction.scope(f);
      if (std::ranges::find(scope, v) == scope.end()) continue;
      for (const VarId u : scope) reach(u);
    }
  }
  return unrelated;
}

Flags find_maximized(const Reduction& reduction, const Relevance& relevance, Flags targets) {
  const Network& network = reduction.network();
  Flags maximized = std::move(targets);
  const auto summed = [&](VarId v) {
    return maximized[v] == 0 && relevance.kept[v] != 0 && reduction.domains().size(v) > 1;
  };

  // A factor with one summed variable left determines it if no line along it has two nonzeros.
  Buffer<Index> open(network.scopes.size());
  std::vector<Index> ready;
  for (Index f = 0; f < open.size(); ++f) {
    open[f] = static_cast<Index>(std::ranges::count_if(reduction.scope(f), summed));
    if (open[f] == 1) ready.push_back(f);
  }
  while (!ready.empty()) {
    const Index f = ready.back();
    ready.pop_back();
    if (open[f] != 1 || !relevance.keeps_factor(network, f)) continue;
    const std::span<const VarId> scope = reduction.scope(f);
    const auto last_open = std::ranges::find_if(scope, summed);
    if (!determines(reduction, f, static_cast<int>(last_open - scope.begin()))) continue;
    maximized[*last_open] = 1;
    for (const Index other : network.factors_of[*last_open]) {
      const bool depends = std::ranges::count(reduction.scope(other), *last_open) > 0;
      if (depends && --open[other] == 1) ready.push_back(other);
    }
  }

  // Helpers may be determined in ways that no single table shows.
  for (const VariableBlock& block : network.graph.blocks) {
    if (block.role == VariableBlock::Role::determined_helper) continue;
    for (VarId v = block.range.first; v < block.range.end(); ++v) {
      if (summed(v)) return maximized;
    }
  }
  return Flags(maximized.size(), 1);
}

}  // namespace sepset::exact
