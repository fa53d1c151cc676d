#include "runtime/learning/structure/imputation.hpp"

#include <array>
#include <numbers>
#include <numeric>
#include <unordered_map>

#include "runtime/learning/structure/regression.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset::structure {

class Imputation::Network {
 public:
  Network(Sample& sample, const ParentSets& dag) : sample_(sample), nodes_(dag.size()) {
    for (Index v = 0; v < dag.size(); ++v) {
      Node& node = nodes_[v];
      node.discrete = sample.discrete_in(dag[v]);
      node.measured = sample.measured_in(dag[v]);
      for (const Index parent : dag[v]) nodes_[parent].children.push_back(v);
    }
  }

  void fit(Index v) { sample_.columns[v].discrete() ? fit_table(v) : fit_lines(v); }

  void draw(Index v, Index row, Random random) {
    sample_.columns[v].discrete() ? draw_state(v, row, random) : draw_number(v, row, random);
  }

 private:
  struct Line {
    std::vector<double> slopes;
    double intercept = 0;
    double variance = 1;
  };
  struct Node {
    Set discrete;  // parents
    Set measured;
    Set children;
    std::vector<double> table;                    // of logarithms
    std::unordered_map<std::size_t, Line> lines;  // for the configurations with enough rows
    Line pooled;                                  // for the others
  };

  [[nodiscard]] std::size_t configuration(const Node& node, Index row) const {
    std::size_t at = 0;
    for (const Index parent : node.discrete) {
      at = at * sample_.columns[parent].states + sample_.columns[parent].codes[row];
    }
    return at;
  }

  void fit_table(Index v) {
    // Enough that no state is ruled out for good, and too little to blur a rule that always holds.
    constexpr double kPseudocount = 0.02;
    Node& node = nodes_[v];
    const Column& column = sample_.columns[v];
    node.table.assign(
        static_cast<std::size_t>(sample_.configurations(node.discrete)) * column.states,
        kPseudocount / sample_.unit);
    const std::size_t rows = sample_.rows();
    for (Index row = 0; row < rows; ++row) {
      node.table[configuration(node, row) * column.states + column.codes[row]] +=
          sample_.weights[row];
    }
    for (auto at = node.table.begin(); at != node.table.end(); at += column.states) {
      const double sum = std::accumulate(at, at + column.states, 0.0);
      std::for_each(at, at + column.states, [&](double& p) { p = std::log(p / sum); });
    }
  }

  void fit_lines(Index v) {
    Node& node = nodes_[v];
    std::vector<Index> columns = node.measured;
    columns.push_back(v);
    const Moments all(sample_, Cells(sample_, {})[0], columns);
    const double least = 1e-12 * all.products.back() / all.cases + 1e-300;
    const auto line_of = [&](const Moments& moments) {
      const Regression fit(moments);
      return Line{fit.slopes, fit.intercept, std::max(fit.squares / moments.cases, least)};
    };
    node.pooled = line_of(all);
    node.lines.clear();
    if (node.discrete.empty()) return;
    const Cells cells(sample_, node.discrete);
    for (std::size_t cell = 0; cell < cells.size(); ++cell) {
      const Moments moments(sample_, cells[cell], columns);
      if (moments.cases < static_cast<double>(columns.size() + 2)) continue;
      node.lines[configuration(node, cells[cell][0])] = line_of(moments);
    }
  }

  [[nodiscard]] const Line& line_at(Index v, Index row) const {
    const auto found = nodes_[v].lines.find(configuration(nodes_[v], row));
    return found == nodes_[v].lines.end() ? nodes_[v].pooled : found->second;
  }

  [[nodiscard]] double residual(Index v, const Line& line, Index row) const {
    double rest = sample_.columns[v].numbers[row] - line.intercept;
    for (std::size_t i = 0; i < line.slopes.size(); ++i) {
      rest -= line.slopes[i] * sample_.columns[nodes_[v].measured[i]].numbers[row];
    }
    return rest;
  }

  [[nodiscard]] double log_density(Index v, Index row) const {
    const Column& column = sample_.columns[v];
    if (column.discrete()) {
      return nodes_[v].table[configuration(nodes_[v], row) * column.states + column.codes[row]];
    }
    const Line& line = line_at(v, row);
    return -(std::pow(residual(v, line, row), 2) / line.variance + std::log(line.variance)) / 2;
  }

  void draw_state(Index v, Index row, Random& random) {
    Column& column = sample_.columns[v];
    std::array<double, UINT8_MAX> space;  // NOLINT(*-member-init): too large to clear for each draw
    const std::span weights(space.data(), column.states);
    for (std::uint32_t state = 0; state < column.states; ++state) {
      column.codes[row] = state;
      weights[state] = log_density(v, row);
      for (const Index child : nodes_[v].children) weights[state] += log_density(child, row);
    }
    const double top = std::ranges::max(weights);
    double sum = 0;
    for (double& weight : weights) weight = sum += std::exp(weight - top);
    column.codes[row] = std::ranges::lower_bound(weights, random.uniform() * sum) - weights.begin();
  }

  // The log density is quadratic in the number: one step of Newton's method finds its mean.
  void draw_number(Index v, Index row, Random& random) {
    const Line& own = line_at(v, row);
    double precision = 1 / own.variance;
    double gradient = -residual(v, own, row) / own.variance;
    for (const Index child : nodes_[v].children) {
      const Line& line = line_at(child, row);
      const Set& parents = nodes_[child].measured;
      const double slope = line.slopes[std::ranges::find(parents, v) - parents.begin()];
      precision += slope * slope / line.variance;
      gradient += slope * residual(child, line, row) / line.variance;
    }
    const double radius = std::sqrt(-2 * std::log(1 - random.uniform()) / precision);
    sample_.columns[v].numbers[row] +=
        gradient / precision + radius * std::cos(2 * std::numbers::pi * random.uniform());
  }

  Sample& sample_;
  std::vector<Node> nodes_;
};

Imputation::Imputation(const Sample& sample, double budget, const Context& context)
    : context_(context), blanks_(sample.width()), random_(context.keyed(1).seed) {
  std::vector<bool> incomplete(sample.rows());
  double open = 0;
  for (Index row = 0; row < sample.rows(); ++row) {
    incomplete[row] =
        std::ranges::any_of(sample.columns, [&](const Column& c) { return c.blank(row); });
    open += incomplete[row] ? sample.weights[row] : 0;
  }
  // Several draws for each case average out the noise of drawing.
  constexpr double kEnoughDraws = 40'000;
  const double draws = std::clamp(std::floor(kEnoughDraws / open), 1.0, 10.0);
  const double share = std::min(1.0, budget / open);
  std::vector<Index> rows;
  std::vector<double> weights;
  for (Index row = 0; row < sample.rows(); ++row) {
    const double weight = sample.weights[row] * draws;
    const auto copies = static_cast<std::size_t>(incomplete[row] ? std::ceil(weight * share) : 1);
    rows.insert(rows.end(), copies, row);
    weights.insert(weights.end(), copies, weight / static_cast<double>(copies));
  }
  filled_ = sample.select(rows);
  filled_.weights = std::move(weights);
  filled_.unit = sample.unit / draws;
  for (Index v = 0; v < sample.width(); ++v) fill_from_margins(v);
}

void Imputation::fill_from_margins(Index v) {
  Column& column = filled_.columns[v];
  std::vector<Index> known;
  for (Index row = 0; row < filled_.rows(); ++row) {
    (column.blank(row) ? blanks_[v] : known).push_back(row);
  }
  for (const Index row : blanks_[v]) {
    const Index donor = known[random_.below(known.size())];
    if (column.discrete()) {
      column.codes[row] = column.codes[donor];
    } else {
      column.numbers[row] = column.numbers[donor];
    }
  }
}

void Imputation::redraw(const ParentSets& dag, int sweeps) {
  constexpr std::size_t kBlanksPerTask = 8192;
  Network network(filled_, dag);
  for (int sweep = 0; sweep < sweeps && !context_.should_stop(); ++sweep) {
    for (Index v = 0; v < dag.size(); ++v) network.fit(v);
    for (Index v = 0; v < dag.size(); ++v) {
      const Random random(random_.bits());
      parallel_for(context_, blanks_[v].size(), kBlanksPerTask,
                   [&](std::size_t i, std::size_t end) {
                     for (; i < end; ++i) network.draw(v, blanks_[v][i], random.keyed(i));
                   });
    }
  }
}

}  // namespace sepset::structure
