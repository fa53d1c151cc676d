#pragma once

#include <unordered_map>

#include "compiler/editing/document.hpp"
#include "compiler/syntax/ast.hpp"
#include "compiler/syntax/token.hpp"

namespace sepset {

// What each name in a text and its imports stands for, from the syntax alone.
struct NameIndex {
  using Id = std::size_t;  // among `entities`

  struct Entity {
    std::string name;
    NameKind kind;
    Span declaration;
    Span statement;  // that declares it
    Span scope;      // of a local
    std::vector<Span> uses;
    std::vector<Span> terms;  // the statements that give it a distribution, a value or a weight
    std::vector<Id> reads;    // what those of its own mention, or a function's body
    std::vector<Id> locals;   // a function's arguments
    bool ambiguous = false;   // a state that may have other uses than these
  };

  NameIndex(const SharedSource& source, std::span<const Source> unsaved);

  // The name that `offset` is in or just after, also in a statement that does not parse.
  [[nodiscard]] std::optional<std::pair<Id, Span>> at(std::size_t offset) const;
  // Innermost first.
  [[nodiscard]] std::vector<Id> locals_at(std::size_t offset) const;
  // The name or string of one of the tokens, without its quotes.
  [[nodiscard]] std::string word(const syntax::Token& token) const;

  ast::File file;
  syntax::Tokens tokens;  // of its own text
  bool sound = false;     // all of it and its imports parse
  std::vector<Entity> entities;
  std::unordered_map<std::string, Id> globals;
  std::map<std::pair<NameKind, std::string>, Id> others;  // that have no scope
};

// "Normal(mean, sd)", with a line for each form; empty if no built-in function has that name.
std::string signature_of(std::string_view builtin);

}  // namespace sepset
