#pragma once

#include <algorithm>

#include "compiler/diagnostics/diagnostic.hpp"
#include "compiler/model/model.hpp"

namespace sepset {

// Time is the first axis along which the arrays of a `filtered` query vary: in z[unit] with
// y[unit], the second. Equal axes go together by position, and ranges of whole numbers by index:
// z[0..T] with y[1..T].
class TimeAxis {
 public:
  // Throws semantics::Error, at the query, unless its arrays have such axes.
  TimeAxis(const Model& model, const Query& query);

  // Steps count from the first at which there is a target, which also takes what is earlier.
  [[nodiscard]] std::uint32_t steps() const {
    return static_cast<std::uint32_t>(last_ - first_ + 1);
  }
  // Calls visit(elements, step) for each row of the target. What is later than every target has
  // the step steps().
  template <class Visit>
  void for_each_row(const Target& target, Visit visit) const {
    const Variable& variable = model_.variables[target.variable];
    const VarRange range = model_.range_of(target);
    if (range.count == 0) return;
    const VarId width = stride_of(variable, axis_);
    std::int64_t time = time_of(variable, range.first);
    for (VarId v = range.first; v < range.end(); v += width, ++time) {
      visit(VarRange{v, std::min(width, range.count)},
            static_cast<std::uint32_t>(std::clamp(time, first_, last_ + 1) - first_));
    }
  }

  // Why the query may not mean what was meant.
  [[nodiscard]] std::optional<Diagnostic> doubt(const Evidence& evidence, const Query& query) const;

 private:
  [[nodiscard]] static VarId stride_of(const Variable& variable, std::size_t axis);
  [[nodiscard]] static std::size_t index_along(const Variable& variable, std::size_t axis, VarId v);
  [[nodiscard]] std::size_t first_varying_axis(std::span<const Target> targets) const;
  [[nodiscard]] bool is_linked_only_across(const Variable& variable) const;
  [[nodiscard]] std::int64_t time_of(const Variable& variable, VarId v) const;

  const Model& model_;
  std::size_t axis_ = 0;
  bool by_position_ = true;
  std::int64_t first_ = 0;
  std::int64_t last_ = 0;
};

}  // namespace sepset
