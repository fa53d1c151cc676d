// The commands that print a report on a model: check, compare, indep and effect.
#include "cli/inputs.hpp"
#include "cli/output.hpp"
#include "compiler/api/case_tests.hpp"
#include "compiler/api/comparison.hpp"
#include "compiler/api/effect.hpp"
#include "compiler/api/writers.hpp"

namespace sepset::cli {
namespace {

void check_question(const Arguments& arguments) {
  const bool pair = !arguments.left.empty() || !arguments.right.empty();
  const bool blanket = !arguments.blanket.empty();
  const int questions = (pair ? 1 : 0) + (blanket ? 1 : 0) + (arguments.list ? 1 : 0);
  if (questions != 1 || arguments.left.empty() != arguments.right.empty()) {
    throw InputError("indep takes one question",
                     "give two sides, A and B; or --blanket A; or --list");
  }
  if (!pair && (arguments.separator || !arguments.given.empty())) {
    throw InputError("--given and --separator need two sides, A and B");
  }
  if (!arguments.separator && !arguments.exclude.empty()) {
    throw InputError("--exclude needs --separator");
  }
  if (!arguments.cases.empty() && (blanket || arguments.separator)) {
    throw InputError("--cases tests --list, or two sides, and not --blanket or --separator");
  }
}

ClaimTest test_against_cases(const Program& program, const Arguments& arguments) {
  if (arguments.cases.empty()) return {};
  InputFiles inputs;
  inputs.add(arguments.cases);
  inputs.refuse_printing();
  return [&](std::span<const IndependenceClaim> claims) {
    Warnings warnings;
    std::vector<CaseTest> tests = test_claims(
        program, claims, {arguments.cases, arguments.weights, arguments.ignored}, warnings);
    report(warnings);
    return tests;
  };
}

std::string indep_report(const Program& program, const Arguments& arguments) {
  const OutputFormat format = arguments.format;
  const ClaimTest test = test_against_cases(program, arguments);
  if (arguments.list) return independencies_report(program, arguments.limit, format, test);
  if (!arguments.blanket.empty()) {
    const std::vector<Target> targets = program.parse_targets({arguments.blanket});
    if (targets.empty()) throw InputError("--blanket needs a variable");
    return blanket_report(program, targets, format);
  }
  const auto question = program.parse_question(arguments.left, arguments.right, arguments.given);
  if (!arguments.separator) return separation_report(program, question, format, test);
  return separator_report(program, question, program.parse_targets(arguments.exclude), format);
}

}  // namespace

int check_command(const Arguments& arguments, const Context& context) {
  Program program = open_program(arguments, context);
  const std::vector<Query> queries = select_queries(program, arguments.queries);
  check_assertions(program);
  print(model_report(program, queries, arguments.format));
  return kDone;
}

int compare_command(const Arguments& arguments, const Context& context) {
  Program program = open_program(arguments, context);
  const std::vector<Query> queries = select_queries(program, arguments.queries);
  program.warn_of_overrides(queries);
  report(program.take_warnings());
  fit_first(program);
  const std::vector<Comparison> comparisons = compare_named(program, queries, arguments.engines);
  print(comparison_report(comparisons, arguments.engines, arguments.format));
  return kDone;
}

int indep_command(const Arguments& arguments, const Context& context) {
  check_question(arguments);
  print(indep_report(open_program(arguments, context), arguments));
  return kDone;
}

int effect_command(const Arguments& arguments, const Context& context) {
  const Program program = open_program(arguments, context);
  EffectQuestion question{.exposures = program.parse_targets({arguments.left}),
                          .outcomes = program.parse_targets({arguments.right}),
                          .unobserved = program.parse_targets(arguments.exclude),
                          .limit = arguments.set_limit};
  if (!arguments.given.empty()) question.proposed = program.parse_targets(arguments.given);
  if (!arguments.cases.empty()) {
    InputFiles inputs;
    inputs.add(arguments.cases);
    inputs.refuse_printing();
    question.cases = {arguments.cases, arguments.weights, arguments.ignored};
  }
  Warnings warnings;
  const Effect effect = find_effect(program, question, warnings);
  report(warnings);
  print(effect_report(program.model(), effect, arguments.format));
  if (question.cases) require_whole_table(program.model(), effect);
  return kDone;
}

}  // namespace sepset::cli
