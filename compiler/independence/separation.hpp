#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/model/model.hpp"
#include "runtime/support/context.hpp"

namespace sepset {

// How a variable on a path is joined to the next.
enum class Step : std::uint8_t {
  to_child,    // ->
  to_parent,   // <-
  undirected,  // --
  confounded,  // <->
};

struct Separation {
  bool separated = false;
  std::vector<VarId> path;               // if not: a shortest open path, both ends included
  std::vector<Step> steps;               // one fewer than `path`
  std::vector<std::string> explanation;  // sentences: why it is open, or what blocks
};

// d-separation, with each undirected term as an observed child of its scope. `evidence` only gives
// the word `observed` its meaning: whatever is observed and on neither side is given, and a
// likelihood is an observed child. Throws InputError, at `span`, if the three sets overlap.
Separation test_separation(const Model& model, const SeparationQuestion& question,
                           const Evidence& evidence, Span span = {}, const Context& context = {});

// "paint -> pixel <- lighting"; the middle of a long path is left out.
std::string describe_path(const Model& model, const Separation& separation);

// The smallest set of variables that separates the targets from all the others. Ascending.
std::vector<VarId> markov_blanket(const Model& model, const std::vector<Target>& targets,
                                  const Context& context = {});

// A smallest set of variables, none excluded or latent, that separates the two sides when it is
// added to what is given; of several, the one nearest to the left side. Ascending. Nothing if no
// set does.
std::optional<std::vector<VarId>> smallest_separator(const Model& model,
                                                     const SeparationQuestion& question,
                                                     const std::vector<Target>& excluded,
                                                     const Evidence& evidence,
                                                     const Context& context = {});

// `variables` are ascending.
VarRanges as_ranges(const std::vector<VarId>& variables);

// `variable` is separated from `others` by `given`.
struct Independence {
  VarId variable = 0;
  VarRanges others;  // ascending, not empty
  VarRanges given;   // ascending
};

struct ImpliedIndependencies {
  std::vector<Independence> statements;
  std::vector<std::size_t> cut_short;  // the declarations that have more statements than are listed
  bool gave_up = false;                // the work limit came first, so any may have more

  [[nodiscard]] bool complete() const { return cut_short.empty() && !gave_up; }
};

// The local Markov property, with at most `limit` statements about each array.
//   - The ancestors of undirected terms come first. Each is separated from the rest of them by its
//     blanket among them.
//   - The other variables follow, parents first. Each is separated from all before it by its
//     blanket among those: its parents, unless there is a `<->`.
//   - Where a `<->` draws into that blanket a variable that some other set does separate, the pair
//     gets a statement of its own.
//   - No statement mentions a latent variable, and each is given the selected ones.
// So every pair that can be separated at all is separated by a statement of the complete list.
ImpliedIndependencies implied_independencies(const Model& model, std::size_t limit,
                                             const Context& context = {});

}  // namespace sepset
