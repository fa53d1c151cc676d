#pragma once

#include <span>
#include <vector>

#include "compiler/evaluation/arena.hpp"

// Interval arithmetic that is fit for proofs: it rounds outward, and says where NaN is possible.
namespace sepset::semantics {

// The values of a formula over some entries of its table. By default, any value or none.
struct Reach {
  double low = kNaN;  // an end may be infinite though every value is finite
  double high = kNaN;
  bool whole = false;     // every value is an integer that a double holds exactly
  bool infinite = false;  // a value may be
  // Not 0 if all these entries have one value in each instance. Equal keys mean equal values.
  std::uint64_t key = 0;

  static Reach of(Precise number);

  [[nodiscard]] bool known() const { return low <= high; }
  [[nodiscard]] bool is_point() const { return low == high; }
  [[nodiscard]] bool excludes(double value) const { return low > value || high < value; }
};

// The reach of any stretch of an array, in time that is logarithmic at most.
class Extremes {
 public:
  explicit Extremes(const Numbers& numbers);

  // Of the elements from index * 2^level on, 2^level at most.
  [[nodiscard]] Reach block(unsigned level, std::size_t index) const;
  [[nodiscard]] Reach between(std::size_t first, std::size_t last) const;
  [[nodiscard]] Reach all() const { return reach_of(levels_.back()[0]); }
  [[nodiscard]] std::size_t size() const { return levels_[0].size(); }

 private:
  struct Ends {
    double low;
    double high;
  };
  static Ends joined(Ends a, Ends b);
  [[nodiscard]] Reach reach_of(Ends ends) const;

  std::vector<Buffer<Ends>> levels_;
  bool whole_ = true;
};

// Of a node whose operands are within `in`. `array` is null, or has the numbers of a gather or of
// a domain; for a `locate`, they count up by 1.
Reach reach_of(const Node& node, std::span<const Reach* const> in, const Extremes* array);

}  // namespace sepset::semantics
