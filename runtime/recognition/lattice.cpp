#include "runtime/recognition/lattice.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/graph/absorb.hpp"
#include "runtime/graph/sparse_tables.hpp"
#include "runtime/graph/sparsity.hpp"
#include "runtime/recognition/lattice_scopes.hpp"
#include "runtime/recognition/table_family.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset {
namespace recognition {
namespace {

constexpr std::size_t kEntriesPerTask = std::size_t{1} << 17;

void transpose(std::span<double> table, std::size_t labels) {
  for (std::size_t a = 0; a < labels; ++a) {
    for (std::size_t b = 0; b < a; ++b) std::swap(table[a * labels + b], table[b * labels + a]);
  }
}

std::size_t edge_target(const Grid& grid, int direction, std::size_t p) {
  const Grid::Step step = grid.step(direction);
  return grid.row_after(p / grid.cols, step) * grid.cols + (p + grid.cols + step.cols) % grid.cols;
}

// Calls visit(i, p) for the edges of one direction, which are numbered i = 0, 1, ...
template <class Visit>
void for_each_origin(const Grid& grid, int direction, Visit visit) {
  const Grid::Origins from = grid.origins(direction);
  for (std::size_t row = 0; row < from.rows; ++row) {
    const std::size_t first = from.row(row) * grid.cols + from.first_col;
    for (std::size_t k = 0; k < from.cols; ++k) visit(row * from.cols + k, first + k);
  }
}

// Sums a graph's factors into a Lattice. Each add function returns false if they do not fit one.
class LatticeBuilder {
 public:
  LatticeBuilder(const FactorGraph& graph, const VariableBlock& image, const Grid& grid,
                 const Context& context)
      : graph_(graph),
        image_(image),
        grid_(grid),
        context_(context),
        labels_(image.cardinality),
        constant_(graph.constant_energy),
        table_(labels_ * labels_),
        edges_(grid.directions(), Edges{TableFamily(image.cardinality)}) {}

  std::optional<Lattice> build() {
    if (!add_common_tables()) return std::nullopt;
    for (const FactorGroup& group : graph_.groups) {
      if (!is_common_table(group) && !add(group)) return std::nullopt;
    }
    add_clamps();
    if (!std::isfinite(constant_)) return std::nullopt;

    Lattice lattice{.grid = grid_, .sites = image_.range, .labels = image_.cardinality};
    lattice.unary = borrowed_ ? borrowed_ : share(std::move(unary()));
    lattice.constant = constant_;
    for (int d = 0; d < grid_.directions(); ++d) lattice.directions.push_back(finish_direction(d));
    return lattice;
  }

 private:
  struct Edges {
    TableFamily family;
    double common = 0;       // the part of the weight that every edge has
    Buffer<double> weights;  // the rest, per site; empty while there is none
  };

  // The lattice's own unaries, made when the graph's buffer will no longer do.
  Buffer<double>& unary() {
    if (unary_.empty()) {
      const std::size_t size = grid_.sites() * labels_;
      context_.require_memory(8.0 * static_cast<double>(size), "the grid's unary energies");
      unary_ = borrowed_ ? *borrowed_ : Buffer<double>(size, 0.0);
      borrowed_ = nullptr;
    }
    return unary_;
  }

  Buffer<double>& weights(int direction) {
    Buffer<double>& weights = edges_[direction].weights;
    if (weights.empty()) weights.assign(grid_.sites(), 0.0);
    return weights;
  }

  // One table on every edge of the lattice, in the directions that the group has.
  [[nodiscard]] bool is_common_table(const FactorGroup& group) const {
    if (group.tables.layout != Tables::Layout::shared || !covers_edges(group, image_)) return false;
    const Grid& own = group.scope[0].grid;
    return own.wraps_slices() == grid_.wraps_slices() && own.wraps_rows() == grid_.wraps_rows() &&
           own.wraps_cols() == grid_.wraps_cols();
  }

  // Into table_, with p first, for a group that covers_edges() with one table.
  void load_edge_table(const FactorGroup& group) {
    for (std::size_t e = 0; e < table_.size(); ++e) table_[e] = unscaled_energy(group.tables, 0, e);
    if (group.scope[0].kind == IndexColumn::Kind::edge_to) transpose(table_, labels_);
  }

  // These are summed before they are fitted, so they need not be multiples of one another.
  bool add_common_tables() {
    for (int d = 0; d < grid_.directions(); ++d) {
      std::vector<double> sum(table_.size(), 0.0);
      for (const FactorGroup& group : graph_.groups) {
        if (!is_common_table(group) || d >= group.scope[0].grid.directions()) continue;
        load_edge_table(group);
        for (std::size_t e = 0; e < sum.size(); ++e) sum[e] += table_[e];
      }
      const TableFit* fit = edges_[d].family.fit(sum);
      if (fit == nullptr) return false;
      edges_[d].common = fit->weight;
      constant_ += fit->constant * static_cast<double>(grid_.origins(d).size());
      if (!fit->has_unaries) continue;
      for_each_origin(grid_, d, [&](std::size_t, std::size_t p) { move_unaries(*fit, 1, d, p); });
    }
    return true;
  }

  bool add(const FactorGroup& group) {
    if (covers_sites(group, image_)) {
      add_to_all_sites(group.tables);
      return true;
    }
    if (covers_edges(group, image_) && group.tables.layout == Tables::Layout::scaled) {
      return add_scaled_edges(group);
    }
    bool fits = true;
    fitted_ = {};
    for_each_scope(group.scope, group.count, [&](std::size_t i, std::span<const VarId> scope) {
      fits = fits && add_factor(group, i, scope);
    });
    return fits;
  }

  void add_to_all_sites(const Tables& tables) {
    const bool as_needed = tables.layout == Tables::Layout::packed &&
                           tables.scale == Tables::Scale::energy &&
                           tables.values->size() == grid_.sites() * labels_;
    if (as_needed && !borrowed_ && unary_.empty()) {
      borrowed_ = tables.values;
      return;
    }
    double* sum = unary().data();
    const std::size_t grain = kEntriesPerTask / labels_ + 1;
    parallel_for(context_, grid_.sites(), grain, [&](std::size_t begin, std::size_t end) {
      for (std::size_t p = begin; p < end; ++p) {
        for (std::size_t k = 0; k < labels_; ++k) sum[p * labels_ + k] += tables.energy(p, k);
      }
    });
  }

  bool add_scaled_edges(const FactorGroup& group) {
    load_edge_table(group);
    const Grid& own = group.scope[0].grid;
    const double* multipliers = group.tables.multipliers->data();
    for (int d = 0; d < own.directions(); ++d) {
      const TableFit* fit = edges_[d].family.fit(table_);
      if (fit == nullptr) return false;
      double* sums = weights(d).data();
      double total = 0;
      for_each_origin(own, d, [&](std::size_t i, std::size_t p) {
        sums[p] += multipliers[i] * fit->weight;
        total += multipliers[i];
        if (fit->has_unaries) move_unaries(*fit, multipliers[i], d, p);
      });
      constant_ += total * fit->constant;
      multipliers += own.origins(d).size();
    }
    return !moved_too_much_;
  }

  // Any factor: the variables outside the image are held at their clamps.
  bool add_factor(const FactorGroup& group, std::size_t i, std::span<const VarId> scope) {
    auto [found, sites, strides, start] = PairSlice(group, scope, [&](VarId v) {
      return image_.range.contains(v) ? kFree : graph_.clamp_of(v);
    });
    for (VarId& site : sites) site -= image_.range.first;
    if (found == 0) constant_ += group.tables.energy(i, start);
    if (found == 1) {
      double* sum = &unary()[sites[0] * labels_];
      for (std::size_t k = 0; k < labels_; ++k) {
        sum[k] += group.tables.energy(i, start + k * strides[0]);
      }
    }
    if (found < 2) return true;

    const EdgePlace place = *place_edge(grid_, sites[0], sites[1]);
    if (place.reversed) std::swap(strides[0], strides[1]);
    const TableFit* fit = fit_slice(group.tables, i, {start, strides[0], strides[1]}, place);
    if (fit == nullptr) return false;
    const double multiplier = group.tables.multiplier(i);
    weights(place.direction)[place.origin] += multiplier * fit->weight;
    constant_ += multiplier * fit->constant;
    if (fit->has_unaries) move_unaries(*fit, multiplier, place.direction, place.origin);
    return !moved_too_much_;
  }

  using Slice = std::array<std::size_t, 3>;  // the first entry, and the strides of p and q

  // Before the multiplier. A shared table is fitted again only when it is met another way round.
  const TableFit* fit_slice(const Tables& tables, std::size_t i, Slice slice, EdgePlace place) {
    auto& known = fitted_[2 * place.direction + (place.reversed ? 1 : 0)];
    if (known && known->first == slice) return &known->second;
    for (std::size_t a = 0; a < labels_; ++a) {
      for (std::size_t b = 0; b < labels_; ++b) {
        table_[a * labels_ + b] =
            unscaled_energy(tables, i, slice[0] + a * slice[1] + b * slice[2]);
      }
    }
    const TableFit* fit = edges_[place.direction].family.fit(table_);
    if (fit != nullptr && tables.layout != Tables::Layout::packed) known.emplace(slice, *fit);
    return fit;
  }

  void move_unaries(const TableFit& fit, double multiplier, int direction, std::size_t p) {
    const std::size_t q = edge_target(grid_, direction, p);
    double* sum = unary().data();
    for (std::size_t k = 0; k < labels_; ++k) {
      const double first = multiplier * fit.first[k];
      const double second = multiplier * fit.second[k];
      sum[p * labels_ + k] += first;
      sum[q * labels_ + k] += second;
      if (std::max(std::abs(first), std::abs(second)) > kLargestMove) moved_too_much_ = true;
    }
  }

  void add_clamps() {
    if (graph_.clamped.empty()) return;
    for (std::size_t p = 0; p < grid_.sites(); ++p) {
      const State state = graph_.clamped[image_.range.first + p];
      if (state == kFree) continue;
      double* energies = &unary()[p * labels_];
      const double kept = energies[state];
      std::fill_n(energies, labels_, kInfinity);
      energies[state] = kept;
    }
  }

  Lattice::Direction finish_direction(int d) {
    Edges& edges = edges_[d];
    Lattice::Direction direction{edges.family.interaction(), edges.common};
    if (edges.family.empty()) {  // no edge interacts, so any table will do: the cheapest
      for (std::size_t e = 0; e < table_.size(); ++e) table_[e] = e % (labels_ + 1) == 0 ? 0 : 1;
      direction.interaction = classify_interaction(image_.cardinality, table_);
    }
    if (edges.weights.empty()) return direction;

    const Grid::Origins from = grid_.origins(d);
    const double first = edges.weights[from.row(0) * grid_.cols + from.first_col] + edges.common;
    bool all_equal = true;
    for_each_origin(grid_, d, [&](std::size_t, std::size_t p) {
      edges.weights[p] += edges.common;
      all_equal = all_equal && edges.weights[p] == first;
    });
    direction.weight = all_equal ? first : 1;
    if (!all_equal) direction.weights = share(std::move(edges.weights));
    return direction;
  }

  const FactorGraph& graph_;
  const VariableBlock& image_;
  Grid grid_;
  const Context& context_;
  std::size_t labels_;
  double constant_;
  std::vector<double> table_;
  std::vector<Edges> edges_;
  SharedBuffer<double> borrowed_;
  Buffer<double> unary_;
  std::array<std::optional<std::pair<Slice, TableFit>>, 2 * Grid::kMostDirections> fitted_;
  bool moved_too_much_ = false;
};

}  // namespace
}  // namespace recognition

std::optional<Lattice> recognize_lattice(const FactorGraph& graph, const Context& context) {
  const VariableBlock* image = recognition::find_image(graph);
  if (image == nullptr) return std::nullopt;
  const std::optional<Grid> grid = recognition::find_grid(graph, *image);
  if (!grid) return std::nullopt;
  if (!has_sparse_tables(graph))
    return recognition::LatticeBuilder(graph, *image, *grid, context).build();

  // A lattice holds whole tables. Its kernels beat a narrow band only on their special forms.
  constexpr std::size_t kMostExpanded = 1 << 22;
  constexpr std::size_t kSpeedUp = 32;
  bool narrow = false;
  for (const FactorGroup& group : graph.groups) {
    const Tables& tables = group.tables;
    if (!tables.sparsity || group.arity() < 2) continue;
    const bool forbids =
        group.arity() == 2 && tables.energy_at(0, Sparsity::kBackground) == kInfinity;
    const bool thin = kSpeedUp * tables.sparsity->listed() < tables.size;
    const std::size_t copies = thin && tables.layout == Tables::Layout::packed ? group.count : 1;
    if (tables.size > kMostExpanded / copies || (thin && forbids)) return std::nullopt;
    narrow = narrow || thin;
  }
  const FactorGraph whole = with_dense_tables(graph, "the grid kernels", context);
  std::optional<Lattice> lattice =
      recognition::LatticeBuilder(whole, *image, *grid, context).build();
  const auto is_general = [](const Lattice::Direction& d) {
    return d.interaction.form == Interaction::Form::general;
  };
  if (narrow && lattice && std::ranges::any_of(lattice->directions, is_general))
    return std::nullopt;
  return lattice;
}

double energy_of(const Lattice& lattice, std::span<const State> states) {
  double total = lattice.constant;
  for (std::size_t p = 0; p < states.size(); ++p) total += lattice.unary_at(p)[states[p]];
  for_each_edge(lattice, 0, lattice.grid.rows, [&](const LatticeEdge& edge) {
    const Interaction& interaction = lattice.directions[edge.direction].interaction;
    total += edge.weight * interaction(states[edge.p], states[edge.q]);
  });
  return total;
}

}  // namespace sepset
