// The tables of query kinds and of engines, against the files that cannot be derived from them.
#include <map>
#include <nlohmann/json.hpp>
#include <regex>
#include <set>

#include "compiler/data/files.hpp"
#include "compiler/queries/kinds.hpp"
#include "runtime/dispatch/engines.hpp"
#include "tests/support/catch.hpp"

namespace sepset::test {
namespace {

using Json = nlohmann::json;
using Names = std::set<std::string>;

// The first group of each match.
std::vector<std::string> find_all(const std::string& text, const char* pattern) {
  const std::regex regex(pattern);
  return {std::sregex_token_iterator(text.begin(), text.end(), regex, 1), {}};
}

// Of the Markdown table under `heading`: for each name in code in the first column, the second.
std::map<std::string, std::string> table_in(const char* file, const std::string& heading) {
  const std::string page = read_text(file);
  const std::size_t start = page.find(heading);
  REQUIRE(start != std::string::npos);
  std::map<std::string, std::string> rows;
  for (const std::string& line :
       find_all(page.substr(start, page.find("\n\n", start) - start), "(.+)")) {
    const std::size_t bar = line.find(" | ");
    if (bar == std::string::npos) continue;
    for (const std::string& name : find_all(line.substr(0, bar), R"(`(\w+)[^`]*`)")) {
      rows[name] = line.substr(bar + 3, line.find(" | ", bar + 3) - bar - 3);
    }
  }
  return rows;
}

TEST_CASE("the schema and the docs have each kind of query, with its JSON field") {
  const Json schema = Json::parse(read_text("schema/answers.schema.json"));
  std::map<std::string, Names> required;
  for (const Json& form : schema["$defs"]["answer"]["oneOf"]) {
    for (const Json& name : form["properties"]["kind"]["enum"])
      required[name].merge(form["required"].get<Names>());
  }
  auto language = table_in("docs/language.md", "| Kind | Answer |");
  auto fields = table_in("docs/command.md", "| Kind | Fields |");
  for (const QueryKind& kind : query_kinds()) {
    const std::string name(kind.name);
    CAPTURE(name);
    CHECK(find_query_kind(name) == &about(kind.kind));
    CHECK(required[name].contains(std::string(kind.key)));
    CHECK(language.contains(name));
    CHECK(contains(fields[name], "`" + std::string(kind.key) + "`"));
  }
  for (const std::size_t size : {required.size(), language.size(), fields.size()}) {
    CHECK(size == query_kinds().size());
  }
}

TEST_CASE("the docs have each engine, with what it answers and its options") {
  auto answers = table_in("docs/engines.md", "| Engine | Answers |");
  auto options = table_in("docs/engines.md", "| Engine | Options |");
  for (const EngineInfo& engine : engines()) {
    const std::string name(engine.name);
    CAPTURE(name);
    CHECK(find_engine(name) == &about(engine.defaults));
    CHECK(contains(answers[name], "with hidden numbers") == engine.answers.empty());
    // The first kind of each task stands for the others.
    for (const QueryKind& kind : query_kinds()) {
      if (!kind.task || query_kind_names(kind.task).front() != kind.name) continue;
      if (engine.answers.empty()) break;
      const bool claimed =
          contains(answers[name], "everything") || contains(answers[name], std::string(kind.name));
      CHECK(claimed == can_answer(engine.defaults, *kind.task));
    }
    std::vector<std::string> names;
    names.reserve(engine.options.size());
    for (const OptionOf<Engine>& option : engine.options) names.emplace_back(option.name);
    CHECK(find_all(options[name], R"(`(\w+)`)") == names);
  }
  CHECK((answers.size() == engines().size() && options.size() == engines().size()));
}

TEST_CASE("editors highlight each kind of query and each engine as a call") {
  const Json grammar = Json::parse(read_text("editors/syntaxes/sepset.tmLanguage.json"));
  const auto scope_of = [&](std::string_view name) -> std::string {
    const std::string call = std::string(name) + "()";
    for (const Json& rule : grammar["patterns"]) {
      if (!rule.contains("match")) continue;
      // std::regex has no Unicode classes.
      const std::regex ascii(
          std::regex_replace(rule["match"].get<std::string>(), std::regex(R"(\\p\{.\})"), "a-z"));
      std::smatch found;
      if (std::regex_search(call, found, ascii) && found.str() == name) return rule["name"];
    }
    return "";
  };
  for (const auto& names : {query_kind_names(), engine_names()}) {
    for (const std::string_view name : names) {
      CAPTURE(name);
      CHECK(scope_of(name) == "entity.name.function.call.sepset");
    }
  }
  CHECK(scope_of("table") == "keyword.control.sepset");
}

}  // namespace
}  // namespace sepset::test
