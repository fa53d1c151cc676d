#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/evaluation/arena.hpp"
#include "compiler/evaluation/tabulate.hpp"
#include "compiler/lowering/graph_builder.hpp"
#include "compiler/lowering/links.hpp"
#include "compiler/lowering/sum_limits.hpp"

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
               Span span, const Context& context)
      : arena_(arena), sizes_(std::move(sizes)), child_(child), span_(span), context_(context) {}

  // An equivalent formula over fewer axes, where there is one. Throws Error for a wrong strength.
  Scalar narrow(Scalar formula);
  // The same, where a refusal is the alternative: if no table holds the result, short decimals
  // count as whole numbers of a smaller unit. Only for the first formula.
  Scalar narrow_at_any_cost(Scalar formula);
  [[nodiscard]] bool empty() const { return links_.empty(); }
  // The child is always among them, and last. Throws NoAnswer if they are too many for a table
  // because a chain outgrew its helpers.
  [[nodiscard]] std::vector<Space::Axis> axes_of(Scalar formula) const;

  // The helpers' factors, over a variable for each slot. `axes` are those of the narrowed formula.
  [[nodiscard]] FactorGraph as_graph(std::span<const Space::Axis> axes) const;

  // Helpers with common parents do not take every combination of their states. Of the entries over
  // `axes` that are marked 1, returns one that can occur. Throws NoAnswer if that is too hard to
  // tell.
  [[nodiscard]] std::optional<std::size_t> find_possible(std::span<const Space::Axis> axes,
                                                         Buffer<double> marks) const;

  // Adds the helpers and their factors. `places` has the graph's variable for each slot, and grows.
  // `axes` are those of the narrowed formula.
  void commit(std::span<const Space::Axis> axes, std::vector<VarId>& places,
              GraphBuilder& builder) const;

 private:
  // The axes under a formula, while they are few enough to tabulate.
  struct Reach {
    std::vector<std::uint32_t> slots;  // ascending
    double entries = 1;                // infinite once they are too many
  };

  const Reach& reach_of(Scalar formula);
  Reach reach_of(std::span<const Scalar> formulas);
  [[nodiscard]] bool has_child(const Reach& reach) const;
  Scalar narrow_node(const Node& node, std::span<const Scalar> operands);
  Scalar narrow_choice(std::span<const Scalar> operands);
  // A formula over one new helper with the same value, or nothing if that would be no gain.
  std::optional<Scalar> summarize(Scalar formula, bool must_be_whole);
  std::optional<Scalar> make_helper(Scalar formula, bool must_be_whole);
  Scalar add_helper(std::vector<Space::Axis> parents, State size, bool noisy,
                    Buffer<double> values);
  // Throws NoAnswer if that many numbers are past the memory limit.
  void require_room(double entries, std::string_view amount) const;
  [[noreturn]] void refuse(const std::string& reason) const;

  Arena& arena_;
  std::vector<State> sizes_;
  std::optional<std::uint32_t> child_;
  Span span_;
  const Context& context_;
  std::unordered_map<const Node*, Reach> reaches_;
  SumLimits limits_;
  std::unordered_map<const Node*, std::optional<Scalar>> summaries_;
  std::vector<Link> links_;
  double rows_ = 0;            // of all the links
  double outgrown_ = 0;        // the states of the first helper that was too large to make
  bool decimals_ = false;      // short decimals count as whole numbers
  bool met_decimals_ = false;  // a helper was not made only because they do not
};

}  // namespace sepset::semantics
