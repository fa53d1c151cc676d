#pragma once

#include <optional>
#include <vector>

#include "compiler/evaluation/tabulate.hpp"
#include "compiler/evaluation/term_expression.hpp"
#include "compiler/lowering/slices.hpp"

namespace sepset::semantics {

// A formula with the evidence of one slice filled in. Its axes' slots are places in the scope.
struct Bound {
  Scalar formula;
  Space space;
};

// Tables, back to back.
struct Entries {
  Tables::Scale scale;
  Buffer<double> values;

  [[nodiscard]] Entries as_energies() &&;
};

// 0, 1, ... for each column of its scope.
std::vector<std::uint32_t> all_columns(const Term& term);

// One part of a term, and its numbers: a formula and the columns that it needs.
class Part {
 public:
  // `columns` are the term's, ascending.
  Part(const Term& whole, Scalar piece, std::vector<std::uint32_t> columns, GraphBuilder& graph);

  const Term& term;
  const Scalar formula;
  GraphBuilder& builder;
  std::vector<IndexColumn> scope;
  std::vector<State> sizes;  // per column; 0 for a real or int variable
  std::optional<std::uint32_t> child;
  Arena arena;

  // The same part with an empty arena.
  [[nodiscard]] Part afresh() const { return {term, formula, columns_, builder}; }
  // Of the formula's values.
  [[nodiscard]] Tables::Scale scale() const;
  [[nodiscard]] Bounds bounds() const;
  // Whether the child is observed but keeps its axis, because its row has to be normalized whole.
  [[nodiscard]] bool picks_child(const Slice& slice) const {
    return normalizes(slice) && slice.folded.back();
  }

  // Throws Error if the slice depends on a real or int variable that is not observed.
  Bound bind(const Slice& slice);
  // Throws NoAnswer past the limit on one table.
  void require_table(const Space& space) const;
  // The tables of bound.space.count instances or, where the child is picked, of all in the slice.
  // Weights come as energies if one is beyond the range of a double.
  [[nodiscard]] Entries values(const Bound& bound, const Slice& slice) const;

  // The same for tables that are known at some `entries`, as in a Listing, of the instances from
  // `first` on. The child is not picked. None if normalizing would tell the other entries apart.
  [[nodiscard]] std::optional<Entries> listed_values(const Bound& bound, const Slice& slice,
                                                     std::span<const std::size_t> entries,
                                                     Numbers numbers, std::size_t first) const;

  // For one instance, 1 for each row of `size` entries that `values` would refuse, and 0 for the
  // rest.
  [[nodiscard]] Buffer<double> faulty_rows(const Bound& bound, const Slice& slice,
                                           std::size_t size) const;

  // Says for which instance, and which states, the error arose.
  void add_notes(Error& error, const Space& space, const Slice& slice) const;

 private:
  // An observed child needs only its own entry, unless the domain cuts the distribution short.
  [[nodiscard]] bool normalizes(const Slice& slice) const {
    return expression_.meaning == TermExpression::Meaning::unnormalized &&
           (expression_.truncated || !slice.folded.back());
  }
  [[noreturn]] void refuse_unobserved(std::uint32_t c, const Slice& slice) const;
  // Whether the column is observed, in each instance. Its `value` becomes a number where it is not.
  Scalar mask_blanks(const Slice& slice, const IndexColumn& column, Scalar& value,
                     std::vector<Space::Input>& inputs);
  void normalize(std::size_t tables, std::size_t rows,
                 FunctionRef<std::span<double>(std::size_t)> row_at) const;
  void require_whole_counts(std::span<const double> log_shares, std::size_t rows) const;

  const TermExpression& expression_;
  std::vector<std::uint32_t> columns_;
};

}  // namespace sepset::semantics
