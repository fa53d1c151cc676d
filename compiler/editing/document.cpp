#include "compiler/editing/document.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "compiler/data/files.hpp"
#include "compiler/editing/name_index.hpp"
#include "compiler/syntax/quote.hpp"

namespace sepset {
namespace {

using Entity = NameIndex::Entity;

bool is_same_file(const Source& a, const Source& b) {
  return a.name == b.name ||
         (!file_identity(a.name).empty() && file_identity(a.name) == file_identity(b.name));
}

const Entity* find_entity(const NameIndex& index, const Referent& referent) {
  const Span wanted = referent.declaration;
  for (const Entity& entity : index.entities) {
    if (entity.kind != referent.kind || entity.name != referent.name) continue;
    const Span own = entity.declaration;
    // What nothing declares belongs to the document that was asked.
    if (wanted.source == nullptr ? referent.span.source == index.file.source.get()
                                 : own.source != nullptr && own.begin == wanted.begin &&
                                       is_same_file(*own.source, *wanted.source))
      return &entity;
  }
  return nullptr;
}

// Without the parentheses round a name.
Span bare(Span span) {
  const std::string_view text = span.text();
  if (!text.starts_with('(')) return span;
  return {span.source, span.begin + static_cast<std::uint32_t>(text.find_first_not_of("( \t\r\n")),
          span.begin + static_cast<std::uint32_t>(text.find_last_not_of(") \t\r\n") + 1)};
}

std::vector<Span> places_of(const Entity& entity) {
  std::vector<Span> places;
  if (entity.declaration.source != nullptr && entity.kind != NameKind::file)
    places.push_back(entity.declaration);
  std::ranges::transform(entity.uses, std::back_inserter(places), bare);
  return places;
}

// Whether some place that means one of them could mean the other, if they had one name.
bool would_clash(const Entity& a, const Entity& b) {
  const auto is_apart = [](const Entity& one) {
    return one.kind > NameKind::builtin || one.kind == NameKind::file ||
           one.kind == NameKind::query;
  };
  if (is_apart(a) || is_apart(b)) return a.kind == b.kind;
  if (a.kind != NameKind::local && b.kind != NameKind::local) return true;
  const auto hides = [](const Entity& local, const Entity& other) {
    return std::ranges::any_of(places_of(other), [&](Span place) {
      return place.source == local.scope.source && local.scope.begin <= place.begin &&
             place.end <= local.scope.end;
    });
  };
  const bool siblings = a.scope.source == b.scope.source && a.scope.begin == b.scope.begin;
  return siblings || hides(a, b) || hides(b, a);
}

}  // namespace

struct Document::Lazy {
  std::once_flag indexed;
  std::optional<NameIndex> index;
};

Document::Document(Source source, std::vector<Source> unsaved)
    : source_(std::make_shared<const Source>(std::move(source))),
      unsaved_(std::move(unsaved)),
      lazy_(std::make_shared<Lazy>()) {}

const NameIndex& Document::names() const {
  std::call_once(lazy_->indexed, [&] { lazy_->index.emplace(source_, unsaved_); });
  return lazy_->index.value();
}

std::vector<SharedSource> Document::imports() const {
  std::vector<SharedSource> sources;
  if (source_->text.find("import") == std::string::npos) return sources;
  for (const ast::Statement& statement : names().file.statements) {
    const auto* import = std::get_if<ast::Import>(&statement.node);
    if (import != nullptr && (import->source || !names().sound)) sources.push_back(import->source);
  }
  return sources;
}

std::vector<Heading> Document::outline() const {
  std::vector<Heading> headings;
  for (const Entity& entity : names().entities) {
    if (entity.kind < NameKind::local && entity.declaration.source == source_.get())
      headings.push_back({entity.name, entity.kind, entity.declaration, entity.statement});
  }
  std::ranges::sort(headings, {}, [](const Heading& heading) { return heading.span.begin; });
  return headings;
}

std::optional<Referent> Document::name_at(std::size_t offset) const {
  const auto found = names().at(offset);
  if (!found) return std::nullopt;
  const Entity& entity = names().entities[found->first];
  return Referent{entity.name, entity.kind, found->second, entity.declaration};
}

std::vector<Span> Document::references(const Referent& referent) const {
  const Entity* entity = find_entity(names(), referent);
  return entity != nullptr ? places_of(*entity) : std::vector<Span>();
}

std::vector<TextEdit> Document::rename(const Referent& referent, std::string_view name) const {
  if (name.size() > 2 && name.starts_with('`') && name.ends_with('`'))
    name = name.substr(1, name.size() - 2);
  if (referent.declaration.source == nullptr || referent.kind > NameKind::state)
    throw InputError(fmt::format("the model does not declare '{}'", referent.name));
  if (name.empty()) throw InputError("the new name is empty");
  const NameIndex& index = names();
  const Entity* entity = find_entity(index, referent);
  const auto is_the_name = [&](const syntax::Token& token) {
    return index.word(token) == referent.name;
  };
  const bool may_hide_one = !index.sound && std::ranges::any_of(index.tokens.items, is_the_name);
  if (entity == nullptr && !may_hide_one) return {};
  if (!index.sound) {
    throw InputError(fmt::format("{} has a syntax error or a failed import, which may hide a use",
                                 source_->name));
  }
  if (entity->ambiguous) {
    throw InputError(fmt::format(
        "the state '{}' may have other uses: in several domains, as a string or a field, or in a "
        "file of records",
        referent.name));
  }
  for (const Entity& other : index.entities) {
    if (&other == entity || other.name != name || !would_clash(*entity, other)) continue;
    throw InputError(fmt::format("'{}' already means something else in {}", name, source_->name));
  }
  std::vector<TextEdit> edits;
  for (const Span place : places_of(*entity)) edits.push_back({place, quote_name(name)});
  return edits;
}

}  // namespace sepset
