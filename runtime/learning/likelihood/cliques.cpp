#include "runtime/learning/likelihood/cliques.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/learning/likelihood/pattern.hpp"
#include "runtime/support/range_watch.hpp"

namespace sepset::learning {

using exact::AxisSet, exact::Scale;

// In every table, a variable that is eliminated later runs faster.
CliquePlan::CliquePlan(const Scopes& scopes, const exact::Buckets& buckets) {
  const exact::Hypergraph& graph = scopes.graph;
  const auto lateness = [&](Index v) { return buckets.bucket_of[v]; };
  std::vector<std::size_t> starts;
  std::vector<Index> places;
  std::vector<Index> cells;
  for (Index e = 0; e < graph.edges.size(); ++e) {
    const std::span<const Index> scope = graph.edges[e];
    places.resize(scope.size());
    std::iota(places.begin(), places.end(), 0);
    std::ranges::sort(places, std::greater(), [&](Index c) { return lateness(scope[c]); });
    const Pattern* pattern = scopes.pattern_of(e);
    cells.assign(1, 0);
    for (const Index c : places) {
      Index stride = scopes.strides[e][c];
      for (Index later = c + 1; later < scope.size() && pattern != nullptr; ++later)
        stride *= graph.cardinality[scope[later]];
      const std::size_t filled = cells.size();
      for (std::size_t i = filled; i < filled * graph.cardinality[scope[c]]; ++i) {
        cells.push_back(cells[i - filled] + stride);
      }
    }
    if (pattern != nullptr) {
      for (Index& cell : cells) cell = pattern->place_of(cell);
    }
    starts.push_back(cells_.total());
    cells_.add(cells);
  }
  tables_ = cells_.total();

  const exact::Cliques chains = find_cliques(buckets, [](Index, Index, Index) { return true; });
  std::vector<Index> clique_of(buckets.size());
  std::vector<Index> axes;
  for (Index top = 0; top < buckets.size(); ++top) {
    if (!chains.is_top(buckets, top)) continue;
    const std::span<const Index> rest = buckets.separators[chains.bottom[top]];
    axes.assign(rest.begin(), rest.end());
    axes.push_back(buckets.order[chains.bottom[top]]);
    std::ranges::sort(axes, std::greater(), lateness);
    Clique clique;
    for (const Index v : axes) clique.shape.push_back(graph.cardinality[v]);
    const std::size_t rank = exact::tile_rank(clique.shape);
    clique.one_tile = rank == axes.size();
    const auto add = [&](std::size_t table, std::span<const Index> scope, Index child) {
      AxisSet set = 0;
      for (const Index v : scope) set |= AxisSet{1} << (std::ranges::find(axes, v) - axes.begin());
      clique.operands.push_back(
          {table, set, walks_.add(std::span(clique.shape).first(rank), set), child});
    };
    for (Index b = top; b != kNone; b = chains.below[b]) {
      for (const Index e : buckets.edges[b]) add(starts[e], graph.edges[e], kNone);
      buckets.for_each_child(b, [&](Index child) {
        if (child == chains.below[b]) return;
        const Index below = clique_of[child];
        add(cliques_[below].operands.back().table, buckets.separators[child], below);
      });
    }
    add(tables_, buckets.separators[top], kNone);
    clique.separator_entries = exact::entries_on(clique.shape, clique.operands.back().axes);
    tables_ += clique.separator_entries;
    clique_of[top] = static_cast<Index>(cliques_.size());
    cliques_.push_back(std::move(clique));
  }
}

// The scratch holds the tables, then each factor's marginal, then each message's divisor.
class CliquePlan::Run {
 public:
  Run(const CliquePlan& plan, double* scratch, const Context& context)
      : plan_(plan),
        tables_(scratch),
        marginals_(scratch + plan.tables_),
        divisors_(marginals_ + plan.cells_.total()),
        pool_(plan.walks_, context) {}

  // ln Z, or NaN if the scale cannot hold it.
  double calibrate(Scale scale, const Offset* offsets, const double* energies) {
    scale_ = scale;
    const double least = load(offsets, energies);
    if (std::isnan(least) || least == kInfinity) return -least;
    double log_z = -least;
    pool_.out_of_range = false;
    pool_.watched = scale == Scale::linear ? kAnyRangeError : 0;
    pool_.with_workspace([&](exact::Workspace& workspace) {
      for (Index c = 0; c < plan_.cliques_.size() && log_z > -kInfinity; ++c) {
        collect(c, workspace);
        if (divisors_[c] != exact::one_on(scale)) log_z += logarithm(divisors_[c]);
      }
    });
    if (pool_.out_of_range) return std::nan("");
    if (log_z == -kInfinity) return log_z;
    double* const root = tables_ + plan_.cliques_.back().operands.back().table;
    log_z += logarithm(*root);
    const double certain = 1;
    divide(scale, &certain, divisors_[plan_.cliques_.size() - 1], 1, root);
    pool_.watched &= FE_OVERFLOW;
    pool_.with_workspace([&](exact::Workspace& workspace) {
      for (std::size_t c = plan_.cliques_.size(); c-- > 0;)
        distribute(plan_.cliques_[c], workspace);
    });
    return pool_.out_of_range ? std::nan("") : log_z;
  }

  void count(const Offset* offsets, double weight, double* counts) const {
    const double* marginal = marginals_;
    for (Index e = 0; e < plan_.cells_.size(); ++e) {
      double* const table = counts + offsets[e];
      for (const Index cell : plan_.cells_[e]) table[cell] += weight * *marginal++;
    }
  }

 private:
  [[nodiscard]] double logarithm(double value) const {
    return scale_ == Scale::linear ? std::log(value) : value;
  }

  // Copies each factor, less its least energy. Returns the sum of those, or NaN.
  double load(const Offset* offsets, const double* energies) {
    constexpr double kWidestRange = 700;
    double total = 0;
    bool in_range = true;
    double* out = tables_;
    for (Index e = 0; e < plan_.cells_.size(); ++e) {
      const double* const table = energies + offsets[e];
      double least = kInfinity;
      for (const Index cell : plan_.cells_[e]) least = std::min(least, table[cell]);
      if (least == kInfinity) return least;
      total += least;
      for (const Index cell : plan_.cells_[e]) {
        in_range = in_range && (table[cell] - least < kWidestRange || table[cell] == kInfinity);
        *out++ = least - table[cell];
      }
    }
    if (scale_ == Scale::log) return total;
    exact::exponentiate(tables_, plan_.cells_.total(), tables_);
    return in_range ? total : std::nan("");
  }

  [[nodiscard]] exact::Contraction product_of(const Clique& clique, std::size_t operands) const {
    exact::Contraction contraction{.shape = clique.shape, .scale = scale_};
    for (const Operand& input : std::span(clique.operands).first(operands)) {
      contraction.inputs.push_back({tables_ + input.table, &plan_.walks_[input.walk], input.axes});
    }
    return contraction;
  }
  void multiply(const Clique& clique, std::size_t operands, exact::Tile& tile) const {
    tile.start(scale_);
    for (const Operand& input : std::span(clique.operands).first(operands)) {
      tile.multiply(plan_.walks_[input.walk], tables_ + input.table);
    }
  }

  void collect(Index c, exact::Workspace& workspace) {
    const Clique& clique = plan_.cliques_[c];
    const Operand& message = clique.operands.back();
    const exact::Walk& walk = plan_.walks_[message.walk];
    double* const table = tables_ + message.table;
    if (clique.one_tile) {
      multiply(clique, clique.operands.size() - 1, workspace.tile);
      workspace.tile.reduce(walk, exact::Reduce::sum, false, table);
    } else {
      exact::Contraction contraction = product_of(clique, clique.operands.size() - 1);
      contraction.outputs.push_back({table, &walk, message.axes});
      pool_.contract(contraction, workspace);
    }
    divisors_[c] = exact::rescale({table, clique.separator_entries}, scale_);
  }

  void distribute(const Clique& clique, exact::Workspace& workspace) {
    const auto output_of = [&](const Operand& input) -> exact::Contraction::Output {
      const bool divides = input.child != kNone;
      return {(divides ? tables_ : marginals_) + input.table, &plan_.walks_[input.walk], input.axes,
              divides, divides ? divisors_[input.child] : 1};
    };
    const auto inputs = std::span(clique.operands).first(clique.operands.size() - 1);
    if (!clique.one_tile) {
      exact::Contraction contraction = product_of(clique, clique.operands.size());
      contraction.to_weights = true;
      for (const Operand& input : inputs) contraction.outputs.push_back(output_of(input));
      pool_.contract(contraction, workspace);
      return;
    }
    exact::Tile& tile = workspace.tile;
    multiply(clique, clique.operands.size(), tile);
    tile.to_weights(plan_.walks_[inputs[0].walk].tile);
    for (const Operand& input : inputs) {
      const exact::Contraction::Output out = output_of(input);
      tile.reduce(*out.walk, exact::Reduce::sum, false, out.divides ? tile.spare() : out.table);
      if (out.divides) divide(scale_, tile.spare(), out.divisor, out.walk->portion, out.table);
    }
  }

  const CliquePlan& plan_;
  double* tables_;
  double* marginals_;
  double* divisors_;
  exact::WorkspacePool pool_;
  Scale scale_ = Scale::linear;
};

double CliquePlan::expect(const Offset* offsets, double weight, TableMemory memory,
                          Buffer<double>& scratch, const Context& context) const {
  const std::size_t room = tables_ + cells_.total() + cliques_.size();
  if (scratch.size() < room) {
    scratch = Buffer<double>();
    context.require_memory(static_cast<double>(room * sizeof(double)), "exact inference");
    scratch.resize(room);
  }
  Run run(*this, scratch.data(), context);
  double log_z = run.calibrate(Scale::linear, offsets, memory.energies);
  if (std::isnan(log_z)) log_z = run.calibrate(Scale::log, offsets, memory.energies);
  if (log_z > -kInfinity) run.count(offsets, weight, memory.counts);
  return log_z;
}

}  // namespace sepset::learning
