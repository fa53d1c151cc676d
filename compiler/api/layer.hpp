#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/data/records.hpp"
#include "compiler/diagnostics/source.hpp"

namespace sepset {

// What a variable, an element or a slice is: a cell for each, read as the cases' are. A blank, or
// "_", leaves it unobserved.
struct Observation {
  MemoryColumn values;
  std::vector<std::size_t> shape;
  std::vector<double> weights;  // if any: the likelihood of each state that the cells name
};

// Evidence in each form that the library takes. The file lies under the rest.
struct Layer {
  std::optional<Source> file;              // JSON or UAI .evid
  std::vector<std::string> settings;       // as for Program::observe
  std::vector<std::string> interventions;  // likewise
  std::vector<Observation> observed;
  std::vector<Observation> intervened;

  [[nodiscard]] bool has_only_observed() const {
    return !file && settings.empty() && interventions.empty() && intervened.empty();
  }
  [[nodiscard]] bool empty() const { return has_only_observed() && observed.empty(); }
};

}  // namespace sepset
