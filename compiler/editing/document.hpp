#pragma once

#include <map>

#include "compiler/api/analysis.hpp"

// What an editor asks of a model's text. Only `check` compiles, and nothing runs inference.
namespace sepset {

struct NameIndex;

struct TextEdit {
  Span span;
  std::string text;
};

// A name of any kind.
enum class NameKind : std::uint8_t {
  variable,  // the first seven are in the order of Symbol::Kind
  constant,
  data,
  type,
  function,
  query,
  parameter,
  local,
  state,
  file,
  builtin,
  distribution,
  query_kind,
  engine,
  field,  // a column, an argument or an option
  keyword,
};

struct Problem {
  Span span;  // in the document, also where the diagnostic is about another file
  Diagnostic diagnostic;
  bool elsewhere = false;
  std::optional<TextEdit> fix;
};

// What a check has found out, by name.
using Symbols = std::map<std::string, Symbol>;

struct Checked {
  std::vector<Problem> problems;
  Symbols symbols;
};

struct Heading {
  std::string name;
  NameKind kind;
  Span span;  // of the name
  Span statement;
};

struct Completion {
  std::string text;
  NameKind kind;
  std::string detail;
};

// A name, so that another document can find it too.
struct Referent {
  std::string name;
  NameKind kind;
  Span span;         // where it was asked about
  Span declaration;  // nowhere for a built-in
};

// One version of a text, which may be half written. Offsets are in bytes. Threads may share it.
class Document {
 public:
  // The `unsaved` texts stand for the files that they name, if it imports those.
  explicit Document(Source source, std::vector<Source> unsaved = {});

  [[nodiscard]] const SharedSource& source() const { return source_; }
  // With `quick`, as that says.
  [[nodiscard]] Checked check(const Context& context, QuickCheck* quick = nullptr) const;

  // Also indirectly, as they were when it first read them. Null for one that may have failed.
  [[nodiscard]] std::vector<SharedSource> imports() const;
  [[nodiscard]] std::vector<Heading> outline() const;
  [[nodiscard]] std::optional<Referent> name_at(std::size_t offset) const;
  // Markdown; empty where there is no name.
  [[nodiscard]] std::string describe(std::size_t offset, const Symbols& symbols) const;
  // The likeliest first.
  [[nodiscard]] std::vector<Completion> complete(std::size_t offset, const Symbols& symbols) const;
  // In this text and those that it imports, with the declaration. The referent may be another
  // document's.
  [[nodiscard]] std::vector<Span> references(const Referent& referent) const;
  // The same places. Throws InputError if that could change what the model means, or miss one.
  [[nodiscard]] std::vector<TextEdit> rename(const Referent& referent, std::string_view name) const;

 private:
  struct Lazy;
  [[nodiscard]] const NameIndex& names() const;

  SharedSource source_;
  std::vector<Source> unsaved_;
  std::shared_ptr<Lazy> lazy_;
};

}  // namespace sepset
