// The model's own text, with the results of its fit in it.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "compiler/api/program.hpp"
#include "compiler/api/sketch.hpp"
#include "compiler/api/source_edits.hpp"
#include "compiler/checking/session.hpp"
#include "compiler/data/files.hpp"
#include "compiler/diagnostics/utf8.hpp"
#include "compiler/formats/formats.hpp"
#include "compiler/formats/spelling.hpp"
#include "compiler/grounding/compile.hpp"
#include "compiler/limits.hpp"
#include "compiler/syntax/format.hpp"
#include "compiler/syntax/quote.hpp"
#include "runtime/support/units.hpp"

namespace sepset {
namespace {

// Nested lists with a line for each innermost one, and a map for an axis with labels.
void append_array(std::string& text, std::span<const Axis> axes, std::span<const double> values) {
  constexpr std::size_t kNumbersOnALine = 4;
  if (axes.empty()) {
    text += format_number(values[0]);
    return;
  }
  const Axis& axis = axes[0];
  const bool named =
      axis.size > 0 && axis.indices() != Domain::range(0, static_cast<State>(axis.size));
  text += named ? '{' : '[';
  const std::size_t column = count_characters(std::string_view(text).substr(text.rfind('\n') + 1));
  for (std::size_t i = 0; i < axis.size; ++i) {
    const bool breaks = axes.size() > 1 || i % kNumbersOnALine == 0;
    if (i > 0) text += breaks ? ",\n" + std::string(column, ' ') : ", ";
    if (named) text += formats::spell_state(*axis.labels, static_cast<State>(i)) + ": ";
    const std::size_t width = values.size() / axis.size;
    append_array(text, axes.subspan(1), values.subspan(i * width, width));
  }
  text += named ? '}' : ']';
}

class FittedWriter {
 public:
  FittedWriter(const Program& program, const Environment& environment, const LoadOptions& given,
               const Sketch* sketch, const Context& context)
      : model_(program.model()),
        context_(context),
        fit_(*program.fitted()),
        environment_(environment),
        given_(given),
        sketch_(sketch),
        text_(std::string_view(environment.file.source->text)
                  .substr(0, sketch == nullptr ? std::string::npos : sketch->tail)),
        crlf_(text_.find("\r\n") != std::string_view::npos) {}

  std::string write(const std::filesystem::path& folder) {
    for (const ast::Statement& statement : environment_.file.statements) {
      if (statement.span.begin >= text_.size()) break;
      if (const auto* data = std::get_if<ast::DataDecl>(&statement.node)) write_path(*data, folder);
      if (const auto* constant = std::get_if<ast::ConstDecl>(&statement.node)) {
        if (const auto value = replacement_of(constant->name.text)) {
          replace(constant->name.span.end, statement.span.end, " = " + *value);
        }
      }
      if (const auto* parameters = std::get_if<ast::ParamDecl>(&statement.node)) {
        write_values(*parameters, statement.span);
      }
    }
    if (sketch_ != nullptr) write_additions();
    if (fit_.estimate.stopped || !fit_.estimate.converged) {
      replace(0, 0, "# The fit that gave these numbers had not converged.\n");
    }
    std::string text = edits_.apply(text_);
    const SharedSource& original =
        (sketch_ != nullptr ? *sketch_->environment : environment_).file.source;
    std::string formatted = format_text(text);  // which also shows that it parses
    return format_source(original) == original->text ? formatted : text;
  }

 private:
  [[nodiscard]] std::string format_text(std::string text) const {
    constexpr double kBytesPerByte = 64;
    if (text.size() > limits::kSourceBytes) {
      throw InputError("the fitted model would be past the limit of " +
                       format_bytes(limits::kSourceBytes) + " for a .sep file");
    }
    context_.require_memory(kBytesPerByte * static_cast<double>(text.size()), "writing the file");
    return format_source(
        std::make_shared<const Source>(Source{"the fitted model", std::move(text)}));
  }

  void replace(std::size_t begin, std::size_t end, std::string_view with) {
    std::string text;
    for (const char c : with) {
      if (c == '\n' && crlf_ && !text.ends_with('\r')) text += '\r';
      text += c;
    }
    edits_.replace(begin, end, std::move(text));
  }

  [[nodiscard]] bool ends_line(std::size_t at) const {
    at = text_.find_first_not_of(" \t", at);
    return at == std::string_view::npos ||
           std::string_view("#\r\n").find(text_[at]) != std::string_view::npos;
  }

  [[nodiscard]] std::optional<std::string> replacement_of(const std::string& name) const {
    std::optional<std::string> value;
    for (const auto& [replaced, expression] : given_.constants) {
      if (replaced != name) continue;
      // A shell takes the quotes off a text, and a comment would swallow the rest of the line.
      const auto* text = environment_.globals.at(name).value.as<semantics::Text>();
      value = text != nullptr                             ? quote_string(text->text)
              : expression.find('#') != std::string::npos ? "(" + expression + "\n)"
                                                          : std::string(trimmed(expression));
    }
    return value;
  }

  // `param a, b : real` becomes `const a : real = 1` and `const b : real = 2`.
  void write_values(const ast::ParamDecl& declaration, Span span) {
    std::string text;
    for (const ast::Declarator& one : declaration.parameters) {
      const std::optional<std::string> value = replacement_of(one.name.text);
      if (declaration.fixed && !value) return;
      text += fmt::format("{}const {} : {} = ", text.empty() ? "" : "\n", one.span.text(),
                          declaration.space.span.text());
      if (value) {
        text += *value;
        continue;
      }
      const Parameter& parameter =
          *std::ranges::find(fit_.parameters, one.name.text, &Parameter::name);
      if (parameter.axes.size() > 1) text.replace(text.size() - 1, 1, "\n  ");
      append_array(text, parameter.axes, fit_.values(parameter));
    }
    replace(span.begin, span.end, text);
  }

  void write_path(const ast::DataDecl& data, const std::filesystem::path& folder) {
    const std::vector<ast::Argument>& arguments = std::get<ast::Call>(data.reader.node).arguments;
    const auto named = std::ranges::find_if(
        arguments, [](const ast::Argument& one) { return one.name && one.name->text == "path"; });
    const ast::Expr& written = *(named == arguments.end() ? arguments[0] : *named).value;
    const std::filesystem::path own = compile_path(model_, environment_, written, context_);
    std::filesystem::path path = std::filesystem::path(model_.name).parent_path() / own;
    for (const auto& [name, other] : given_.data) {
      if (name == data.name.text) path = other;
    }
    std::error_code unknown;
    if (equivalent(folder / own, path, unknown)) return;

    // Relative, so that the two can be moved together, unless they share no folder but the root.
    // The file's own name stays: it may be a link to a name without the extension.
    const std::filesystem::path from = weakly_canonical(folder, unknown);
    path = weakly_canonical(absolute(path).parent_path(), unknown) / path.filename();
    const bool together = std::distance(path.begin(), std::ranges::mismatch(path, from).in1) > 1;
    replace(written.span.begin, written.span.end,
            quote_string((together ? path.lexically_relative(from) : path).string()));
  }

  void write_additions() {
    for (const std::size_t at : sketch_->splits) {
      const bool last = ends_line(at + 1);
      replace(at, last ? at + 1 : text_.find_first_not_of(" \t", at + 1), last ? "" : "\n");
    }
    if (sketch_->terms.empty()) return;
    replace(text_.size(), text_.size(),
            (text_.ends_with('\n') ? "\n" : "\n\n") +
                format_text(fitted_terms_text(sketch_->terms, fit_)));
  }

  const Model& model_;
  const Context& context_;
  const Fit& fit_;
  const Environment& environment_;
  const LoadOptions& given_;
  const Sketch* sketch_;
  std::string_view text_;  // without the terms that the fit has added
  bool crlf_;
  SourceEdits edits_;
};

}  // namespace

std::string Program::export_fitted(const std::filesystem::path& name) {
  if (!fit_) throw InputError("the model has not been fitted");
  // The best so far is worth writing, though the time is up.
  Context context = context_;
  if (fit_->estimate.stopped) {
    context.deadline.reset();
    context.interrupted = nullptr;
  }
  if (!environment_ || extension_of(name) != ".sep") {
    return export_model(model_, name, context, warnings_);
  }
  const auto warn_of_memory = [&](const auto& sources) {
    for (const auto& source : sources) {
      warnings_.push_back(
          warning_at(Location{.file = name.string()},
                     fmt::format("'{}' came from memory, and this file reads it from its old path",
                                 source.first)));
    }
  };
  warn_of_memory(options_->arrays);
  warn_of_memory(options_->tables);
  return FittedWriter(*this, *environment_, *options_, sketch_.get(), context)
      .write(absolute(name).parent_path());
}

}  // namespace sepset
