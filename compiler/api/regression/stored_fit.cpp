#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "compiler/api/regression/stored_answer.hpp"
#include "compiler/api/writers/pieces.hpp"
#include "runtime/support/function_ref.hpp"

namespace sepset {
namespace {

using Json = nlohmann::json;

// Without a prior, the log likelihood is flat at the estimate, so it is known far better than the
// parameters are.
constexpr double kShareOfLikelihood = 1e-4;
// Standard errors are second derivatives, and may come from differences.
constexpr double kLeewayOfErrors = 100;

Answer as_mean() { return {.kind = Query::Kind::mean}; }

class FitDiffer {
 public:
  explicit FitDiffer(double tolerance) : tolerance_(tolerance) {}

  std::vector<std::string> run(const Json& expected, const Json& actual) && {
    const auto both = [&](const char* key, FunctionRef<bool(double, double)> near) {
      compare(fmt::format("fit: {}", key), expected.value(key, Json()), actual.value(key, Json()),
              near);
    };
    const auto equal = [](double a, double b) { return a == b; };
    for (const char* key : {"converged", "free_parameters", "doubts"}) {
      if (expected.contains(key)) both(key, equal);
    }
    if (expected.value("exact", Json()) == true) both("exact", equal);
    const double share = actual["log_prior"] == 0 ? kShareOfLikelihood : 1;
    for (const char* key : {"log_likelihood", "log_prior"}) {
      if (!expected.contains(key)) continue;
      both(key, [&](double a, double b) {
        return std::abs(a - b) <= tolerance_ * (1 + share * std::abs(a));
      });
    }

    // Where other values fit as well, or larger ones better, the value is no part of the result.
    Json stored = expected.value("parameters", Json());
    Json found = actual["parameters"];
    const Json errors = actual.value("standard_errors", Json::object());
    for (const auto& item : actual["parameters"].items()) {
      if (!stored.contains(item.key()) || !is_loose(actual["doubts"], item.key())) continue;
      stored.erase(item.key());
      found.erase(item.key());
    }
    compare("fit:", stored, found, [&](double a, double b) {
      return std::abs(a - b) <= tolerance_ * std::max(1.0, std::abs(a));
    });
    optional_ = true;
    compare("fit: standard error of", expected.value("standard_errors", Json()), errors,
            [&](double a, double b) {
              return std::abs(a - b) <= tolerance_ * (1 + kLeewayOfErrors * std::abs(a));
            });
    return std::move(lines_);
  }

 private:
  static bool is_loose(const Json& doubts, const std::string& name) {
    for (const Json& elements : doubts) {
      for (const std::string element : elements) {
        if (element == name || element.starts_with(name + "[")) return true;
      }
    }
    return false;
  }

  void compare(const std::string& where, const Json& expected, const Json& actual,
               FunctionRef<bool(double, double)> near) {
    if (optional_ && (expected.is_null() || actual.is_null())) return;
    if (expected.is_object() && actual.is_object()) {
      Json keys = expected;
      keys.update(actual);
      for (const auto& item : keys.items()) {
        const std::string& key = item.key();
        compare(fmt::format("{} {}", where, key), expected.value(key, Json()),
                actual.value(key, Json()), near);
      }
    } else if (expected.is_array() && actual.is_array() && expected.size() == actual.size()) {
      for (std::size_t i = 0; i < expected.size(); ++i) {
        compare(fmt::format("{}[{}]", where, i), expected[i], actual[i], near);
      }
    } else if (expected.is_number() && actual.is_number()
                   ? !near(expected.get<double>(), actual.get<double>())
                   : expected != actual) {
      lines_.push_back(
          fmt::format("{}: expected {}, got {}", where, brief_text(expected), brief_text(actual)));
    }
  }

  double tolerance_;
  bool optional_ = false;  // what only one side has is no difference
  std::vector<std::string> lines_;
};

}  // namespace

double fit_tolerance(const Fit& fit, const Json& stored) {
  constexpr double kOfOptimum = 1e-3;
  constexpr double kOfChance = 0.02;
  const Json set = stored.is_object() ? stored.value("tolerance", Json()) : Json();
  if (set.is_number()) return set.get<double>();
  return fit.estimate.method == FitMethod::stochastic ? kOfChance : kOfOptimum;
}

void write_stored_fit(JsonWriter& json, const Fit& fit, const Json& stored) {
  json.key("fit").begin_object(kLines).key("tolerance").number(fit_tolerance(fit, stored));
  write_fit(json, fit, [](JsonWriter& out, const TargetResult& result) {
    if (!wants_digest(as_mean(), result)) return false;
    write_digest(out, as_mean(), result);
    return true;
  });
  json.end();
}

std::vector<std::string> find_fit_differences(const Fit* fit, const Json& stored) {
  if (fit == nullptr && stored.is_null()) return {};
  if (fit == nullptr) return {"fit: expected, but the model has no parameters"};
  if (!stored.is_object()) return {"fit: this is not in the expected file"};
  const Json parameters = stored.value("parameters", Json());
  JsonWriter json;
  write_fit(json.begin_object(), *fit, [&](JsonWriter& out, const TargetResult& result) {
    if (!parameters.contains(result.name) || find_digest(parameters[result.name]) == nullptr) {
      return false;
    }
    write_digest(out, as_mean(), result);
    return true;
  });
  return FitDiffer(fit_tolerance(*fit, stored)).run(stored, Json::parse(json.end().finish()));
}

}  // namespace sepset
