#pragma once

#include "compiler/lowering/part.hpp"

// Terms whose large tables have mostly their least weight. They throw as Part::values does.
namespace sepset::semantics {

// A quick guess, for a formula that is the same in all instances.
bool may_be_sparse(const Part& part, const Bound& bound);

// Whether a wide table has so few rows that helpers would gain nothing on its sparse form.
bool has_few_rows(const Space& space);

// Adds a group for each set of instances that have one table. False, with nothing added, if
// dense tables are as good.
bool add_sparse(Part& part, const Bound& bound, const Slice& slice);

}  // namespace sepset::semantics
