#include "cli/lsp/features.hpp"

#include <fmt/core.h>

#include <set>

#include "compiler/syntax/format.hpp"

namespace sepset::cli::lsp {
namespace {

using namespace std::chrono_literals;

// The protocol's SymbolKind and CompletionItemKind.
std::pair<int, int> protocol_kinds(NameKind kind) {
  switch (kind) {
    case NameKind::variable:
    case NameKind::local:
      return {13, 6};
    case NameKind::constant:
      return {14, 21};
    case NameKind::data:
    case NameKind::file:
      return {18, 17};
    case NameKind::type:
      return {10, 13};
    case NameKind::function:
    case NameKind::builtin:
    case NameKind::query_kind:
      return {12, 3};
    case NameKind::query:
      return {24, 23};
    case NameKind::parameter:
      return {7, 10};
    case NameKind::state:
      return {22, 20};
    case NameKind::distribution:
      return {5, 7};
    case NameKind::engine:
      return {2, 9};
    case NameKind::field:
      return {8, 5};
    case NameKind::keyword:
      return {20, 14};
  }
  return {};
}

const Document& document_of(const Request& request) { return *request.version.document; }

std::size_t cursor(const Request& request) {
  return offset_at(document_of(request).source()->text, request.params.at("position"));
}

// Those of an older version, if the check of this one takes long.
std::shared_ptr<const Symbols> symbols_for(const Request& request) {
  auto result = request.checker.latest(request.version.uri, 50ms);
  if (!result) result = request.checker.latest(request.version.uri, 1s);
  return result ? std::shared_ptr<const Symbols>(result, &result->checked.symbols)
                : std::make_shared<const Symbols>();
}

// Places in several files, each once.
class Places {
 public:
  explicit Places(const Request& request) : request_(request) {}

  // Null if it has been given before.
  Json add(Span span) {
    const auto [known, fresh] = uris_.try_emplace(span.source);
    if (fresh) {
      known->second = span.source == document_of(request_).source().get()
                          ? request_.version.uri
                          : request_.workspace.uri_for(span.source->name);
    }
    if (!seen_.emplace(known->second, span.begin).second) return nullptr;
    return {{"uri", known->second}, {"range", ranges_.of(span)}};
  }

 private:
  const Request& request_;
  Ranges ranges_;
  std::map<const Source*, std::string> uris_;
  std::set<std::pair<std::string, std::uint32_t>> seen_;
};

Json diagnostic_of(const Problem& problem, Ranges& ranges) {
  const Diagnostic& diagnostic = problem.diagnostic;
  const Location& place = diagnostic.location;
  std::string message = diagnostic.message;
  if (problem.elsewhere)
    message = place.file + (place.line > 0 ? fmt::format(":{}: ", place.line) : ": ") + message;
  for (const std::string& note : diagnostic.notes) message += "\nnote: " + note;
  if (!diagnostic.hint.empty()) message += "\nhint: " + diagnostic.hint;
  return {{"range", ranges.of(problem.span)},
          {"severity", diagnostic.severity == Diagnostic::Severity::error ? 1 : 2},
          {"source", "sepset"},
          {"message", message}};
}

Json hover(const Request& request) {
  const std::string text = document_of(request).describe(cursor(request), *symbols_for(request));
  if (text.empty()) return nullptr;
  Json result{{"contents", {{"kind", "markdown"}, {"value", text}}}};
  if (const auto name = document_of(request).name_at(cursor(request)))
    result["range"] = Ranges().of(name->span);
  return result;
}

Json definition(const Request& request) {
  const std::optional<Referent> name = document_of(request).name_at(cursor(request));
  if (!name || name->declaration.source == nullptr) return nullptr;
  return Json::array({Places(request).add(name->declaration)});
}

Json references(const Request& request) {
  const std::optional<Referent> name = document_of(request).name_at(cursor(request));
  Json found = Json::array();
  if (!name) return found;
  const auto users = request.workspace.users_of(request.version.document, *name);
  Places places(request);
  const bool with_declaration =
      request.params.value("/context/includeDeclaration"_json_pointer, true);
  if (!with_declaration && name->declaration.source != nullptr) places.add(name->declaration);
  for (const auto& user : users) {
    for (const Span span : user->references(*name)) {
      if (Json place = places.add(span); !place.is_null()) found.push_back(std::move(place));
    }
  }
  return found;
}

Json prepare_rename(const Request& request) {
  const std::optional<Referent> name = document_of(request).name_at(cursor(request));
  if (!name || name->declaration.source == nullptr || name->kind > NameKind::state) return nullptr;
  return Ranges().of(name->span);
}

Json rename(const Request& request) {
  const std::optional<Referent> name = document_of(request).name_at(cursor(request));
  if (!name) throw InputError("there is no name here to rename");
  const auto users = request.workspace.users_of(request.version.document, *name);
  Places places(request);
  Json changes = Json::object();
  std::vector<TextEdit> edits;
  for (const auto& user : users) {
    for (const TextEdit& edit :
         user->rename(*name, request.params.at("newName").get<std::string>())) {
      const Json place = places.add(edit.span);
      if (place.is_null()) continue;
      edits.push_back(edit);
      changes[place["uri"].get<std::string>()].push_back(
          {{"range", place["range"]}, {"newText", edit.text}});
    }
  }
  request.workspace.require_no_new_error(users, edits);
  return {{"changes", changes}};
}

Json completion(const Request& request) {
  Json items = Json::array();
  for (const Completion& one :
       document_of(request).complete(cursor(request), *symbols_for(request))) {
    Json item{{"label", one.text},
              {"kind", protocol_kinds(one.kind).second},
              {"sortText", fmt::format("{:06}", items.size())}};
    if (!one.detail.empty()) item["detail"] = one.detail;
    if (one.text.starts_with('`') || one.text.starts_with('"'))
      item["filterText"] = one.text.substr(1);
    items.push_back(std::move(item));
  }
  return items;
}

Json outline(const Request& request) {
  const bool nests = request.capabilities.value(
      "/textDocument/documentSymbol/hierarchicalDocumentSymbolSupport"_json_pointer, false);
  Ranges ranges;
  Json symbols = Json::array();
  for (const Heading& heading : document_of(request).outline()) {
    Json symbol{{"name", heading.name}, {"kind", protocol_kinds(heading.kind).first}};
    if (nests) {
      symbol["range"] = ranges.of(heading.statement);
      symbol["selectionRange"] = ranges.of(heading.span);
    } else {
      symbol["location"] = {{"uri", request.version.uri}, {"range", ranges.of(heading.span)}};
    }
    symbols.push_back(std::move(symbol));
  }
  return symbols;
}

Json formatting(const Request& request) {
  const SharedSource& source = document_of(request).source();
  Json edits = Json::array();
  try {
    const std::string text = format_source(source);
    const Span whole{source.get(), 0, static_cast<std::uint32_t>(source->text.size())};
    if (text != source->text) edits.push_back({{"range", Ranges().of(whole)}, {"newText", text}});
  } catch (const InputError&) {
    return edits;  // its diagnostics say why, and a save must not fail for it
  }
  return edits;
}

Json quick_fixes(const Request& request) {
  Json actions = Json::array();
  const auto result = request.checker.latest(request.version.uri, 1s);
  if (!result || result->version.document != request.version.document) return actions;
  const std::string& text = document_of(request).source()->text;
  const std::size_t begin = offset_at(text, request.params.at("range").at("start"));
  const std::size_t end = offset_at(text, request.params.at("range").at("end"));
  Ranges ranges;
  for (const Problem& problem : result->checked.problems) {
    if (!problem.fix || problem.span.end < begin || end < problem.span.begin) continue;
    const Json edit{{"range", ranges.of(problem.fix->span)}, {"newText", problem.fix->text}};
    Json action{{"title", fmt::format("Write '{}'", problem.fix->text)},
                {"kind", "quickfix"},
                {"isPreferred", true},
                {"diagnostics", Json::array({diagnostic_of(problem, ranges)})}};
    action["edit"]["changes"][request.version.uri].push_back(edit);
    actions.push_back(std::move(action));
  }
  return actions;
}

}  // namespace

std::span<const Feature> features() {
  static const std::vector<Feature> table{
      {"textDocument/hover", "hoverProvider", true, hover},
      {"textDocument/definition", "definitionProvider", true, definition},
      {"textDocument/references", "referencesProvider", true, references},
      {"textDocument/prepareRename", "", nullptr, prepare_rename},
      {"textDocument/rename", "renameProvider", {{"prepareProvider", true}}, rename},
      {"textDocument/completion",
       "completionProvider",
       {{"triggerCharacters", Json::array({"."})}},
       completion},
      {"textDocument/documentSymbol", "documentSymbolProvider", true, outline},
      {"textDocument/formatting", "documentFormattingProvider", true, formatting},
      {"textDocument/codeAction", "codeActionProvider", true, quick_fixes},
  };
  return table;
}

void publish_diagnostics(const Checker::Result& result) {
  Ranges ranges;
  Json params{{"uri", result.version.uri}, {"diagnostics", Json::array()}};
  if (result.version.document) params["version"] = result.version.number;
  for (const Problem& problem : result.checked.problems)
    params["diagnostics"].push_back(diagnostic_of(problem, ranges));
  send({{"method", "textDocument/publishDiagnostics"}, {"params", std::move(params)}});
}

}  // namespace sepset::cli::lsp
