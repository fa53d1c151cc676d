#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "compiler/api/case_tests.hpp"
#include "compiler/api/writers/pieces.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/diagnostics/utf8.hpp"
#include "compiler/independence/separation.hpp"
#include "compiler/model/lookup.hpp"
#include "runtime/support/vocabulary.hpp"

namespace sepset {
namespace {

constexpr VarId kSpelledOut = 6;        // the longest run of elements that text names one by one
constexpr VarId kSpelledOutJson = 100;  // likewise for the implied statements in JSON
constexpr std::size_t kMaxOthers = 12;  // names on the far side of a statement, in text

// A whole declaration, one element, or a long run of elements.
struct Piece {
  std::string name;
  std::string last;  // of a run
  std::size_t count = 1;
};

std::vector<Piece> name_pieces(const Model& model, const VarRanges& ranges, VarId spelled_out) {
  std::vector<Piece> pieces;
  for (const VarRange& range : ranges) {
    for (VarId v = range.first; v < range.end();) {
      const Variable& variable = model.variable_of(v);
      const VarRange run{v, std::min(range.end(), variable.range.end()) - v};
      if (run == variable.range) {
        pieces.push_back({model.name_of(Target{model.declaration_of(v)}), {}, run.count});
      } else if (run.count > spelled_out) {
        pieces.push_back({model.name_of(v), model.name_of(run.end() - 1), run.count});
      } else {
        for_each_variable({run}, [&](VarId w) { pieces.push_back({model.name_of(w)}); });
      }
      v = run.end();
    }
  }
  return pieces;
}

std::string describe(const Model& model, const VarRanges& ranges, std::size_t most = SIZE_MAX) {
  std::string text;
  std::size_t shown = 0;
  std::size_t left_out = 0;
  for (const Piece& piece : name_pieces(model, ranges, kSpelledOut)) {
    if (shown++ >= most) {
      left_out += piece.count;
      continue;
    }
    text +=
        (text.empty() ? "" : ", ") + piece.name + (piece.last.empty() ? "" : " ... " + piece.last);
  }
  return left_out == 0 ? text : fmt::format("{} and {}", text, counted(left_out, "other"));
}

std::string describe(const Model& model, const std::vector<Target>& targets) {
  return fmt::to_string(fmt::join(names_of(model, targets), ", "));
}

// " given a, observed", or nothing.
std::string describe_given(const Model& model, const SeparationQuestion& question) {
  std::string text = describe(model, question.given);
  if (!question.intervened.empty())
    text += fmt::format("{}do({})", text.empty() ? "" : ", ", describe(model, question.intervened));
  if (question.given_observed) text += text.empty() ? "observed" : ", observed";
  return text.empty() ? text : " given " + text;
}

std::string line(const std::string& text) { return printable(text) + "\n"; }

std::string set_text(const Model& model, const std::string& title, const std::vector<VarId>& set) {
  if (set.empty()) return line(title + ": the empty set");
  return line(title + ": " + counted(set.size(), "variable")) +
         line("  " + describe(model, as_ranges(set)));
}

std::string set_json(const Model& model, std::string_view kind, const std::vector<VarId>* set) {
  JsonWriter json;
  json.begin_object().key("kind").string(kind).key("variables");
  return (set == nullptr ? json.null() : json.strings(names_of(model, *set))).end().finish();
}

constexpr double kLevel = 0.05;

void write_case_test(JsonWriter& json, const Model& model, const CaseTest& test) {
  if (!test.untested.empty()) {
    json.key("p_value").null().key("untested").string(test.untested);
    return;
  }
  constexpr std::array kNames{"g_squared", "partial_correlation", "f"};
  const structure::TestResult& result = test.result;
  json.key("p_value").number(result.p_value).key("adjusted_p_value").number(test.adjusted_p_value);
  json.key("test").string(kNames[static_cast<int>(result.kind)]);
  json.key("statistic").number(result.statistic).key("degrees_of_freedom").number(result.freedom);
  json.key("cases").number(result.cases);
  if (test.left_out > 0) json.key("left_out").number(test.left_out);
  if (!test.pairwise) return;
  json.key("pairs").number(test.pairwise->pairs).key("least_independent");
  json.strings({model.name_of(test.pairwise->left), model.name_of(test.pairwise->right)});
}

std::string case_test_text(const Model& model, const CaseTest& test) {
  if (!test.untested.empty()) return line("  not tested: " + test.untested);
  constexpr std::array kSymbols{"G²", "r", "F"};
  const structure::TestResult& result = test.result;
  std::string text =
      fmt::format("  {}: p {} (", test.adjusted_p_value < kLevel ? "REJECTED" : "not rejected",
                  result.p_value < 1e-300 ? "< 1e-300" : fmt::format("= {:.2g}", result.p_value));
  if (test.pairwise) {
    text += fmt::format(
        "of {}, the least independent is {} and {}: ", counted(test.pairwise->pairs, "pair"),
        model.name_of(test.pairwise->left), model.name_of(test.pairwise->right));
  }
  text += fmt::format("{} = {:.2f}, df {}, {})", kSymbols[static_cast<int>(result.kind)],
                      result.statistic, std::round(result.freedom * 10) / 10,
                      counted(result.cases, "case"));
  if (test.left_out > 0)
    text += fmt::format(", without {} that the cases lack", counted(test.left_out, "variable"));
  return line(text);
}

std::string case_tests_summary(std::span<const CaseTest> tests) {
  const auto tested = std::ranges::count(tests, "", &CaseTest::untested);
  const auto rejected = std::ranges::count_if(
      tests, [](const CaseTest& test) { return test.adjusted_p_value < kLevel; });
  if (tested == 0) return "\nthe cases can test none of these statements\n";
  std::string text = fmt::format("\nthe cases reject {} of {}, at the level {}{}\n", rejected,
                                 counted(tested, "statement"), kLevel,
                                 tested > 1 ? " for all together (Holm)" : "");
  if (tested < std::ssize(tests))
    text += fmt::format("they cannot test {} more\n", std::ssize(tests) - tested);
  return text;
}

std::string implied_json(const Model& model, const ImpliedIndependencies& implied,
                         std::span<const CaseTest> tests) {
  JsonWriter json;
  const auto write_ranges = [&](std::string_view key, const VarRanges& ranges) {
    json.key(key).begin_array();
    for (const Piece& piece : name_pieces(model, ranges, kSpelledOutJson)) {
      if (piece.last.empty()) {
        json.string(piece.name);
      } else {
        json.begin_object().key("first").string(piece.name).key("last").string(piece.last).end();
      }
    }
    json.end();
  };
  json.begin_object(kLines).key("kind").string("independencies");
  json.key("complete").boolean(implied.complete());
  json.key("statements").begin_array(kLines);
  for (const Independence& statement : implied.statements) {
    json.begin_object().key("variable").string(model.name_of(statement.variable));
    write_ranges("others", statement.others);
    write_ranges("given", statement.given);
    if (!tests.empty()) write_case_test(json, model, tests[&statement - implied.statements.data()]);
    json.end();
  }
  return json.end().end().finish();
}

}  // namespace

std::string separation_report(const Program& program, const SeparationQuestion& question,
                              OutputFormat format, const ClaimTest& against_cases) {
  const Model& model = program.model();
  const Separation found =
      test_separation(model, question, program.evidence(), {}, program.context());
  std::vector<CaseTest> tests;
  if (against_cases) {
    if (question.given_observed) {
      throw InputError(
          fmt::format("{} cannot be tested against cases", vocabulary().given_observed),
          "name the variables that are given");
    }
    if (!question.intervened.empty()) {
      throw InputError("an intervention cannot be tested against cases, which were only observed");
    }
    const IndependenceClaim claim{ranges_of(model, question.left), ranges_of(model, question.right),
                                  ranges_of(model, question.given)};
    tests = against_cases({&claim, 1});
  }
  if (is_json(format)) {
    JsonWriter json;
    json.begin_object().key("kind").string("separated").key("value").boolean(found.separated);
    if (!found.separated) json.key("path").strings(names_of(model, found.path));
    if (against_cases) write_case_test(json, model, tests[0]);
    return json.key("explanation").strings(found.explanation).end().finish();
  }
  std::string text = line(fmt::format(
      "{}: {} {} from {}{}", found.separated ? "yes" : "no", describe(model, question.left),
      found.separated ? "is separated" : "is not separated", describe(model, question.right),
      describe_given(model, question)));
  if (!found.separated) text += line("  open path: " + describe_path(model, found));
  for (const std::string& sentence : found.explanation) text += line("  " + sentence);
  if (against_cases)
    return text + "their independence in the cases\n" + case_test_text(model, tests[0]);

  // The evidence counts only when it is asked for, which is worth saying if it changes the answer.
  // On a large model that is not worth a second search.
  constexpr VarId kLarge = 200'000;
  if (question.given_observed || model.variable_count() > kLarge) return text;
  SeparationQuestion with_evidence = question;
  with_evidence.given_observed = true;
  const bool separated =
      test_separation(model, with_evidence, program.evidence(), {}, program.context()).separated;
  if (separated == found.separated) return text;
  return text + fmt::format("  with the evidence as well ({}), the answer is {}\n",
                            vocabulary().given_observed, separated ? "yes" : "no");
}

std::string separator_report(const Program& program, const SeparationQuestion& question,
                             const std::vector<Target>& excluded, OutputFormat format) {
  const Model& model = program.model();
  const auto found =
      smallest_separator(model, question, excluded, program.evidence(), program.context());
  if (is_json(format)) return set_json(model, "separator", found ? &*found : nullptr);
  const std::string what =
      fmt::format("{} from {}{}{}", describe(model, question.left), describe(model, question.right),
                  describe_given(model, question),
                  excluded.empty() ? "" : ", without " + describe(model, excluded));
  if (!found) return line("none: no set separates " + what);
  return set_text(model, "a smallest set that separates " + what, *found);
}

std::string blanket_report(const Program& program, const std::vector<Target>& targets,
                           OutputFormat format) {
  const Model& model = program.model();
  const std::vector<VarId> blanket = markov_blanket(model, targets, program.context());
  if (is_json(format)) return set_json(model, "blanket", &blanket);
  return set_text(model, "the Markov blanket of " + describe(model, targets), blanket);
}

std::string independencies_report(const Program& program, std::size_t limit, OutputFormat format,
                                  const ClaimTest& against_cases) {
  const Model& model = program.model();
  const auto implied = implied_independencies(model, limit, program.context());
  std::vector<CaseTest> tests;
  if (against_cases) {
    std::vector<IndependenceClaim> claims;
    claims.reserve(implied.statements.size());
    for (const auto& [variable, others, given] : implied.statements) {
      claims.push_back({{{variable, 1}}, others, given});
    }
    tests = against_cases(claims);
  }
  if (is_json(format)) return implied_json(model, implied, tests);
  std::string text;
  for (std::size_t i = 0; const auto& [variable, others, given] : implied.statements) {
    text += line(fmt::format("{} ⊥ {}{}{}", model.name_of(variable),
                             describe(model, others, kMaxOthers), given.empty() ? "" : " | ",
                             describe(model, given)));
    if (against_cases) text += case_test_text(model, tests[i++]);
  }
  for (const std::size_t declaration : implied.cut_short) {
    text +=
        line(fmt::format("cut off: {} has more statements than these {}; {} shows more",
                         model.variables[declaration].name, limit, vocabulary().statement_limit));
  }
  if (implied.gave_up) text += "cut off: the graph is too large to search for all of them\n";
  if (!tests.empty()) text += case_tests_summary(tests);
  return text.empty() ? "the graph implies no independence\n" : text;
}

}  // namespace sepset
