#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "compiler/checking/specializer.hpp"
#include "runtime/distributions/laws.hpp"

// The table of named distributions.
namespace sepset::semantics {

struct Family {
  // What it is over, and so what `weight` gives for y.
  enum class Support : std::uint8_t {
    states,          // the probability of each of y states
    two_states,      // the probability of being on (y = 1) or off (y = 0)
    noisy_states,    // the same, where the one parameter is ln P(off), a sum over the causes
    counts,          // from here on there is a `law` in its place
    bounded_counts,  // the first parameter is the largest count
    reals,
    vectors,      // rows of numbers. These two have neither: see joint.hpp
    proportions,  // rows that sum to 1
  };
  using Names = std::array<std::string_view, 5>;
  using Check = std::vector<Scalar> (*)(Specializer&, std::span<const Value>);
  using Formula = formula::Symbol (*)(formula::Symbol y, distributions::Law::Parameters);

  constexpr Family(std::string_view called, Names given, Support over, Check checked,
                   Formula equation)
      : name(called), arguments(given), support(over), check(checked), weight(equation) {}
  constexpr Family(std::string_view called, Names given, Support over, Check checked,
                   const distributions::Law& of_numbers)
      : name(called), arguments(given), support(over), check(checked), law(&of_numbers) {}

  std::string_view name;
  Names arguments;  // a distribution over two states also takes `on`
  Support support;
  Check check;  // turns the arguments into parameters, which are NaN where they are wrong
  Formula weight = nullptr;
  const distributions::Law* law = nullptr;

  [[nodiscard]] bool has_two_states() const {
    return support == Support::two_states || support == Support::noisy_states;
  }
  [[nodiscard]] bool is_numeric() const { return law != nullptr; }
  [[nodiscard]] bool is_joint() const { return support >= Support::vectors; }
};

std::span<const Family> families();

std::vector<formula::Symbol> symbols_of(Arena& arena, std::span<const Scalar> scalars, Span span);
// Throws Error for a check in a density that its constants already fail.
void require_constants_sound(Scalar density);

// The value, checked to lie between the bounds. `complaint` has {} for it.
Scalar within(Specializer& s, const Value& value, double low, double high,
              std::string_view complaint);
// The value, checked to lie in [0, 1] but for rounding below and `slack` above, and moved into it.
Scalar probability_within(Specializer& s, const Value& value, double slack);

// The state that `on` names. Without it, the second, if the domain leaves no doubt of that.
// `call` is the distribution as it was written.
State on_state_of(Specializer& s, const Declared& child, const Value* on, std::string_view user,
                  Span call);

// Whether a cause of a NoisyOr is on.
Scalar is_active(Specializer& s, const Value& cause);

}  // namespace sepset::semantics
