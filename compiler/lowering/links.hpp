#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "compiler/evaluation/tabulate.hpp"
#include "runtime/graph/factor_graph.hpp"

namespace sepset::semantics {

// A helper variable, and its conditional table. Links that agree have the same numbers in memory.
struct Link {
  std::vector<Space::Axis> parents;
  Space::Axis own;
  VariableBlock::Role role;
  Tables tables;
};

// The table of a variable, last in `shape`, that has the given state in each row.
Tables determined_table(std::vector<State> shape, std::span<const double> states);
// Whether a table of zeros and ones is too small to gain from being sparse.
bool stays_dense(double entries);

// The helpers of one term. They take the slots after those of its variables.
class Links {
 public:
  // `sizes` is by slot. `span` is the term's.
  Links(std::vector<State> sizes, Span span, const Context& context)
      : sizes_(std::move(sizes)), span_(span), context_(&context) {}

  [[nodiscard]] std::span<const State> sizes() const { return sizes_; }
  [[nodiscard]] std::span<const Link> all() const { return links_; }
  [[nodiscard]] std::size_t first_slot() const { return sizes_.size() - links_.size(); }
  [[nodiscard]] const Context& context() const { return *context_; }
  // What the tables take, in doubles.
  [[nodiscard]] double stored() const { return stored_; }

  // Each returns the new helper's axis.
  Space::Axis add(std::vector<Space::Axis> parents, State size, Tables tables);
  // `states` has the helper's for each state of the parents.
  Space::Axis add_determined(std::vector<Space::Axis> parents, State size, Buffer<double> states);
  // For each state of the parents, ln P(off) or, where that is too near 0 for a double, -ln P(on).
  Space::Axis add_noisy(std::vector<Space::Axis> parents, Buffer<double> log_off);

  // Counts that many more doubles, before they are allocated. Throws NoAnswer past the limit.
  void price(double entries);
  [[noreturn]] void refuse(const std::string& reason) const;

 private:
  Space::Axis add_by_rows(std::vector<Space::Axis> parents, State size, bool noisy,
                          Buffer<double> rows);

  std::vector<State> sizes_;
  Span span_;
  const Context* context_;
  std::vector<Link> links_;
  std::map<std::tuple<bool, std::vector<State>, Buffer<double>>, Tables> by_rows_;
  double stored_ = 0;
};

// A group for each table, with the links of `count` instances. `columns` is by slot.
std::vector<FactorGroup> groups_of(std::span<const Link> links,
                                   std::span<const IndexColumn> columns, std::size_t count);

}  // namespace sepset::semantics
