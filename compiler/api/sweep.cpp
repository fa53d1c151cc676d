#include "compiler/api/sweep.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "compiler/checking/declarations.hpp"
#include "compiler/data/files.hpp"
#include "compiler/data/patterns.hpp"
#include "compiler/diagnostics/utf8.hpp"
#include "compiler/formats/formats.hpp"
#include "compiler/grounding/compile.hpp"
#include "compiler/grounding/imports.hpp"
#include "compiler/grounding/listed_values.hpp"
#include "compiler/limits.hpp"
#include "compiler/syntax/parse.hpp"
#include "compiler/syntax/quote.hpp"
#include "compiler/syntax/token.hpp"
#include "runtime/support/units.hpp"
#include "runtime/support/vocabulary.hpp"

namespace sepset {
namespace {

[[noreturn]] void refuse_sweep(std::string message, std::string hint = {}) {
  throw InputError(error_at(Location{.file = std::string(vocabulary().sweep)}, std::move(message),
                            std::move(hint)));
}

template <class... Kinds>
bool is_declared_as(const semantics::Global& global) {
  return (std::holds_alternative<Kinds>(global.statement->node) || ...);
}

// Whether it is a `data`. Throws InputError unless it is that or a constant.
bool require_sweepable(const Environment& declared, const std::string& name) {
  const auto fits = is_declared_as<ast::ConstDecl, ast::ParamDecl, ast::DataDecl>;
  const auto found = declared.globals.find(name);
  const bool known = found != declared.globals.end();
  if (known && fits(found->second)) return is_declared_as<ast::DataDecl>(found->second);
  std::vector<std::string> names;
  for (const auto& [other, global] : declared.globals) {
    if (fits(global)) names.emplace_back(other);
  }
  std::ranges::sort(names);
  refuse_sweep(fmt::format("the model has no constant or data file '{}'", name),
               known && is_declared_as<ast::VarDecl>(found->second)
                   ? fmt::format("it is a variable; {} gives it many values", vocabulary().cases)
                   : spelling_hint(name, names));
}

bool mentions_model(const Source& list, const Environment& declared) {
  const syntax::Tokens tokens = syntax::scan(list, syntax::NumberLists::as_one_token);
  return std::ranges::any_of(tokens.items, [&](const syntax::Token& token) {
    if (!token.is(syntax::Kind::Name)) return false;
    const Span span = tokens.span(token);
    return declared.globals.contains(span.text()[0] == '`' ? unquote(span)
                                                           : std::string(span.text()));
  });
}

ast::Expr parse_list(const Source& list) {
  try {
    return parse_expression(list);
  } catch (const InputError& error) {
    Diagnostic first = error.errors().front();
    if (first.hint.empty()) first.hint = "write the values as [0.1, 0.2], or as 1..5";
    throw InputError(std::move(first));
  }
}

void refuse_pipe(const std::filesystem::path& path) {
  if (std::error_code missing; !is_other(path, missing)) return;
  refuse_sweep(fmt::format("each run would read '{}', which is a pipe or a device", path.string()),
               "save it in a file");
}

// Percent-encodes what could leave the folder, or make two runs share one.
std::string folder_part(std::string_view text) {
  std::string part;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool unsafe = byte < ' ' || std::string_view("%=/\\:*?\"<>|#").find(c) != text.npos;
    part += unsafe ? fmt::format("%{:02X}", byte) : std::string(1, c);
  }
  return part;
}

}  // namespace

Sweep::Sweep(const std::filesystem::path& model, const Axes& axes, LoadOptions options,
             Context context)
    : model_{model.string()}, options_(std::move(options)), context_(std::move(context)) {
  if (axes.empty()) refuse_sweep("there is nothing to sweep over");
  if (is_foreign_model(model)) refuse_sweep("only a .sep model has constants and data files");
  for (const auto& [name, path] : options_.data) refuse_pipe(path);
  model_.text = read_text(model);

  // Only the names: the model's own values, such as the path of a file, need not work.
  Environment declared{parse_file(std::make_shared<const Source>(model_))};
  expand_imports(declared.file, model.parent_path(), context_);
  const Model none;
  semantics::Session session(none, &declared, context_);
  session.run([&] { collect_declarations(session, declared); });

  for (const auto& [name, values] : axes) add_axis(name, values, declared);
}

void Sweep::add_axis(const std::string& name, const std::string& values,
                     const Environment& declared) {
  Level axis{name, require_sweepable(declared, name)};
  const auto has_it = [&](const auto& settings) {
    return std::ranges::any_of(settings, [&](const auto& one) { return one.first == name; });
  };
  if (std::ranges::count(axes_, name, &Level::name) > 0) {
    refuse_sweep(fmt::format("'{}' is swept twice", name));
  }
  if (has_it(options_.constants) || has_it(options_.data) || has_it(options_.arrays) ||
      has_it(options_.tables)) {
    refuse_sweep(fmt::format("'{}' is swept, and also given one value by {}", name,
                             axis.data ? vocabulary().data : vocabulary().constants));
  }

  const Source list{fmt::format("{} {}", vocabulary().sweep, name), values};
  const bool dependent = !axis.data && mentions_model(list, declared);
  const auto add_listed = [&](std::size_t before) {
    const ast::Expr expression = parse_list(list);
    const LoadOptions given = dependent ? options_at(before) : LoadOptions();
    std::shared_ptr<const Environment> environment;
    Model model;
    if (Warnings unused; dependent) {  // each run gives them again
      model = compile_model(
          parse_file(std::make_shared<const Source>(model_)),
          {std::filesystem::path(model_.name).parent_path(), &given, nullptr, &environment},
          context_, unused);
    }
    for (auto& [source, shown] :
         compile_list(model, environment.get(), expression, limits::kSweepRuns, context_)) {
      axis.values.push_back({std::move(source), shown, shown});
    }
  };
  const auto add_files = [&] {
    std::set<std::string> briefs;
    for (const std::string& path : match_files(values)) {
      refuse_pipe(path);
      axis.values.push_back(
          {path, path, *briefs.insert(std::filesystem::path(path).filename()).first});
    }
    if (briefs.size() == axis.values.size()) return;
    for (Value& value : axis.values) value.brief = value.shown;
  };

  const std::size_t earlier = axes_.empty() ? 1 : size();
  for (std::size_t before = 0; before < earlier; ++before) {
    const std::size_t first = dependent ? axis.values.size() : 0;
    if (dependent || before == 0) axis.data ? add_files() : add_listed(before);
    if (axis.values.size() * (dependent ? 1 : earlier) > limits::kSweepRuns) {
      refuse_sweep(fmt::format("with '{}', the runs are past the limit of {}", name,
                               format_count(limits::kSweepRuns)));
    }
    for (std::size_t v = first; v < axis.values.size(); ++v) axis.steps.push_back({before, v});
  }
  axes_.push_back(std::move(axis));
}

std::vector<const Sweep::Value*> Sweep::values_at(std::size_t step) const {
  std::vector<const Value*> values(axes_.size());
  for (std::size_t a = axes_.size(); a-- > 0; step = axes_[a].steps[step].before) {
    values[a] = &axes_[a].values[axes_[a].steps.at(step).value];
  }
  return values;
}

LoadOptions Sweep::options_at(std::size_t step) const {
  LoadOptions options = options_;
  for (std::size_t a = 0; const Value* value : values_at(step)) {
    const Level& axis = axes_[a++];
    if (axis.data) {
      options.data.emplace_back(axis.name, value->source);
    } else {
      options.constants.emplace_back(axis.name, value->source);
    }
  }
  return options;
}

std::vector<std::string> Sweep::names() const {
  std::vector<std::string> names(axes_.size());
  std::ranges::transform(axes_, names.begin(), &Level::name);
  return names;
}

std::vector<std::string> Sweep::values(std::size_t run) const {
  std::vector<std::string> texts(axes_.size());
  std::ranges::transform(values_at(run), texts.begin(), &Value::shown);
  return texts;
}

std::string Sweep::folder_name(std::size_t run) const {
  constexpr std::size_t kMostCharacters = 60;  // of four bytes, in the 255 of a file's name
  constexpr std::size_t kMostBytes = 4 * kMostCharacters;
  std::string name;
  for (std::size_t a = 0; const Value* value : values_at(run)) {
    name += (a == 0 ? "" : ",") + folder_part(axes_[a].name) + "=" + folder_part(value->brief);
    ++a;
  }
  if (name.size() <= kMostBytes) return name;
  name.resize(std::min(character_offset(name, kMostCharacters), kMostBytes));
  return fmt::format("{}#{}", name, run + 1);
}

std::vector<std::string> Sweep::files() const {
  std::vector<std::string> paths;
  for (const Level& axis : axes_) {
    if (axis.data) std::ranges::transform(axis.values, std::back_inserter(paths), &Value::source);
  }
  return paths;
}

Program Sweep::load(std::size_t run) const {
  Context context = context_;
  context.progress = nullptr;  // runs overlap
  try {
    return Program::compile(model_.text, model_.name, options_at(run), context);
  } catch (const AssertionError&) {
    throw;
  } catch (const InputError& error) {
    std::vector<Diagnostic> errors = error.errors();
    for (Diagnostic& one : errors) {
      for (const Level& axis : axes_) {
        if (one.location.file != fmt::format("{} {}", vocabulary().constants, axis.name)) continue;
        one.location.file = fmt::format("{} {}", vocabulary().sweep, axis.name);
      }
    }
    throw InputError(std::move(errors));
  }
}

}  // namespace sepset
