#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>

#include "compiler/evaluation/arena.hpp"

namespace sepset {
namespace distributions {
struct Law;
}

// A term's numbers, as a formula over its plates' indices and the variables of its scope.
struct TermExpression {
  enum class Meaning : std::uint8_t {
    weight,
    condition,  // a weight of 0 or 1
    value,      // of the child of a `:=`, which is a real or an int
    energy,
    unnormalized,  // an energy; the weights of the child's states are scaled to sum to 1
  };
  // Of a plain NoisyOr: ln P(the child is off), a sum with one addend for each cause.
  struct Off {
    semantics::Scalar log_probability;
    State state = 0;
  };
  // Of a MultiNormal. The matrix is by rows.
  struct MultiNormal {
    std::vector<semantics::Scalar> y;
    std::vector<semantics::Scalar> mean;
    std::vector<semantics::Scalar> covariance;
  };
  // One of the distributions that the `~` of a real or an int chooses among.
  struct Option {
    semantics::Scalar energy;       // its part of the formula
    const distributions::Law* law;  // null for a flat Uniform()
    std::vector<semantics::Scalar> parameters;
  };

  semantics::Scalar formula;
  Meaning meaning = Meaning::weight;
  Span span;
  // Whether the child's domain may leave out some of the mass. If not, unnormalized weights sum to
  // 1 already, up to rounding.
  bool truncated = false;
  // Where that may happen to a count by accident: energies whose weights sum to the share that is
  // left of it, and to 1 for any other distribution.
  std::optional<semantics::Scalar> counts;
  std::optional<Off> off;
  std::optional<MultiNormal> multi_normal;
  std::vector<Option> options;
  // Of a distribution over a row: the energy of the children whose flag is 1, with the others
  // integrated out. All of them are Op::variable nodes, and have their `columns`.
  std::function<semantics::Scalar(semantics::Arena&, std::span<const semantics::Scalar> observed)>
      marginal;

  // The place in the scope of each Op::variable. An Op::child has the last.
  std::unordered_map<const semantics::Node*, std::uint32_t> columns;
  semantics::Space instances;  // the plates' indices, without axes
  std::function<std::string(const semantics::Space&, std::size_t)> name_indices;
  std::vector<std::shared_ptr<const semantics::Arena>> arenas;  // own the formulas

  // "with i = 4, j = 0"; empty outside any plate.
  [[nodiscard]] std::string describe(std::size_t instance) const {
    return name_indices ? name_indices(instances, instance) : "";
  }
};

}  // namespace sepset
