#include <cmath>

#include "compiler/api/writers/pieces.hpp"
#include "compiler/model/lookup.hpp"

namespace sepset {
namespace {

using Form = TargetResult::Form;

std::string state_json(const Domain& domain, State state) {
  const bool is_name = domain.kind() == Domain::Kind::named && domain.grid() == nullptr;
  return is_name ? json_quote(domain.text(state)) : domain.text(state);
}

class TargetWriter {
 public:
  TargetWriter(JsonWriter& json, const TargetResult& result, bool of_parameter = false)
      : json_(json), result_(result), of_parameter_(of_parameter) {
    // An image repeats its few states a million times, so their text is made once.
    const Domain& domain = *result.domain;
    const bool as_keys = result.form == Form::distribution;
    if (!as_keys && result.states.size() <= static_cast<std::size_t>(domain.size())) return;
    for (State state = 0; state < domain.size(); ++state) {
      texts_.push_back(as_keys ? json_quote(domain.text(state)) : state_json(domain, state));
    }
  }

  void write(std::size_t depth = 0) {
    if (depth == 0) next_ = 0;
    if (depth == result_.axes.size()) {
      write_element(next_++);
      return;
    }
    const Axis& axis = result_.axes[depth];
    // A list would lose the labels, unless they are the positions themselves.
    const bool named = axis.labels && *axis.labels != Domain::range(0, axis.labels->size());
    const bool long_members =
        (named && !of_parameter_) || depth + 1 < result_.axes.size() ||
        (depth == 0 && (result_.form == Form::distribution || result_.form == Form::summary));
    const JsonLayout layout = long_members ? kLines : kOneLine;
    named ? json_.begin_object(layout) : json_.begin_array(layout);
    for (std::size_t i = 0; i < axis.size; ++i) {
      if (named) json_.key(axis.labels->text(static_cast<State>(i)));
      write(depth + 1);
    }
    json_.end();
  }

 private:
  void write_element(std::size_t element) {
    if (result_.form == Form::number) {
      const double number = result_.numbers[element];
      of_parameter_&& std::isnan(number) ? json_.null() : json_.number(number);
    } else if (result_.form == Form::summary) {
      write_statistics(element);
    } else if (result_.form == Form::state) {
      const State state = result_.states[element];
      json_.raw(texts_.empty() ? state_json(*result_.domain, state) : texts_[state]);
    } else {
      json_.begin_object();
      const std::span<const double> p = result_.distribution(element);
      for (std::size_t s = 0; s < p.size(); ++s) json_.quoted_key(texts_[s]).number(p[s]);
      json_.end();
    }
  }

  void write_statistics(std::size_t element) {
    static const std::array<std::string, kSummarySize> keys = [] {
      std::array<std::string, kSummarySize> quoted;
      for (std::size_t k = 0; k < kSummarySize; ++k) quoted[k] = json_quote(statistic_name(k));
      return quoted;
    }();
    const std::span<const double> numbers = result_.summary(element);
    json_.begin_object();
    for (std::size_t k = 0; k < kSummarySize; ++k) {
      if (k == 2) json_.quoted_key(R"("quantiles")").begin_object();
      json_.quoted_key(keys[k]).number(numbers[k]);
    }
    json_.end();
    if (!result_.errors.empty()) json_.key("standard_error").number(result_.errors[element]);
    for (const auto& [key, figures] : {std::pair("ess", result_.ess), {"r_hat", result_.r_hat}}) {
      if (!figures.empty() && std::isfinite(figures[element]))
        json_.key(key).number(figures[element]);
    }
    json_.end();
  }

  JsonWriter& json_;
  const TargetResult& result_;
  bool of_parameter_;
  std::vector<std::string> texts_;
  std::size_t next_ = 0;
};

void write_targets(JsonWriter& json, const Model& model, const Answer& answer,
                   const ArrayStandIn& stand_in, std::size_t draw = 0) {
  json.begin_object(kLines);
  for (const TargetResult& result : results_by_target(model, answer, draw)) {
    json.key(result.name);
    const bool replaced = stand_in && is_array(result) && stand_in(json, answer, result, draw);
    if (!replaced) TargetWriter(json, result).write();
  }
  json.end();
}

// There may be many, so what they share is made once.
void write_draws(JsonWriter& json, const Model& model, const Answer& answer,
                 const ArrayStandIn& stand_in) {
  json.begin_array(kLines);
  std::vector<TargetResult> results;
  if (answer.count > 0) results = results_by_target(model, answer);
  std::vector<std::pair<std::string, TargetWriter>> members;
  members.reserve(results.size());
  for (const TargetResult& result : results)
    members.emplace_back(json_quote(result.name), TargetWriter(json, result));
  for (std::size_t draw = 0; draw < answer.count; ++draw) {
    if (draw > 0) to_next_row(results, answer);
    json.begin_object();
    for (std::size_t t = 0; t < results.size(); ++t) {
      json.quoted_key(members[t].first);
      const bool replaced =
          stand_in && is_array(results[t]) && stand_in(json, answer, results[t], draw);
      if (!replaced) members[t].second.write();
    }
    json.end();
  }
  json.end();
}

void write_covariance(JsonWriter& json, const Model& model, const Answer& answer) {
  const std::vector<std::string> names = element_names(model, answer);
  json.key("variables").strings(names).key(about(answer).key).begin_array(kLines);
  for (std::size_t row = 0; row < names.size(); ++row) {
    json.begin_array();
    for (std::size_t c = 0; c < names.size(); ++c)
      json.number(answer.numbers[row * names.size() + c]);
    json.end();
  }
  json.end();
}

void write_alternatives(JsonWriter& json, const Model& model, const Answer& answer,
                        const ArrayStandIn& stand_in) {
  json.key("alternatives").begin_array(kLines);
  for (std::size_t rank = 1; rank < answer.count; ++rank) {
    json.begin_object(kLines).key("energy").number(answer.energies[rank]);
    write_targets(json.key("assignment"), model, answer, stand_in, rank);
    json.end();
  }
  json.end();
}

void write_joint_rows(JsonWriter& json, const Model& model, const Answer& answer) {
  json.begin_array(kLines);
  for (std::size_t row = 0; row < answer.numbers.size(); ++row) {
    const std::vector<State> states = joint_states(model, answer, row);
    json.begin_object().key("states").begin_array();
    for (std::size_t t = 0; t < states.size(); ++t) {
      json.raw(state_json(model.variables[answer.targets[t].variable].domain, states[t]));
    }
    json.end().key("p").number(answer.numbers[row]).end();
  }
  json.end();
}

}  // namespace

void write_result(JsonWriter& json, const TargetResult& result) {
  TargetWriter(json, result, true).write();
}

void write_summary(JsonWriter& json, const Summary& summary) {
  json.key("engine").string(summary.engine).key("exact").boolean(summary.exact);
  if (summary.stopped) json.key("stopped").boolean(true);
  if (summary.converged) json.key("converged").boolean(*summary.converged);
  if (summary.iterations) json.key("iterations").number(*summary.iterations);
  if (summary.r_hat) json.key("r_hat").number(*summary.r_hat);
  if (summary.ess) json.key("ess").number(*summary.ess);
  if (summary.divergences) json.key("divergences").number(*summary.divergences);
  if (summary.standard_error) json.key("standard_error").number(*summary.standard_error);
}

void write_answer(JsonWriter& json, const Model& model, const Answer& answer,
                  const ArrayStandIn& stand_in) {
  const QueryKind& kind = about(answer);
  json.key("kind").string(kind.name);
  if (answer.failure) {
    json.key("error").string(answer.failure->message);
    return;
  }
  write_summary(json, answer.summary);
  if (answer.rounding > 0) json.key("rounding").number(answer.rounding);
  switch (kind.form) {
    case QueryKind::Form::optimum:
      json.key("energy").number(answer.value);
      if (answer.lower_bound) json.key("lower_bound").number(*answer.lower_bound);
      [[fallthrough]];
    case QueryKind::Form::distributions:
    case QueryKind::Form::numbers:
    case QueryKind::Form::summaries:
    case QueryKind::Form::states:
      write_targets(json.key(kind.key), model, answer, stand_in);
      if (!answer.energies.empty()) write_alternatives(json, model, answer, stand_in);
      break;
    case QueryKind::Form::draws:
      write_draws(json.key(kind.key), model, answer, stand_in);
      break;
    case QueryKind::Form::joint_table:
      json.key("variables").strings(names_of(model, answer.targets));
      write_joint_rows(json.key(kind.key), model, answer);
      break;
    case QueryKind::Form::matrix:
      write_covariance(json, model, answer);
      break;
    case QueryKind::Form::probability:
    case QueryKind::Form::number:
      json.key(kind.key).number(answer.value);
      if (answer.lower_bound) json.key("lower_bound").number(*answer.lower_bound);
      if (answer.upper_bound) json.key("upper_bound").number(*answer.upper_bound);
      break;
    case QueryKind::Form::separation:
      json.key(kind.key).boolean(answer.separation.separated);
      if (!answer.separation.separated)
        json.key("path").strings(names_of(model, answer.separation.path));
      break;
    case QueryKind::Form::variables:
      json.key(kind.key).strings(names_of(model, answer.targets));
      break;
  }
}

void write_queries(JsonWriter& json, const Model& model, std::span<const Answer> answers,
                   const ArrayStandIn& stand_in) {
  json.key("queries").begin_object(kLines);
  for (const Answer& answer : answers) {
    write_answer(json.key(answer.name).begin_object(kLines), model, answer, stand_in);
    json.end();
  }
  json.end();
}

}  // namespace sepset
