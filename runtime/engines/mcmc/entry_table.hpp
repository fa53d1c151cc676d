#pragma once

#include <algorithm>
#include <optional>

#include "runtime/engines/mcmc/conditionals/walls.hpp"
#include "runtime/formula/symbol.hpp"

namespace sepset::continuous {

inline IndexColumn column_of(std::span<const VarId> entries) {
  const VarId least = std::ranges::min(entries);
  Buffer<VarId> offsets(entries.size());
  std::ranges::transform(entries, offsets.begin(), [least](VarId v) { return v - least; });
  return compact_column(least, std::move(offsets));
}

// A plate over entries of the point, made an instance at a time.
class EntryTable {
 public:
  void add(std::initializer_list<VarId> row) {
    columns_.resize(row.size());
    for (std::size_t c = 0; c < row.size(); ++c) columns_[c].push_back(std::data(row)[c]);
  }
  [[nodiscard]] bool empty() const { return columns_.empty(); }

  // Of the columns, the formula reads those that it needs. A definition writes `child`.
  [[nodiscard]] Terms terms(formula::Symbol value,
                            std::optional<std::size_t> child = std::nullopt) const {
    Terms made;
    made.count = columns_[0].size();
    made.formula = value.value;
    for (const std::uint32_t c : columns_read(value.value)) {
      const IndexColumn column = column_of(columns_[c]);
      made.scope.resize(c + 1, column);
    }
    if (child) made.scope.push_back(column_of(columns_[*child]));
    return made;
  }

 private:
  std::vector<std::vector<VarId>> columns_;
};

}  // namespace sepset::continuous
