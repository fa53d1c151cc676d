#include "runtime/learning/structure/scores.hpp"

#include <map>

#include "runtime/learning/structure/tests.hpp"
#include "tests/runtime/structure/samples.hpp"
#include "tests/support/catch.hpp"

namespace sepset::test {
namespace {

double plain_score(const Sample& sample, Index child, const Set& parents, StructureScore score) {
  const double r = sample.columns[child].states;
  const double q = sample.configurations(parents);
  std::map<std::vector<int>, std::map<int, double>> table;
  for (std::size_t row = 0; row < sample.rows(); ++row) {
    std::vector<int> key;
    for (const Index parent : parents) key.push_back(sample.columns[parent].codes[row]);
    table[key][sample.columns[child].codes[row]] += sample.weights[row];
  }
  double likelihood = 0;
  double evidence = 0;
  for (const auto& [key, counts] : table) {
    double total = 0;
    for (const auto& [state, n] : counts) total += n;
    evidence += std::lgamma(1 / q) - std::lgamma(total + 1 / q);
    for (const auto& [state, n] : counts) {
      likelihood += n * std::log(n / total);
      evidence += std::lgamma(n + 1 / (q * r)) - std::lgamma(1 / (q * r));
    }
  }
  return score == StructureScore::bdeu ? evidence
                                       : likelihood - q * (r - 1) / 2 * std::log(sample.cases());
}

// A row for each count of a table of 2 by 2 by any.
Sample sample_of_counts(const std::vector<double>& counts) {
  Sample sample{{{2}, {2}, {static_cast<std::uint32_t>(counts.size() / 4)}}};
  for (std::size_t at = 0; at < counts.size(); ++at) {
    if (counts[at] == 0) continue;
    sample.weights.push_back(counts[at]);
    sample.columns[0].codes.push_back(at % 2);
    sample.columns[1].codes.push_back(at / 2 % 2);
    sample.columns[2].codes.push_back(at / 4);
  }
  return sample;
}

TEST_CASE("discrete scores equal those of a plain count") {
  const Context context;
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    Random random(seed);
    std::vector<std::uint32_t> states{2, 3, 1, 4, 2, 2};
    if (seed % 3 == 0) states = {2, 200, 70, 255, 3, 17};
    Sample sample = draw_sample(random_dag(6, 0.4, random), states, 600, random);
    const std::array weights{1.0, 2.0, 255.0, 256.0, 0.37, 5000.0};
    for (double& weight : sample.weights) weight = weights[seed % 4 < 2 ? 0 : random.below(6)];
    const auto kind = seed % 2 == 0 ? StructureScore::bic : StructureScore::bdeu;
    const Sample merged = merge_equal_rows(sample);
    Scores scores(merged, kind, context);
    for (int trial = 0; trial < 6; ++trial) {
      const Index child = random.below(6);
      Set parents;
      Set others;
      for (Index v = 0; v < 6; ++v) {
        if (v != child) (random.uniform() < 0.4 ? parents : others).push_back(v);
      }
      const auto plain = [&](const Set& set) {
        return Approx(plain_score(sample, child, set, kind)).epsilon(1e-9).margin(1e-6);
      };
      CHECK(scores.of(child, parents) == plain(parents));
      const std::vector<double> larger = scores.with_each(child, parents, others);
      for (std::size_t i = 0; i < others.size(); ++i)
        CHECK(larger[i] == plain(with(parents, others[i])));
    }
  }
}

TEST_CASE("rows are merged exactly, however many columns they have") {
  Sample sample{std::vector<Column>(90, {2, {0, 0, 1, 0}}), {1, 2, 4, 8}};
  sample.columns[89].codes[1] = 1;
  CHECK(merge_equal_rows(sample).weights == std::vector<double>{9, 2, 4});
}

TEST_CASE("a measured child has a line for each state of its discrete parent") {
  // y = x and y = 10 - 2x, with residuals of 1 and of 2.
  const Sample sample{{{2, {0, 0, 0, 0, 1, 1, 1, 1}},
                       {0, {}, {0, 0, 1, 1, 0, 0, 1, 1}},
                       {0, {}, {-1, 1, 0, 2, 8, 12, 6, 10}},
                       {0, {}, {0, 0, 3, 3, 0, 0, 3, 3}}},
                      std::vector<double>(8, 1)};
  const Context context;
  Scores scores(sample, StructureScore::bic, context);
  const double likelihood = -4 * (std::log(2 * std::numbers::pi) + 1) - 4 * std::log(2);
  CHECK(scores.of(2, {0, 1}) == Approx(likelihood - 3 * std::log(8)));
  CHECK(scores.of(2, {1, 3}) == Approx(scores.of(2, {1}) - std::log(8) / 2));
  CHECK(scores.of(3, {1}) == kNoScore);
}

TEST_CASE("a stratum in which a side is constant gives no freedom") {
  const Sample sample = sample_of_counts({30, 10, 10, 30, 50, 20, 0, 0});
  const TestResult result = Tests(sample).test(0, {1}, {2});
  const double statistic = 2 * (60 * std::log(1.5) + 20 * std::log(0.5));
  CHECK(result.statistic == Approx(statistic));
  CHECK(result.freedom == 1);
  CHECK(result.p_value == Approx(std::erfc(std::sqrt(statistic / 2))));
  const Sample flat = sample_of_counts({30, 10, 0, 0, 0, 0, 5, 9});
  CHECK(Tests(flat).test(0, {1}, {2}).freedom == 0);
}

TEST_CASE("a test uses the rows that have all of its columns") {
  Random random(3);
  for (const std::size_t rows : {40, 2000}) {
    Sample sample = draw_sample({{}, {0}, {1}, {2}, {3}}, {3, 3, 3, 0, 0}, rows, random);
    std::vector<Index> whole;
    for (Index row = 0; row < rows; ++row) {
      if (row % 5 == 0) sample.columns[row % 3].codes[row] = 3;
      if (row % 5 != 0) whole.push_back(row);
    }
    const Sample kept = sample.select(whole);
    CHECK(Tests(sample).test(0, {2}, {1}).p_value == Approx(Tests(kept).test(0, {2}, {1}).p_value));
    CHECK(Tests(sample).test(4, {0}, {1, 2, 3}).p_value ==
          Approx(Tests(kept).test(4, {0}, {1, 2, 3}).p_value));
  }
}

TEST_CASE("a partial correlation is that of the textbook's formula") {
  Random random(1);
  const Sample sample = draw_sample({{}, {0}, {0, 1}}, {0, 0, 0}, 50, random);
  const Tests tests(sample);
  const auto r = [&](Index a, Index b) { return tests.test(a, {b}, {}).statistic; };
  const TestResult partial = tests.test(0, {2}, {1});
  CHECK(partial.statistic == Approx((r(0, 2) - r(0, 1) * r(1, 2)) /
                                    std::sqrt((1 - r(0, 1) * r(0, 1)) * (1 - r(1, 2) * r(1, 2)))));
  CHECK(partial.freedom == 47);
}

TEST_CASE("true statements are rejected about as often as the level says") {
  // The first has two or three cases in a cell, where the textbook's freedom rejects most of them.
  const auto states =
      GENERATE(std::vector<std::uint32_t>{4, 4, 20}, std::vector<std::uint32_t>{2, 3, 2},
               std::vector<std::uint32_t>{0, 0, 0}, std::vector<std::uint32_t>{3, 0, 2});
  Random random(7);
  int rejected = 0;
  for (int trial = 0; trial < 300; ++trial) {
    const Sample sample = draw_sample(states[2] == 20 ? ParentSets(3) : ParentSets{{2}, {2}, {}},
                                      states, 700, random);
    rejected += Tests(sample).test(0, {1}, {2}).p_value < 0.1 ? 1 : 0;
  }
  CHECK(rejected > 12);
  CHECK(rejected < 48);
}

}  // namespace
}  // namespace sepset::test
