#include "compiler/data/columns.hpp"

#include <algorithm>
#include <cmath>

#include "tests/support/catch.hpp"
#include "tests/support/scratch.hpp"

namespace sepset::test {
namespace {

using Texts = std::vector<std::string>;

InferredColumn infer(Texts cells) {
  const std::vector<MemoryColumn> table = {{"x", std::move(cells)}};
  RecordReader reader(table, "t");
  return infer_columns(reader, {})[0];
}

std::string describe(const InferredColumn& column) {
  return column.fault ? column.fault->message : column.domain.describe();
}

// The same whichever way the rows run.
std::string domain_of(Texts cells) {
  std::string forwards = describe(infer(cells));
  std::ranges::reverse(cells);
  CHECK(describe(infer(cells)) == forwards);
  return forwards;
}

// prefix + first, prefix + (first + step), ... and then all of them again, `times` in all.
Texts series(const std::string& prefix, int count, double step, int times = 1) {
  Texts cells;
  for (int i = 0; i < count * times; ++i) {
    cells.push_back(prefix + format_number(100 + (i % count) * step));
  }
  return cells;
}

TEST_CASE("the states of a column are in their natural order") {
  CHECK(domain_of({"yes", "no", ""}) == "{no, yes}");
  CHECK(domain_of({"HIGH", "LOW", "NORMAL", "ZERO"}) == "{ZERO, LOW, NORMAL, HIGH}");
  CHECK(domain_of({"s10", "s9", "S1"}) == "{S1, s9, s10}");
  CHECK(infer({"12+", "<5", "5-12"}).domain.names() == Texts{"<5", "5-12", "12+"});
  CHECK(infer({"1", "3+", "-1", "-2"}).domain.names() == Texts{"-2", "-1", "1", "3+"});
  CHECK(domain_of({"TRUE", "false", "True"}) == "bool");
  CHECK(domain_of({"2", "0", "1.0", "1"}) == "0..2");
  CHECK(domain_of({"1", "-1"}) == "{-1, 1}");
  CHECK(infer({"007", "7"}).domain.size() == 2);
}

TEST_CASE("spellings of a state are merged, and marks are blanks") {
  const InferredColumn column = infer({"very low", "Very  Low", "very low", "high", "?", "NA"});
  CHECK(column.domain.names() == Texts{"very low", "high"});
  CHECK(column.value({"Very  Low"}) == 0);
  CHECK(column.value({"high"}) == 1);
  CHECK(std::isnan(column.value({"?"})));
  CHECK(column.warnings.size() == 2);
  CHECK(infer({"AA", "Aa", "aa"}).domain.size() == 3);
  CHECK(infer({"+", "-"}).domain.size() == 2);
  CHECK(domain_of({"1", "-", "2"}) == "1..2");
  CHECK(infer({"", "?"}).empty);
  Texts slip(200, "present");
  slip.insert(slip.end(), {"absent", "presnet"});
  REQUIRE(infer(slip).warnings.size() == 1);
  CHECK(contains(infer(slip).warnings[0].message, "'presnet' is a state of its own"));
}

TEST_CASE("measurements and identifiers are not states") {
  CHECK(domain_of({"1.5", "2", "1.5", "2"}) == "real");
  CHECK(domain_of({"170", "182", "165"}) == "real");
  CHECK(domain_of(series("", 3, 10, 2)) == "{100, 110, 120}");
  CHECK(domain_of(series("", 60, 1, 9)) == "real");
  CHECK(infer(series("s", 60, 1, 9)).domain.size() == 60);
  CHECK(domain_of(series("s", 300, 1, 9)) == "column 'x' has more than 255 different texts");
  for (const int count : {50, 5000}) {
    CHECK(infer(series("", count, 1)).identifies_rows);
    CHECK_FALSE(infer(series("", count, 3)).identifies_rows);
    CHECK(infer(series("id", count, 1)).identifies_rows);
    CHECK(infer(series("id", count, 1)).fault);
    Texts cells = series("", count, 0.5);
    cells.emplace_back("?");
    CHECK(domain_of(cells) == "real");
    cells.emplace_back("12kg");
    CHECK(domain_of(cells) == "column 'x' holds measurements, but here it has '12kg'");
    CHECK(infer(cells).fault.value_or(Diagnostic{}).location.line == cells.size());
  }
}

TEST_CASE("a weight makes a row count many times") {
  Scratch scratch;
  RecordReader counted(scratch.write("t.csv", "dose,n\n100,8\n250,9\n"));
  CHECK(describe(infer_columns(counted, {}, 1)[0]) == "{100, 250}");
  RecordReader negative(scratch.write("u.csv", "dose,n\n100,8\n250,-1\n"));
  CHECK_THROWS_AS(infer_columns(negative, {}, 1), InputError);
}

}  // namespace
}  // namespace sepset::test
