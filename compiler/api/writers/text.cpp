#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "compiler/api/writers/pieces.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/diagnostics/utf8.hpp"
#include "compiler/model/lookup.hpp"
#include "runtime/support/vocabulary.hpp"

namespace sepset {
namespace {

using Form = TargetResult::Form;

constexpr std::size_t kStatesShown = 12;
constexpr std::size_t kRowsShown = 64;
constexpr std::size_t kMatrixSide = 32;
constexpr double kRounding = 1e-14;  // of a sum that is 1 on paper

std::string chance_text(double p) { return probability_text(p, 4); }

// The positions of the `most` largest, in their own order.
std::vector<std::size_t> largest(std::span<const double> p, std::size_t most) {
  std::vector<std::size_t> order;
  for (std::size_t i = 0; i < p.size(); ++i) {
    const auto ahead = [&](std::size_t other) { return p[other] >= p[i]; };
    order.insert(std::ranges::partition_point(order, ahead), i);
    if (order.size() > most) order.pop_back();
  }
  std::ranges::sort(order);
  return order;
}

std::string value_text(const TargetResult& result, std::size_t element) {
  if (result.form == Form::state) return result.domain->text(result.states[element]);
  if (result.form == Form::number) {
    // Just below 1 is worth telling only of what may be a chance.
    const bool is_measure =
        !result.is_expression && !result.domain->finite() && result.domain->high() > 1;
    const std::string text = mean_text(result.numbers[element]);
    return is_measure && text.starts_with('>') ? "1" : text;
  }
  return chance_text(result.distribution(element).back());
}

void add_element(TextTable& table, std::string name, const TargetResult& result,
                 std::size_t element) {
  if (result.form != Form::distribution) {
    table.add({std::move(name), value_text(result, element)});
    return;
  }
  const std::span<const double> p = result.distribution(element);
  for (const std::size_t s : largest(p, kStatesShown)) {
    table.add({std::exchange(name, {}), result.domain->text(static_cast<State>(s)),
               chance_text(p[s]), bar(p[s])});
  }
  if (p.size() > kStatesShown) table.add({"", rest_text(p.size() - kStatesShown, "state")});
}

// A small two-dimensional result reads best in its own shape.
bool fits_matrix(const TargetResult& result) {
  const auto small = [](const Axis& axis) { return !axis.labels && axis.size <= kMatrixSide; };
  return result.axes.size() == 2 && small(result.axes[0]) && small(result.axes[1]) &&
         (result.form != Form::distribution || result.domain->size() == 2);
}

std::string matrix_text(const TargetResult& result) {
  const std::size_t cols = result.axes[1].size;
  TextTable table(std::string(cols + 1, 'r'));
  for (std::size_t row = 0; row < result.axes[0].size; ++row) {
    std::vector<std::string> cells{""};
    for (std::size_t col = 0; col < cols; ++col)
      cells.push_back(value_text(result, row * cols + col));
    table.add(std::move(cells));
  }
  const std::string title = result.form == Form::distribution
                                ? fmt::format("P({} = {})", result.name, result.domain->text(1))
                                : result.name;
  return "  " + printable(title) + "\n" + table.str();
}

std::string range_text(std::span<const double> numbers, std::size_t stride) {
  double low = kInfinity;
  double high = -kInfinity;
  double sum = 0;
  double count = 0;
  for (std::size_t i = 0; i < numbers.size(); i += stride, ++count) {
    low = std::min(low, numbers[i]);
    high = std::max(high, numbers[i]);
    sum += numbers[i];
  }
  return fmt::format("from {} to {}, on average {}\n", mean_text(low), mean_text(high),
                     mean_text(sum / count));
}

std::string targets_text(const Model& model, const Answer& answer, std::size_t draw = 0) {
  std::string text;
  TextTable table;
  for (const TargetResult& result : results_by_target(model, answer, draw)) {
    const bool image = is_image(result);
    if (image || fits_matrix(result)) {
      text += std::exchange(table, TextTable()).str();
      text += image ? image_text(result) : matrix_text(result);
      continue;
    }
    const std::size_t shown = std::min<std::size_t>(result.range.count, kElementsShown);
    for (std::size_t i = 0; i < shown; ++i) {
      add_element(table, result.name_of(model, i), result, i);
    }
    if (shown < result.range.count) table.add({rest_text(result.range.count - shown, "element")});
  }
  return text + table.str();
}

// The most telling first.
std::string ranking_text(const Model& model, const Answer& answer) {
  std::vector<std::size_t> order = largest(answer.numbers, kElementsShown);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return answer.numbers[i]; });
  const std::vector<TargetResult> results = results_by_target(model, answer);
  TextTable table;
  for (const std::size_t i : order) {
    const double bits = answer.numbers[i];
    std::size_t element = i;
    auto result = results.begin();
    while (element >= result->range.count) element -= result++->range.count;
    table.add({result->name_of(model, element), fmt::format("{:.4g} bits", bits),
               bar(bits > 0 ? bits / answer.numbers[order[0]] : 0)});
  }
  if (order.size() < answer.numbers.size()) {
    table.add({rest_text(answer.numbers.size() - order.size(), "variable")});
  }
  return table.str();
}

std::string joint_text(const Model& model, const Answer& answer) {
  TextTable table;
  std::vector<std::string> cells = names_of(model, answer.targets);
  cells.insert(cells.end(), {"p", ""});
  table.add(cells);
  for (const std::size_t row : largest(answer.numbers, kRowsShown)) {
    const std::vector<State> states = joint_states(model, answer, row);
    for (std::size_t t = 0; t < states.size(); ++t) {
      cells[t] = model.variables[answer.targets[t].variable].domain.text(states[t]);
    }
    cells[states.size()] = chance_text(answer.numbers[row]);
    cells.back() = bar(answer.numbers[row]);
    table.add(cells);
  }
  if (answer.numbers.size() > kRowsShown) {
    table.add({rest_text(answer.numbers.size() - kRowsShown, "row")});
  }
  return table.str();
}

// A row per draw where the variables are few, else the first draw in full.
std::string samples_text(const Model& model, const Answer& answer) {
  const bool narrow =
      (answer.states.size() + answer.numbers.size()) / answer.count <= kElementsShown;
  const std::size_t shown = narrow ? std::min(answer.count, kRowsShown) : 1;
  TextTable table;
  for (std::size_t draw = 0; narrow && draw < shown; ++draw) {
    std::vector<std::string> names;
    std::vector<std::string> cells;
    for (const TargetResult& result : results_by_target(model, answer, draw)) {
      for (VarId i = 0; i < result.range.count; ++i) {
        names.push_back(model.name_of(result.range.first + i));
        cells.push_back(value_text(result, i));
      }
    }
    if (draw == 0) table.add(std::move(names));
    table.add(std::move(cells));
  }
  if (shown < answer.count) table.add({rest_text(answer.count - shown, "draw")});
  return (narrow ? "" : targets_text(model, answer)) + table.str();
}

std::string energy_text(const Answer& answer) {
  std::string text = fmt::format("  energy {:.10g}", answer.value);
  if (answer.lower_bound && !answer.summary.exact) {
    text += fmt::format(", at most {:.4g} above the best (lower bound {:.10g})",
                        answer.value - *answer.lower_bound, *answer.lower_bound);
  }
  return text + "\n";
}

std::string bounds_text(const Answer& answer) {
  std::string text;
  if (answer.summary.exact) return text;
  if (answer.lower_bound) text += fmt::format(", at least {:.10g}", *answer.lower_bound);
  if (answer.upper_bound) text += fmt::format(", at most {:.10g}", *answer.upper_bound);
  return text;
}

std::string body_text(const Model& model, const Answer& answer) {
  std::string text;
  switch (about(answer).form) {
    case QueryKind::Form::summaries:
      return summaries_text(model, answer);
    case QueryKind::Form::numbers:
      if (answer.kind == Query::Kind::information) return ranking_text(model, answer);
      [[fallthrough]];
    case QueryKind::Form::distributions:
    case QueryKind::Form::states:
      return targets_text(model, answer);
    case QueryKind::Form::optimum:
      return energy_text(answer) + targets_text(model, answer) + alternatives_text(model, answer);
    case QueryKind::Form::joint_table:
      return joint_text(model, answer);
    case QueryKind::Form::draws:
      return samples_text(model, answer);
    case QueryKind::Form::probability:
      text = chance_text(answer.value) + "  " + bar(answer.value);
      return "  " + text.substr(0, text.find_last_not_of(' ') + 1) + "\n";
    case QueryKind::Form::number:
      return fmt::format("  {:.10g}{}\n", answer.value, bounds_text(answer));
    case QueryKind::Form::separation:
      text = answer.separation.separated
                 ? "  yes\n"
                 : "  no: " + printable(describe_path(model, answer.separation)) + "\n";
      for (const std::string& line : answer.separation.explanation) {
        text.append("  ").append(printable(line)).push_back('\n');
      }
      return text;
    case QueryKind::Form::matrix:
      return covariance_text(model, answer);
    case QueryKind::Form::variables:
      break;
  }
  text = printable(fmt::to_string(fmt::join(names_of(model, answer.targets), ", ")));
  return "  " + (text.empty() ? "(empty)" : text) + "\n";
}

}  // namespace

// The mean of a rare fault's absence is a probability too, and must not read as certainty.
std::string mean_text(double mean) {
  const bool long_whole_part = std::abs(mean) >= 1e4 && std::abs(mean) < 1e15;
  const std::string text =
      long_whole_part ? fmt::format("{:.0f}", mean) : fmt::format("{:.5g}", mean);
  return text == "1" && mean < 1 - kRounding ? probability_text(mean, 5) : text;
}

bool is_image(const TargetResult& result) {
  const bool volume = result.axes.size() == 3 && result.range.count > kMatrixSide * 8 &&
                      std::ranges::none_of(result.axes, [](const Axis& a) { return !!a.labels; });
  return volume || (result.axes.size() == 2 && result.range.count > kMatrixSide * kMatrixSide);
}

std::string image_text(const TargetResult& result) {
  std::string text = fmt::format("  {}: {}", printable(result.name), result.axes[0].size);
  for (const Axis& axis : result.axes.subspan(1)) text += fmt::format(" x {}", axis.size);
  text += '\n';
  const auto count = static_cast<double>(result.range.count);
  if (result.form == Form::number) return text + "    " + range_text(result.numbers, 1);
  if (result.form == Form::summary) {
    return text + "    mean " + range_text(result.numbers, kSummarySize) + "    sd   " +
           range_text(result.numbers.subspan(1), kSummarySize);
  }
  std::vector<double> shares(result.domain->size());
  for (const State state : result.states) ++shares[state];
  for (std::size_t i = 0; i < result.numbers.size(); ++i) {
    shares[i % shares.size()] += result.numbers[i];
  }
  for (double& share : shares) share /= count;
  TextTable table;
  add_element(table, "  share of", {.domain = result.domain, .numbers = shares}, 0);
  return text + table.str();
}

std::string rest_text(std::size_t count, std::string_view noun) {
  return fmt::format("... {} ({} has all)", counted(count, "more " + std::string(noun)),
                     vocabulary().json);
}

std::string summary_text(const Summary& summary) {
  if (summary.exact) return "exact";
  std::string text = "approximate";
  if (summary.stopped) text += ", STOPPED EARLY";
  if (summary.converged) text += *summary.converged ? ", converged" : ", NOT CONVERGED";
  if (summary.iterations && !summary.r_hat) {
    text += fmt::format("{} after {}", summary.converged ? "" : ",",
                        counted(*summary.iterations, "iteration"));
  }
  if (summary.r_hat) text += fmt::format(", R-hat {:.4g}", *summary.r_hat);
  if (summary.ess) text += fmt::format(", ESS {:.0f}", *summary.ess);
  if (summary.divergences > 0U) text += ", " + counted(*summary.divergences, "divergence");
  if (summary.standard_error)
    text += fmt::format(", standard error {:.2g}", *summary.standard_error);
  return text;
}

bool shows_image(const Model& model, const Answer& answer) {
  if (answer.failure || answer.count == 0) return false;
  const std::vector<TargetResult> results = results_by_target(model, answer, 0);
  return std::ranges::any_of(results, is_image);
}

std::string answer_text(const Model& model, const Answer& answer) {
  const std::string_view kind = about(answer.kind).name;
  std::string heading = answer.name == kind ? "" : printable(answer.name) + ": ";
  heading += kind;
  if (about(answer.kind).task) {
    heading += fmt::format(" ({}, {}", answer.summary.engine, summary_text(answer.summary));
    if (answer.rounding > 0)
      heading += fmt::format(", sums rounded by at most {:.2g}", answer.rounding);
    heading += ")";
  }
  std::string text = heading + "\n" + body_text(model, answer);
  const char* label = "warning: ";
  for (const std::string& line : convergence_advice(model, answer))
    text += fmt::format("  {}{}\n", std::exchange(label, "         "), line);
  return text;
}

}  // namespace sepset
