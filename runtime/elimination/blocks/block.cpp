#include "runtime/elimination/blocks/block.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "runtime/elimination/blocks/block_order.hpp"
#include "runtime/support/memory.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset::reduced {

class Block::Builder {
 public:
  Builder(Block& block, std::span<const VarId> order, Coldness coldness)
      : block_(block),
        coldness_(coldness),
        graph_(*block.graph_),
        order_(order),
        position_(graph_.variable_count(), kNone),
        first_message_(order.size()),
        stride_(graph_.variable_count(), 0),
        x_(graph_.variable_count(), 0) {
    for (std::uint32_t i = 0; i < order.size(); ++i) position_[order[i]] = i;
    std::vector<Index> all(graph_.factor_count());
    std::iota(all.begin(), all.end(), 0);
    std::vector<Index> in_turn(order.size());
    std::iota(in_turn.begin(), in_turn.end(), 0);
    tree_ =
        make_buckets(hypergraph_of(graph_, order, position_, all), std::move(in_turn), kInfinity);
  }

  void add_bucket(VarId v) {
    const std::uint32_t self = position_[v];
    factors_.assign(tree_.edges[self].begin(), tree_.edges[self].end());
    children_.clear();
    tree_.for_each_child(self, [&](Index child) { children_.push_back(child); });
    clique_.assign(1, v);
    for (const Index u : tree_.separators[self]) clique_.push_back(order_[u]);
    Bucket bucket{.variable = v, .row_count = 1, .first_axis = axis_count()};
    const State states = graph_.states(v);
    stride_[v] = 1;
    for (const VarId u : std::span(clique_).subspan(1)) {
      block_.axes_.push_back({u, bucket.row_count});
      stride_[u] = std::size_t{bucket.row_count} * states;
      bucket.row_count *= graph_.states(u);
    }
    bucket.end_axis = axis_count();

    list_cells();
    fill(bucket, states);
    decode_first();
    for (const VarId u : clique_) stride_[u] = 0;

    if (bucket.varies) {
      bucket.first_scratch = block_.scratch_size_;
      first_message_[self] = bucket.first_scratch + cells_.size();
      block_.scratch_size_ += cells_.size() + bucket.row_count;
    } else {
      first_message_[self] = messages_.size();
      messages_.resize(messages_.size() + bucket.row_count);
      block_.sum_rows(bucket, 1, &block_.values_[bucket.first_cell],
                      &messages_[first_message_[self]]);
    }
    block_.buckets_.push_back(bucket);
  }

 private:
  [[nodiscard]] std::uint32_t axis_count() const { return block_.axes_.size(); }
  [[nodiscard]] bool inside(VarId v) const { return position_[v] != kNone; }

  // The states of the clique that may be allowed, in order: the sparsest factor's tuples, with
  // every possible state of the other variables.
  void list_cells() {
    std::uint32_t driver = kNone;
    double density = 1;
    double all = 1;
    for (const VarId u : clique_) all *= graph_.states(u);
    for (const std::uint32_t f : factors_) {
      const Table& table = graph_.table_of(f);
      if (!table.sparse || table.density() >= density) continue;
      // With some of its variables outside, it may list more than the clique holds.
      if (table.runs != nullptr && static_cast<double>(table.allowed) > all) continue;
      driver = f;
      density = table.density();
    }
    cells_.assign(driver == kNone ? 1 : 0, 0);
    std::span<const Edge> scope;
    if (driver != kNone) {
      scope = graph_.scope(driver);
      graph_.for_each_allowed(driver, [&](const auto* tuple) {
        std::size_t cell = 0;
        for (std::size_t c = 0; c < scope.size(); ++c)
          cell += stride_[scope[c].variable] * tuple[c];
        cells_.push_back(cell);
      });
    }
    for (const VarId u : clique_) {
      if (std::ranges::count(scope, u, &Edge::variable) > 0) continue;
      fewer_.swap(cells_);
      cells_.clear();
      for (State s = 0; s < graph_.states(u); ++s) {
        if (graph_.unary_of(u)[s] == kInfinity) continue;
        for (const std::size_t cell : fewer_) cells_.push_back(cell + stride_[u] * s);
      }
    }
    if (driver == kNone) return;
    std::ranges::sort(cells_);
    cells_.erase(std::unique(cells_.begin(), cells_.end()), cells_.end());
  }

  // Makes inputs of the factors and messages that change with the outside, and leaves the rest.
  void split_inputs(Bucket& bucket) {
    bucket.first_input = block_.inputs_.size();
    varying_children_.clear();
    std::erase_if(children_, [&](std::uint32_t c) {
      if (!block_.buckets_[c].varies) return false;
      block_.inputs_.push_back({.factor = kNone, .first = first_message_[c]});
      varying_children_.push_back(c);
      return true;
    });
    std::erase_if(factors_, [&](std::uint32_t f) {
      const std::uint32_t first_axis = axis_count();
      const std::span<const Edge> scope = graph_.scope(f);
      if (std::ranges::all_of(scope, [&](const Edge& edge) { return inside(edge.variable); }))
        return false;
      const bool has_runs = graph_.table_of(f).runs != nullptr;
      for (std::uint32_t c = 0; c < scope.size(); ++c) {
        const VarId u = scope[c].variable;
        if (inside(u) == has_runs) block_.axes_.push_back({u, has_runs ? c : scope[c].stride});
      }
      block_.inputs_.push_back({f, first_axis, axis_count(), graph_.table_of(f).first});
      return true;
    });
    bucket.end_input = block_.inputs_.size();
    bucket.varies = coldness_ == Coldness::any || bucket.end_input > bucket.first_input;
  }

  void decode_first() {
    for (const VarId u : clique_) x_[u] = 0;
    decoded_ = 0;
  }

  // Counts x_ up to a later cell of the clique. Outside variables stay at 0, so a factor's entry is
  // its inside part.
  void decode(std::size_t cell) {
    std::size_t carry = cell - std::exchange(decoded_, cell);
    for (auto u = clique_.begin(); carry > 0; ++u) {
      const std::size_t states = graph_.states(*u);
      carry += x_[*u];
      x_[*u] = carry % states;
      carry /= states;
    }
  }

  [[nodiscard]] std::size_t row_in(std::uint32_t child) const {
    const Bucket& bucket = block_.buckets_[child];
    return block_.index(bucket.first_axis, bucket.end_axis, x_.data());
  }

  // Keeps the cells of finite constant energy, and notes where each finds its inputs.
  void fill(Bucket& bucket, State states) {
    split_inputs(bucket);
    bucket.first_cell = block_.values_.size();
    bucket.first_row = block_.rows_.size();
    block_.rows_.resize(bucket.first_row + bucket.row_count + 1, 0);
    std::uint32_t* const rows = &block_.rows_[bucket.first_row];
    std::erase_if(cells_, [&](std::size_t cell) {
      decode(cell);
      const State state = x_[bucket.variable];
      double energy = graph_.unary_of(bucket.variable)[state];
      for (const std::uint32_t f : factors_) energy += graph_.factor_energy(f, x_.data());
      for (const std::uint32_t c : children_) energy += messages_[first_message_[c] + row_in(c)];
      if (energy == kInfinity) return true;
      block_.states_.push_back(state);
      block_.values_.push_back(energy);
      ++rows[cell / states + 1];
      return false;
    });
    if (cells_.empty()) throw NoAnswer::impossible();
    std::partial_sum(rows, rows + bucket.row_count + 1, rows);
    if (!bucket.varies) return;

    const std::span<Input> inputs = std::span(block_.inputs_).subspan(bucket.first_input);
    for (Input& input : inputs) {
      input.first_offset = block_.offsets_.size();
      const std::size_t columns = block_.has_runs(input) ? input.end_axis - input.first_axis : 1;
      block_.offsets_.resize(input.first_offset + columns * cells_.size());
    }
    decode_first();
    for (std::size_t cell = 0; cell < cells_.size(); ++cell) {
      decode(cells_[cell]);
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (block_.has_runs(inputs[i])) {
          std::size_t at = inputs[i].first_offset + cell;
          for (std::uint32_t a = inputs[i].first_axis; a < inputs[i].end_axis;
               ++a, at += cells_.size())
            block_.offsets_[at] = x_[block_.axes_[a].variable];
          continue;
        }
        block_.offsets_[inputs[i].first_offset + cell] =
            inputs[i].factor == kNone ? row_in(varying_children_[i])
                                      : graph_.entry(inputs[i].factor, x_.data());
      }
    }
  }

  Block& block_;
  Coldness coldness_;
  const ReducedGraph& graph_;
  std::span<const VarId> order_;
  std::vector<std::uint32_t> position_;
  exact::Buckets tree_;  // its variables are positions, and its edges are factors
  std::vector<std::size_t>
      first_message_;  // per bucket: in messages_, or in the scratch if it varies
  Buffer<double> messages_;
  // Of the bucket at hand.
  std::vector<std::size_t> stride_;
  std::vector<State> x_;
  std::size_t decoded_ = 0;  // the cell that x_ is
  std::vector<VarId> clique_;
  std::vector<std::uint32_t> factors_;
  std::vector<std::uint32_t> children_;
  std::vector<std::uint32_t> varying_children_;
  std::vector<std::size_t> cells_;
  std::vector<std::size_t> fewer_;
};

Block::Block(const ReducedGraph& graph, std::span<const VarId> order, Coldness coldness,
             const Context& context)
    : graph_(&graph) {
  const double start = memory_in_use();
  Builder builder(*this, order, coldness);
  buckets_.reserve(order.size());
  for (const VarId v : order) {
    context.throw_if_stopped();
    builder.add_bucket(v);

    require_total(context, start, bytes(), "a block of Gibbs sampling");
  }
}

double Block::bytes() const {
  return static_cast<double>(sizeof(Bucket) * buckets_.size() + sizeof(Axis) * axes_.size() +
                             sizeof(Input) * inputs_.size() + 4 * rows_.size() +
                             12 * values_.size() + 4 * offsets_.size());
}

double Block::work() const {
  return static_cast<double>(50 * buckets_.size() + 8 * scratch_size_ + offsets_.size());
}

std::size_t Block::index(std::uint32_t first_axis, std::uint32_t end_axis, const State* x) const {
  std::size_t sum = 0;
  for (std::uint32_t a = first_axis; a < end_axis; ++a) {
    sum += std::size_t{axes_[a].stride} * x[axes_[a].variable];
  }
  return sum;
}

void Block::sum_rows(const Bucket& bucket, double coldness, double* cells, double* message) const {
  const std::uint32_t* rows = &rows_[bucket.first_row];
  for (std::uint32_t r = 0; r < bucket.row_count; ++r) {
    double lowest = kInfinity;
    for (std::uint32_t i = rows[r]; i < rows[r + 1]; ++i) lowest = std::min(lowest, cells[i]);
    message[r] = lowest;
    if (lowest == kInfinity) continue;
    double total = 0;
    for (std::uint32_t i = rows[r]; i < rows[r + 1]; ++i) {
      const double gap = coldness * (cells[i] - lowest);
      if (gap < kNegligibleGap) total += gap == 0 ? 1 : std::exp(-gap);
      cells[i] = total;
    }
    if (total > 1) message[r] -= std::log(total) / coldness;
  }
}

void Block::add_runs(const Input& input, const State* x, std::span<double> cells) const {
  const RunIndex& runs = *graph_->table_of(input.factor).runs;
  const double* const energies = graph_->energies_of(input.factor);
  const std::span<const Axis> axes(&axes_[input.first_axis], input.end_axis - input.first_axis);
  const std::uint32_t* const states = &offsets_[input.first_offset];
  std::array<State, kMostArity> point = graph_->point(input.factor, x);
  // With one variable inside, most cells lie outside the band and need no search.
  const auto [first, end] = axes.size() == 1 ? runs.window(axes[0].stride, point.data())
                                             : std::pair(0, graph_->states(axes[0].variable));
  for (std::size_t c = 0; c < cells.size(); ++c) {
    if (const auto s = static_cast<State>(states[c]); s < first || s >= end) {
      cells[c] += energies[Sparsity::kBackground];
    } else if (cells[c] < kInfinity) {
      for (std::size_t a = 0; a < axes.size(); ++a)
        point[axes[a].stride] = static_cast<State>(states[a * cells.size() + c]);
      cells[c] += energies[runs.place(point.data())];
    }
  }
}

void Block::resample(State* x, Random random, double coldness, double* scratch) const {
  for (std::size_t b = 0; scratch_size_ > 0 && b < buckets_.size(); ++b) {
    const Bucket& bucket = buckets_[b];
    if (!bucket.varies) continue;
    const std::size_t count = rows_[bucket.first_row + bucket.row_count];
    double* const cells = scratch + bucket.first_scratch;
    std::copy_n(&values_[bucket.first_cell], count, cells);
    for (std::uint32_t i = bucket.first_input; i < bucket.end_input; ++i) {
      const Input& input = inputs_[i];
      if (has_runs(input)) {
        add_runs(input, x, {cells, count});
        continue;
      }
      const bool message = input.factor == kNone;
      const double multiplier = message ? 1 : graph_->factors[input.factor].multiplier;
      const double* energies = (message ? scratch : graph_->energies.data()) + input.first +
                               index(input.first_axis, input.end_axis, x);
      const std::uint32_t* offsets = &offsets_[input.first_offset];
      for (std::size_t c = 0; c < count; ++c) cells[c] += multiplier * energies[offsets[c]];
    }
    sum_rows(bucket, coldness, cells, cells + count);
  }
  for (std::size_t b = buckets_.size(); b-- > 0;) {
    const Bucket& bucket = buckets_[b];
    const std::uint32_t* row =
        &rows_[bucket.first_row + index(bucket.first_axis, bucket.end_axis, x)];
    const double* sums =
        bucket.varies ? scratch + bucket.first_scratch : &values_[bucket.first_cell];
    const double target = random.uniform_at(bucket.variable) * sums[row[1] - 1];
    std::size_t cell = row[0];
    for (std::uint32_t i = row[0]; i + 1 < row[1]; ++i) cell += sums[i] <= target ? 1 : 0;
    x[bucket.variable] = states_[bucket.first_cell + cell];
  }
}

std::size_t scratch_size(std::span<const Block> blocks) {
  std::size_t size = 0;
  for (const Block& block : blocks) size = std::max(size, block.scratch_size());
  return size;
}

}  // namespace sepset::reduced
