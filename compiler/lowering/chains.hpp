#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/evaluation/arena.hpp"
#include "compiler/evaluation/tabulate.hpp"
#include "compiler/lowering/graph_builder.hpp"
#include "compiler/lowering/long_sums.hpp"

namespace sepset::semantics {

// Narrows one factor over many variables. Wherever a running sum, minimum, maximum, noisy OR or
// choice has gathered a few variables, a helper variable takes its value and stands in for them.
// A helper is a child of what it sums up, so a Bayesian network stays one. What depends on a
// parameter or an input gets no helper.
class HelperChains {
 public:
  // The formula's axes have slots below sizes.size(), and the helpers get the next ones.
  // No helper may depend on `child`. `span` is the term's.
  HelperChains(Arena& arena, std::vector<State> sizes, std::optional<std::uint32_t> child,
               Span span, const Context& context, SumSetting setting = {})
      : arena_(arena),
        child_(child),
        context_(context),
        setting_(std::move(setting)),
        no_links_(std::move(sizes), span, context),
        links_(no_links_) {}

  // An equivalent formula over fewer axes, where there is one. Throws Error for a wrong strength.
  // An object narrows one formula.
  Scalar narrow(Scalar formula);
  // The same, where a refusal is the alternative: if no table holds the result, short decimals
  // count as whole numbers however fine their unit, or sums are rounded if the setting allows.
  Scalar narrow_at_any_cost(Scalar formula);
  [[nodiscard]] bool empty() const { return links_.all().empty(); }
  [[nodiscard]] std::span<const Link> links() const { return links_.all(); }
  [[nodiscard]] std::span<const LongSums::Rounding> roundings() const { return sums_->roundings(); }
  // The child is always among them, and last. Throws NoAnswer if they are too many for a table
  // because a chain outgrew its helpers.
  [[nodiscard]] std::vector<Space::Axis> axes_of(Scalar formula) const;

  // The helpers' factors, over a variable for each slot.
  [[nodiscard]] FactorGraph as_graph() const;

  // Helpers with common parents do not take every combination of their states. Of the entries over
  // `axes` that are marked 1, returns one that can occur. Throws NoAnswer if that is too hard to
  // tell.
  [[nodiscard]] std::optional<std::size_t> find_possible(std::span<const Space::Axis> axes,
                                                         Buffer<double> marks) const;

  // Adds the helpers and their factors, for `count` instances. `columns` has the graph's variables
  // for each slot, and grows.
  void commit(std::vector<IndexColumn>& columns, std::size_t count, GraphBuilder& builder) const;
  void commit(std::vector<VarId>& places, GraphBuilder& builder) const;

 private:
  // The axes under a formula, while they are few enough to tabulate.
  struct Reach {
    std::vector<std::uint32_t> slots;  // ascending
    double entries = 1;                // infinite once they are too many
  };

  class Pass;

  Scalar narrow(Scalar formula, LongSums::Resort resort);
  [[nodiscard]] double entries_of(Scalar formula) const;
  const Reach& reach_of(Scalar formula);
  Reach reach_of(std::span<const Scalar> formulas);
  [[nodiscard]] bool has_child(const Reach& reach) const;
  // Of a formula that a helper may stand for; else none.
  std::vector<Space::Axis> parents_for(Scalar formula);
  Scalar narrow_node(const Node& node, std::span<const Scalar> operands);
  Scalar narrow_choice(std::span<const Scalar> operands);
  // A formula over one new helper with the same value, or nothing if that would be no gain.
  std::optional<Scalar> summarize(Scalar formula, bool must_be_whole);
  std::optional<Scalar> make_helper(Scalar formula, bool must_be_whole);

  Arena& arena_;
  std::optional<std::uint32_t> child_;
  const Context& context_;
  SumSetting setting_;
  Links no_links_;
  Links links_;
  std::optional<LongSums> sums_;
  std::unordered_map<const Node*, Reach> reaches_;
  SumLimits limits_;
  std::unordered_map<const Node*, std::optional<Scalar>> summaries_;
  double outgrown_ = 0;        // the states of the first helper that was too large to make
  bool decimals_ = false;      // short decimals count as whole numbers
  bool met_decimals_ = false;  // a helper was not made only because they do not
};

}  // namespace sepset::semantics
