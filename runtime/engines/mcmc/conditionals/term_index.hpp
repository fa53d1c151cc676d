#pragma once

#include <deque>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "runtime/density/tape.hpp"
#include "runtime/support/lists.hpp"

namespace sepset::continuous::conditionals {

// Sets of variables, each of which moves as one. No two share a variable.
using Units = ListsOf<VarId>;
Units each_alone(std::span<const VarId> variables);
Units as_one(std::span<const VarId> variables);
Units select_units(const Units& units, std::span<const Index> chosen);

// What is made in planning and has to outlive it.
struct Store {
  formula::Builder builder;
  std::deque<Terms> terms;
};

// The instances of a group that have the units' variables in the same columns.
struct Piece : Plate {
  const Terms* terms = nullptr;
  IndexColumn rows;                    // of `terms`
  std::vector<std::uint32_t> columns;  // ascending
  std::vector<IndexColumn> units;      // per such column
  std::shared_ptr<Store> store;
  VarId variables = 0;  // of the density

  // The whole energy of an instance, in numbers that do not overflow. It is slow.
  [[nodiscard]] double careful_energy(std::size_t i, const double* point) const;
  [[noreturn]] void refuse(std::size_t i, const double* point) const;
};

// Throws Undefined for the first instance that has no value at the point, if there is one.
void require_values(std::span<const Piece> pieces, const double* point);

// Variables that feed the same recursive definitions.
struct Recursion {
  std::vector<VarId> parents;  // ascending, among the indexed variables
  std::vector<VarId> defined;
  std::vector<const Terms*> definitions;
};

// Which terms read each of some variables. An observed definition counts as a constraint.
class TermIndex {
 public:
  TermIndex(const Density& model, std::span<const VarId> variables, const Context& limits);

  [[nodiscard]] std::vector<Piece> pieces(const Units& units);
  // Classes of units, in which no two share an instance. Recursions are not followed.
  [[nodiscard]] Lists colour(const Units& units);
  // A tape of one formula. Those of whole groups share their data.
  [[nodiscard]] Tape tape(const Piece& piece, Scalar formula);

  [[nodiscard]] bool feeds_recursion(VarId v) const { return recursive_[v]; }
  [[nodiscard]] std::span<const Recursion> recursions() const { return recursions_; }
  [[nodiscard]] formula::Builder& builder() const { return store_->builder; }

  const Density& density;
  const Context& context;

 private:
  struct Place {
    Index group;
    Index row;  // kNone for all
    auto operator<=>(const Place&) const = default;
  };

  void find_recursions(std::span<const Terms* const> definitions, std::span<const VarId> variables);
  void add_pieces(const Terms& terms, const Selection& rows, std::vector<Piece>& pieces) const;

  std::shared_ptr<Store> store_ = std::make_shared<Store>();
  std::vector<const Terms*> groups_;
  ListsOf<Place, std::size_t> places_;  // per variable
  std::vector<bool> recursive_;
  std::vector<Recursion> recursions_;
  Buffer<Index> unit_of_;  // kNone between calls
  std::map<std::pair<const Terms*, const formula::Node*>, Tape> tapes_;
};

}  // namespace sepset::continuous::conditionals
