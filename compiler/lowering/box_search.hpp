#pragma once

#include <deque>
#include <optional>

#include "compiler/lowering/reach.hpp"
#include "runtime/support/context.hpp"

namespace sepset::semantics {

// A table seen as a matrix: one axis gives the columns, and all the others give the rows.
struct MatrixView {
  MatrixView(std::span<const Space::Axis> axes, std::size_t column_axis);

  [[nodiscard]] std::size_t entry(std::size_t row, std::size_t column) const {
    return stride == 1 ? row * columns + column
                       : (row / stride * columns + column) * stride + row % stride;
  }

  std::size_t axis;
  std::size_t rows = 1;
  std::size_t columns;
  std::size_t stride = 1;  // of a column
};

inline constexpr auto nothing_given = [](const Node&) { return Reach(); };

// Proves boxes of a table equal to its background, by halving them, so that what is left costs
// about as much as the entries that differ. What depends only on the row, or only on the column, is
// evaluated; interval arithmetic joins the two. A proof holds for all instances of the space.
class BoxSearch {
 public:
  // For the parameters, and the axes that the space lacks.
  using Given = FunctionRef<Reach(const Node&)>;
  // Some columns [begin, end) of a row. Returns whether to go on.
  using Take = FunctionRef<bool(std::size_t row, std::size_t begin, std::size_t end)>;

  BoxSearch(Scalar formula, const Space& space, const MatrixView& view, Given given,
            const Context& context);

  Reach at(std::size_t entry);
  // The background is what has this key, or is within rounding of this value.
  void set_background(std::uint64_t key, double value);
  // Hands over, in order, all that it cannot prove. It halves boxes until their sides are 2^grain.
  // Returns false if `take` does.
  bool run(unsigned grain, Take take);
  bool run_row(std::size_t row, unsigned grain, Take take);
  // How many boxes it has tried.
  [[nodiscard]] std::size_t trials() const { return trials_; }

 private:
  // The rows or columns from index * 2^level on.
  struct Block {
    unsigned level;
    std::size_t index;
    bool settled = false;  // halving it is no use

    [[nodiscard]] std::size_t begin() const { return index << level; }
    [[nodiscard]] Block half(std::size_t k) const { return {level - 1, 2 * index + k}; }
  };
  struct Feature {
    const Extremes* values;
    Reach* target;
  };
  struct Step {
    const Node* node;
    std::vector<const Reach*> operands;
    const Extremes* array;
    Reach* target;
  };

  const Extremes* keep(const Numbers& numbers);
  const Extremes* array_of(const Node& node);
  void enter(Block rows);
  const Reach& reach_over(Block columns);
  bool is_background(Block& columns);
  void split(Block columns, unsigned rows_level, std::size_t others, std::vector<Block>& left);
  bool visit(Block rows, std::span<const Block> columns, Take take);

  MatrixView view_;
  const Context& context_;
  std::deque<Extremes> extremes_;
  std::unordered_map<const void*, const Extremes*> arrays_;
  std::deque<Reach> registers_;
  std::vector<Feature> row_features_;
  std::vector<Feature> column_features_;
  std::vector<Step> row_steps_;
  std::vector<Step> column_steps_;
  const Reach* result_ = nullptr;
  Reach background_;
  unsigned grain_ = 0;
  std::vector<std::vector<Block>> pending_;  // per level of the rows
  std::size_t trials_ = 0;
};

}  // namespace sepset::semantics
