#pragma once

#include "compiler/checking/builtins.hpp"

namespace sepset::semantics {

// Every element of the one argument of `sum` or its kin, as `convert` reads it, and the condition
// under which it counts. That is 1, unless a variable decides a filter or the end of a range: then
// the elements are all that may count, and one that has no value is an error only where it does.
// A generator's elements are never held all at once.
void for_each_operand(const BuiltinCall& call, Scalar (&convert)(Specializer&, const Value&),
                      FunctionRef<void(Scalar operand, Scalar counts)> visit);

}  // namespace sepset::semantics
