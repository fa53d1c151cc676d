// What only the library can do with a fit. The command's tests hold the rest.
#include <cmath>

#include "compiler/api/sepset.hpp"
#include "tests/support/catch.hpp"

namespace sepset::test {
namespace {

using Numbers = std::vector<double>;
using Texts = std::vector<std::string>;

FitOptions pairs(Texts a, Numbers b) {
  return {.cases = std::vector<MemoryColumn>{{"a", std::move(a)}, {"b", std::move(b)}}};
}

TEST_CASE("a sketch is fitted to columns in memory, and then answers") {
  Program program = Program::compile("var a, b\na -> b");
  CHECK(program.fitted() == nullptr);
  const Fit& fit = program.fit(pairs({"x", "x", "x", "y", "y"}, {0, 1, 1, 0, NAN}));
  REQUIRE(fit.parameters.size() == 2);
  CHECK(fit.parameters[1].name == "P(b | a)");
  CHECK(fit.values(fit.parameters[1])[1] == Approx(2.0 / 3));
  CHECK(fit.name_at(fit.parameters[1].block.first + 3) == "P(b | a)[y]");
  CHECK(fit.bic().value_or(0) ==
        Approx(3 * std::log(5) - 2 * fit.estimate.log_likelihood.value_or(0)));
  CHECK(program.ask("probability(b == 1)").value == Approx(0.4));

  Program copy = Program::compile(program.export_fitted("model.sep"));
  CHECK(copy.ask("probability(b == 1)").value == Approx(0.4));
  CHECK(copy.fitted() == nullptr);
}

TEST_CASE("a later fit starts from the sketch, and one that fails changes nothing") {
  Program program = Program::compile("var a, b\na -> b");
  program.fit(pairs({"x", "y"}, {0, 1}));
  program.observe({"a=y"});
  CHECK_THROWS_AS(program.fit(pairs({"", ""}, {0, 1})), InputError);
  CHECK(program.ask("probability(b == 1)").value == Approx(1));

  program.fit(pairs({"p", "q", "r", "r"}, {0, 0, 0, 2}));
  CHECK(program.ask("probability(b == 2)").value == Approx(0.25));
}

TEST_CASE("asking fits the parameters to the evidence, once") {
  Program program = Program::compile(
      "param p : probability\nvar heads : int\nvar next : bool\n"
      "heads ~ Binomial(10, p)\nnext ~ Bernoulli(p)");
  CHECK(program.ask("separated(heads, next)").separation.separated);
  CHECK_THROWS_AS(program.ask("probability(next)"), InputError);
  program.observe({"heads=3"});
  CHECK(program.ask("probability(next)").value == Approx(0.3));
  program.observe({"heads=9"});
  CHECK(program.ask("probability(next)").value == Approx(0.3));
  program.fit();
  CHECK(program.ask("probability(next)").value == Approx(0.9));
}

TEST_CASE("a sketch keeps the data that came from memory") {
  const LoadOptions options{.arrays = {{"d", {{4}, {1, 2, 3, 6}}}}};
  Program program = Program::compile(
      "data d = array(\"absent.csv\")\nvar y[len(d)] : real\nobserve y = d", "model.sep", options);
  const Fit& fit = program.fit();
  CHECK(fit.values(fit.parameters.at(0))[0] == Approx(3));
  CHECK(fit.values(fit.parameters.at(1))[0] == Approx(std::sqrt(3.5)));
  CHECK(program.take_warnings().empty());
  CHECK(program.export_fitted("out.sep").find("absent.csv") != std::string::npos);
  CHECK(program.take_warnings().size() == 1);
}

}  // namespace
}  // namespace sepset::test
