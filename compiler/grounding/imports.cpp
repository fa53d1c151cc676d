#include "compiler/grounding/imports.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <unordered_set>

#include "compiler/data/files.hpp"
#include "compiler/diagnostics/diagnostic.hpp"
#include "compiler/limits.hpp"
#include "compiler/syntax/parse.hpp"
#include "runtime/support/units.hpp"

namespace sepset {
namespace {

namespace fs = std::filesystem;

// The name to read a file by. What it names in turn lies beside it, and not beside a link to it.
fs::path followed(const fs::path& path) {
  std::error_code unknown;
  if (is_symlink(path, unknown)) {
    const fs::path real = path.is_absolute() ? canonical(path, unknown) : proximate(path, unknown);
    return unknown ? path : real;
  }
  const fs::path plain = path.lexically_normal();
  return equivalent(path, plain, unknown) ? plain : path;
}

class Importer {
 public:
  Importer(const Source& root, const Context& context, std::span<const Source> unsaved, bool* whole)
      : root_(root),
        context_(context),
        unsaved_(unsaved),
        whole_(whole),
        bytes_(root.text.size()) {}

  void read_imports(ast::File& file, const fs::path& folder) {
    for (ast::Statement& statement : file.statements) {
      auto* import = std::get_if<ast::Import>(&statement.node);
      try {
        if (import != nullptr) read(*import, folder);
      } catch (const InputError&) {
        if (whole_ == nullptr) throw;
        *whole_ = false;
        import->source = nullptr;
      }
    }
  }

  void splice(std::vector<ast::Statement>& statements, std::vector<ast::Statement>& into) {
    for (ast::Statement& statement : statements) {
      const auto* import = std::get_if<ast::Import>(&statement.node);
      const Source* brought = import != nullptr ? import->source.get() : nullptr;
      into.push_back(std::move(statement));
      if (brought != nullptr) splice(files_.at(brought).statements, into);
    }
  }

  [[nodiscard]] bool found_any() const { return !files_.empty(); }

 private:
  struct Open {
    std::string identity;
    Span imported_at;
    std::string name;
  };

  void read(ast::Import& import, const fs::path& folder) {
    context_.throw_if_stopped();
    const Span span = import.path.span;
    require_model(folder / import.path.text, import.path);
    const fs::path path = followed(folder / import.path.text);
    const Open next{file_identity(path), span, path.string()};
    const auto again = std::ranges::find(open_, next.identity, &Open::identity);
    if (again != open_.end()) refuse_cycle({again + 1, open_.end()}, next);
    if (!seen_.insert(next.identity).second) return;
    if (open_.size() >= limits::kNesting) {
      throw InputError(
          error_at(span, fmt::format("imports are limited to {} levels", limits::kNesting)));
    }

    const auto edited = std::ranges::find_if(
        unsaved_, [&](const Source& one) { return file_identity(one.name) == next.identity; });
    import.source = std::make_shared<const Source>(
        Source{next.name, edited != unsaved_.end() ? edited->text : read_text(path)});
    // A text in memory may have the name of another on disk.
    if (import.source->text == root_.text && next.identity == file_identity(root_.name))
      refuse_cycle(open_, next);
    bytes_ += import.source->text.size();
    if (bytes_ > limits::kSourceBytes) {
      throw InputError(error_at(span,
                                fmt::format("a model's text, with all it imports, is limited to {}",
                                            format_bytes(limits::kSourceBytes)),
                                "keep large tables in data files, and read them with 'array'"));
    }
    bool sound = true;
    ast::File& file = files_[import.source.get()] =
        whole_ != nullptr ? parse_sound_statements(import.source, &sound)
                          : parse_file(import.source);
    if (!sound) *whole_ = false;
    std::erase_if(file.statements, [&](const ast::Statement& statement) {
      const bool asks = std::holds_alternative<ast::Query>(statement.node) ||
                        std::holds_alternative<ast::Assert>(statement.node);
      if (asks) import.left_out.push_back(statement.span);
      return asks;
    });
    open_.push_back(next);
    read_imports(file, path.parent_path());
    open_.pop_back();
  }

  static void require_model(const fs::path& path, const ast::Name& written) {
    std::error_code unknown;
    const bool plain = written.text.find('\0') == std::string::npos;
    if (!plain || !is_regular_file(path, unknown)) {
      const bool bare = plain && fs::is_regular_file(path.string() + ".sep", unknown);
      throw InputError(error_at(written.span,
                                fmt::format("there is no file '{}' to import", path.string()),
                                bare ? fmt::format("did you mean '{}.sep'?", written.text)
                                     : "a path is relative to the file that it is written in"));
    }
    if (extension_of(path) == ".sep") return;
    throw InputError(error_at(
        written.span, fmt::format("only a .sep file can be imported, not '{}'", written.text),
        "convert another tool's network to .sep first; a 'data' statement reads data"));
  }

  [[noreturn]] static void refuse_cycle(std::span<const Open> way, const Open& closing) {
    Diagnostic error =
        error_at(closing.imported_at, fmt::format("'{}' imports itself", closing.name),
                 way.empty() ? "" : "move what they share to a file of its own");
    for (const Open& step : way) {
      error.notes.push_back(fmt::format("{} imports '{}'", line_of(step.imported_at), step.name));
    }
    throw InputError(std::move(error));
  }

  const Source& root_;
  const Context& context_;
  std::span<const Source> unsaved_;
  bool* whole_;
  std::size_t bytes_;
  std::vector<Open> open_;
  std::unordered_set<std::string> seen_;
  std::map<const Source*, ast::File> files_;
};

}  // namespace

void expand_imports(ast::File& file, const fs::path& folder, const Context& context,
                    std::span<const Source> unsaved, bool* whole) {
  if (file.expanded) return;
  Importer importer(*file.source, context, unsaved, whole);
  importer.read_imports(file, folder);
  file.expanded = true;
  if (!importer.found_any()) return;
  std::vector<ast::Statement> statements;
  importer.splice(file.statements, statements);
  file.statements = std::move(statements);
}

}  // namespace sepset
