#include "runtime/learning/methods/case_sample.hpp"

#include <algorithm>

namespace sepset::learning {

// Reservoir sampling (Vitter 1985).
Cases sampling(const Cases& cases, CaseSample& sample, Random random) {
  if (!cases.read) {
    sample.add({}, 1);
    return cases;
  }
  const std::size_t width = cases.columns.size();
  const std::size_t most = std::clamp<std::size_t>((1U << 21) / (width + 1), 256, 1U << 15);
  const auto read = [&cases, &sample, random, width,
                     most](FunctionRef<void(const CaseBlock&)> take) {
    sample = {cases.columns};
    cases.read([&](const CaseBlock& block) {
      for (std::size_t i = 0; i < block.weights.size(); ++i) {
        if (block.weights[i] == 0) continue;
        const std::span<const double> row = block.values.subspan(i * width, width);
        const double uniform = random.uniform_at(++sample.drawn_from);
        const auto place =
            static_cast<std::size_t>(uniform * static_cast<double>(sample.drawn_from));
        if (sample.size() < most) {
          sample.add(row, block.weights[i], block.lines[i]);
        } else if (place < most) {
          std::ranges::copy(row, sample.values.data() + place * width);
          sample.weights[place] = block.weights[i];
          sample.lines[place] = block.lines[i];
        }
      }
      take(block);
    });
  };
  return {cases.columns, read};
}

}  // namespace sepset::learning
