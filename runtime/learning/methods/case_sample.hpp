#pragma once

#include "runtime/learning/problem.hpp"
#include "runtime/support/random.hpp"

namespace sepset::learning {

// Cases in memory.
struct CaseSample {
  [[nodiscard]] std::size_t size() const { return weights.size(); }
  [[nodiscard]] std::span<const double> row(std::size_t i) const {
    return std::span(values).subspan(i * columns.size(), columns.size());
  }
  void add(std::span<const double> cells, double weight, std::size_t line = 0) {
    values.insert(values.end(), cells.begin(), cells.end());
    weights.push_back(weight);
    lines.push_back(line);
  }
  // Borrows this.
  [[nodiscard]] Cases cases() const {
    return {columns,
            [this](FunctionRef<void(const CaseBlock&)> take) { take({values, weights, lines}); }};
  }

  std::vector<VarId> columns;
  std::vector<double> values;
  std::vector<double> weights;
  std::vector<std::size_t> lines;
  std::size_t drawn_from = 0;  // how many cases there were
};

// The same cases. Each reading also leaves in `sample` all of them, or tens of thousands at random.
Cases sampling(const Cases& cases, CaseSample& sample, Random random);

}  // namespace sepset::learning
