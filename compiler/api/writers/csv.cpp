#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "compiler/api/writers/pieces.hpp"

namespace sepset {

std::string csv_text(std::string_view text) {
  const bool formula = text.find_first_of("=+-@\t\r") == 0 && !parse_number(text);
  if (!formula && text.find_first_of(",;\"\t\r\n") == std::string_view::npos) {
    return std::string(text);
  }
  std::string cell = formula ? "\"'" : "\"";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

bool has_table_of_draws(const Answer& answer) {
  return !answer.failure && answer.kind == Query::Kind::sample &&
         (answer.continuous || !answer.numbers.empty());
}

void write_table_of_draws(const Sink& sink, const Model& model, const Answer& answer) {
  constexpr std::size_t kPiece = 1 << 16;
  const std::vector<std::string> names = element_names(model, answer);
  const bool taken = std::ranges::count(names, "chain") + std::ranges::count(names, "draw") > 0;
  std::string text = taken ? ".chain,.draw" : "chain,draw";
  for (const std::string& name : names) text.append(",").append(csv_text(name));
  text += '\n';
  std::vector<TargetResult> results = results_by_target(model, answer);
  const std::vector<std::size_t> lengths =
      answer.chain_lengths.empty() ? std::vector{answer.count} : answer.chain_lengths;
  for (std::size_t chain = 0, row = 0; chain < lengths.size(); ++chain) {
    for (std::size_t draw = 0; draw < lengths[chain]; ++draw, ++row) {
      if (row > 0) to_next_row(results, answer);
      text += fmt::format("{},{}", chain, draw);
      for (const TargetResult& result : results) {
        for (const double x : result.numbers) text.append(",").append(format_number(x));
        for (const State state : result.states)
          text.append(",").append(format_number(result.domain->number(state)));
      }
      text += '\n';
      if (text.size() > kPiece) sink(std::exchange(text, {}));
    }
  }
  sink(text);
}

std::string answer_csv(const Model& model, const Answer& answer, std::string_view prefix) {
  using Form = TargetResult::Form;
  const QueryKind& kind = about(answer);
  const std::string start =
      fmt::format("{}{},{},{},", prefix, csv_text(answer.name), kind.name, answer.summary.exact);
  std::string lines;
  const auto add = [&](std::string_view index, std::string_view name, std::string_view state,
                       std::string_view value) {
    lines += fmt::format("{}{},{},{},{}\n", start, index, csv_text(name), csv_text(state), value);
  };
  const auto add_target = [&](std::string_view index, const TargetResult& result) {
    for (VarId i = 0; i < result.range.count; ++i) {
      const std::string v = result.name_of(model, i);
      if (result.form == Form::state) add(index, v, result.domain->text(result.states[i]), "");
      if (result.form == Form::number) add(index, v, "", format_number(result.numbers[i]));
      if (result.form == Form::summary) {
        for (std::size_t k = 0; k < kSummarySize; ++k) {
          add(index, v, statistic_name(k), format_number(result.summary(i)[k]));
        }
        for (const auto& [name, figures] : {std::pair("standard_error", result.errors),
                                            {"ess", result.ess},
                                            {"r_hat", result.r_hat}}) {
          if (!figures.empty()) add(index, v, name, format_number(figures[i]));
        }
      }
      for (State s = 0; result.form == Form::distribution && s < result.domain->size(); ++s) {
        add(index, v, result.domain->text(s), format_number(result.distribution(i)[s]));
      }
    }
  };
  switch (kind.form) {
    case QueryKind::Form::probability:
    case QueryKind::Form::number:
      add("", {}, "", format_number(answer.value));
      break;
    case QueryKind::Form::separation:
      add("", {}, "", answer.separation.separated ? "true" : "false");
      break;
    case QueryKind::Form::matrix: {
      const std::vector<std::string> names = element_names(model, answer);
      for (std::size_t k = 0; k < answer.numbers.size(); ++k)
        add("", names[k / names.size()], names[k % names.size()], format_number(answer.numbers[k]));
      break;
    }
    case QueryKind::Form::variables:
      for (const Target& target : answer.targets) add("", model.name_of(target), "", "");
      break;
    case QueryKind::Form::joint_table:
      for (std::size_t row = 0; row < answer.numbers.size(); ++row) {
        const std::vector<State> states = joint_states(model, answer, row);
        for (std::size_t t = 0; t < states.size(); ++t) {
          const Target& target = answer.targets[t];
          add(std::to_string(row), model.name_of(target),
              model.variables[target.variable].domain.text(states[t]),
              format_number(answer.numbers[row]));
        }
      }
      break;
    case QueryKind::Form::optimum:
    case QueryKind::Form::distributions:
    case QueryKind::Form::numbers:
    case QueryKind::Form::summaries:
    case QueryKind::Form::states:
    case QueryKind::Form::draws:
      for (std::size_t draw = 0; draw < answer.count; ++draw) {
        const std::string index = has_rows(answer) ? std::to_string(draw) : "";
        if (kind.form == QueryKind::Form::optimum)
          add(index, {}, "", format_number(draw == 0 ? answer.value : answer.energies[draw]));
        for (const TargetResult& result : results_by_target(model, answer, draw)) {
          add_target(index, result);
        }
      }
      break;
  }
  return lines;
}

}  // namespace sepset
