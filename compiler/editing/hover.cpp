#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "compiler/checking/families.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/diagnostics/utf8.hpp"
#include "compiler/editing/name_index.hpp"
#include "runtime/dispatch/engines.hpp"

namespace sepset {
namespace {

// Between more backticks than it has in a row, so that it stays text.
std::string fence_for(std::string_view text, std::string fence) {
  while (text.find(fence) != std::string_view::npos) fence += '`';
  return fence;
}

std::string as_block(std::string_view text) {
  return fmt::format("{0}sepset\n{1}\n{0}", fence_for(text, "```"), text);
}

std::string as_code(std::string_view text) {
  const std::string fence = fence_for(text, "`");
  return fmt::format("{0}{1}{2}{1}{0}", fence, fence.size() > 1 ? " " : "", printable(text));
}

std::string shortened(std::string_view text) {
  constexpr std::size_t kMostLines = 12;
  constexpr std::size_t kMostCharacters = 800;
  text = trimmed(text);
  std::size_t end = 0;
  for (std::size_t line = 0; line < kMostLines && end < text.size(); ++line)
    end = std::min(text.find('\n', end + 1), text.size());
  end = std::min(end, character_offset(text, kMostCharacters));
  return std::string(text.substr(0, end)) + (end < text.size() ? " ..." : "");
}

// The statement, with the comment lines just above it.
std::string with_comment(Span statement) {
  const std::string_view text = statement.source->text;
  const auto line_start = [&](std::size_t at) { return text.substr(0, at).rfind('\n') + 1; };
  std::size_t begin = statement.begin;
  for (int lines = 0; lines < 6 && begin > 0 && line_start(begin) == begin; ++lines) {
    if (text[line_start(begin - 1)] != '#') break;
    begin = line_start(begin - 1);
  }
  return std::string(text.substr(begin, statement.begin - begin)) + shortened(statement.text());
}

// What its terms mention, also through the functions that they call.
std::vector<std::string> parents_of(const NameIndex& index, NameIndex::Id child) {
  std::vector<std::string> parents;
  std::vector<NameIndex::Id> pending = index.entities[child].reads;
  std::set<NameIndex::Id> seen;
  for (std::size_t k = 0; k < pending.size(); ++k) {
    const NameIndex::Entity& entity = index.entities[pending[k]];
    if (!seen.insert(pending[k]).second) continue;
    if (entity.kind == NameKind::variable) parents.push_back(entity.name);
    if (entity.kind == NameKind::function)
      pending.insert(pending.end(), entity.reads.begin(), entity.reads.end());
  }
  return parents;
}

std::string_view support_text(semantics::Family::Support support) {
  using enum semantics::Family::Support;
  switch (support) {
    case states:
      return "a variable's states";
    case two_states:
    case noisy_states:
      return "two states";
    case counts:
    case bounded_counts:
      return "counts";
    case reals:
      return "real numbers";
    case vectors:
      return "a row of real numbers";
    case proportions:
      return "proportions that sum to 1";
  }
  return {};
}

std::string describe_builtin(std::string_view name) {
  const std::string signature = signature_of(name);
  if (signature.empty()) return {};
  std::vector<std::string_view> supports;
  for (const semantics::Family& family : semantics::families()) {
    if (family.name == name) supports.push_back(support_text(family.support));
  }
  return as_block(signature) + (supports.empty() ? "\n\nA built-in function."
                                                 : fmt::format("\n\nA distribution over {}.",
                                                               fmt::join(supports, ", or ")));
}

std::string describe_engine(const EngineInfo& engine) {
  std::string text = fmt::format("The engine {}: {}.\n", as_code(engine.name), engine.help);
  for (const OptionOf<Engine>& option : engine.options)
    text += fmt::format("\n- {}: {}", as_code(option.name), option.wanted);
  return text;
}

std::string describe_declared(const NameIndex& index, NameIndex::Id id, const Symbols& symbols) {
  constexpr std::size_t kMostTerms = 5;
  const NameIndex::Entity& entity = index.entities[id];
  std::string text = as_block(with_comment(entity.statement));
  const auto symbol = symbols.find(entity.name);
  const bool is_described = entity.kind <= NameKind::type && symbol != symbols.end();
  if (is_described && !symbol->second.description.empty()) {
    text += fmt::format(
        "\n\n{}: {}",
        entity.kind == NameKind::constant || entity.kind == NameKind::data ? "Value" : "Domain",
        as_code(shortened(symbol->second.description)));
  }
  if (entity.kind == NameKind::variable && !entity.terms.empty()) {
    const bool grounded = is_described && symbol->second.parents;
    std::vector<std::string> parents = grounded ? *symbol->second.parents : parents_of(index, id);
    for (std::string& parent : parents) parent = as_code(parent);
    text += fmt::format("\n\nParents: {}",
                        parents.empty() ? "none" : fmt::to_string(fmt::join(parents, ", ")));
  }
  std::vector<std::string> terms;
  for (const Span term : std::span(entity.terms).first(std::min(entity.terms.size(), kMostTerms)))
    terms.push_back(shortened(term.text()));
  if (entity.terms.size() > kMostTerms)
    terms.push_back("# and " + counted(entity.terms.size() - kMostTerms, "more statement"));
  return terms.empty() ? text : text + "\n\n" + as_block(fmt::to_string(fmt::join(terms, "\n")));
}

}  // namespace

std::string Document::describe(std::size_t offset, const Symbols& symbols) const {
  const NameIndex& index = names();
  const auto found = index.at(offset);
  if (!found) {
    // A call that is not yet closed is in no tree.
    const auto token = std::ranges::find_if(index.tokens.items, [&](const syntax::Token& one) {
      return one.is(syntax::Kind::Name) && one.begin <= offset && offset <= one.end;
    });
    return token == index.tokens.items.end() || index.sound ? ""
                                                            : describe_builtin(index.word(*token));
  }
  const NameIndex::Entity& entity = index.entities[found->first];
  if (entity.statement.source != nullptr) return describe_declared(index, found->first, symbols);
  if (entity.kind == NameKind::builtin) return describe_builtin(entity.name);
  if (const EngineInfo* engine = find_engine(entity.name);
      engine && entity.kind == NameKind::engine)
    return describe_engine(*engine);
  if (const QueryKind* kind = find_query_kind(entity.name);
      kind && entity.kind == NameKind::query_kind)
    return fmt::format("The query {}: {}.", as_code(kind->name), kind->help);
  return {};
}

}  // namespace sepset
