#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "compiler/api/regression/stored_answer.hpp"
#include "runtime/dispatch/engines.hpp"

namespace sepset {
namespace {

using Result = QueryKind::Form;
using Json = nlohmann::json;

constexpr double kExactTolerance = 1e-9;
// A sum of terms of both signs that should be 0 is only near it.
constexpr double kRoundingOfSums = 1e-12;
// Below this, the tolerance of a probability shrinks with it.
constexpr double kSmallProbability = 0.01;
// 1 - p is known no better from the grid kernels, which work in single precision.
constexpr double kRoundingNearOne = 1e-6;
constexpr double kStandardErrors = 6;
// The tolerance of a map is for its energy, which many moved labels change little.
constexpr double kLeastForLabels = 0.02;
constexpr std::size_t kShownCharacters = 60;

// How an answer was reached, and choices among equals, are not part of it.
constexpr std::array<std::string_view, 13> kIgnored{
    "divergences", "engine", "iterations", "r_hat",     "ess",      "standard_error", "lower_bound",
    "upper_bound", "path",   "tolerance",  "converged", "rounding", "draw_order"};

double error_of(const Json& answer) {
  const Json error = answer.value("standard_error", Json());
  return error.is_number() ? error.get<double>() : 0;
}

// The variance of the square root of a sampled probability is 1 / (4 ess), however small that is.
double root_variance(const Json& answer) {
  const Json ess = answer.value("ess", Json());
  if (ess.is_number() && ess > 0) return 0.25 / ess.get<double>();
  const Json value = answer.value("value", Json(0.25));
  if (error_of(answer) > 0 && value.is_number() && value > 0) {
    return std::pow(error_of(answer), 2) / 4 / std::min(0.25, value.get<double>());
  }
  return is_sampled(answer) && answer.value("exact", Json()) != true ? 1 : 0;
}

class Differ {
 public:
  Differ(const QueryKind& kind, const Json& expected, const Json& actual, const Leeway& leeway)
      : kind_(kind),
        exact_(expected.value("exact", false)),
        leeway_(leeway),
        root_noise_(kStandardErrors * std::sqrt(root_variance(expected) + root_variance(actual))) {}

  std::vector<std::string> run(const std::string& name, const Json& expected,
                               const Json& actual) && {
    compare(name + ": kind", expected["kind"], actual["kind"], Rule::equal);
    if (exact_) compare(name + ": exact", expected["exact"], actual["exact"], Rule::equal);
    if (expected.value("kind", Json()) != actual.value("kind", Json())) return std::move(lines_);
    const bool became_exact = !exact_ && actual["exact"] == true;
    if (expected.contains("converged") && actual.contains("converged") && !became_exact) {
      compare(name + ": converged", expected["converged"], actual["converged"], Rule::equal);
    }
    Json both = expected;
    both.update(actual);
    for (const auto& item : both.items()) {
      const std::string& key = item.key();
      if (key == "exact" || std::ranges::count(kIgnored, key) > 0) continue;
      if (key == "alternatives") {
        compare_alternatives(name + ": alternatives", expected.value(key, Json()),
                             actual.value(key, Json()));
        continue;
      }
      const bool by_variable =
          key == kind_.key && form_by_target(kind_.kind) && kind_.form != Result::draws;
      compare(name + ":" + (by_variable ? "" : " " + key), expected.value(key, Json()),
              actual.value(key, Json()), rule_for(key));
    }
    // An approximate labelling may differ in a share of its states.
    const double share =
        (exact_ && !leeway_.fitted) || kind_.form == Result::optimum ? 0 : leeway_.tolerance;
    if (static_cast<double>(state_lines_.size()) > share * static_cast<double>(states_)) {
      lines_.insert(lines_.end(), state_lines_.begin(), state_lines_.end());
    }
    return std::move(lines_);
  }

 private:
  enum class Rule : std::uint8_t { equal, number, probability, label_share, state, shape, mean };

  [[nodiscard]] Rule rule_for(const std::string& key) const {
    if (key != kind_.key) return key == "energy" ? Rule::number : Rule::equal;
    switch (kind_.form) {
      case Result::states:
      case Result::optimum:
      case Result::draws:
        return leeway_.tied ? Rule::shape : Rule::state;
      case Result::distributions:
      case Result::joint_table:
      case Result::probability:
        return Rule::probability;
      case Result::numbers:
        return Rule::mean;
      case Result::summaries:
      case Result::matrix:
      case Result::number:
        return Rule::number;
      case Result::separation:
      case Result::variables:
        break;
    }
    return Rule::equal;
  }

  [[nodiscard]] bool near_in_ratio(double a, double b) const {
    const auto [low, high] = std::minmax(a, b);
    return low >= kSmallProbability || high <= 0 ||
           std::sqrt(high) - std::sqrt(std::max(low, 0.0)) <= root_noise_ * std::sqrt(greatest_) ||
           std::log(high / std::max(low, std::numeric_limits<double>::min())) <=
               leeway_.tolerance / kSmallProbability;
  }

  [[nodiscard]] bool near(double expected, double actual, Rule rule) const {
    const double error = std::abs(expected - actual);
    if (leeway_.fitted && error <= kRoundingNearOne) return true;  // a fit only nears 0
    if (exact_ && !leeway_.fitted) {
      return error <=
             kExactTolerance * std::max(std::abs(expected), std::abs(actual)) +
                 (rule == Rule::number ? kRoundingOfSums : std::numeric_limits<double>::min());
    }
    if (rule == Rule::label_share) {
      const double least = kind_.form == Result::optimum ? kLeastForLabels : 0;
      return error <= std::max(leeway_.tolerance, least) * std::max(1.0, std::abs(expected));
    }
    if (error > leeway_.tolerance * std::max(1.0, spread_.value_or(std::abs(expected))))
      return false;
    if (kind_.form == Result::optimum) {  // a constant makes the energy larger, but no less certain
      return error <= leeway_.tolerance * static_cast<double>(leeway_.variables) +
                          kExactTolerance * std::abs(expected);
    }
    return rule == Rule::number ||
           (near_in_ratio(expected, actual) && (greatest_ > 1 || error <= kRoundingNearOne ||
                                                near_in_ratio(1 - expected, 1 - actual)));
  }

  // Their states may be others of the same energy, which check_stored_map has seen to.
  void compare_alternatives(const std::string& where, const Json& expected, const Json& actual) {
    const auto count = [](const Json& list) {
      return list.is_array() ? Json(list.size()) : Json();
    };
    compare(where + ", their number", count(expected), count(actual), Rule::equal);
    if (!expected.is_array() || count(expected) != count(actual)) return;
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const Json stored = expected[i].is_object() ? expected[i] : Json::object();
      for (const auto& [key, rule] :
           {std::pair("energy", Rule::number), {"assignment", Rule::shape}}) {
        compare(fmt::format("{}[{}] {}", where, i, key), stored.value(key, Json()), actual[i][key],
                rule);
      }
    }
  }

  void compare_digests(const std::string& where, const Json& expected, const Json& actual,
                       Rule rule) {
    for (const char* key : {"shape", "states", "domain"}) {
      compare(where + " " + key, expected.value(key, Json()), actual[key], Rule::equal);
    }
    // The runs of a map have settled it. A stored map may also have neither runs nor blocks.
    if (rule == Rule::shape && expected.contains("runs")) return;
    if (kind_.form == Result::optimum && !expected.contains("blocks")) return;
    const bool labels = rule == Rule::state || rule == Rule::shape;
    compare(where + " blocks", expected.value("blocks", Json()), actual["blocks"],
            labels ? Rule::label_share : rule);
  }

  [[nodiscard]] bool is_summary(const Json& object) const {
    return kind_.form == Result::summaries && object.contains("sd") && object["sd"].is_number();
  }

  // An approximate quantile may jump by a whole step on the last draw.
  [[nodiscard]] bool is_incidental(const Json& object, const std::string& key) const {
    return is_summary(object) && (key == "standard_error" || key == "ess" || key == "r_hat" ||
                                  (key == "quantiles" && !exact_));
  }

  void compare_objects(const std::string& where, const Json& expected, const Json& actual,
                       Rule rule) {
    if (find_digest(expected) != nullptr && find_digest(actual) != nullptr) {
      spread_.reset();
      compare_digests(where + " digest", expected["digest"], actual["digest"], rule);
      return;
    }
    if (is_summary(expected) && expected.contains("standard_error") && !leeway_.fitted) {
      spread_ = expected["sd"].get<double>();
    }
    const bool row = kind_.form == Result::joint_table;
    for (const auto& item : expected.items()) {
      const std::string& key = item.key();
      if (is_incidental(expected, key)) continue;
      Rule inner = rule;
      if (row && key != "p") inner = Rule::equal;
      if (rule == Rule::mean) {
        inner = leeway_.shares.contains(key) ? Rule::probability : Rule::number;
        if (inner == Rule::probability) greatest_ = leeway_.shares.at(key);
      }
      std::string place = fmt::format("{} {}", where, key);
      if (row && key == "p") place = where + " " + expected.value("states", Json()).dump();
      if (actual.contains(key)) {
        compare(place, item.value(), actual[key], inner);
      } else {
        lines_.push_back(place + ": expected, but missing");
      }
    }
    for (const auto& item : actual.items()) {
      if (!expected.contains(item.key()) && !is_incidental(actual, item.key()))
        lines_.push_back(where + " " + item.key() + ": not expected");
    }
  }

  void compare(const std::string& where, const Json& expected, const Json& actual, Rule rule) {
    if (expected.is_object() && actual.is_object()) {
      compare_objects(where, expected, actual, rule);
      return;
    }
    const bool lists = expected.is_array() && actual.is_array() && expected.size() == actual.size();
    if (lists && rule != Rule::equal) {
      const std::string opened =
          where.ends_with(']') ? where.substr(0, where.size() - 1) + "," : where + "[";
      for (std::size_t i = 0; i < expected.size(); ++i) {
        compare(fmt::format("{}{}]", opened, i), expected[i], actual[i], rule);
      }
      return;
    }
    const bool leaves = expected.is_primitive() && actual.is_primitive() && !expected.is_null() &&
                        !actual.is_null();
    if (leaves && rule == Rule::shape) return;
    const bool states = leaves && rule == Rule::state;
    states_ += states ? 1 : 0;
    const bool numbers =
        rule != Rule::equal && !states && expected.is_number() && actual.is_number();
    if (numbers ? near(expected.get<double>(), actual.get<double>(), rule) : expected == actual)
      return;
    (states ? state_lines_ : lines_)
        .push_back(fmt::format("{}: expected {}, got {}", where, brief_text(expected),
                               brief_text(actual)));
  }

  const QueryKind& kind_;
  bool exact_;
  const Leeway& leeway_;
  double root_noise_;             // how far chance may move the square root of a probability
  double greatest_ = 1;           // state of the target whose mean is being compared
  std::optional<double> spread_;  // of the sampled summary that is being compared
  std::vector<std::string> lines_;
  std::vector<std::string> state_lines_;
  std::size_t states_ = 0;
};

}  // namespace

std::string brief_text(const Json& value) {
  if (value.is_array() && value.dump().size() > kShownCharacters) {
    return fmt::format("a list of {}", value.size());
  }
  return value.is_object() ? "an object" : value.dump();
}

bool is_sampled(const Json& answer) {
  const Json name = answer.value("engine", Json());
  const EngineInfo* engine = name.is_string() ? find_engine(name.get<std::string>()) : nullptr;
  return engine != nullptr && engine->family == EngineInfo::Family::sampler;
}

// The elements of a user's array are all of one form, so it cannot pass for this.
const Json* find_digest(const Json& result) {
  if (!result.contains("digest")) return nullptr;
  const Json& value = result["digest"];
  const bool fits = value.contains("shape") && value["shape"].is_array() &&
                    value.contains("states") && value["states"].is_number();
  return fits ? &value : nullptr;
}

std::vector<std::string> find_differences(const std::string& name, const QueryKind& kind,
                                          const Json& expected, const Json& actual,
                                          const Leeway& leeway) {
  return Differ(kind, expected, actual, leeway).run(name, expected, actual);
}

}  // namespace sepset
