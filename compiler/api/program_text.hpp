#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "compiler/api/source_edits.hpp"
#include "compiler/checking/options.hpp"
#include "compiler/checking/session.hpp"

namespace sepset {

// A model's text with some changes, as one file. If a change is in an imported file, every import
// gives way to the text that it brings. It borrows its arguments.
class ProgramText {
 public:
  ProgramText(const Model& model, const Environment& environment, const Context& context)
      : model_(model), environment_(environment), context_(context) {}

  // In the line ends of that file.
  void replace(Span span, std::string_view with);
  void include_imports() { imported_change_ = true; }
  // The text up to `end` of the model's own file, whose paths lead from `folder` to the same files,
  // or to those that are `given`.
  std::string write(const std::filesystem::path& folder, const LoadOptions& given,
                    std::size_t end = std::string::npos) &&;

 private:
  [[nodiscard]] bool is_imported(Span span) const {
    return span.source != environment_.file.source.get();
  }
  void redirect(Span written, const std::filesystem::path& own, std::filesystem::path file,
                const std::filesystem::path& folder);
  void redirect_data(const ast::DataDecl& data, const LoadOptions& given,
                     const std::filesystem::path& folder);
  void write_out_imports();

  const Model& model_;
  const Environment& environment_;
  const Context& context_;
  std::map<const Source*, SourceEdits> edits_;
  bool imported_change_ = false;
};

}  // namespace sepset
