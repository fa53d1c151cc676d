#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "compiler/api/program.hpp"
#include "compiler/data/records.hpp"
#include "runtime/learning/structure/test_result.hpp"

// Testing statements of independence against cases: docs/independence.md.
namespace sepset {

struct CaseTestOptions {
  std::variant<std::filesystem::path, std::vector<MemoryColumn>> cases;
  std::string weights;               // the column that says how often a row counts
  std::vector<std::string> ignored;  // columns
};

// `left` is independent of `right` given `given`. The three are disjoint.
struct IndependenceClaim {
  VarRanges left;
  VarRanges right;
  VarRanges given;
};

struct CaseTest {
  std::string untested;  // why; if this is not empty, the rest means nothing
  structure::TestResult result;
  double adjusted_p_value = 1;  // by Holm's method, for all the claims that were tested
  std::size_t left_out = 0;     // variables of the two sides that have no column

  // Where the joint table is too sparse, each pair is tested. `result` is then that of the least
  // independent pair, with its p-value multiplied by their number.
  struct Pairwise {
    std::size_t pairs = 0;
    VarId left = 0;
    VarId right = 0;
  };
  std::optional<Pairwise> pairwise;
};

// A result for each claim. Throws InputError for wrong cases, or if no column names a variable.
std::vector<CaseTest> test_claims(const Program& program, std::span<const IndependenceClaim> claims,
                                  const CaseTestOptions& options, Warnings& warnings);

}  // namespace sepset
