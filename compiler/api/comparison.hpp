#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/api/program.hpp"

namespace sepset {

// One engine on one query. What could not be measured is left out.
struct Trial {
  std::string failure;  // if not empty, why the engine gave no answer
  Summary summary;
  double seconds = 0;  // in the engine, for the query itself
  // Over the unobserved targets, of the total variation distance from the exact posterior.
  std::optional<double> mean_error;
  std::optional<double> worst_error;
  std::optional<double> log_z;
  std::optional<double> log_z_error;  // less the exact value
  std::optional<double> energy;
  std::optional<double> lower_bound;
  std::optional<double> gap;  // the energy, less Comparison::least_energy
};

struct Comparison {
  std::string query;
  Task::Kind kind = Task::Kind::marginals;
  bool against_exact = false;
  // The optimum if against_exact, else the best lower bound, else the best energy found.
  std::optional<double> least_energy;
  std::vector<Trial> trials;  // one per engine
};

// `mpm`, `mean`, `summary` and `information` are compared by their marginals; with an expression or
// `about`, by the distance of each mean or number of bits; with hidden numbers, likewise, and
// against `gaussian`. Samples and questions of structure are left out, and so is a `log_z` that a
// comparison of marginals covers.
std::vector<Comparison> compare_engines(const Program& program, std::span<const Query> queries,
                                        std::span<const Engine> engines);

}  // namespace sepset
