// The model's own text, with the results of its fit in it.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "compiler/api/program.hpp"
#include "compiler/api/program_text.hpp"
#include "compiler/api/sketch.hpp"
#include "compiler/checking/session.hpp"
#include "compiler/data/files.hpp"
#include "compiler/diagnostics/utf8.hpp"
#include "compiler/formats/diagrams.hpp"
#include "compiler/formats/formats.hpp"
#include "compiler/formats/spelling.hpp"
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
      : context_(context),
        fit_(program.fitted()),
        environment_(environment),
        given_(given),
        sketch_(sketch),
        text_(std::string_view(environment.file.source->text)
                  .substr(0, sketch == nullptr ? std::string::npos : sketch->tail)),
        edits_(program.model(), environment, context) {}

  std::string write(const std::filesystem::path& folder) {
    for (const ast::Statement& statement : environment_.file.statements) {
      const Span span = statement.span;
      if (span.source == environment_.file.source.get() && span.begin >= text_.size()) break;
      if (const auto* constant = std::get_if<ast::ConstDecl>(&statement.node)) {
        if (const auto value = replacement_of(constant->name.text)) {
          edits_.replace({span.source, constant->name.span.end, span.end}, " = " + *value);
        }
      }
      if (const auto* parameters = std::get_if<ast::ParamDecl>(&statement.node)) {
        write_values(*parameters, span);
      }
    }
    if (sketch_ != nullptr) write_additions();
    if (fit_ != nullptr && (fit_->estimate.stopped || !fit_->estimate.converged)) {
      replace(0, 0, "# The fit that gave these numbers had not converged.\n");
    }
    std::string text = std::move(edits_).write(folder, given_, text_.size());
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
    edits_.replace({environment_.file.source.get(), static_cast<std::uint32_t>(begin),
                    static_cast<std::uint32_t>(end)},
                   with);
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
    const auto is_replaced = [&](const ast::Declarator& one) {
      return replacement_of(one.name.text).has_value();
    };
    if (fit_ == nullptr && std::ranges::none_of(declaration.parameters, is_replaced)) return;
    std::string text;
    for (const ast::Declarator& one : declaration.parameters) {
      const std::optional<std::string> value = replacement_of(one.name.text);
      if (declaration.fixed && !value) return;
      if (fit_ == nullptr && !value) {
        text += fmt::format("{}param {} : {}", text.empty() ? "" : "\n", one.span.text(),
                            declaration.space.span.text());
        if (declaration.value) text.append(" = ").append(declaration.value->span.text());
        continue;
      }
      text += fmt::format("{}const {} : {} = ", text.empty() ? "" : "\n", one.span.text(),
                          declaration.space.span.text());
      if (value) {
        text += *value;
        continue;
      }
      const Parameter& parameter =
          *std::ranges::find(fit_->parameters, one.name.text, &Parameter::name);
      if (parameter.axes.size() > 1) text.replace(text.size() - 1, 1, "\n  ");
      append_array(text, parameter.axes, fit_->values(parameter));
    }
    edits_.replace(span, text);
  }

  void write_additions() {
    for (const std::size_t at : sketch_->splits) {
      const bool last = ends_line(at + 1);
      replace(at, last ? at + 1 : text_.find_first_not_of(" \t", at + 1), last ? "" : "\n");
    }
    if (sketch_->terms.empty()) return;
    replace(text_.size(), text_.size(),
            (text_.ends_with('\n') ? "\n" : "\n\n") +
                format_text(fitted_terms_text(sketch_->terms, *fit_)));
  }

  const Context& context_;
  const Fit* fit_;  // may be null
  const Environment& environment_;
  const LoadOptions& given_;
  const Sketch* sketch_;
  std::string_view text_;  // without the terms that the fit has added
  ProgramText edits_;
};

}  // namespace

std::string Program::export_fitted(const std::filesystem::path& name) {
  if (!fit_) throw InputError("the model has not been fitted");
  return export_as(name);
}

std::string Program::export_as(const std::filesystem::path& name) {
  // The best so far is worth writing, though the time is up.
  Context context = context_;
  if (fit_ && fit_->estimate.stopped) {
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
  formats::warn_of_lost_marks(model_, "a .sep file", warnings_);
  warn_of_memory(options_->arrays);
  warn_of_memory(options_->tables);
  return FittedWriter(*this, *environment_, *options_, sketch_.get(), context)
      .write(absolute(name).parent_path());
}

}  // namespace sepset
