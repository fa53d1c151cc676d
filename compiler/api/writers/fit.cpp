#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compiler/api/writers/pieces.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/diagnostics/utf8.hpp"
#include "runtime/support/units.hpp"
#include "runtime/support/vocabulary.hpp"

namespace sepset {
namespace {

constexpr std::size_t kLinesOfParameter = 20;
constexpr std::size_t kParametersShown = 40;
constexpr std::size_t kWidestRow = 8;

bool has_errors(std::span<const double> errors) {
  return std::ranges::any_of(errors, [](double error) { return std::isfinite(error); });
}

std::string estimate_text(const Fit& fit, std::size_t index) {
  const learning::Estimate& estimate = fit.estimate;
  std::string value = fmt::format("{:.5g}", estimate.values[index] + 0.0);
  if (estimate.standard_errors.empty() || !std::isfinite(estimate.standard_errors[index]))
    return value;
  return fmt::format("{} ± {:.2g}", value, estimate.standard_errors[index]);
}

// The first `rank` axes' labels at a position that counts through them.
std::string labels_text(const Parameter& parameter, std::size_t rank, std::size_t position) {
  std::string labels;
  for (std::size_t a = rank; a-- > 0; position /= parameter.axes[a].size) {
    const Axis& axis = parameter.axes[a];
    labels.insert(
        0, (a == 0 ? "" : ",") + axis.indices().text(static_cast<State>(position % axis.size)));
  }
  return labels;
}

// A simplex, or an array with several axes, has a column for each index of the last.
bool has_columns(const Parameter& parameter) {
  const bool simplex = parameter.block.space == learning::ParameterBlock::Space::simplex;
  return (simplex || parameter.axes.size() > 1) && parameter.axes.back().size <= kWidestRow &&
         parameter.block.size() > 0;
}

void add_parameter(TextTable& table, const Fit& fit, const Parameter& parameter) {
  const bool columns = has_columns(parameter);
  const std::size_t width = columns ? parameter.axes.back().size : 1;
  const std::size_t rank = parameter.axes.size() - (columns ? 1 : 0);
  if (columns) {
    std::vector<std::string> heading{parameter.name};
    const Domain labels = parameter.axes.back().indices();
    for (State state = 0; state < labels.size(); ++state) heading.push_back(labels.text(state));
    table.add(std::move(heading));
  }
  const std::size_t rows = parameter.block.size() / width;
  for (std::size_t row = 0; row < std::min(rows, kLinesOfParameter); ++row) {
    const std::string labels = labels_text(parameter, rank, row);
    std::vector<std::string> cells{columns     ? "  " + labels
                                   : rank == 0 ? parameter.name
                                               : parameter.name + "[" + labels + "]"};
    for (std::size_t c = 0; c < width; ++c) {
      cells.push_back(estimate_text(fit, parameter.block.first + row * width + c));
    }
    table.add(std::move(cells));
  }
  if (rows > kLinesOfParameter) {
    table.add({"  " + rest_text(rows - kLinesOfParameter, columns ? "row" : "element")});
  }
}

TargetResult as_result(const Parameter& parameter, std::span<const double> numbers) {
  static const Domain real = Domain::real();
  return {.name = parameter.name,
          .form = TargetResult::Form::number,
          .domain = &real,
          .axes = parameter.axes,
          .range = {0, static_cast<VarId>(numbers.size())},
          .numbers = numbers};
}

std::string heading_text(const learning::Estimate& estimate) {
  return fmt::format("fit ({}, {}, {} after {}{})\n",
                     kFitMethodNames[static_cast<std::size_t>(estimate.method)],
                     estimate.exact ? "exact" : "approximate",
                     estimate.stopped     ? "STOPPED EARLY"
                     : estimate.converged ? "converged"
                                          : "NOT CONVERGED",
                     counted(estimate.iterations, "iteration"),
                     estimate.starts > 1 ? ", best of " + counted(estimate.starts, "start") : "");
}

}  // namespace

std::string fit_text(const Fit& fit) {
  const learning::Estimate& estimate = fit.estimate;
  TextTable facts;
  if (estimate.log_likelihood) {
    facts.add({"log likelihood", fmt::format("{:.4f}", *estimate.log_likelihood)});
  }
  if (estimate.log_prior != 0) facts.add({"log prior", fmt::format("{:.4f}", estimate.log_prior)});
  facts.add({"free parameters", format_count(estimate.free_parameters)});
  if (estimate.log_likelihood) {
    facts.add({"AIC, BIC", fmt::format("{:.2f}, {:.2f} (n = {})", fit.aic().value_or(0),
                                       fit.bic().value_or(0), format_number(fit.sample_size))});
  }
  if (!fit.hidden.empty()) {
    facts.add(
        {"hidden", list_some(fit.hidden.size(), [&](std::size_t i) { return fit.hidden[i]; })});
  }
  std::string text = heading_text(estimate) + facts.str();

  const std::size_t shown = std::min(fit.parameters.size(), kParametersShown);
  for (std::size_t p = 0; p < shown;) {
    TextTable table;
    do {
      add_parameter(table, fit, fit.parameters[p++]);
    } while (p < shown && !has_columns(fit.parameters[p - 1]) && !has_columns(fit.parameters[p]));
    text += "\n" + table.str();
  }
  if (shown < fit.parameters.size()) {
    text += "\n  " + rest_text(fit.parameters.size() - shown, "parameter") + "\n";
  }
  return text;
}

void write_fit(JsonWriter& json, const Fit& fit, const ParameterStandIn& stand_in) {
  const learning::Estimate& estimate = fit.estimate;
  json.key("method").string(kFitMethodNames[static_cast<std::size_t>(estimate.method)]);
  if (estimate.stopped) json.key("stopped").boolean(true);
  json.key("converged").boolean(estimate.converged).key("iterations").number(estimate.iterations);
  json.key("starts").number(estimate.starts).key("exact").boolean(estimate.exact);
  if (estimate.log_likelihood) json.key("log_likelihood").number(*estimate.log_likelihood);
  json.key("log_prior").number(estimate.log_prior + 0.0);
  json.key("free_parameters").number(estimate.free_parameters);
  json.key("sample_size").number(fit.sample_size);
  if (const std::optional<double> aic = fit.aic()) json.key("aic").number(*aic);
  if (const std::optional<double> bic = fit.bic()) json.key("bic").number(*bic);
  json.key("hidden").strings(fit.hidden);

  std::vector<const Parameter*> with_errors;
  json.key("parameters").begin_object(kLines);
  for (const Parameter& parameter : fit.parameters) {
    const TargetResult result = as_result(parameter, fit.values(parameter));
    json.key(parameter.name);
    if (stand_in && stand_in(json, result)) continue;
    write_result(json, result);
    if (has_errors(fit.standard_errors(parameter))) with_errors.push_back(&parameter);
  }
  json.end();
  if (!with_errors.empty()) {
    json.key("standard_errors").begin_object(kLines);
    for (const Parameter* parameter : with_errors) {
      write_result(json.key(parameter->name),
                   as_result(*parameter, fit.standard_errors(*parameter)));
    }
    json.end();
  }

  json.key("doubts").begin_object(kLines);
  for (std::size_t kind = 0; kind < kDoubtNames.size(); ++kind) {
    std::vector<std::string> names;
    for (const learning::Doubt& doubt : estimate.doubts) {
      if (static_cast<std::size_t>(doubt.kind) == kind) names.push_back(fit.name_at(doubt.index));
    }
    if (!names.empty()) json.key(kDoubtNames[kind]).strings(names);
  }
  json.end();
}

}  // namespace sepset
