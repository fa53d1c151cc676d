#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "compiler/evaluation/intervals.hpp"
#include "compiler/evaluation/tabulate.hpp"
#include "compiler/model/quantity.hpp"

namespace sepset::semantics {

// Works out some quantities from one draw of the variables after another. Borrows its arguments.
class DrawValues {
 public:
  // What an element can be, by interval arithmetic.
  struct Reach {
    Interval values;
    double variables = 0;  // that it depends on
  };

  // `variables` are the free ones, in the order of a draw.
  DrawValues(std::span<const Quantity* const> quantities, VarRanges variables, const Model& model,
             const Evidence& evidence, Context context);

  // Of all the quantities' elements.
  [[nodiscard]] std::size_t count() const { return count_; }
  [[nodiscard]] const Reach& reach(std::size_t element) const { return reaches_[element]; }
  // Of one draw, in about nanoseconds.
  [[nodiscard]] double work() const { return work_; }
  // Threads may call this at the same time. Throws Error for a value that is not finite.
  void evaluate(std::span<const State> draw, std::span<double> out) const;

 private:
  struct Step {
    const Quantity* quantity;
    const Term* term;
    Scalar formula;
    Space space;  // the inputs from `first_variable` on read a Scratch's values
    std::size_t first_variable;
    formula::Evaluator evaluator;
    std::size_t first;               // of the quantity: its sums among the values, or its elements
    std::optional<std::size_t> sum;  // the one that it adds to; else it gives elements
    IndexColumn places;
  };
  struct Scratch {
    Buffer<double> values;  // of each of the model's variables, and then of each sum
    std::vector<Space> spaces;
  };

  void add_step(const Quantity& quantity, const Term& term, std::optional<std::size_t> sum,
                IndexColumn places);
  // Calls take(begin, end, reach) for runs of the term's instances.
  void enclose(const Term& term, std::span<const Reach> sums,
               FunctionRef<void(std::size_t, std::size_t, Reach)> take) const;
  void add_reaches(const Quantity& quantity);
  [[nodiscard]] std::unique_ptr<Scratch> take_scratch() const;
  [[noreturn]] void fail_at(std::size_t step, std::size_t instance, const Scratch& scratch) const;

  const Model& model_;
  VarRanges variables_;
  Context context_;  // never stops: a draw that has been made is worth its values
  Arena arena_;
  std::shared_ptr<NumberArray> parameters_ = std::make_shared<NumberArray>();
  std::vector<Step> steps_;
  Buffer<double> observed_;  // as Scratch::values
  std::vector<Reach> reaches_;
  std::size_t count_ = 0;
  double work_ = 0;
  mutable std::mutex guard_;
  mutable std::vector<std::unique_ptr<Scratch>> spare_;
};

}  // namespace sepset::semantics
