#pragma once

#include <map>
#include <optional>
#include <vector>

#include "compiler/diagnostics/diagnostic.hpp"
#include "compiler/lowering/known_sums.hpp"
#include "compiler/model/model.hpp"
#include "runtime/graph/factor_graph.hpp"
#include "runtime/graph/gaussian_pairs.hpp"
#include "runtime/support/context.hpp"

namespace sepset {

struct Timeline;

struct LoweringOptions {
  const Term* event = nullptr;  // Query::event, to be given a variable
  bool wide_tables = false;     // no helper variables: every term is a dense table, as exports need
  bool note_children = false;   // fills in Lowered::children
  bool rounds_sums = false;     // where no table holds a sum of arbitrary numbers
  bool filters_pairs = false;   // the caller takes Lowered::gaussian_pairs into account
};

// The graph has a block for each declaration with a finite domain that is not wholly observed, in
// order, and then the helpers. Evidence is folded into the tables, except where that would break
// up a grid's edges; every observed variable that is in the graph is clamped.
struct Lowered {
  FactorGraph graph;
  std::vector<GaussianPairs> gaussian_pairs;  // terms that the graph lacks
  std::vector<std::optional<VarId>> first;    // per declaration: where its block starts
  std::optional<VarId> event;                 // a helper: state 1 where the event holds
  // Per group, the position of the term that it came from; none for a likelihood or the event.
  // The evidence's conditions count on from the model's terms.
  std::vector<std::optional<std::size_t>> origins;
  // Per group from a `~` or `:=`, the model's variable that each factor helps to define.
  std::vector<std::optional<IndexColumn>> children;
  std::shared_ptr<const Timeline> timeline;  // of a `filtered` query
  semantics::KnownSums sums;
  // The most by which a sum has been rounded, for each term that has one; numbered as in `origins`.
  std::map<std::size_t, double> roundings;
};

// Throws InputError for a model that is only a structure, saying what it still lacks, and for
// observed proportions that do not sum to 1.
void require_numbers(const Model& model, const Evidence& evidence, const Context& context);

// Throws InputError for parameters that have no values yet.
void require_fitted(const Model& model);

// Evaluates and validates every term under `evidence`. Throws InputError for a wrong number, or
// for a model that is still missing domains, numbers or a fit, and NoAnswer past a limit or where
// observed variables alone give weight 0.
Lowered lower(const Model& model, const Evidence& evidence, const LoweringOptions& options,
              const Context& context);

}  // namespace sepset
