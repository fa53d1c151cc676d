#include "runtime/learning/likelihood/pattern.hpp"

#include <algorithm>

namespace sepset::learning {

Pattern::Pattern(std::span<const State> shape, Buffer<std::size_t> entries, bool has_background)
    : entries_(std::move(entries)),
      states_(shape.size(), Buffer<Index>(places(), 0)),
      has_background_(has_background) {
  std::size_t gap = 0;
  while (gap < entries_.size() && entries_[gap] == gap) ++gap;
  for (std::size_t place = 0; place < places(); ++place) {
    std::size_t rest = place == 0 ? gap : entries_[place - 1];
    for (std::size_t c = shape.size(); c-- > 0; rest /= shape[c])
      states_[c][place] = static_cast<Index>(rest % shape[c]);
  }
}

Index Pattern::place_of(std::size_t entry) const {
  const auto at = std::ranges::lower_bound(entries_, entry);
  return at != entries_.end() && *at == entry ? static_cast<Index>(at - entries_.begin()) + 1 : 0;
}

Buffer<std::size_t> projected(std::span<const std::size_t> entries, std::span<const State> shape,
                              const std::vector<bool>& kept) {
  Buffer<std::size_t> fewer(entries.size(), 0);
  for (std::size_t k = 0; k < entries.size(); ++k) {
    for (std::size_t c = shape.size(), rest = entries[k], stride = 1; c-- > 0; rest /= shape[c]) {
      if (!kept[c]) continue;
      fewer[k] += rest % shape[c] * stride;
      stride *= shape[c];
    }
  }
  if (!std::ranges::is_sorted(fewer)) std::ranges::sort(fewer);
  fewer.erase(std::unique(fewer.begin(), fewer.end()), fewer.end());
  return fewer;
}

}  // namespace sepset::learning
