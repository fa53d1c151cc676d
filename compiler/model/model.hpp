#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/diagnostics/source.hpp"
#include "compiler/model/domain.hpp"
#include "compiler/model/evidence.hpp"
#include "compiler/model/query.hpp"
#include "runtime/graph/index_column.hpp"
#include "runtime/graph/tables.hpp"
#include "runtime/learning/parameter_block.hpp"

namespace sepset {

struct Axis {
  std::size_t size = 0;
  std::optional<Domain> labels;  // where a domain sizes the axis: `var spin[Node]`
  std::string text;              // as written ("N", "G" for both axes of a grid), for drawing

  [[nodiscard]] Domain indices() const { return labels.value_or(Domain::range(0, size)); }
};

// "x[0,1]", of the element at `position` in the array x.
std::string element_name(std::string array, std::span<const Axis> axes, std::size_t position);

// A declaration: one variable, or an array of them with the last axis fastest.
struct Variable {
  std::string name;
  Domain domain;
  std::vector<Axis> axes;
  VarRange range;  // set by Model::add_variable
  Span span;
};

// A `param`: a constant whose value is unknown.
struct Parameter {
  std::string name;
  learning::ParameterBlock block;
  std::vector<Axis> axes;     // the array's, and then one for a simplex or two for a matrix
  std::vector<double> start;  // empty, or one for each number
  Span span;                  // of the name
};

struct TermExpression;

// The instances of one statement that have the same shape of scope. A statement gives several
// terms where its scope is ragged, and none in an empty plate.
struct Term {
  enum class Kind : std::uint8_t {
    conditional,    // `~`; the child is last in the scope
    deterministic,  // `:=`; the child is last
    undirected,     // `factor`, `energy`, `require`; the scope may be empty
    arrow,          // `a -> b`, without numbers
    link,           // `a -- b`, without numbers
    confounded,     // `a <-> b`
  };

  Kind kind = Kind::undirected;
  std::size_t count = 1;
  // No variable occurs twice in an instance, and a column stays inside one declaration. Only
  // another tool's file may have columns that range over several with equally many states.
  std::vector<IndexColumn> scope;
  // Another tool's file gives tables, a .sep file an expression, a bare edge neither.
  std::optional<Tables> tables;
  std::shared_ptr<const TermExpression> expression;
  std::vector<std::string> plates;  // the enclosing plates' heads, outermost first: "p in G"
  Span span;
  std::uint32_t row = 1;  // the children of a `~` over a row of numbers, last in the scope

  [[nodiscard]] bool has_child() const {
    return kind == Kind::conditional || kind == Kind::deterministic || kind == Kind::arrow;
  }
  [[nodiscard]] std::size_t children() const { return has_child() ? row : 0; }
  [[nodiscard]] std::size_t first_child() const { return scope.size() - children(); }
  // Calls arrow(parent, child) for an instance's variables. By the chain rule, an element of a row
  // also has those before it as parents.
  template <class Arrow>
  void for_each_arrow(std::span<const VarId> variables, Arrow arrow) const {
    for (std::size_t c = first_child(); c < variables.size(); ++c) {
      for (const VarId parent : variables.first(c)) arrow(parent, variables[c]);
    }
  }
};

struct Diagram;

// What a causal diagram, such as a .dagitty file, says of its variables. Each list is ascending.
struct CausalMarks {
  std::vector<VarId> exposures;
  std::vector<VarId> outcomes;
  std::vector<VarId> latent;    // never observed
  std::vector<VarId> adjusted;  // the set that the analyst conditions on
  std::vector<VarId> selected;  // every case has one value of these, so they are always given
  std::shared_ptr<const Diagram> diagram;  // all that the file says, its layout too; or null
};

// A grounded model: no variable has two conditionals, and there is no directed cycle.
struct Model {
  std::string name;                 // of the file, for messages
  std::vector<Variable> variables;  // grows only through add_variable
  std::vector<Term> terms;
  std::vector<Parameter> parameters;  // their blocks follow each other; Op::parameter's slot is one
  std::vector<Term> priors;           // on parameters: energies without a scope
  std::vector<double> fitted;         // empty, or the numbers of all parameters
  Evidence evidence;
  std::vector<Query> queries;
  std::vector<Assertion> assertions;
  CausalMarks marks;
  std::vector<SharedSource> sources;    // what the spans point into
  std::vector<std::string> data_files;  // the paths that its `data` and imports were read from

  // Numbers the new variables and returns the declaration's position. The name must be new.
  std::size_t add_variable(Variable variable);

  [[nodiscard]] VarId variable_count() const {
    return variables.empty() ? 0 : variables.back().range.end();
  }
  // Of all the terms' tables over their finite variables, if those were written out.
  [[nodiscard]] double count_entries() const;
  [[nodiscard]] std::optional<std::size_t> find(const std::string& variable_name) const;
  // The position of the declaration that holds `v`: a binary search.
  [[nodiscard]] std::size_t declaration_of(VarId v) const;
  [[nodiscard]] const Variable& variable_of(VarId v) const { return variables[declaration_of(v)]; }
  [[nodiscard]] VarRange range_of(const Target& target) const;
  // "rain", "x[0,1]", "spin[Oslo]"
  [[nodiscard]] std::string name_of(VarId v) const;
  [[nodiscard]] std::string name_of(const Target& target) const;
  // Of one of the parameters' numbers: "rate", "move[0,1]"
  [[nodiscard]] std::string name_of_number(std::size_t index) const;

  std::unordered_map<std::string, std::size_t> positions;  // kept by add_variable
};

}  // namespace sepset
