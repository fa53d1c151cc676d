#include "compiler/api/effect.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "compiler/api/writers/pieces.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/diagnostics/utf8.hpp"
#include "compiler/model/lookup.hpp"
#include "runtime/support/vocabulary.hpp"

namespace sepset {
namespace {

class EffectText {
 public:
  EffectText(const Model& model, const Effect& effect) : model_(model), effect_(effect) {}

  std::string str() && {
    say(0, fmt::format("the effect of {} on {}{}", list(effect_.exposures), list(effect_.outcomes),
                       effect_.unobserved.empty()
                           ? ""
                           : ", with " + list(effect_.unobserved) + " unobserved"));
    if (!effect_.causal_path) say(1, "none: no directed path leads there");
    if (effect_.proposed) say_check(*effect_.proposed);
    say_sets();
    say_instruments();
    say_formula();
    if (effect_.table) say_table(*effect_.table);
    return std::move(text_);
  }

 private:
  static constexpr std::size_t kMostLines = 20;
  static constexpr std::size_t kMostNames = 30;

  void say(std::size_t depth, const std::string& sentence) {
    text_ += std::string(2 * depth, ' ') + printable(sentence) + "\n";
  }

  [[nodiscard]] std::string list(std::span<const VarId> variables) const {
    const auto shown = variables.first(std::min(variables.size(), kMostNames));
    std::string text = fmt::to_string(fmt::join(names_of(model_, shown), ", "));
    if (shown.size() == variables.size()) return text;
    return text + " and " + counted(variables.size() - shown.size(), "other");
  }
  [[nodiscard]] std::string set(const std::vector<VarId>& variables) const {
    return variables.empty() ? "the empty set" : "{" + list(variables) + "}";
  }

  void say_some(std::size_t count, std::string_view noun,
                FunctionRef<std::string(std::size_t)> item) {
    for (std::size_t i = 0; i < std::min(count, kMostLines); ++i) say(1, item(i));
    if (count > kMostLines) say(1, rest_text(count - kMostLines, noun));
  }

  void say_check(const SetCheck& check) {
    say(0,
        fmt::format("adjusting for {}: {}", set(check.set), check.valid() ? "valid" : "not valid"));
    const auto say_forbidden = [&](const std::vector<VarId>& members, const char* one,
                                   const char* many) {
      if (!members.empty()) say(1, list(members) + (members.size() == 1 ? one : many));
    };
    say_forbidden(check.mediators, " lies on a causal path", " lie on causal paths");
    say_forbidden(check.descendants, " descends from a variable on a causal path",
                  " descend from variables on causal paths");
    if (check.back_door.separated) return;
    say(1, "open path: " + describe_path(model_, check.back_door));
    for (const std::string& sentence : check.back_door.explanation) say(1, sentence);
  }

  void say_sets() {
    const auto& [sets, complete] = effect_.adjustment;
    if (sets.empty()) {
      say(0, "minimal adjustment sets: none exists");
      say(1, "with every allowed ancestor given, this path is open: " +
                 describe_path(model_, *effect_.obstacle));
      return;
    }
    say(0, fmt::format("minimal adjustment sets: {}{}", complete ? "" : "more than ", sets.size()));
    say_some(sets.size(), "set", [&](std::size_t i) {
      return sets[i].empty() ? "the empty set: no adjustment is needed" : set(sets[i]);
    });
    if (!complete) say(1, fmt::format("cut off: {} lists more", vocabulary().statement_limit));
  }

  void say_instruments() {
    const std::vector<Instrument>& found = effect_.instruments.found;
    const bool complete = effect_.instruments.complete;
    say(0, found.empty()
               ? fmt::format("instruments: none{}", complete ? "" : " found")
               : fmt::format("instruments: {}{}", complete ? "" : "at least ", found.size()));
    say_some(found.size(), "instrument", [&](std::size_t i) {
      return model_.name_of(found[i].variable) +
             (found[i].given.empty() ? "" : " given " + list(found[i].given));
    });
    if (!complete) say(1, fmt::format("cut off: {} looks for more", vocabulary().statement_limit));
  }

  void say_formula() {
    constexpr std::size_t kLongFormula = 2000;
    say(0, fmt::format("identifiable: {}", effect_.identifiable() ? "yes" : "no"));
    if (effect_.hedge) {
      const std::vector<VarId>& forest = effect_.hedge->forest;
      say(1, fmt::format("a hedge: hidden causes join {}, and confound the effect on {}",
                         set(forest), set(effect_.hedge->subforest)));
    } else if (effect_.formula.empty()) {
      say(1, "the formula is too long to write");
    } else if (effect_.formula.size() > kLongFormula) {
      say(1,
          fmt::format("the formula has {} ({} has it)",
                      counted(count_characters(effect_.formula), "character"), vocabulary().json));
    } else {
      say(1, fmt::format("P({} | do({})) = {}{}", list(effect_.outcomes), list(effect_.exposures),
                         effect_.formula,
                         effect_.arbitrary.empty() ? "" : ", for any " + list(effect_.arbitrary)));
    }
  }

  void say_table(const EffectTable& table) {
    constexpr std::size_t kMostCells = 60;
    const bool mean = table.outcomes.empty();
    const std::string outcomes = list(effect_.outcomes);
    say(0, table.cases == std::floor(table.cases)
               ? "estimated from " + counted(table.cases, "case")
               : fmt::format("estimated from cases that weigh {:.6g} in all", table.cases));
    TextTable lines;
    lines.add({"do(" + list(effect_.exposures) + ")", mean ? "mean of " + outcomes : outcomes});
    std::size_t cells = 0;
    for (const EffectTable::Row& row : table.rows) {
      if (row.values.empty() && cells++ < kMostCells) {
        lines.add({row.exposure, "?", "no case has " + row.lacking});
      }
      for (std::size_t i = 0; i < row.values.size(); ++i) {
        if (cells++ >= kMostCells) continue;
        const double value = row.values[i];
        if (mean) {
          lines.add({row.exposure, fmt::format("{:.6g}", value)});
        } else {
          lines.add({i == 0 ? row.exposure : "", table.outcomes[i], probability_text(value, 4)});
        }
      }
    }
    text_ += lines.str();
    if (cells > kMostCells) say(1, rest_text(cells - kMostCells, "row"));
  }

  const Model& model_;
  const Effect& effect_;
  std::string text_;
};

void write_effect_table(JsonWriter& json, const EffectTable& table) {
  const bool mean = table.outcomes.empty();
  json.key("cases").number(table.cases).key(mean ? "mean" : "effect").begin_object(kLines);
  for (const EffectTable::Row& row : table.rows) {
    if (row.values.empty()) continue;
    json.key(row.exposure);
    if (mean) {
      json.number(row.values[0]);
      continue;
    }
    json.begin_object();
    for (std::size_t i = 0; i < row.values.size(); ++i) {
      json.key(table.outcomes[i]).number(row.values[i]);
    }
    json.end();
  }
  json.end();
  const auto lacks = [](const EffectTable::Row& row) { return row.values.empty(); };
  if (std::ranges::none_of(table.rows, lacks)) return;
  json.key("lacking").begin_object(kLines);
  for (const EffectTable::Row& row : table.rows) {
    if (lacks(row)) json.key(row.exposure).string(row.lacking);
  }
  json.end();
}

std::string effect_json(const Model& model, const Effect& effect) {
  JsonWriter json;
  const auto write = [&](std::string_view key, const std::vector<VarId>& variables) {
    json.key(key).strings(names_of(model, variables));
  };
  json.begin_result().key("kind").string("effect");
  write("exposures", effect.exposures);
  write("outcomes", effect.outcomes);
  write("unobserved", effect.unobserved);
  json.key("causal_path").boolean(effect.causal_path);
  if (const std::optional<SetCheck>& check = effect.proposed) {
    write("given", check->set);
    json.key("valid").boolean(check->valid());
    std::vector<VarId> forbidden;
    std::ranges::merge(check->mediators, check->descendants, std::back_inserter(forbidden));
    if (!forbidden.empty()) write("forbidden", forbidden);
    if (!check->back_door.separated) write("path", check->back_door.path);
  }
  json.key("adjustment_sets").begin_array(kLines);
  for (const std::vector<VarId>& set : effect.adjustment.sets) json.strings(names_of(model, set));
  json.end().key("adjustment_sets_complete").boolean(effect.adjustment.complete);
  json.key("instruments").begin_array(kLines);
  for (const Instrument& instrument : effect.instruments.found) {
    json.begin_object().key("variable").string(model.name_of(instrument.variable));
    write("given", instrument.given);
    json.end();
  }
  json.end().key("instruments_complete").boolean(effect.instruments.complete);
  json.key("identifiable").boolean(effect.identifiable()).key("formula");
  effect.formula.empty() ? json.null() : json.string(effect.formula);
  if (!effect.arbitrary.empty()) write("arbitrary", effect.arbitrary);
  if (effect.hedge) {
    json.key("hedge").begin_object();
    write("forest", effect.hedge->forest);
    write("subforest", effect.hedge->subforest);
    json.end();
  }
  if (effect.table) write_effect_table(json, *effect.table);
  return json.end().finish();
}

}  // namespace

std::string effect_report(const Model& model, const Effect& effect, OutputFormat format) {
  return is_json(format) ? effect_json(model, effect) : EffectText(model, effect).str();
}

}  // namespace sepset
