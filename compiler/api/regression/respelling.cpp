
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "compiler/api/regression/stored_answer.hpp"
#include "compiler/model/quantity.hpp"
#include "compiler/syntax/token.hpp"

namespace sepset {
namespace {

using Json = nlohmann::json;

constexpr std::size_t kLongSpelling = 15;  // characters, which only rounding gives a state
constexpr double kMisspelling = 1e-13;     // as a share of the domain's largest state

class Respeller {
 public:
  explicit Respeller(const Model& model) : model_(model) {}

  void respell(Json& stored, const Json& actual, bool holds_states) {
    if (stored.is_number_float() && holds_states) {
      if (const std::optional<double> state = state_for(stored.dump())) stored = *state;
    } else if (stored.is_array()) {
      for (std::size_t i = 0; i < stored.size(); ++i) {
        respell(stored[i], actual.is_array() && i < actual.size() ? actual[i] : none_,
                holds_states);
      }
    } else if (find_digest(stored) != nullptr) {
      // The hash of a domain cannot be respelt. The blocks still hold the answer.
      const Json* now = find_digest(actual);
      if (now != nullptr && now->contains("decimal") && !stored["digest"].contains("decimal")) {
        stored["digest"]["domain"] = (*now)["domain"];
      }
    } else if (stored.is_object()) {
      respell_members(stored, actual, holds_states);
    }
  }

 private:
  void respell_members(Json& stored, const Json& actual, bool holds_states) {
    Json members = Json::object();
    for (const auto& item : stored.items()) {
      const std::string& key = item.key();
      const std::optional<double> state = actual.contains(key) ? std::nullopt : state_for(key);
      const std::string name = state ? format_number(*state) : key;
      respell(item.value(), actual.contains(name) ? actual[name] : none_,
              holds_states || key == "assignment" || key == "samples" || key == "states");
      members[name] = std::move(item.value());
    }
    stored = std::move(members);
  }

  std::optional<double> state_for(const std::string& text) {
    const std::optional<double> number = parse_number(text);
    if (text.size() < kLongSpelling || !number || *number == std::floor(*number))
      return std::nullopt;
    const auto [known, fresh] = states_.try_emplace(*number);
    if (fresh) known->second = nearest_state(*number);
    return known->second;
  }

  [[nodiscard]] std::optional<double> nearest_state(double number) const {
    std::optional<double> found;
    for (const Variable& variable : model_.variables) {
      const Domain& domain = variable.domain;
      if (domain.kind() != Domain::Kind::numeric) continue;
      if (domain.find_number(number)) return std::nullopt;
      double largest = 0;
      double nearest = domain.number(0);
      for (State state = 0; state < domain.size(); ++state) {
        const double x = domain.number(state);
        largest = std::max(largest, std::abs(x));
        if (std::abs(x - number) < std::abs(nearest - number)) nearest = x;
      }
      if (std::abs(nearest - number) <= kMisspelling * largest) found = nearest;
    }
    return found;
  }

  const Model& model_;
  const Json none_;
  std::map<double, std::optional<double>> states_;
};

// The words and signs of an expression, without its layout.
std::vector<std::string> tokens_of(const std::string& text) {
  const Source source{"", text};
  const syntax::Tokens tokens = syntax::scan(source, syntax::NumberLists::as_written);
  std::vector<std::string> words;
  words.reserve(tokens.items.size());
  for (const syntax::Token& token : tokens.items) words.emplace_back(tokens.span(token).text());
  return words;
}

}  // namespace

Json with_targets_respelt(Json stored, const Answer& answer) {
  const auto results = stored.find(about(answer).key);
  if (answer.quantities.empty() || results == stored.end() || !results->is_object()) return stored;
  std::set<std::string> names;
  for (const auto& quantity : answer.quantities) names.insert(quantity->name);
  if (std::ranges::all_of(names,
                          [&](const std::string& name) { return results->contains(name); }) &&
      results->size() == names.size())
    return stored;
  std::multimap<std::vector<std::string>, std::string> spellings;
  for (const std::string& name : names) spellings.emplace(tokens_of(name), name);
  Json respelt = Json::object();
  for (const auto& item : results->items()) {
    const auto [first, last] = spellings.equal_range(tokens_of(item.key()));
    if (first == last || names.contains(item.key())) respelt[item.key()] = item.value();
    for (auto same = first; same != last; ++same) respelt.emplace(same->second, item.value());
  }
  *results = std::move(respelt);
  return stored;
}

Json with_states_respelt(Json stored, const Json& actual, const Model& model) {
  Respeller(model).respell(stored, actual, false);
  return stored;
}

}  // namespace sepset
