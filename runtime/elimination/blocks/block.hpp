#pragma once

#include "runtime/reduced_graph/reduced_graph.hpp"
#include "runtime/support/random.hpp"

namespace sepset::reduced {

// Variables that are drawn together, exactly, given all the others: eliminate them in order, then
// draw them in reverse (blocking Gibbs; Jensen, Kjaerulff and Kong 1995). Only allowed combinations
// are listed, and what no outside variable affects is computed once.
class Block {
 public:
  // Whether the block is drawn from the graph's own distribution only.
  enum class Coldness : std::uint8_t { one, any };

  // Throws NoAnswer (impossible) if it finds that no state of the block is allowed.
  Block(const ReducedGraph& graph, std::span<const VarId> order, Coldness coldness,
        const Context& context);

  [[nodiscard]] std::size_t scratch_size() const { return scratch_size_; }
  [[nodiscard]] double bytes() const;
  // Of one resample(), in units of about a nanosecond.
  [[nodiscard]] double work() const;
  // Draws at weight^coldness. The variables of x outside the block are part of a feasible state.
  void resample(State* x, Random random, double coldness, double* scratch) const;

 private:
  class Builder;

  // The distribution of one variable given its separator: the later variables that it touches.
  // There is a row for each state of the separator, and in it a cell per allowed state.
  struct Bucket {
    VarId variable;
    std::uint32_t row_count;
    std::uint32_t first_axis;
    std::uint32_t end_axis;
    std::uint32_t first_input;
    std::uint32_t end_input;
    std::size_t first_row;
    std::size_t first_cell;
    std::size_t first_scratch;  // if it varies: the cells, and then the message
    bool varies;                // with its inputs, or with the coldness
  };

  struct Axis {
    VarId variable;
    std::uint32_t stride;
  };

  // Energies that change with the outside: a factor's table, or an earlier bucket's message.
  // For a table with runs, the axes are instead its inside variables, with their places in its
  // scope for strides, and each has a column of offsets that holds its states.
  struct Input {
    std::uint32_t factor;      // kNone for a message
    std::uint32_t first_axis;  // the factor's outside variables
    std::uint32_t end_axis;
    std::size_t first;  // in the graph's energies, or in the scratch
    std::size_t first_offset;
  };

  [[nodiscard]] std::size_t index(std::uint32_t first_axis, std::uint32_t end_axis,
                                  const State* x) const;
  [[nodiscard]] bool has_runs(const Input& input) const {
    return input.factor != kNone && graph_->table_of(input.factor).runs != nullptr;
  }
  void add_runs(const Input& input, const State* x, std::span<double> cells) const;
  // Turns each row of energies into running sums of weights, and writes its -ln sum to `message`.
  void sum_rows(const Bucket& bucket, double coldness, double* cells, double* message) const;

  const ReducedGraph* graph_;
  std::vector<Bucket> buckets_;
  std::vector<Axis> axes_;
  std::vector<Input> inputs_;
  Buffer<std::uint32_t> rows_;     // where each row starts among its bucket's cells, and an end
  Buffer<State> states_;           // per cell
  Buffer<double> values_;          // per cell: running sums, or if it varies the constant energy
  Buffer<std::uint32_t> offsets_;  // per input and cell
  std::size_t scratch_size_ = 0;
};

// Blocks for the variables that zeros or strong couplings tie together.
struct Blocking {
  std::vector<Block> blocks;
  // Per variable: its whole connected component is in one block, so it needs no starting state.
  std::vector<bool> closed;
  // Per variable: one block holds it with all that is tied to it, so it needs no other move.
  std::vector<bool> covered;
};

// Enough scratch for any of them.
std::size_t scratch_size(std::span<const Block> blocks);

// If the context says to stop, these give the blocks that are ready.
Blocking choose_blocks(const ReducedGraph& graph, const Context& context);

// Blocks of any coldness for the variables that zeros tie together.
std::vector<Block> choose_annealing_blocks(const ReducedGraph& graph, const Context& context);

}  // namespace sepset::reduced
