#include "compiler/api/case_tests.hpp"

#include <fmt/core.h>

#include "compiler/api/held_cases.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "runtime/learning/structure/tests.hpp"
#include "runtime/support/memory.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset {
namespace {

class ClaimTester {
 public:
  ClaimTester(const Model& model, const structure::Sample& sample, std::vector<VarId> variables,
              const Context& context)
      : model_(model),
        sample_(sample),
        variables_(std::move(variables)),
        context_(context),
        tests_(sample) {}

  [[nodiscard]] CaseTest test(const IndependenceClaim& claim) const {
    const structure::Set left = columns_of(claim.left);
    const structure::Set right = columns_of(claim.right);
    const structure::Set given = columns_of(claim.given);
    if (left.empty()) return lacking(claim.left);
    VarRanges needed;  // the cases are given what they are selected on, even without its column
    for_each_variable(claim.given, [&](VarId v) {
      if (!std::ranges::binary_search(model_.marks.selected, v)) append_variable(needed, v);
    });
    if (columns_of(needed).size() < count_of(needed)) return lacking(needed);
    if (right.empty()) return lacking(claim.right);

    CaseTest test;
    if (left.size() == 1 || right.size() == 1) {
      test.result = left.size() == 1 ? test_jointly(left[0], right, given)
                                     : test_jointly(right[0], left, given);
    }
    if (test.result.freedom == 0 && left.size() * right.size() > 1)
      test = test_pairs(left, right, given);
    test.left_out = count_of(claim.left) + count_of(claim.right) - left.size() - right.size();
    if (test.result.freedom > 0) return test;
    const bool states = sample_.measured_in(left).empty() && sample_.measured_in(right).empty();
    return {states && !sample_.measured_in(given).empty()
                ? "there is no test of states given measurements"
                : "in no group of the cases do both sides vary"};
  }

 private:
  static std::size_t count_of(const VarRanges& ranges) {
    std::size_t count = 0;
    for (const VarRange& range : ranges) count += range.count;
    return count;
  }

  [[nodiscard]] structure::Set columns_of(const VarRanges& ranges) const {
    structure::Set columns;
    for (const VarRange& range : ranges) {
      for (auto v = std::ranges::lower_bound(variables_, range.first);
           v != variables_.end() && *v < range.end(); ++v) {
        columns.push_back(v - variables_.begin());
      }
    }
    std::ranges::sort(columns);
    return columns;
  }

  [[nodiscard]] CaseTest lacking(const VarRanges& ranges) const {
    const std::size_t count = count_of(ranges) - columns_of(ranges).size();
    for (const VarRange& range : ranges) {
      for (VarId v = range.first; v < range.end(); ++v) {
        if (std::ranges::binary_search(variables_, v)) continue;
        return {fmt::format("the cases have no values of '{}'{}", model_.name_of(v),
                            count > 1 ? " and " + counted(count - 1, "other") : "")};
      }
    }
    return {"one side is empty"};
  }

  // Without freedom if there are several others, and too few cases for their joint table.
  [[nodiscard]] structure::TestResult test_jointly(Index x, const structure::Set& others,
                                                   const structure::Set& given) const {
    if (others.size() == 1) return tests_.test(x, others, given);
    constexpr double kCasesPerCell = 5;
    constexpr double kMostCells = 1e6;
    const std::size_t slopes =
        sample_.measured_in(others).size() + sample_.measured_in(given).size();
    const double cells = sample_.configurations(structure::with(others, x)) *
                         sample_.configurations(given) * static_cast<double>(slopes + 1);
    if (cells > kMostCells || kCasesPerCell * cells > sample_.cases()) return {};
    const structure::TestResult result = tests_.test(x, others, given);
    return kCasesPerCell * cells <= result.cases ? result : structure::TestResult{};
  }

  [[nodiscard]] CaseTest test_pairs(const structure::Set& left, const structure::Set& right,
                                    const structure::Set& given) const {
    CaseTest test;
    CaseTest::Pairwise least;
    for (const Index a : left) {
      for (const Index b : right) {
        context_.throw_if_stopped();
        const structure::TestResult result = tests_.test(a, {b}, given);
        if (result.freedom == 0) continue;
        if (least.pairs++ > 0 && result.p_value >= test.result.p_value) continue;
        test.result = result;
        least = {least.pairs, variables_[a], variables_[b]};
      }
    }
    test.result.p_value = std::min(1.0, test.result.p_value * static_cast<double>(least.pairs));
    test.pairwise = least;
    return test;
  }

  const Model& model_;
  const structure::Sample& sample_;
  std::vector<VarId> variables_;  // of the sample's columns, ascending
  const Context& context_;
  structure::Tests tests_;
};

void adjust_by_holm(std::vector<CaseTest>& tests) {
  std::vector<CaseTest*> ranked;
  for (CaseTest& test : tests) {
    if (test.untested.empty()) ranked.push_back(&test);
  }
  std::ranges::sort(ranked, {}, [](const CaseTest* test) { return test->result.p_value; });
  double p = 0;
  for (std::size_t i = 0; i < ranked.size(); ++i) {
    p = std::clamp(ranked[i]->result.p_value * static_cast<double>(ranked.size() - i), p, 1.0);
    ranked[i]->adjusted_p_value = p;
  }
}

}  // namespace

std::vector<CaseTest> test_claims(const Program& program, std::span<const IndependenceClaim> claims,
                                  const CaseTestOptions& options, Warnings& warnings) {
  const MemoryAccount account;
  const Model& model = program.model();
  const Context& context = program.context();
  auto [reader, weights, column_of] = open_named_cases(model, options);
  std::vector<std::size_t> columns;
  columns.reserve(column_of.size());
  for (const auto& [v, column] : column_of) columns.push_back(column);

  HeldCases held(reader, columns, weights, context);
  std::vector<VarId> variables;
  for (std::size_t i = 0; const auto& entry : column_of) {
    const InferredColumn inferred = held.infer(i++, model.variable_of(entry.first));
    if (inferred.empty) continue;
    if (inferred.fault) throw InputError(*inferred.fault);
    warnings.insert(warnings.end(), inferred.warnings.begin(), inferred.warnings.end());
    held.take(i - 1, inferred);
    variables.push_back(entry.first);
  }
  const structure::Sample sample = merge_equal_rows(held.release());
  const ClaimTester tester(model, sample, std::move(variables), context);
  std::vector<CaseTest> tests(claims.size());
  parallel_for(context, claims.size(), 1, [&](std::size_t c, std::size_t /*end*/) {
    context.throw_if_stopped();
    tests[c] = tester.test(claims[c]);
  });
  adjust_by_holm(tests);
  return tests;
}

}  // namespace sepset
