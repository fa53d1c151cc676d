#pragma once

#include <cstddef>

// Past these, input is refused before the work is done. docs/limits.md states them for users.
namespace sepset::limits {

inline constexpr std::size_t kNesting = 200;                 // brackets, operators, plates, calls
inline constexpr std::size_t kVariables = 200'000'000;       // in one model
inline constexpr std::size_t kStates = 10'000'000;           // in one domain
inline constexpr std::size_t kPlateSize = 1'000'000'000;     // instances of one statement
inline constexpr std::size_t kTabulatedPairs = 1U << 23;     // of a pairs(G) that is not filtered
inline constexpr std::size_t kTableEntries = 1U << 28;       // in one factor
inline constexpr std::size_t kArrayElements = 1U << 28;      // in one constant, data array or image
inline constexpr std::size_t kSourceBytes = 1U << 26;        // of a .sep file
inline constexpr std::size_t kFileBytes = 1U << 30;          // of any other file, once decompressed
inline constexpr std::size_t kGroundingSteps = 200'000'000;  // to write out functions and sums
inline constexpr std::size_t kFormulaSize = 1U << 23;        // operations in one term, written out
inline constexpr std::size_t kNormalDimensions = 100;        // of a MultiNormal that is written out
inline constexpr std::size_t kCovariance = 2000;             // rows of a covariance matrix
inline constexpr std::size_t kFiniteCovariance = 100;        // the same, without hidden numbers
inline constexpr std::size_t kLearnedColumns = 2000;         // in a network that is learned
inline constexpr std::size_t kAboutStates = 100'000;         // of an `information`'s `about`
inline constexpr std::size_t kEstimandNames = 20'000;        // in a derived causal formula
inline constexpr std::size_t kEffectCells = 1U << 20;        // states of exposures and outcomes
inline constexpr std::size_t kSweepRuns = 1'000'000;         // in one sweep
inline constexpr double kEvaluations = 2e11;  // operations to fill one statement's tables

}  // namespace sepset::limits
