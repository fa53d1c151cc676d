#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/diagnostics/source.hpp"
#include "compiler/model/evidence.hpp"
#include "runtime/options.hpp"

namespace sepset {

struct Quantity;
struct Term;

// A declared variable, whole or one element of it.
struct Target {
  std::size_t variable = 0;  // in Model::variables
  std::optional<VarId> element;

  bool operator==(const Target&) const = default;
};

// Are `left` and `right` independent given `given`?
struct SeparationQuestion {
  std::vector<Target> left;
  std::vector<Target> right;
  std::vector<Target> given;
  bool given_observed = false;     // the word `observed` is in the list
  std::vector<Target> intervened;  // cut from their causes, and given unless they are on a side
};

struct Query {
  // Each has a row in compiler/queries/kinds.cpp.
  enum class Kind : std::uint8_t {
    marginals,
    filtered,
    joint,
    probability,
    log_z,
    map,
    mpm,
    mean,
    summary,
    covariance,
    information,
    sample,
    separated,
    blanket,
  };

  std::string name;
  Kind kind = Kind::marginals;
  std::vector<Target> targets;  // none: every discrete variable that is not wholly observed
  // Where a target is an expression: all the targets, in order. The variables are in `targets` too.
  std::vector<std::shared_ptr<const Quantity>> quantities;
  std::vector<Target> about;  // the settings of these names
  std::vector<Target> on;
  Evidence evidence;  // the query's own layer
  Engine engine;
  Evidence start;                     // its engine's first values
  std::size_t count = 1;              // of samples
  std::shared_ptr<const Term> event;  // of `probability`: a boolean over its scope
  SeparationQuestion separation;
  Span span;
  SharedSource source;  // keeps `span` alive for a query given apart from the model
};

// `assert probability(top) < 1e-6`
struct NumericClaim {
  enum class Relation : std::uint8_t { less, at_most, greater, at_least, equal, unequal };

  Query query;  // its answer is one number
  Relation relation = Relation::less;
  double bound = 0;
};

struct Assertion {
  SeparationQuestion question;
  bool separated = true;  // what is claimed
  Span span;
  std::optional<NumericClaim> numeric;  // in place of the question
};

}  // namespace sepset
