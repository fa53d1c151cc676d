#pragma once

#include "compiler/api/program.hpp"

namespace sepset {

// A name that a model declares.
struct Symbol {
  enum class Kind : std::uint8_t { variable, constant, data, type, function, query, parameter };

  std::string name;
  Kind kind = Kind::variable;
  Location location;        // of the name, without `line_text`
  std::string description;  // "{no, yes}, shape [3, 4]"; empty if an error kept it unknown
  std::vector<std::string>
      members;  // the named states of a variable or type; the columns of data; a map's keys
  std::optional<std::vector<std::string>> parents;  // of a variable, if the whole model is grounded
};

struct Analysis {
  std::vector<Diagnostic> diagnostics;  // the errors, then the warnings
  std::vector<Symbol> symbols;          // in source order, an imported file's in its place
};

struct AnalysisOptions {
  std::span<const Source> unsaved;  // texts to import in place of the files that they name
  QuickCheck* quick = nullptr;
  bool builds_tables = false;  // to find the wrong numbers that only those show
};

// What Program::compile would say of this text, for an editor. Neither wrong input nor a limit
// throws, and an error costs only the symbols that depend on it.
Analysis analyze(std::string text, const std::filesystem::path& name = "model.sep",
                 const LoadOptions& options = {}, const Context& context = {},
                 const AnalysisOptions& editing = {});

struct ImportedFile {
  std::filesystem::path path;
  bool asks = false;  // it has a query or an assertion
};

// What a model imports, also indirectly; nothing if an import fails. Compiles nothing.
std::vector<ImportedFile> imported_files(const std::filesystem::path& model,
                                         const Context& context = {});

}  // namespace sepset
