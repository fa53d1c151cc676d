#include "compiler/api/regression/expected_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "compiler/api/answering.hpp"
#include "compiler/api/regression/stored_answer.hpp"
#include "compiler/api/routing.hpp"
#include "compiler/api/writers/pieces.hpp"
#include "compiler/data/files.hpp"
#include "compiler/data/json_text.hpp"
#include "compiler/formats/formats.hpp"
#include "compiler/lowering/lower.hpp"
#include "runtime/graph/sparse_tables.hpp"
#include "runtime/support/vocabulary.hpp"

namespace sepset {
namespace {

using Json = nlohmann::json;

constexpr int kDeepest = 300;  // past any array's axes, and far short of overflowing the stack

// Wide enough for another processor's rounding, which may turn a close call or a random draw.
double default_tolerance(const Answer& answer, bool sampled) {
  constexpr double kOfEnergy = 1e-3;
  constexpr double kOfChance = 0.02;
  constexpr double kOfFixedPoint = 1e-4;
  constexpr double kDeviations = 8;  // nearly six of the difference between two runs
  const QueryKind::Form form = about(answer).form;
  if (has_noise_of_its_own(answer)) return form == QueryKind::Form::optimum ? kOfFixedPoint : 0;
  if (form == QueryKind::Form::optimum) return kOfEnergy;
  if (form == QueryKind::Form::states) return kOfChance;
  if (!answer.errors.empty()) {
    // It is scaled by the mean, or by a summary's sd, which is about as uncertain as its mean.
    const std::size_t stride = answer.numbers.size() / answer.errors.size();
    double most = 0;
    for (std::size_t i = 0; i < answer.errors.size(); ++i) {
      const double size = std::abs(answer.numbers[i * stride + (stride > 1 ? 1 : 0)]);
      most = std::max(most, answer.errors[i] / std::max(1.0, size));
    }
    return kDeviations * most;
  }
  if (const std::optional<double> error = answer.summary.standard_error) {
    return kDeviations * *error / std::max(1.0, std::abs(answer.value));
  }
  if (answer.continuous && answer.summary.ess > 0)
    return kDeviations / std::sqrt(*answer.summary.ess);
  return sampled ? kOfChance : kOfFixedPoint;
}

std::map<std::string, double> find_shares(const Model& model, const Answer& answer) {
  std::map<std::string, double> shares;
  if (answer.kind != Query::Kind::mean) return shares;
  for (const TargetResult& result : results_by_target(model, answer)) {
    bool within = result.domain->finite();
    double greatest = 1;
    for (State s = 0; within && s < result.domain->size(); ++s) {
      within = result.domain->number(s) >= 0;
      greatest = std::max(greatest, result.domain->number(s));
    }
    if (within) shares.emplace(result.name, greatest);
  }
  return shares;
}

bool is_query(const Json& query) {
  return query.is_object() && query.value("kind", Json()).is_string() &&
         query.value("exact", Json()).is_boolean() && query.value("tolerance", Json(0)).is_number();
}

// Whether the expected query has a digest for this target: a list is compared as a list.
bool has_digest(const Json& query, const std::string& key, const std::string& target) {
  if (!query.contains(key)) return false;
  const Json& results = query[key].is_array() && !query[key].empty() ? query[key][0] : query[key];
  return results.contains(target) && find_digest(results[target]) != nullptr;
}

// Stored with exact draws. Without it, they are from before sparse tables and trees of sums.
constexpr int kDrawOrder = 2;

bool has_exact_draws(const Answer& answer) {
  return answer.kind == Query::Kind::sample && answer.summary.exact && !answer.continuous;
}

bool draws_in_new_order(const Program& program, const Query& query) {
  const Evidence evidence = evidence_for(program.evidence(), query);
  if (involves_numbers(program.model(), evidence, query)) return true;
  const FactorGraph graph = lower(program.model(), evidence, {}, program.context()).graph;
  return has_sparse_tables(graph) || std::ranges::any_of(graph.blocks, [](const auto& block) {
           return block.role != VariableBlock::Role::declared;
         });
}

// Such draws cannot be made again. They must still be possible, and have the same means.
std::vector<std::string> judge_older_draws(const Program& program, const Query& query,
                                           const Answer& answer, const Json& stored, Json& actual) {
  constexpr std::size_t kMostTried = 10;
  std::vector<std::string> lines = forgive_other_draws(answer, stored, actual);
  const std::size_t rows = answer.numbers.empty() ? std::min(stored.size(), answer.count) : 0;
  for (std::size_t row = 0; row < std::min(rows, kMostTried); ++row) {
    if (const auto fault = check_stored_map(program, query, answer, stored[row], 0, row))
      lines.push_back(fmt::format("{}: samples[{}]: {}", answer.name, row, *fault));
  }
  return lines;
}

}  // namespace

struct ExpectedFile::Stored : Json {};

// Another tool's file keeps its extension, or it would share its answers with NAME.sep.
std::filesystem::path expected_path(std::filesystem::path model) {
  if (!is_foreign_model(model)) model.replace_extension();
  return model += ".expected.json";
}

ExpectedFile::ExpectedFile(const std::filesystem::path& model)
    : path_(expected_path(model)),
      queries_(std::make_shared<const Stored>(Stored{Json::object()})),
      fit_(std::make_shared<const Stored>()) {
  if (!std::filesystem::exists(path_)) {
    fault_ = fmt::format("there is no {}; {} writes it", path_.string(), vocabulary().update);
    return;
  }
  Json file;
  try {
    file = Json::parse(read_text(path_),
                       [](int depth, Json::parse_event_t, Json&) { return depth < kDeepest; });
  } catch (const Json::exception& error) {
    fault_ = fmt::format("{}: {}", path_.string(), describe_json_error(error));
    return;
  }
  const Json format = file.is_object() ? file.value("format", Json()) : Json();
  if (format.is_number() && format > kJsonFormat) {
    throw InputError(error_at(Location{.file = path_.string()},
                              fmt::format("format {} needs a later sepset", format.dump())));
  }
  if (format != kJsonFormat || !file["queries"].is_object() ||
      !std::all_of(file["queries"].begin(), file["queries"].end(), is_query)) {
    fault_ =
        fmt::format("{} needs \"format\": 1, and \"queries\" that each have \"kind\" and \"exact\"",
                    path_.string());
    return;
  }
  queries_ = std::make_shared<const Stored>(Stored{std::move(file["queries"])});
  fit_ = std::make_shared<const Stored>(Stored{std::move(file["fit"])});
}

std::vector<std::string> ExpectedFile::differences(const Program& program, const Query& query,
                                                   const Answer& answer) const {
  if (!queries_->contains(answer.name)) {
    return {answer.name + ": this query is not in the expected file"};
  }
  const Json stored = with_targets_respelt((*queries_)[answer.name], answer);
  const QueryKind& kind = about(answer);
  const std::string key(kind.key);
  JsonWriter json;
  write_answer(json.begin_object(), program.model(), answer,
               [&](JsonWriter& out, const Answer&, const TargetResult& result, std::size_t) {
                 if (!has_digest(stored, key, result.name)) return false;
                 write_digest(out, answer, result);
                 return true;
               });
  Json actual = Json::parse(json.end().finish());
  const Json expected = with_states_respelt(stored, actual, program.model());
  const bool sampled = answer.summary.sampled || is_sampled(expected);
  Leeway leeway{.tolerance = expected.value("tolerance", default_tolerance(answer, sampled)),
                .shares = find_shares(program.model(), answer),
                .variables = program.model().variable_count(),
                .fitted = program.fitted() != nullptr};
  if (leeway.fitted) {
    leeway.tolerance = std::max(leeway.tolerance, fit_tolerance(*program.fitted(), *fit_));
  }
  const double tolerance = expected["exact"] == true && !leeway.fitted ? 0 : leeway.tolerance;
  std::vector<std::string> lines =
      forgive_noise(program.model(), answer, expected, actual, tolerance);
  if (has_exact_draws(answer) && !expected.contains("draw_order") &&
      expected.value(key, Json()).is_array() && expected[key] != actual[key] &&
      draws_in_new_order(program, query))
    lines = judge_older_draws(program, query, answer, expected[key], actual[key]);
  // Ties are between states alone.
  if (kind.form == QueryKind::Form::optimum && expected["kind"] == kind.name &&
      answer.numbers.empty()) {
    const auto check = [&](const std::string& place, const Json& ranked, std::size_t rank) {
      const std::optional<std::string> fault =
          check_stored_map(program, query, answer, ranked.value(key, Json()), tolerance, rank);
      if (fault) lines.push_back(answer.name + ": " + place + *fault);
      return !fault;
    };
    leeway.tied = check("", expected, 0);
    const Json others = expected.value("alternatives", Json());
    for (std::size_t i = 0; others.is_array() && i < std::min(others.size(), answer.count - 1);
         ++i) {
      if (others[i].is_object()) check(fmt::format("alternatives[{}]: ", i), others[i], i + 1);
    }
  }
  std::ranges::move(find_differences(answer.name, kind, expected, actual, leeway),
                    std::back_inserter(lines));
  return lines;
}

std::vector<std::string> ExpectedFile::unguarded_maps() const {
  std::vector<std::string> names;
  const auto unguarded = [](const Json& result) {
    const Json* digest = find_digest(result);
    return digest != nullptr && !digest->contains("blocks");
  };
  for (const auto& query : queries_->items()) {
    const auto stored = query.value().find("assignment");
    if (stored != query.value().end() && std::any_of(stored->begin(), stored->end(), unguarded)) {
      names.push_back(query.key());
    }
  }
  return names;
}

std::vector<std::string> ExpectedFile::differences(const Program& program,
                                                   std::span<const Answer> answers) const {
  if (!fault_.empty()) return {fault_};
  const std::vector<Query> queries = program.queries();
  std::vector<std::string> lines = find_fit_differences(program.fitted(), *fit_);
  for (std::size_t q = 0; q < answers.size(); ++q) {
    std::ranges::move(differences(program, queries[q], answers[q]), std::back_inserter(lines));
  }
  for (const auto& query : queries_->items()) {
    if (std::ranges::count(answers, query.key(), &Answer::name) > 0) continue;
    lines.push_back(query.key() + ": expected, but the model has no such query");
  }
  return lines;
}

void ExpectedFile::update(const Model& model, std::span<const Answer> answers,
                          const Fit* fit) const {
  JsonWriter json;
  json.begin_result();
  if (fit != nullptr) write_stored_fit(json, *fit, *fit_);
  json.key("queries").begin_object(kLines);
  for (const Answer& answer : answers) {
    json.key(answer.name).begin_object(kLines);
    const double usual = default_tolerance(answer, answer.summary.sampled);
    const auto old = queries_->find(answer.name);
    const double tolerance = old == queries_->end() ? usual : old->value("tolerance", usual);
    if (!answer.summary.exact) json.key("tolerance").number(tolerance);
    if (has_exact_draws(answer)) json.key("draw_order").number(kDrawOrder);
    write_answer(json, model, answer,
                 [&](JsonWriter& out, const Answer&, const TargetResult& result, std::size_t) {
                   if (!wants_digest(answer, result)) return false;
                   write_digest(out, answer, result);
                   return true;
                 });
    json.end();
  }
  write_atomically(path_, json.end().end().finish());
}

}  // namespace sepset
