#include <algorithm>

#include "tests/compiler/lowering/models.hpp"
#include "tests/support/catch.hpp"

using namespace sepset;
using namespace sepset::test;

namespace {

// Grounding makes plates of the sums, unless they are the arguments of a function.
std::string head(int n, bool as_plates = false) {
  return "const n = " + std::to_string(n) + R"(
    var x[n], t : 0..1
    var b : 0..2
    const w = [0.5, -2]
    fn whole(e) = e
    fn cuts() = sum(0.3 * sqrt(i + 1) * (x[i] != x[i + 1]) for i in 0..<n - 1)
    fn fields(h) = sum(h * sqrt(i + 2) * x[i] for i in 0..<n)
  )" +
         (as_plates ? "fn cut() = cuts(); fn field(h) = fields(h)\n"
                    : "fn cut() = whole(cuts()); fn field(h) = whole(fields(h))\n");
}

std::size_t largest_arity(const FactorGraph& graph) {
  std::size_t largest = 0;
  for (const FactorGroup& group : graph.groups) largest = std::max(largest, group.arity());
  return largest;
}

}  // namespace

TEST_CASE("a sum under a variable multiplier or condition is split, and keeps its energies") {
  for (const char* statement : {
           "energy b * cut()",
           "energy cut() * (t - b) + 1",
           "energy -(1 - cut()) / (1 + b) * exp(t)",
           "energy b * cut() + t * cut() - cut()",
           "factor exp(-b * cut())",
           "energy if t then cut() else 1",
           "energy if t then cut() else b * cut()",
           "energy if x[0] == t then field(1) else inf",
           "energy table(b) { 0: cut(); 1: 2 * cut(); 2: field(t) }",
           "energy if b < 2 then field(w[b]) else 0",
           "energy if b < 2 then (if w[b] > 0 then cut() else field(1)) else 3",
           "energy if b > 0 then log(b) * cut() else 0",
           "energy if b > 0 then cut() / b else 0",
           "energy (1 + b) * (cut() + (if x[1] == x[5] then inf else 0))",
           "energy cut() / b\nobserve b = 2",
           "var y : real\nobserve y = 1.5\nenergy y * b * cut()",
           "plate k in 0..1 { energy if t == k then w[k] * b * cut() else k }",
       }) {
    INFO(statement);
    // At this size, `wide_tables` gives one table.
    const std::string text = head(13) + statement;
    const Lowered split = lower_text(text);
    const Lowered whole = lower_text(text, {.wide_tables = true});
    REQUIRE(largest_arity(whole.graph) >= 13);
    CHECK(largest_arity(split.graph) < 13);
    CHECK(agree(energies(split.graph), energies(whole.graph)));
    CHECK(agree(energies(lower_text(head(13, true) + statement).graph), energies(whole.graph)));
    for (const bool as_plates : {false, true})
      CHECK(largest_arity(lower_text(head(200, as_plates) + statement).graph) < 13);
  }
}

TEST_CASE("a multiplier that may be infinite is not multiplied out") {
  for (const char* statement : {"energy (1 + cut()) / b", "energy [1, 2, inf][b] * (1 + cut())"}) {
    INFO(statement);
    const std::string text = head(13) + statement;
    CHECK(agree(energies(lower_text(text).graph),
                energies(lower_text(text, {.wide_tables = true}).graph)));
  }
}

TEST_CASE("a split sum keeps its errors") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"energy b * (cut() + (if t then inf else 0))", "0 * inf is not a number"},
      {"energy if t then field(w[b]) else 0", "index 2 is out of range"},
      {"energy if w[b] > 0 then cut() else 0", "index 2 is out of range"},
      {"energy sqrt(b - 1) * (if t then cut() else 0)", "the square root of -1"},
  };
  for (const auto& one : cases) {
    INFO(one.first);
    for (const bool as_plates : {false, true}) {
      const auto lower_it = [&] { lower_text(head(40, as_plates) + one.first); };
      CHECK(contains(message_of<InputError>(lower_it), one.second));
    }
  }
}

TEST_CASE("a small product stays one table") {
  CHECK(lower_text(head(4) + "energy b * cut()").graph.groups.size() == 1);
}
