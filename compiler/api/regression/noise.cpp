// How far the numbers of two runs may differ by rounding or by chance.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "compiler/api/regression/stored_answer.hpp"
#include "runtime/support/function_ref.hpp"

namespace sepset {
namespace {

using Json = nlohmann::json;

constexpr double kOfSolver = 1e-7;    // in ratio, for a system that is not well conditioned
constexpr double kOfLargest = 1e-10;  // of the target's largest number, where others cancel
constexpr double kRunErrors = 8;      // nearly six of the difference between two runs
constexpr double kSpreadErrors = 16;  // a spread is less certain than a mean

double number_at(const Json& object, const char* key, double otherwise = 0) {
  const auto found = object.find(key);
  return found != object.end() && found->is_number() ? found->get<double>() : otherwise;
}

// Calls visit(stored, actual) for the leaves and summaries that both have in the same place.
void for_each_pair(const Json& stored, Json& actual, FunctionRef<void(const Json&, Json&)> visit) {
  if (find_digest(stored) != nullptr && find_digest(actual) != nullptr) {
    if (stored["digest"].contains("blocks"))
      for_each_pair(stored["digest"]["blocks"], actual["digest"]["blocks"], visit);
  } else if (stored.is_array() && actual.is_array()) {
    for (std::size_t i = 0; i < std::min(stored.size(), actual.size()); ++i)
      for_each_pair(stored[i], actual[i], visit);
  } else if (stored.is_object() && actual.is_object()) {
    if (actual.contains("quantiles") && number_at(actual, "sd", -1) >= 0)
      return visit(stored, actual);
    for (const auto& item : actual.items()) {
      if (stored.contains(item.key())) for_each_pair(stored[item.key()], item.value(), visit);
    }
  } else if (stored.is_primitive() && actual.is_primitive()) {
    visit(stored, actual);
  }
}

void forgive(const Json& stored, Json& actual, double amount, double ratio = 0) {
  if (!stored.is_number() || !actual.is_number()) return;
  const auto before = stored.get<double>();
  if (std::abs(before - actual.get<double>()) <= amount + ratio * std::abs(before)) actual = stored;
}

double interval_width(const Json& summary) {
  const Json quantiles = summary.value("quantiles", Json());
  return number_at(quantiles, "0.975") - number_at(quantiles, "0.025");
}

// A long tail makes the sd uncertain, so it passes too if the interval has kept its width.
void forgive_sampled_summary(const Json& stored, Json& actual) {
  const double error =
      std::max(number_at(stored, "standard_error"), number_at(actual, "standard_error"));
  const double sd = std::max(number_at(stored, "sd"), number_at(actual, "sd"));
  const double width = interval_width(stored);
  const bool as_wide =
      width > 0 && std::abs(interval_width(actual) - width) * sd <= kSpreadErrors * error * width;
  forgive(stored.value("mean", Json()), actual["mean"], kRunErrors * error, kOfSolver);
  forgive(stored.value("sd", Json()), actual["sd"], as_wide ? sd : kSpreadErrors * error,
          kOfSolver);
}

double largest_size(std::span<const double> numbers) {
  double largest = 0;
  for (const double x : numbers) largest = std::max(largest, std::abs(x));
  return largest;
}

// `error` is a mean's, where nothing beside it tells. `ratio` is for an optimum.
void forgive_target(const Json& stored, Json& actual, const TargetResult& result, double error,
                    double ratio) {
  const double rounding = kOfLargest * largest_size(result.numbers);
  const bool summaries = result.form == TargetResult::Form::summary;
  const double amount = rounding + ratio + (summaries ? kSpreadErrors : kRunErrors) * error;
  const auto forgive_number = [&](const Json& before, Json& now) {
    forgive(before, now, amount, kOfSolver + ratio);
  };
  for_each_pair(stored, actual, [&](const Json& before, Json& now) {
    if (!now.is_object()) return forgive_number(before, now);
    if (error > 0) return forgive_sampled_summary(before, now);
    for (const char* key : {"mean", "sd", "quantiles"})
      for_each_pair(before.value(key, Json()), now[key], forgive_number);
  });
}

void forgive_covariance(const Json& stored, Json& actual, double ratio) {
  const Json now = actual;
  for (std::size_t i = 0; stored.is_array() && i < std::min(stored.size(), now.size()); ++i) {
    for (std::size_t j = 0; stored[i].is_array() && j < std::min(stored[i].size(), now.size());
         ++j) {
      const double scale = std::sqrt(now[i][i].get<double>()) * std::sqrt(now[j][j].get<double>());
      forgive(stored[i][j], actual[i][j], ratio * scale);
    }
  }
}

// Single draws say nothing. Many must agree in the mean of each element.
void forgive_draws(const std::string& name, const Json& stored, Json& actual, double effective,
                   std::vector<std::string>& lines) {
  constexpr double kFewestDraws = 30;
  struct Sums {
    double before = 0;
    double gaps = 0;
    double squares = 0;
  };
  const std::size_t rows = stored.is_array() ? std::min(stored.size(), actual.size()) : 0;
  std::map<std::string, std::vector<Sums>> targets;
  for (std::size_t row = 0; row < rows; ++row) {
    for (const auto& item : actual[row].items()) {
      if (!stored[row].contains(item.key())) continue;
      std::vector<Sums>& columns = targets[item.key()];
      std::size_t c = 0;
      for_each_pair(stored[row][item.key()], item.value(), [&](const Json& before, Json& now) {
        if (before.is_number() && now.is_number()) {
          Sums& sums = c < columns.size() ? columns[c] : columns.emplace_back();
          const double gap = now.get<double>() - before.get<double>();
          sums = {sums.before + before.get<double>(), sums.gaps + gap, sums.squares + gap * gap};
          ++c;
        }
        if (before.is_string() == now.is_string() && !before.is_null()) now = before;
      });
    }
  }
  const auto n = static_cast<double>(rows);
  for (const auto& [target, columns] : targets) {
    const auto moved = std::ranges::find_if(columns, [&](const Sums& sums) {
      const double gap = sums.gaps / n;
      const double variance = std::max(0.0, sums.squares / n - gap * gap);
      return std::abs(gap) > kRunErrors * std::sqrt(variance / std::min(n, effective)) +
                                 kOfSolver * std::abs(sums.before / n);
    });
    if (n < kFewestDraws || moved == columns.end()) continue;
    lines.push_back(fmt::format("{}: {}: expected draws with a mean of {:.6g}, got {:.6g}", name,
                                target, moved->before / n, (moved->before + moved->gaps) / n));
  }
}

}  // namespace

std::vector<std::string> forgive_noise(const Model& model, const Answer& answer, const Json& stored,
                                       Json& actual, double tolerance) {
  using Form = QueryKind::Form;
  const QueryKind& kind = about(answer);
  const std::string key(kind.key);
  std::vector<std::string> lines;
  if (!answer.continuous || !stored.contains(key)) return lines;
  const double effective = std::max(
      1.0, std::min(number_at(stored, "ess", kInfinity), number_at(actual, "ess", kInfinity)));
  if (kind.form == Form::number) forgive(stored[key], actual[key], kOfSolver, kOfLargest);
  if (kind.form == Form::optimum)
    forgive(stored.value("energy", Json()), actual["energy"], kOfSolver, kOfLargest);
  if (kind.form == Form::matrix)
    forgive_covariance(stored[key], actual[key], kOfSolver + kSpreadErrors / std::sqrt(effective));
  if (kind.form == Form::draws)
    forgive_draws(answer.name, stored[key], actual[key], effective, lines);
  if (!has_noise_of_its_own(answer) || kind.form == Form::draws) return lines;
  // The stored run may have been the shorter, as when this one is shared with a harder query.
  const double stored_error = number_at(stored, "standard_error");
  const double own_error = number_at(actual, "standard_error");
  const double noisier = own_error > 0 ? std::max(1.0, stored_error / own_error) : 1;
  for (const TargetResult& result : results_by_target(model, answer)) {
    if (result.numbers.empty() || !stored[key].contains(result.name)) continue;
    const double error =
        result.errors.empty() ? stored_error : noisier * largest_size(result.errors);
    forgive_target(stored[key][result.name], actual[key][result.name], result, error,
                   kind.form == Form::optimum ? tolerance : 0);
  }
  return lines;
}

std::vector<std::string> forgive_other_draws(const Answer& answer, const Json& stored,
                                             Json& actual) {
  std::vector<std::string> lines;
  forgive_draws(answer.name, stored, actual, kInfinity, lines);
  return lines;
}

bool has_noise_of_its_own(const Answer& answer) {
  using enum QueryKind::Form;
  const QueryKind::Form form = about(answer).form;
  return answer.continuous && (answer.kind == Query::Kind::mean || form == summaries ||
                               form == matrix || form == draws || form == optimum);
}

}  // namespace sepset
