#pragma once

#include <span>
#include <vector>

#include "runtime/graph/ids.hpp"
#include "runtime/support/lists.hpp"

namespace sepset::learning {

// The entries in which a table differs from its background. Its numbers are kept by place: one
// entry of the background stands for all such at place 0, and these follow.
class Pattern {
 public:
  // `entries` ascend, and leave some out.
  Pattern(std::span<const State> shape, Buffer<std::size_t> entries, bool has_background);

  // Whether the background may have weight.
  [[nodiscard]] bool has_background() const { return has_background_; }
  [[nodiscard]] std::size_t places() const { return entries_.size() + 1; }
  [[nodiscard]] std::span<const std::size_t> entries() const { return entries_; }
  [[nodiscard]] std::span<const Index> states(std::size_t axis) const { return states_[axis]; }
  [[nodiscard]] Index place_of(std::size_t entry) const;

 private:
  Buffer<std::size_t> entries_;
  std::vector<Buffer<Index>> states_;  // per axis and place
  bool has_background_;
};

// The entries of a table over the `kept` axes that some of `entries` fall on, ascending.
Buffer<std::size_t> projected(std::span<const std::size_t> entries, std::span<const State> shape,
                              const std::vector<bool>& kept);

}  // namespace sepset::learning
