#include "compiler/syntax/format.hpp"

#include <filesystem>
#include <random>
#include <sstream>

#include "compiler/data/files.hpp"
#include "compiler/diagnostics/diagnostic.hpp"
#include "tests/compiler/syntax/describe.hpp"
#include "tests/support/catch.hpp"

namespace sepset::test {
namespace {

std::string formatted(const std::string& text) {
  return format_source(std::make_shared<const Source>(Source{"m.sep", text}));
}

std::string without_layout(std::string text) {
  std::erase_if(text, [](char c) { return contains(" \t\r\n;", {&c, 1}); });
  return text;
}

void check_properties(const std::string& text) {
  INFO(text);
  const std::string once = formatted(text);
  REQUIRE(formatted(once) == once);
  REQUIRE(without_layout(once) == without_layout(text));
  REQUIRE(describe_program(once) == describe_program(text));
  REQUIRE_FALSE(contains(once, " \n"));
}

const std::string kStandard = R"(# A model.
type T = {-1, +1, "a  b"}
var x[2, 3], `y z` : 0..<n - 1
var größe          : T
var a_name_that_is_far_longer_than_the_others : bool

param a, b[K] : simplex(K) = {x: 1}
param param   : real
const rate[2] : positive = [1, 2]
param ~ Normal(0, 1)

const m = [[1, -2],
           [3, 10^-4]]
const tall = {
  a:  - -1,
  bb: f(
    1,
  ),
}
fn f(a, b) =
  if not (a or b) then t.data[0]
  else sum(-p.row * 2 for (p, q) in edges(G) if p != q)

wet ~ table(rain, n) {
  no,  -1: [1, 0]      # dry
  yes, 10: [0.5, 0.5]  # wet
  # between rows
  _,   _:  table(a) { true: b; false: c }
}
x[0] := a
a    ~ b

plate i in r,
  j in s {
  a -> x[i] -- b <-> c
  plate k in {a, b} { energy -a; require b }
  plate k in r {}
  # last
}

query q   = log_z(| a = _)
query map = map(x | a = 1)
  using icm(sweeps = 2)
)";

TEST_CASE("the standard layout is left alone") { CHECK(formatted(kStandard) == kStandard); }

TEST_CASE("spacing, empty lines and semicolons are made standard") {
  CHECK(formatted("\n\nvar a,b:bool ;a~[ 0.5,0.5 ] ;\n\n\n\tb:=not a#why  ") ==
        "var a, b : bool\na ~ [0.5, 0.5]\n\nb := not a  #why\n");
  CHECK(formatted("plate i in 0 ..< n\n{ energy x [ i ] ^ 2; energy - 1\n\n\n energy(1)}") ==
        "plate i in 0..<n {\n  energy x[i]^2\n  energy -1\n\n  energy (1)\n}\n");
  CHECK(formatted("plate i in r{;a~b;;c~d;}") == "plate i in r { a ~ b; c ~ d }\n");
  CHECK(formatted("plate i in r {\n\n a ~ b\n\n}") == "plate i in r {\n  a ~ b\n}\n");
  CHECK(formatted(" \n;\n").empty());
}

TEST_CASE("a Windows file stays one") {
  CHECK(formatted("\xEF\xBB\xBFvar  a # b\r\n\r\nvar c") ==
        "\xEF\xBB\xBFvar a  # b\r\n\r\nvar c\r\n");
  CHECK(formatted("var  a\rvar c") == "var a\rvar c\r");
}

TEST_CASE("a program with a syntax error is not formatted") {
  CHECK_THROWS_AS(formatted("a ~ f(1"), InputError);
  CHECK_THROWS_AS(formatted("require 1 < 2 < 3"), InputError);
}

TEST_CASE("formatting any layout is idempotent and keeps the words and the tree") {
  const std::vector<std::string> gaps = {"\n", "\n\n\n", " # note\n", "\n# note\n", ";", "", "\t "};
  std::vector<std::string> statements;
  std::istringstream standard(kStandard);
  for (std::string line; std::getline(standard, line);) {
    if (line.empty() || statements.empty()) statements.emplace_back();
    statements.back() += line + "\n";
  }
  std::mt19937 random(1);
  int changes = 0;
  for (int trial = 0; trial < 40; ++trial) {
    std::string text = statements[trial % statements.size()];
    for (int step = 0; step < 40; ++step) {
      // Any change that still parses will do.
      std::string changed = text;
      const std::size_t at = changed.find_first_of(" \n", random() % changed.size());
      if (at == std::string::npos) continue;
      changed.replace(at, 1, gaps[random() % gaps.size()]);
      if (message_of<InputError>([&] { describe_program(changed); }) != "nothing was thrown")
        continue;
      check_properties(text = changed);
      ++changes;
    }
  }
  CHECK(changes > 500);
}

TEST_CASE("the example models keep their meaning") {
  int count = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator("models")) {
    if (entry.path().extension() != ".sep") continue;
    check_properties(read_text(entry.path()));
    ++count;
  }
  CHECK(count > 5);
}

}  // namespace
}  // namespace sepset::test
