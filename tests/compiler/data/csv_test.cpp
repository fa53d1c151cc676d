#include <fmt/core.h>

#include <random>

#include "compiler/data/arrays.hpp"
#include "compiler/data/records.hpp"
#include "compiler/diagnostics/diagnostic.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch.hpp"

namespace sepset::test {
namespace {

using EmptyRows = RecordReader::EmptyRows;

// "a|b / 1|x": the header and the rows, with numbers in one notation and ? where one is missing.
std::string records(const std::string& text, EmptyRows empty_rows = EmptyRows::drop,
                    std::optional<bool> header = {}) try {
  Scratch scratch;
  const std::filesystem::path path = scratch.write("t.csv", text);
  RecordReader reader = header ? RecordReader(path, *header) : RecordReader(path, empty_rows);
  std::string shown;
  for (const std::string& name : reader.header()) shown += name + "|";
  for (Record row; reader.next(row);) {
    if (!row.fault.empty()) return fmt::format("line {} {}", row.line, row.fault);
    shown.replace(shown.size() - 1, 1, " / ");
    for (const Cell& cell : row.cells) {
      shown += cell.number      ? fmt::format("{}|", *cell.number)
               : cell.missing() ? "?|"
                                : cell.text + "|";
    }
  }
  shown.pop_back();
  return shown;
} catch (const InputError& error) {
  return error.what();
}

// "2x2: 1 2 3 nan"
std::string matrix(const std::string& text, std::optional<bool> header = {}) try {
  Scratch scratch;
  const std::filesystem::path path = scratch.write("m.csv", text);
  const DataArray array = header ? read_table(path, *header) : read_array(path);
  std::string shown;
  for (const std::size_t length : array.shape) shown += fmt::format("{}x", length);
  shown.back() = ':';
  for (const double value : array.values) shown += fmt::format(" {}", value);
  return shown;
} catch (const InputError& error) {
  return error.what();
}

// Lines that end in a lone CR take the general grammar, and most others a shorter way.
TEST_CASE("a row is split alike whatever its line end") {
  const std::array cells{"a",        " b c ",     "",     " ",       "7",    "1.5",
                         "\"q\"",    " \" 2 \" ", "\"\"", "\"x,y\"", "5\"",  "\"a\"\"b\"",
                         "\"a\"b\"", "\tt",       "é",    "inf",     "\",\""};
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::string text = "sep=,\nu,v,w\n";
    for (int i = 1; i <= 6; ++i) {
      text += std::string(cells[random() % cells.size()]) + (i % 3 == 0 ? "\n" : ",");
    }
    std::string returns = text;
    std::ranges::replace(returns, '\n', '\r');
    CHECK(records(text, EmptyRows::drop, true) == records(returns, EmptyRows::drop, true));
  }
}

TEST_CASE("records are the same however they were saved") {
  for (const char* text : {
           "a,b\n1.5,x y\n-2,\n",
           "\xEF\xBB\xBF\"a\",\"b\"\r\n\"1.5\",\"x y\"\r\n\"-2\",\"\"",
           "a,b\r1.5,x y\r-2,NA\r",
           "a,b\r\r\n1.5,x y\r\r\n-2,nan\r\r\n",
           "a;b\n1,5;x y\n-2;\n",
           "a;b\n1.5;x y\n-2;\n",
           "a\tb\n1,5\tx y\n\u22122\t\n",
           "a,b\n\"1,5\",x y\n-2,\n",
           "sep=|\na|b\n+15e-1|x y\n-2|\n",
           " a , b \n 1.5 , \"x y\" \n-2\xC2\xA0,  \n",
           "\n,\na,b\n\n1.5,x y\n,\n-2,\n,\n\n",
           "a,b,,\n1.5,x y,,\n-2,,,\n",
           "a,b\n1.5,x y,\n-2,,\n",
           "EdgeRanges\nof 2024\nby us\n\na,b\n1.5,x y\n-2,\n",
           "EdgeRanges,\n,\na,b\n1.5,x y\n-2,\n",
           "EdgeRanges, March\n\na,b\n1.5,x y\n-2,\n",
           "EdgeRanges, March\na;b\n1,5;x y\n-2;\n",
       }) {
    INFO(text);
    CHECK(records(text) == "a|b / 1.5|x y / -2|?");
  }
}

TEST_CASE("text keeps its separators, quotes and line ends") {
  CHECK(records("a,b\n\"x,\"\"y\"\"\nz\",5\" nail\n") == "a|b / x,\"y\"\nz|5\" nail");
  CHECK(records("id,note\n1,a;b\n2,c;d\n") == "id|note / 1|a;b / 2|c;d");
  CHECK(records("name\nSmith; J\nJones\nNan\n") == "name / Smith; J / Jones / Nan");
  CHECK(records(",a\n0,x\n1,y\n") == "|a / 0|x / 1|y");
  CHECK(records("a,b\n") == "a|b");
  CHECK(records("Place,,Wind\nrow,col,gust\n1,2,3\n") == "row|col|gust / 1|2|3");
  CHECK(records("a,b\n\n1,n/a\n2,3\n") == "a|b / 1|n/a / 2|3");
  CHECK(records("a,b\ncafe\u0301,red\u00A0fox\n") == "a|b / caf\u00E9|red fox");
}

TEST_CASE("a mark before three digits is read only where the file settles it") {
  CHECK(records("a,b\n1.234,2\n") == "a|b / 1.234|2");
  CHECK(records("a;b\n1,234;2\n") == "a|b / 1.234|2");
  CHECK(records("a;b\n1.234;0.5\n") == "a|b / 1.234|0.5");
  CHECK(records("a;b\n1.234;0,5\n") == "a|b / 1234|0.5");
  CHECK(records("a,b\n\"1,234\",0.5\n") == "a|b / 1234|0.5");
  CHECK(records("a;b\n1.234.567,5;1'234,5\n") == "a|b / 1234567.5|1234.5");
  CHECK(records("a,b\n2.5,1.234.567\n") == "a|b / 2.5|1.234.567");
  CHECK(records("a,b\n1.2.3,100 200\n") == "a|b / 1.2.3|100 200");
  CHECK(records("a;b\n1.234;2\n") ==
        "line 2 has '1.234' in column 1, which could be a fraction or a whole number: "
        "write 1.2340 or 1234");
  for (const char* text : {"a,b\n\"1,234\",2\n", "a;b\n1,234;0.5\n", "a\tb\n1.234\t0,5\n"}) {
    CHECK(contains(records(text), "could be a fraction or a whole number"));
  }
}

TEST_CASE("empty rows are values only in one column, or as cases") {
  CHECK(records("a\n\n1\n\n\n2\n\n") == "a / ? / 1 / ? / ? / 2");
  CHECK(records("a\n\"\"\n1\n\"\"\n") == "a / ? / 1 / ?");
  CHECK(records("Wind by hour\ngust\n1\n2\n") == "gust / 1 / 2");
  CHECK(records("a,b\n,\nx,\n\n,\n,y\n,\n", EmptyRows::keep_between_rows) ==
        "a|b / ?|? / x|? / ?|? / ?|y");
}

TEST_CASE("a wrong record is named, and never taken for a title") {
  CHECK(records("a,b\n\"x\ny\",2\n3\n") == "line 4 has 1 cell, but the header has 2");
  CHECK(records("a,b\n1,2,3\n4,5,6\n") == "line 2 has 3 cells, but the header has 2");
  CHECK(records("a,b\nno,no,x\nno,yes,y\n") == "line 2 has 3 cells, but the header has 2");
  CHECK(records("Photo,,Rater\nphoto,size,rater\np1,big,A\n") == "photo|size|rater / p1|big|A");
  CHECK(contains(records("a,n\nx,1\ny,2\nTotal,3\n"), "line 4 seems to hold the totals"));
  CHECK(records("a,n\nx,2023\ntotal,2024\n") == "a|n / x|2023 / total|2024");
  CHECK(records("from,to,\nOslo,Bergen,ferry\n") == "from|to| / Oslo|Bergen|ferry");
  CHECK(records("a,b\n1,2\na,b\n") == "line 3 repeats the header");
  CHECK(contains(records("a\n1,5\n2,5\n"), "make the first line 'sep=;'"));
  CHECK(records("sep=;\na\n1,5\n") == "a / 1.5");
  CHECK(contains(records("a,b\n1,\"2\n3,4\n"), "t.csv:2: error: a quote in this row is never"));
  CHECK(contains(records("a,b\n1,caf\xE9\n"), "t.csv:2:6: error: the file is not UTF-8"));
  CHECK(contains(records("PK\x03\x04..."), "workbook"));
  CHECK(contains(records("\n,\n"), "the file is empty"));
}

TEST_CASE("columns match whatever their case, unless that is all that tells them apart") {
  const std::vector<std::string> header = {"Größe", "ÉTÉ", "xy", "XY", "z", "z"};
  CHECK(find_column(header, "größe") == 0U);
  CHECK(find_column(header, "été") == 1U);
  CHECK(find_column(header, "XY") == 3U);
  CHECK_FALSE(find_column(header, "Xy"));
  CHECK_FALSE(find_column(header, "w"));
  CHECK_THROWS_AS(find_column(header, "z"), InputError);
}

TEST_CASE("rows survive the seams of the read buffer") {
  std::mt19937 random(1);
  std::vector<std::string> notes;
  std::string text = "n,note\r\n";
  for (std::size_t n = 0; n < 30'000; ++n) {
    std::string note = "<";
    for (int i = n == 5000 ? 300'000 : random() % 6; i > 0; --i) note += "a,\"\n;"[random() % 5];
    notes.push_back(note += ">");
    text += fmt::format("{},\"", n);
    for (const char c : note) text.append(c == '"' ? 2 : 1, c);
    text += "\"\r\n";
  }
  Scratch scratch;
  RecordReader reader(scratch.write("t.csv", text));
  std::vector<std::string> read;
  for (Record row; reader.next(row) && row.cells[0].number == read.size();) {
    read.push_back(row.cells[1].text);
  }
  CHECK((read == notes));
}

TEST_CASE("a matrix is the same however it was saved") {
  for (const char* text : {
           "1.5,2\n,4\n",
           "1,5;2\nNA;4",
           "\n1.5\t2\r\n\r\nNaN\t4\r\n\r\n",
           "sep=;\n1,5;2\n;4\n",
           "Patch 3\n\nx,y\n1.5,2\n,4\n",
           "Patch,\n,\nx1,x2\n1.5,2\n,4\n",
           "# 0,1\n1.5,2\n,4\n",
           "# x y\n1.5e+00 2.0e+00\nnan  4.0e+00\n",
           ",x,y\nfirst,1.5,2\nsecond,,4\n",
           "x,y,\n1.5,2,\n,4,\n",
       }) {
    INFO(text);
    CHECK(matrix(text) == "2x2: 1.5 2 nan 4");
  }
  CHECK(matrix("# a b\n1 2\n3 400\n") == "2x2: 1 2 3 400");
  CHECK(matrix("y\n1\n\n3\n\n") == "3: 1 nan 3");
  CHECK(matrix("y\n\"\"\n1\n") == "2: nan 1");
  CHECK(matrix("1,2\n,\n3,4\nNA,\n") == "4x2: 1 2 nan nan 3 4 nan nan");
  CHECK(matrix("TRUE,false,-inf") == "1x3: 1 0 -inf");
  CHECK(matrix(",,\n1,,\n,,\n") == "3x3: nan nan nan 1 nan nan nan nan nan");
}

TEST_CASE("a matrix that could be misread is refused") {
  CHECK(contains(matrix("1,2\n3,4,5\n"), "m.csv:2: error: this row has 3 cells, but the first"));
  CHECK(contains(matrix("1,2\n3,x\n"), "'x' in column 2 is not a number"));
  for (const char* first :
       {"1.5x", "n/a", "?", "#DIV/0!", "#NV", "#n/a", "Err:502", "1e999", "０．５"}) {
    CHECK(contains(matrix(std::string(first) + "\n2\n"), "in column 1 is not a number"));
  }
  CHECK(contains(matrix("1 234\n3 400\n"), "separate numbers with commas"));
  CHECK(contains(matrix("0,05\n1,7\n"), "two columns, or one with decimal commas"));
  CHECK(contains(matrix("temp\nERR\n2\n"), "could be a second heading, or the first value"));
  CHECK(contains(matrix("5 kg\n1\n"), "could be a title, or the first value"));
  CHECK(contains(matrix("height\n1,5\n2,25\n"), "two columns, or one with decimal commas"));
  CHECK(contains(matrix("1,2,\n3,4,\n"), "every row ends in a separator"));
  CHECK(contains(matrix("Title,\n,\n1,2\n"), "gap below the title"));
  CHECK(contains(matrix(",0,1\n0,5,6\n1,7,8\n"), "header = true"));
  CHECK(contains(matrix("1.234;2\n3;4\n"), "could be a fraction"));
  CHECK(contains(matrix("Wind report\n\"\"\n1\n"), "gap below the title"));
  CHECK(contains(matrix("about 0.5\n1\n"), "could be a title, or the first value"));
  CHECK(contains(matrix("1,2\n,\n,\n"), "m.csv:2: error: the empty cells from here on"));
  CHECK(contains(matrix("a,b\n"), "no numbers"));
}

TEST_CASE("a first row that counts the columns needs 'header'") {
  for (const char* text :
       {"0,1\n5,6\n", "Title\n0,1\n5,6\n", "# note\n0;1\n5;6\n", ",0,1\nx,5,6\n"}) {
    INFO(text);
    CHECK(matrix(text, true) == "1x2: 5 6");
  }
  for (const char* text : {"0,1\n5,6\n", "Title\n0,1\n5,6\n", "0\n1.5\n", ",0\n7,1.5\n"}) {
    CHECK(contains(matrix(text), "a header that counts the columns"));
  }
  CHECK(matrix("0,1\n5,6\n", false) == "2x2: 0 1 5 6");
  CHECK(matrix("0\n1.5\n", true) == "1: 1.5");
  CHECK(matrix("\"\"\n5\n6\n", true) == "2: 5 6");
  CHECK(matrix("\"\"\n0\n\"\"\n6\n", true) == "3: 0 nan 6");
  CHECK(records("\"\"\n5\n6\n", EmptyRows::drop, true).ends_with(" / 5 / 6"));
  CHECK(matrix(",\nx,y\n5,6\n", true) == "1x2: 5 6");
  for (const char* text : {",\n5,6\n7,8\n", "\n5\n6\n"}) {
    CHECK(contains(matrix(text, true), "the header could be this row, or the empty one above it"));
  }
  CHECK(matrix("id,2024\n5,6\n", true) == "1x2: 5 6");
  CHECK(matrix("x,y\n0,1\n", true) == "1x2: 0 1");
  CHECK(matrix("# x,y\n5,6\n", true) == "1x2: 5 6");
  CHECK(contains(matrix("x,y\n0,1\n", false), "'x' in column 1 is not a number"));
  CHECK(matrix("x,y\n0,1\n5,6\n") == "2x2: 0 1 5 6");
  CHECK(matrix("0.0,1.0\n5,6\n") == "2x2: 0 1 5 6");
  CHECK(matrix("0,1,2\n") == "1x3: 0 1 2");

  CHECK(records("0,1\n0,1\nx,2\n", EmptyRows::drop, false) == "0|1 / 0|1 / 0|1 / x|2");
  CHECK(records("Wind by hour\ngust\n1\n", EmptyRows::drop, true) == "Wind by hour / gust / 1");
}

TEST_CASE("a blank first cell of one column shifts nothing") {
  CHECK(matrix("y\n\n1\n2\n") == "3: nan 1 2");
  CHECK(matrix("Wind report\n\ny\n1\n") == "1: 1");
  CHECK(contains(matrix("Wind report\n\n1\n"), "m.csv:2: error: this empty row could be a gap"));
  CHECK(matrix("wind speed\n\n1\n", true) == "2: nan 1");
  CHECK(contains(matrix("\n1\n2\n"), "m.csv:1: error: this empty line could be a margin"));
  CHECK(matrix("\n1\n2\n", false) == "3: nan 1 2");
  CHECK(records("\n1\n", EmptyRows::drop, false) == "0 / ? / 1");
}

TEST_CASE("an element knows its line and column") {
  Scratch scratch;
  CHECK(read_array(scratch.write("m.csv", "x,y\n1,2\n\n3,\n"))
            .place(3)
            .ends_with("line 4, column 2"));
  CHECK(read_array(scratch.write("v.csv", "1\n\n3\n")).place(1).ends_with("line 2, column 1"));
}

}  // namespace
}  // namespace sepset::test
