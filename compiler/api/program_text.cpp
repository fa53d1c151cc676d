#include "compiler/api/program_text.hpp"

#include <algorithm>
#include <ranges>

#include "compiler/grounding/compile.hpp"
#include "compiler/syntax/quote.hpp"

namespace sepset {

namespace fs = std::filesystem;

namespace {

fs::path folder_of(Span span) { return fs::path(span.source->name).parent_path(); }

bool ends_lines_with_crlf(std::string_view text) {
  const std::size_t end = text.find('\n');
  return end != std::string_view::npos && text.substr(0, end).ends_with('\r');
}

}  // namespace

void ProgramText::replace(Span span, std::string_view with) {
  const bool crlf = ends_lines_with_crlf(span.source->text);
  std::string text;
  for (const char c : with) {
    if (c == '\n' && crlf != text.ends_with('\r')) {
      text.resize(crlf ? text.size() + 1 : text.size() - 1, '\r');
    }
    text += c;
  }
  edits_[span.source].replace(span.begin, span.end, std::move(text));
  imported_change_ = imported_change_ || is_imported(span);
}

void ProgramText::redirect(Span written, const fs::path& own, fs::path file,
                           const fs::path& folder) {
  std::error_code unknown;
  file = environment_.home / file;
  if (folder / own == file || equivalent(folder / own, file, unknown)) return;

  // Relative, so that the two can be moved together, unless they share no folder but the root.
  // The file's own name stays: it may be a link to a name without the extension.
  const fs::path from = weakly_canonical(absolute(folder / "file").parent_path(), unknown);
  file = weakly_canonical(absolute(file).parent_path(), unknown) / file.filename();
  const bool together = std::distance(file.begin(), std::ranges::mismatch(file, from).in1) > 1;
  replace(written, quote_string((together ? file.lexically_relative(from) : file).string()));
}

void ProgramText::redirect_data(const ast::DataDecl& data, const LoadOptions& given,
                                const fs::path& folder) {
  const std::vector<ast::Argument>& arguments = std::get<ast::Call>(data.reader.node).arguments;
  const auto named = std::ranges::find_if(
      arguments, [](const ast::Argument& one) { return one.name && one.name->text == "path"; });
  const ast::Expr& written = *(named == arguments.end() ? arguments[0] : *named).value;
  const fs::path own = compile_path(model_, environment_, written, context_);
  fs::path file = folder_of(written.span) / own;
  for (const auto& [name, other] : given.data) {
    if (name == data.name.text) file = other;
  }
  redirect(written.span, own, file, folder);
}

// From the last, since a file's own imports come after the import of it.
void ProgramText::write_out_imports() {
  for (const ast::Statement& statement : std::views::reverse(environment_.file.statements)) {
    const auto* import = std::get_if<ast::Import>(&statement.node);
    if (import == nullptr) continue;
    if (!import->source) {
      replace(statement.span, "");
      continue;
    }
    for (const Span span : import->left_out) replace(span, "");
    std::string text = edits_[import->source.get()].apply(import->source->text);
    text.erase(text.find_last_not_of(" \t\r\n") + 1);
    replace(statement.span, "# From " + quote_string(import->path.text) + "\n" + text + "\n");
  }
}

std::string ProgramText::write(const fs::path& folder, const LoadOptions& given,
                               std::size_t end) && {
  const std::vector<ast::Statement>& statements = environment_.file.statements;
  const auto is_imported_name = [&](const auto& replaced) {
    return is_imported(environment_.globals.at(replaced.first).name->span);
  };
  const bool whole = imported_change_ || std::ranges::any_of(given.data, is_imported_name);
  for (const ast::Statement& statement : statements) {
    if (!whole && is_imported(statement.span)) continue;
    if (const auto* data = std::get_if<ast::DataDecl>(&statement.node)) {
      redirect_data(*data, given, folder);
    } else if (const auto* import = std::get_if<ast::Import>(&statement.node); import && !whole) {
      const ast::Name& path = import->path;
      redirect(path.span, path.text, folder_of(path.span) / path.text, folder);
    }
  }
  if (whole) write_out_imports();
  const Source& own = *environment_.file.source;
  return edits_[&own].apply(std::string_view(own.text).substr(0, end));
}

}  // namespace sepset
