#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "compiler/checking/value.hpp"

// Rows of constants as distributions.
namespace sepset::semantics {

inline constexpr double kSumTolerance = 1e-6;
inline constexpr double kRounding = 1e-12;  // by which a probability may miss [0, 1]
inline constexpr std::string_view kNotAProbability =
    "a probability must be between 0 and 1, but this is {}";
inline constexpr std::string_view kNotNormalizable =
    "these weights sum to {}, so they cannot be normalized";
// On the sum of a simplex variable's row, which only an observed one can miss.
inline constexpr std::string_view kNotASimplex = "these proportions sum to {}, not 1";

// Makes the `size` numbers from `begin` on sum to 1 exactly, or says why they are no distribution.
// The error has no place yet.
std::optional<Diagnostic> normalize_row(Numbers& numbers, std::size_t begin, std::size_t size);
// Why row `r` of an array is no distribution. It is used at `span`.
Diagnostic explain_row(const Constants& data, std::size_t r, Span span);

// A hint if the columns of this matrix of `rows` rows sum to 1, and otherwise nothing.
std::string transposition_hint(std::span<const double> matrix, std::size_t rows);
// The same for the array's last two axes around row `r`, or for its first axis against the rest.
std::string transposition_hint(const Constants& data, std::size_t r);

struct NormalizedRows : NumberArray {
  bool doubtful = false;  // a row that is no distribution has become NaN
};
std::shared_ptr<const NormalizedRows> normalize_rows(const std::shared_ptr<const Constants>& data);

}  // namespace sepset::semantics
