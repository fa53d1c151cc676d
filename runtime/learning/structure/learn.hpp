#pragma once

#include "runtime/learning/structure/graphs.hpp"
#include "runtime/learning/structure/settings.hpp"
#include "runtime/support/context.hpp"

namespace sepset::structure {

struct LearnedArc {
  Arc arc;
  bool reversible = false;
  double gain = 0;  // what the score would lose without it
};

struct Learned {
  std::vector<LearnedArc> arcs;
  std::vector<double> scores;  // per family; where there are blanks, of the completed rows
  double free_parameters = 0;
  std::size_t conflicts = 0;  // see Pattern
  bool stopped = false;
};

// A network for the sample, with blanks by structural EM (Friedman 1997). Every column has a cell
// that is not blank, and no measurement is allowed as the parent of a discrete column. Ties go by
// the order of the columns, and nothing by that of the rows.
Learned learn(Sample sample, const Constraints& constraints, const StructureSettings& settings,
              const Context& context);

}  // namespace sepset::structure
