#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace sepset {

enum class StructureMethod : std::uint8_t { search, pc, tree };
enum class StructureScore : std::uint8_t { bic, bdeu };

struct StructureSettings {
  StructureMethod method = StructureMethod::search;
  StructureScore score = StructureScore::bic;
  std::optional<std::size_t> max_parents;
  double alpha = 0.01;  // the level of PC's tests
};

}  // namespace sepset
