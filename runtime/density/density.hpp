#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/formula/builder.hpp"
#include "runtime/formula/space.hpp"
#include "runtime/graph/columns.hpp"

namespace sepset::distributions {
struct Law;
}

// A model with hidden numbers: p(x) is proportional to exp(-the sum of its energies). Where a
// factor graph has tables, it has formulas. A point x is a double for each variable.
namespace sepset::continuous {

using formula::Scalar;

enum class Support : std::uint8_t {
  finite,  // the value is a state's position
  count,   // a whole number
  real,
  positive,
  probability,
  simplex,  // rows that sum to 1; a density is over all of a row but one element
};

// A declaration.
struct Array {
  VarRange range;
  Support support = Support::real;
  State size = 0;       // the number of states, or the length of a simplex
  VarId cols = 0;       // of an array with two axes
  bool volume = false;  // it has three
};

enum class Role : std::uint8_t {
  unused,     // neither the evidence nor a target depends on it
  observed,   // Density::values has it
  hidden,     // to be inferred
  predicted,  // the child of one of Density::predictions
  defined,    // the child of one of Density::definitions or Density::outputs
};

// Instances that share their formulas. In those, Op::input reads `inputs`, which is all the data,
// and leaf_of(c) is the variable in column c. A formula thus depends on kParameter through numbers
// and counts, on kState through finite variables, and on kInstance through data.
struct Plate {
  std::size_t count = 1;
  // No variable occurs twice in an instance, and a column stays inside one array. A column may mix
  // roles, but one that is wholly observed has become data.
  std::vector<IndexColumn> scope;
  std::vector<formula::Space::Input> inputs;

  // Some instances, at least one, in any order.
  [[nodiscard]] Plate select(std::span<const std::uint32_t> rows) const;
  [[nodiscard]] formula::Space space() const { return {.count = count, .inputs = inputs}; }
};

Scalar leaf_of(formula::Builder& builder, std::size_t column, Support support);
// Whether the node is such a leaf. Its slot is then the column.
inline bool is_leaf(const formula::Node& node) {
  return node.op == formula::Op::parameter || node.op == formula::Op::axis;
}

// The instances of one statement.
struct Terms : Plate {
  struct Named {
    const distributions::Law* law;
    std::vector<Scalar> parameters;
  };

  // An energy, which may be +inf, and is NaN where the model has a mistake. For a definition, the
  // value of its child.
  Scalar formula;
  // The last columns. Of an energy: it is their normalized distribution, given the other columns.
  std::uint32_t children = 0;
  // Where the one child is a number or a count, and has named distributions: these, and the
  // position of the one that holds. The child's support may be narrower than the law's.
  std::vector<Named> laws;
  Scalar which_law;
  bool adds = false;       // a definition whose child is the sum over all that define it
  std::size_t origin = 0;  // for the maker of the density, to name the statement by
};

struct Density {
  std::vector<Array> arrays;  // in order, without gaps
  Buffer<Role> roles;         // per variable
  // Per variable: the value of an observed one, or else a start or NaN.
  Buffer<double> values;

  // The posterior. `terms` read only hidden, observed and defined variables, and definitions are
  // written into them, except those that are left here: recursive ones, and observed ones, which
  // are constraints.
  double constant = 0;  // an energy
  std::vector<Terms> terms;
  std::vector<Terms> definitions;

  // What only the targets depend on, and the posterior does not. A prediction has one child, which
  // is finite or has `laws` whose support it covers. Each list may read the other's children.
  std::vector<Terms> predictions;
  std::vector<Terms> outputs;

  std::vector<std::shared_ptr<const void>> owners;  // of the formulas and their data

  [[nodiscard]] VarId variable_count() const { return static_cast<VarId>(roles.size()); }
  // A binary search.
  [[nodiscard]] const Array& array_of(VarId v) const;
  [[nodiscard]] Support support_of(const IndexColumn& column) const {
    return array_of(column[0]).support;
  }
};

}  // namespace sepset::continuous
