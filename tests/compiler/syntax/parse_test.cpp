#include "compiler/syntax/parse.hpp"

#include <cstdlib>
#include <random>

#include "compiler/data/files.hpp"
#include "compiler/diagnostics/diagnostic.hpp"
#include "compiler/diagnostics/unicode.hpp"
#include "compiler/syntax/quote.hpp"
#include "tests/compiler/syntax/describe.hpp"
#include "tests/support/catch.hpp"

namespace sepset::test {
namespace {

std::string expression(const std::string& text) { return describe(parse_expression({"e", text})); }

std::string errors_in(const std::string& text) {
  return message_of<InputError>([&] { describe_program(text); });
}

std::string repeat(const std::string& piece, int count) {
  std::string text;
  while (count-- > 0) text += piece;
  return text;
}

TEST_CASE("operators group by precedence") {
  CHECK(expression("a or b xor c and not d == e") == "(or xor a b (and c (not (== d e))))");
  CHECK(expression("1..<n - 1 == r") == "(== (..< 1 (- n 1)) r)");
  CHECK(expression("a - b + c * d / e % f") == "(- + a b (* / % c d e f))");
  CHECK(expression("-a^2") == "(neg (^ a 2))");
  CHECK(expression("2^3^2") == "(^ 2 (^ 3 2))");
  CHECK(expression("10^-3 * x") == "(* (^ 10 (neg 3)) x)");
  CHECK(expression("(a + b) * -c") == "(* (+ a b) (neg c))");
  CHECK(expression("a--b * --c") == "(- a (* (neg b) (neg (neg c))))");
  CHECK(expression("x<-1") == "(< x (neg 1))");
  CHECK(expression("-h..h") == "(.. (neg h) h)");
  CHECK(expression("if a then b else if c then d else e + 1") == "(if a b (if c d (+ e 1)))");
  CHECK(expression("t.data[i, j][0].if") == "(field (index (index (field t `data`) i j) 0) `if`)");
}

TEST_CASE("param is a keyword only where it starts a declaration") {
  const std::string declared =
      describe_program("param a, b[K] : simplex(K) = s; param param : real");
  CHECK(contains(declared, "(param "));
  CHECK(contains(describe_program("const a[2] : positive = v"), " positive v)"));
  const std::string text =
      "var param\nparam ~ param\nparam -> a\nplate param in r { param[0] := 1 }\n"
      "const c = param\nb ~ table(a) { param: 1 }";
  std::string quoted = text;
  for (std::size_t at = 0; (at = quoted.find("param", at)) != std::string::npos; at += 7) {
    quoted.replace(at, 5, "`param`");
  }
  CHECK(describe_program(text) == describe_program(quoted));
}

TEST_CASE("collections and calls") {
  CHECK(expression("{-1, +1,}") == "(set (neg 1) 1)");
  CHECK(expression("{a: 1,\n \"b c\"\n: 2\n}") == "(map a \"b c\" 1 2)");
  CHECK(expression("{}") == "(set)");
  CHECK(expression("{1e-3, 5 - 1, -2}") == "(set 0.001 (- 5 1) (neg 2))");
  CHECK(expression("[]") == "(list)");
  CHECK(expression("grid(3, wrap = true,)") == "(call grid 3 (= wrap true))");
  CHECK(expression("[0 for _ in xs]") == "(each 0 (for (in `_` xs)))");
  CHECK(expression("sum(p for (p, q) in e, k in 0..2 if k > 0)") ==
        "(call sum (each p (for (in p q e) (in k (.. 0 2)) (> k 0))))");
  CHECK(expression("table(a, b) { -1, _: x; \"s\", true: y }") ==
        "(table a b (row (neg 1) _ x) (row \"s\" true y))");
}

TEST_CASE("only a list of plain numbers is packed") {
  CHECK(expression("[1, -2.5e-1,\n 3E2, ][0]") == "(index (numbers 1 -0.25 300) 0)");
  CHECK(expression("[[1], [2]]") == "(list (numbers 1) (numbers 2))");
  CHECK(expression("[1, 2 - 3]") == "(list 1 (- 2 3))");
  CHECK(expression("[1..3]") == "(list (.. 1 3))");
  CHECK(expression("[1, inf]") == "(list 1 inf)");
  CHECK(expression("[1, # one\n 2]") == "(list 1 2)");
  CHECK(expression("(x\n[1])") == "(index x 1)");
  for (const char* wrong : {"[1.]", "[.5]", "[1.e3]", "[1e]", "[1 2]", "[1,,]", "[1e999]", "[1,"}) {
    CHECK_THROWS_AS(expression(wrong), InputError);
  }
}

TEST_CASE("every kind of statement") {
  CHECK(describe_program(R"(
    type T = {a, b}; var x[2, 3], y[2][3], z : T; var u
    const c = 1; data d = array("d.csv"); fn f(a, b) = a
    plate i in {a, b} if i != a { x[i] ~ D(); z := 1 }
    factor 1; energy 2; require 3; observe x[0] = a
    u -> x[0] -- z <-> u
    query q = sample(x, count = 2 | z = a, u = _) using gibbs(chains = 2)
    assert not separated(x, [y, z] | u))") ==
        R"((type T (set a b))
(var (x 2 3) (y 2 3) (z) T)
(var (u))
(const c 1)
(data d (call array "d.csv"))
(fn f a b a)
(plate (for (in i (set a b)) (!= i a)) (~ (index x i) (call D)) (:= z 1))
(factor 1)
(energy 2)
(require 3)
(observe (index x 0) a)
(-> -- <-> u (index x 0) z u)
(query q (sample x (= count 2) (| z a) (| u _)) (using gibbs (= chains 2)))
(deny (separated x (list y z) (| u))))");
}

TEST_CASE("line ends count only where a statement or row can end") {
  const auto same = [](const std::string& a, const std::string& b) {
    CHECK(describe_program(a) == describe_program(b));
  };
  same("energy a +\n\n # why\n b", "energy a + b");
  same("energy (a\n+ b)", "energy a + b");
  same("x ~\n if a\n then b\n # else\n else\n c", "x ~ if a then b else c");
  same("query q = map()\n using icm", "query q = map() using icm");
  same("var a,\n b :\n {c,\n d\n}", "var a, b : {c, d}");
  same("plate i in r\n{\n\n a ~ b;;\n}\n;", "plate i in r { a ~ b }");
  same("energy f(table(a) {\n 1: 2\n -1: 3\n})", "energy f(table(a) { 1: 2; -1: 3 })");
  same("energy t.data\nenergy 1", "energy t.data; energy 1");
  same("\xEF\xBB\xBFvar a # b\r\nvar c\rvar d\r\n", "var a; var c; var d");
  same("# nothing", "");
}

TEST_CASE("spans are byte offsets and cover parentheses") {
  const Source source{"e", "größe + (a + b)[0] * (c)"};
  const ast::Expr sum = parse_expression(source);
  const auto& terms = std::get<ast::Chain>(sum.node).operands;
  CHECK(terms[0].span.text() == "größe");
  CHECK(terms[1].span.text() == "(a + b)[0] * (c)");
  CHECK(std::get<ast::Chain>(terms[1].node).operands[0].span.text() == "(a + b)[0]");
}

TEST_CASE("pieces from the command line") {
  CHECK(describe(parse_query({"q", "log_z(| a = 1)"})) == "(query log_z (log_z (| a 1)))");
  CHECK(describe(parse_query({"q", "z = map() using icm"})) == "(query z (map) (using icm))");
  CHECK(parse_engine({"e", "bp(damping = 0.5)"}).options.at(0).name.text == "damping");
  for (const char* wrong : {"", "map", "map(); map()", "query q = map()", "map(a"}) {
    CHECK_THROWS_AS(parse_query({"q", wrong}), InputError);
  }
}

TEST_CASE("any name or string reads back from its quoted form") {
  CHECK(quote_name("雨_2") == "雨_2");
  CHECK(quote_name("blood pressure") == "`blood pressure`");
  std::vector<std::string> texts = {"", "_", "if", "false", "1a", "e1", "a\\u{41}"};
  const std::u32string alphabet = U"a_0 `\"\\\n\r\t#{é\u0301\u00A0\u202E≤雨😀\u0001";
  std::mt19937 random(1);
  for (int i = 0; i < 300; ++i) {
    std::string& text = texts.emplace_back(i % 50 == 0 ? 1 : 0, '\0');
    for (int n = i % 5; n >= 0; --n) text += unicode::encode(alphabet[random() % alphabet.size()]);
  }
  for (const std::string& text : texts) {
    CHECK(std::get<ast::Identifier>(parse_expression({"e", quote_name(text)}).node).name == text);
    CHECK(std::get<ast::String>(parse_expression({"e", quote_string(text)}).node).value == text);
  }
}

TEST_CASE("quoting and the editors' grammar know every keyword of the grammar") {
  const std::string grammar = read_text("grammar/Sepset.g4");
  const std::string highlighting = read_text("editors/syntaxes/sepset.tmLanguage.json");
  int keywords = 0;
  const std::string rule = " : '";
  for (auto at = grammar.find("// Tokens"); (at = grammar.find(rule, at)) != std::string::npos;) {
    at += rule.size();
    const std::string word = grammar.substr(at, grammar.find('\'', at) - at);
    if (word[0] < 'a' || word[0] > 'z') continue;
    ++keywords;
    CHECK(quote_name(word) == "`" + word + "`");
    CHECK((contains(highlighting, "|" + word) || contains(highlighting, "(?:" + word + "|")));
  }
  CHECK(keywords == 25);
}

TEST_CASE("every way to nest is limited, and a long flat run is not") {
  const auto programs = [](int n) {
    return std::vector{"energy " + repeat("(", n) + "a" + repeat(")", n),
                       "energy " + repeat("[", n) + "a" + repeat("]", n),
                       "energy " + repeat("f(", n) + "a" + repeat(")", n),
                       "energy " + repeat("- ", n) + "a",
                       "energy " + repeat("not ", n) + "a",
                       "energy " + repeat("a^", n) + "a",
                       "energy " + repeat("if a then b else ", n) + "a",
                       "energy " + repeat("table(a) { _: ", n) + "a" + repeat("}", n),
                       "energy a" + repeat("[0]", n),
                       "a" + repeat(".b", n) + " ~ c",
                       "plate i in r" + repeat(", i in r", n) + " {}",
                       repeat("plate i in r {", n) + repeat("}", n)};
  };
  for (const std::string& text : programs(190)) CHECK_NOTHROW(describe_program(text));
  for (const std::string& text : programs(20'000)) {
    CHECK(contains(errors_in(text), "nesting is limited to 200 levels"));
  }
  const Source sum{"e", repeat("a + ", 20'000) + "a"};
  CHECK(std::get<ast::Chain>(parse_expression(sum).node).operands.size() == 20'001);
}

TEST_CASE("token soup is parsed or refused, with a place for every error") {
  const std::vector<std::string> pieces = {
      "var", "plate", "i in r", "energy", "table(a)", "if", "then", "else", "a",  "1", "[1]",
      "(",   ")",     "[",      "]",      "{",        "}",  ",",    ":",    ";",  "~", "=",
      "-",   "not",   "\n",     "\n",     "\"",       "|",  ".",    "for",  "--", "_", "query"};
  std::mt19937 random(2);
  for (int trial = 0; trial < 1500; ++trial) {
    std::string text;
    for (int n = trial % 20; n >= 0; --n) text += pieces[random() % pieces.size()] + " ";
    try {
      describe_program(text);
    } catch (const InputError& error) {
      INFO(text);
      for (const Diagnostic& each : error.errors()) REQUIRE(each.location.line > 0);
    }
  }
}

TEST_CASE("a file of nothing but errors gets only the first of them") {
  for (const char* line : {"energy 1 1\n", "energy 1 < 2 < 3\n"}) {
    const std::string errors = errors_in(repeat(line, 1000));
    CHECK(contains(errors, "m.sep:20:"));
    CHECK_FALSE(contains(errors, "m.sep:50:"));
  }
}

// errors.txt is a run of "=== title", a program, "---" and its errors.
// To accept new messages, run with SEPSET_UPDATE=1 and read the difference.
TEST_CASE("syntax errors match their transcripts") {
  const char* path = "tests/compiler/syntax/errors.txt";
  const std::string expected = read_text(path);
  REQUIRE(expected.starts_with("=== "));
  const bool update = std::getenv("SEPSET_UPDATE") != nullptr;
  std::string actual;
  for (std::size_t begin = 0; begin < expected.size();) {
    const std::size_t program = expected.find('\n', begin) + 1;
    const std::size_t rule = expected.find("\n---\n", begin) + 1;
    const std::size_t end = std::min(expected.find("\n=== ", rule), expected.size() - 1) + 1;
    const std::string transcript = expected.substr(begin, rule - begin) + "---\n" +
                                   errors_in(expected.substr(program, rule - program)) + "\n";
    CHECK(contains(transcript, ": error: "));
    if (!update) CHECK(transcript == expected.substr(begin, end - begin));
    actual += transcript;
    begin = end;
  }
  if (update) write_atomically(path, actual);
}

}  // namespace
}  // namespace sepset::test
