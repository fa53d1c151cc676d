#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "compiler/checking/specializer.hpp"

namespace sepset::semantics {

inline constexpr std::size_t kShortSum = 64;  // addends that are as quick written out

// An array, or a generator, as a plate with an instance for each of its elements.
struct Repetition {
  std::vector<FramePtr> frames;
  std::function<Value(Specializer&)> element;
  std::vector<std::size_t> shape;  // of an array

  [[nodiscard]] std::size_t count() const;
};

// The specializer's instances, with only `locals` in sight.
Frame frame_within(const Specializer& s, const Local* locals);
// Each instance `count` times, with a last input that counts them.
FramePtr with_places(const Session& session, Frame frame, std::size_t count);

// `outer` has the specializer's instances, or some of them.
Repetition over_clauses(Specializer& s, Frame outer, const ast::Comprehension& generator);
// Of an array of variables.
Repetition over_elements(Specializer& s, const Value& array);
// Of arithmetic on arrays and slices. Nothing for any other expression.
std::optional<Repetition> over_elements(Specializer& s, Frame outer, const ast::Expr& expr,
                                        const Local* locals);

}  // namespace sepset::semantics
