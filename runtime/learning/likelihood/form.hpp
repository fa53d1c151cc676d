#pragma once

#include <optional>
#include <vector>

#include "runtime/formula/quick.hpp"
#include "runtime/learning/likelihood/atoms.hpp"
#include "runtime/learning/likelihood/features.hpp"
#include "runtime/learning/likelihood/pattern.hpp"
#include "runtime/learning/likelihood/scopes.hpp"
#include "runtime/support/distinct.hpp"

namespace sepset::learning {

// What tells some tables apart: `count` numbers for the first feature, then for the second...
struct Rows {
  std::size_t count = 1;
  const double* features = nullptr;
};

// A group's tables, for one choice of the columns that are their axes. All that depends only on
// data is worked out once, as features, so factors with equal features share a table.
class Form {
 public:
  // `axes` has a flag per column. A number that has one is a blank, which is integrated out. If a
  // whole row has, any of it may be blank: an item says so with +inf. If `sparse`, it keeps
  // only the entries of the group's support, if those are few; all its axes must then be hidden.
  Form(const Problem& problem, const Factors& factors, std::vector<bool> axes,
       formula::Builder& builder, bool sparse = false);

  [[nodiscard]] const Factors& factors() const { return *factors_; }
  [[nodiscard]] const std::vector<bool>& axes() const { return is_axis_; }
  [[nodiscard]] std::span<const Index> strides() const { return strides_; }  // 0 unless an axis
  [[nodiscard]] std::size_t entries() const { return entries_; }
  // If not null, a table has an entry for each of its places.
  [[nodiscard]] const Pattern* pattern() const { return pattern_.get(); }
  // Without features, the same tables serve all cases.
  [[nodiscard]] bool is_shared() const { return features_.size() == 0; }
  [[nodiscard]] std::size_t shared_tables() const;
  [[nodiscard]] std::size_t width() const { return features_.size() + (keyed_.empty() ? 0 : 1); }
  [[nodiscard]] double work() const { return work_; }    // of a table, roughly in nanoseconds
  [[nodiscard]] double setup() const { return setup_; }  // the same, of each call of fill()
  [[nodiscard]] Scalar energy() const { return energy_; }
  [[nodiscard]] const Atoms& atoms() const { return atoms_; }

  // Adds the items' features to `rows`, and returns the row of each.
  Buffer<Index> find_rows(const Items& items, DistinctLists<double>& rows, const Context& context);

  [[nodiscard]] formula::Space space_of(Rows rows, std::span<const double> parameters) const;
  // Returns false if an energy is NaN or -inf.
  bool fill(Rows rows, std::span<const double> parameters, TableMemory memory,
            const Context& context) const;
  // Where tables are normalized, adds `sign` times the counts that their normalizers expect.
  void add_normalizers(Rows rows, TableMemory memory, double sign) const;

  // Points at which all the squares' indices agree make a cell.
  [[nodiscard]] std::size_t cells() const { return std::max<Index>(keys_.size(), 1) * entries_; }
  Scalar entry(formula::Builder& builder) const;
  Scalar cell(formula::Builder& builder) const;
  [[nodiscard]] Buffer<double> by_cell(Scalar index, const Context& context) const;

 private:
  void lay_out(const Problem& problem);
  bool lay_out_support(const Problem& problem);
  // Calls visit(begin, end) for the entries of each state of the parents.
  void for_each_row(std::size_t tables, FunctionRef<void(std::size_t, std::size_t)> visit) const;
  std::vector<Scalar> bind(std::span<const Scalar> formulas, formula::Builder& builder);

  const Factors* factors_;
  std::vector<bool> is_axis_;
  std::vector<Index> strides_;
  std::vector<formula::Space::Axis> axes_;
  std::size_t entries_ = 1;
  std::shared_ptr<const Pattern> pattern_;
  Buffer<std::size_t> row_starts_;  // with a pattern, of a group that is normalized
  Features features_;
  Scalar energy_;  // of the features
  std::optional<formula::Filler> filler_;
  double work_ = 0;
  double setup_ = 0;
  Atoms atoms_;
  std::vector<std::uint32_t> keyed_;  // the features that the squares' indices depend on
  DistinctLists<double> keys_;        // their values; a row's last feature is its key's number
};

}  // namespace sepset::learning
