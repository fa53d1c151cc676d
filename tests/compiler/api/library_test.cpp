// Each call of docs/library.md beyond asking. The command's tests hold the texts in full.
#include <fmt/core.h>

#include <cmath>

#include "compiler/api/sepset.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch.hpp"

namespace sepset::test {
namespace {

using Numbers = std::vector<double>;
using Texts = std::vector<std::string>;

// The weight of `a` against that of `not a`.
double odds(const std::string& reader, const std::string& weight, const LoadOptions& options) {
  Program program = Program::compile("data d = " + reader + "(\"absent.csv\")\nvar a : bool\n" +
                                         "factor if a then " + weight + " else 1",
                                     "model.sep", options);
  const Answer answer = program.ask("marginals(a)");
  return answer.numbers[1] / answer.numbers[0];
}

LoadOptions array(std::vector<std::size_t> shape, Numbers values) {
  return {.arrays = {{"d", {std::move(shape), std::move(values)}}}};
}

LoadOptions table(std::vector<MemoryColumn> columns) {
  return {.tables = {{"d", std::move(columns)}}};
}

TEST_CASE("data comes from memory") {
  const Numbers six{1, 2, 3, 4, 5, 6};
  CHECK(odds("array", "d[1, 0]", array({2, 3}, six)) == Approx(4));
  CHECK(odds("image", "d[1, 0]", array({3, 2}, six)) == Approx(3));
  CHECK(odds("rgb", "d[0, 1, 1]", array({1, 2, 3}, six)) == Approx(5));
  CHECK(odds("alpha", "d[0, 1]", array({1, 2}, {1, 0.25})) == Approx(0.25));
  const LoadOptions rows = table({{"n", Numbers{0x1p60, 7}}, {"t", Texts{" 3", ""}}});
  CHECK(odds("records", "d.n[1] * d.t[0] * d.n[0] / 2^60", rows) == Approx(21));

  Program program = Program::compile(
      "data d = records(\"absent.csv\")\nvar x[3] : {no, yes}\n"
      "plate i in 0..2 { x[i] ~ [0.75, 0.25] }\nobserve x = d.x",
      "model.sep", table({{"x", Texts{"yes", "", "no"}}}));
  CHECK(program.ask("log_z()").value == Approx(std::log(0.25 * 0.75)));
  CHECK(program.model().data_files.empty());
}

TEST_CASE("wrong data in memory gets its place and cause") {
  LoadOptions twice = array({1}, {1});
  twice.data = {{"d", "other.csv"}};
  const std::vector<std::tuple<const char*, const char*, LoadOptions, const char*>> cases{
      {"array", "1", array({2, 2}, {1}),
       "model.sep:1:16: error: 'd' in memory: the shape [2, 2] takes 4 numbers, not 1"},
      {"array", "1", array({1UL << 32, 1UL << 32}, {}), "an array is limited to"},
      {"array", "d[0, 1]", array({1, 2}, {1, NAN}), "'d' in memory, element [0, 1]"},
      {"image", "1", array({1}, {1}), "'image' takes the shape [rows, columns], not [1]"},
      {"image", "1", array({0, 2}, {}), "no pixels"},
      {"rgb", "1", array({1, 1, 1}, {1}), "[rows, columns, 3], not [1, 1, 1]"},
      {"alpha", "1", array({1, 1}, {255}), "element [0, 0]: an opacity is from 0 to 1, not 255"},
      {"records", "1", array({1}, {1}), "'records' takes a table, not an array"},
      {"array", "1", table({{"t", Texts{"a"}}}), "takes numbers, but row 0 of column 't' is 'a'"},
      {"records", "1", table({}), "no columns"},
      {"records", "1", table({{"n", Numbers{1}}, {"t", Texts{}}}),
       "'t' has 0 rows, but column 'n' has 1"},
      {"records", "d.n[1]", table({{"n", Numbers{1, NAN}}}), "'d' in memory, row 1, column 'n'"},
      {"array", "1", {.arrays = {{"a", {}}}}, "the model has no data file 'a'"},
      {"array", "1", twice, "'d' is given in two forms"}};
  for (const auto& one : cases) {
    const std::string message =
        message_of<InputError>([&] { odds(std::get<0>(one), std::get<1>(one), std::get<2>(one)); });
    CAPTURE(message);
    CHECK(contains(message, std::get<3>(one)));
  }
  const auto parse_network = [] { Program::parse({"a.bif", ""}, table({})); };
  CHECK(contains(message_of<InputError>(parse_network), "only a .sep"));
}

// "LINE:COLUMN KIND NAME DESCRIPTION", with the first letter of the kind.
Texts symbols_of(const Analysis& analysis) {
  Texts lines;
  for (const auto& [name, kind, place, description, members, parents] : analysis.symbols) {
    lines.push_back(fmt::format("{}:{} {} {} {}", place.line, place.column,
                                "vcdtfq"[static_cast<int>(kind)], name, description));
  }
  return lines;
}

TEST_CASE("analyze lists every kind of symbol") {
  const Analysis analysis = analyze(
      "type T = {no, yes}\nconst K = 1 + 2\nvar é, x[K, 2] : T\nfn f(a, b) = a + b\n"
      "data d = records(\"absent.csv\")\nquery q = map(x)",
      "model.sep", table({{"n", Numbers{1, 2}}}));
  CHECK(symbols_of(analysis) == Texts{"1:6 t T {no, yes}", "2:7 c K 3", "3:5 v é {no, yes}",
                                      "3:8 v x {no, yes}, shape [3, 2]", "4:4 f f f(a, b)",
                                      "5:6 d d 2 rows of n", "6:7 q q map"});
  REQUIRE(!analysis.diagnostics.empty());  // nothing reads `d`
  CHECK(analysis.diagnostics[0].severity == Diagnostic::Severity::warning);
}

TEST_CASE("analyze gives the errors of compile, and the symbols that they spare") {
  const Texts spared{"1:5 v a bool", "3:5 v c 0..2"};
  for (const std::string fault : {"var b : (", "factor \"open", "const k = 1e999", "a ~ nothing",
                                  "assert not separated(a, c)"}) {
    CAPTURE(fault);
    const std::string text = "var a : bool\n" + fault + "\nvar c : 0..2\n";
    const Analysis analysis = analyze(text);
    REQUIRE(!analysis.diagnostics.empty());
    CHECK(render(analysis.diagnostics[0]) ==
          message_of<InputError>([&] { Program::compile(text); }));
    CHECK(symbols_of(analysis) == spared);
  }
  CHECK(symbols_of(analyze("var a[N] : bool")) == Texts{"1:5 v a "});
  const Analysis late =
      analyze("var a : bool; factor a", "model.sep", {}, {.deadline = Context::Clock::now()});
  CHECK(contains(late.diagnostics.at(0).message, "time limit"));

  const std::string whole = slurp("models/sprinkler.sep");  // as it is being typed
  for (std::size_t size = 0; size < whole.size(); ++size) {
    CHECK(analyze(whole.substr(0, size)).symbols.size() >= (size > whole.find('}') ? 4 : 0));
  }
}

TEST_CASE("analyze places an imported symbol in its own file") {
  Scratch scratch;
  const std::filesystem::path base = scratch.write("base.sep", "\n\nconst K = 2\nquery q = map()");
  const std::filesystem::path name = scratch.path() / "m.sep";
  const Analysis analysis = analyze("import \"base.sep\"\nvar x[K] : bool", name);
  REQUIRE(symbols_of(analysis) == Texts{"3:7 c K 2", "2:5 v x bool, shape [2]"});
  CHECK(analysis.symbols[0].location.file == base.string());
  const Analysis broken = analyze("import \"absent.sep\"\nvar a : bool", name);
  CHECK(contains(broken.diagnostics.at(0).message, "absent.sep"));
  CHECK(broken.symbols.size() == 1);
}

TEST_CASE("the writers give what the command prints") {
  Program program = Program::load("models/sprinkler.sep");
  std::vector<Query> queries = program.queries();
  std::string out;
  const Sink sink = [&](std::string_view piece) { out += piece; };
  const auto written = [&](OutputFormat format) {
    write_answers(sink, program.model(), program.ask(queries), {format});
    return std::exchange(out, {});
  };
  CHECK(contains(written(OutputFormat::text), "causes"));
  CHECK(contains(written(OutputFormat::json), R"("yes": 0.70792)"));
  CHECK(contains(written(OutputFormat::csv), "rain,yes,0.70792"));
  CHECK_THROWS_AS(written(OutputFormat::uai), InputError);

  Scratch scratch;
  RecordReader reader =
      open_cases(scratch.write("c.csv", "cloudy\nyes\nperhaps\n"), program.model());
  Warnings warnings;
  const CaseColumns columns("c.csv", reader.header(), program.model(), queries, warnings);
  const CaseTally tally = write_cases(sink, program, queries, reader, columns, OutputFormat::csv);
  CHECK(std::tuple(tally.rows, tally.failed, tally.wrong) == std::tuple(2, 1, 1));
  CHECK(contains(std::exchange(out, {}), "c.csv:3"));

  queries = {program.parse_query("marginals()")};
  fit_to_uai(program.model(), queries[0]);
  CHECK(written(OutputFormat::uai).starts_with("MAR\n4 2 0."));

  Program image = Program::compile("var x[2, 2] : bool; factor 1 + x[0, 0]");
  CHECK(write_array_files(scratch.path(), image.model(), image.ask("map(x)")) ==
        std::vector{scratch.path() / "map.x.npy", scratch.path() / "map.x.png"});
}

TEST_CASE("reports, pictures, conversion and formatting need no command") {
  const Program program = Program::load("models/sprinkler.sep");
  const std::vector<Query> queries = program.queries();
  constexpr OutputFormat kText = OutputFormat::text;
  CHECK(contains(model_report(program, queries, OutputFormat::json), R"("variables": 4)"));
  CHECK(plan_query(program, queries[0]).cost.fits);
  CHECK_THROWS_AS(model_report(program, queries, OutputFormat::csv), InputError);
  const auto comparisons =
      compare_engines(program, queries, std::vector{program.parse_engine("bp")});
  CHECK(contains(comparison_report(comparisons, {"bp"}, kText), "against the exact answer"));

  const SeparationQuestion given = program.parse_question("rain", "sprinkler", {"cloudy"});
  CHECK(separation_report(program, given, kText).starts_with("yes"));
  CHECK(contains(separator_report(program, program.parse_question("cloudy", "wet"), {}, kText),
                 "rain, sprinkler"));
  CHECK(
      contains(blanket_report(program, program.parse_targets({"wet"}), kText), "rain, sprinkler"));
  CHECK(contains(independencies_report(program, 8, kText), "wet ⊥ cloudy | rain, sprinkler"));

  Picture picture = draw(program.model(), View::moral, program.evidence(), {});
  show_posteriors(picture, program);
  CHECK(contains(to_json(picture), R"("view": "moral")"));
  CHECK(contains(to_json(picture), R"("wet": {"no": 0.352)"));

  Warnings warnings;
  CHECK(contains(export_model(program.model(), "a.bif", {}, warnings), "variable wet"));
  CHECK(warnings.at(0).hint == "ask the new file with Program::ask");
  CHECK(format_source(std::make_shared<const Source>(Source{"a.sep", "var  a:bool"})) ==
        "var a : bool\n");
}

TEST_CASE("conditions and interventions lie in layers, and outlive their text") {
  Program program = Program::load("models/sprinkler.sep");
  const auto cloudy = [&] { return program.ask("probability(cloudy == yes)").value; };
  program.observe({"rain=yes"});
  CHECK(cloudy() == Approx(0.8));
  program.intervene({"rain=yes"});
  CHECK(cloudy() == Approx(0.5));
  program.observe({"rain == no or sprinkler == yes"});
  CHECK(cloudy() == Approx(0.1 / 0.6));
  program.observe({"rain=_"});
  CHECK(cloudy() == Approx(0.28 / (0.28 + 0.9)));
  CHECK_THROWS_AS(program.intervene({"rain=yes", "rain=no"}), InputError);
  program.observe({"rain=_", "sprinkler=_"});
  CHECK(program.evidence() == Evidence());
}

TEST_CASE("a shell supplies its own words") {
  Program program = Program::load("models/sprinkler.sep");
  const auto message = [&] { return message_of<InputError>([&] { program.observe({"rain"}); }); };
  CHECK(message().starts_with("Program::observe: error"));
  vocabulary().observe = "evidence=";
  CHECK(message().starts_with("evidence=: error"));
  vocabulary() = {};
}

}  // namespace
}  // namespace sepset::test
