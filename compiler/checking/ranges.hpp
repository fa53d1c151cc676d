#pragma once

#include <span>
#include <string_view>

#include "compiler/checking/specializer.hpp"

// Ranges, and the slices that they cut out of arrays.
namespace sepset::semantics {

// `first..last`, or `first..<last`. It may start at a variable if its length is constant.
Value make_range(Specializer& s, const Value& first, const Value& last, bool inclusive, Span span);

// `base[i, j, ...]`, where a range keeps its axis. `name` is the base as written.
Value slice_of(Specializer& s, const Value& base, std::span<const Value> indices,
               std::string_view name, Span span);

// Whether it is a range whose length depends on a variable. Only `sum` and its kin take one.
bool has_hidden_length(const Value& value);
// Each number that such a range may hold, and the condition under which it does.
void for_each_candidate(Specializer& s, const Value& range,
                        FunctionRef<void(const Value& number, Scalar inside)> visit);

}  // namespace sepset::semantics
