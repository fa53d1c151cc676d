#include "compiler/api/analysis.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/checking/session.hpp"
#include "compiler/data/files.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/diagnostics/utf8.hpp"
#include "compiler/grounding/compile.hpp"
#include "compiler/grounding/imports.hpp"
#include "compiler/lowering/fitting.hpp"
#include "compiler/syntax/parse.hpp"

namespace sepset {
namespace {

using namespace semantics;

std::string summary_of(const Value& value) {
  if (const auto* type = value.as<Type>()) return type->domain->describe();
  if (const auto* variables = value.as<Variables>()) {
    const Declared& declared = *variables->declared;
    return declared.domain->describe() +
           (declared.shape.empty() ? "" : ", shape " + format_shape(declared.shape));
  }
  if (const auto* array = value.as<Array>(); array != nullptr && !array->shape().empty()) {
    return "shape " + format_shape(array->shape());
  }
  const auto* records = value.as<Records>();
  if (records == nullptr) return show(value);
  const std::vector<std::string>& header = records->table->header;
  return counted(records->table->rows, "row") + " of " +
         list_some(header.size(), [&](std::size_t c) { return header[c]; });
}

std::vector<std::string> members_of(const Value& value) {
  constexpr std::size_t kMostMembers = 1000;
  const auto* type = value.as<Type>();
  const auto* variables = value.as<Variables>();
  const auto* records = value.as<Records>();
  const auto* map = value.as<Map>();
  const std::span<const std::string> all = map != nullptr    ? map->keys->names()
                                           : type != nullptr ? type->domain->names()
                                           : variables != nullptr
                                               ? variables->declared->domain->names()
                                           : records != nullptr ? records->table->header
                                                                : std::span<const std::string>();
  return {all.begin(), all.begin() + std::min(all.size(), kMostMembers)};
}

// Lists the top-level names as they come, so that one scan of each text places them all.
class SymbolLister {
 public:
  SymbolLister(const Environment& environment, std::vector<Symbol>& symbols)
      : environment_(environment), symbols_(symbols) {}

  void operator()(const ast::VarDecl& declaration) {
    for (const ast::Declarator& one : declaration.variables) add(one.name, Symbol::Kind::variable);
  }
  void operator()(const ast::ConstDecl& constant) { add(constant.name, Symbol::Kind::constant); }
  void operator()(const ast::ParamDecl& declaration) {
    for (const ast::Declarator& one : declaration.parameters) {
      add(one.name, declaration.fixed ? Symbol::Kind::constant : Symbol::Kind::parameter,
          std::string(declaration.space.span.text()));
    }
  }
  void operator()(const ast::DataDecl& data) { add(data.name, Symbol::Kind::data); }
  void operator()(const ast::TypeDecl& type) { add(type.name, Symbol::Kind::type); }
  void operator()(const ast::Query& query) {
    add(query.name, Symbol::Kind::query, query.question.kind.text);
  }
  void operator()(const ast::FnDecl& function) {
    std::string list;
    for (const ast::Name& name : function.parameters)
      list += (list.empty() ? "" : ", ") + name.text;
    add(function.name, Symbol::Kind::function, fmt::format("{}({})", function.name.text, list));
  }
  void operator()(const auto& /*no declaration*/) {}

 private:
  void add(const ast::Name& name, Symbol::Kind kind) {
    const auto found = environment_.globals.find(name.text);
    const bool known =
        found != environment_.globals.end() && found->second.status == Global::Status::done;
    add(name, kind, known ? summary_of(found->second.value) : "");
    if (known) symbols_.back().members = members_of(found->second.value);
  }

  void add(const ast::Name& name, Symbol::Kind kind, std::string description) {
    const Source& source = *name.span.source;
    auto& [scanned, line, column] = places_[&source];
    for (; scanned < name.span.begin; ++scanned) {
      const char byte = source.text[scanned];
      line += byte == '\n' ? 1 : 0;
      column = byte == '\n' ? 1 : column + (starts_character(byte) ? 1 : 0);
    }
    symbols_.push_back({name.text,
                        kind,
                        {source.name, line, column, count_characters(name.span.text())},
                        std::move(description)});
  }

  struct Place {
    std::size_t scanned = 0;
    std::size_t line = 1;
    std::size_t column = 1;
  };

  const Environment& environment_;
  std::vector<Symbol>& symbols_;
  std::map<const Source*, Place> places_;
};

std::vector<Diagnostic> errors_of(const std::filesystem::path& name, QuickCheck* quick,
                                  FunctionRef<void()> work) {
  try {
    work();
    return {};
  } catch (const InputError& error) {
    return error.errors();
  } catch (const NoAnswer& error) {
    // A quick check has tight limits, which say nothing about the model.
    if (quick == nullptr) return {error_at(Location{.file = name.string()}, error.what())};
    quick->partial = true;
    return {};
  } catch (const std::runtime_error& error) {  // the file system's
    return {error_at(Location{.file = name.string()}, error.what())};
  }
}

std::vector<Diagnostic> errors_in_tables(const Program& program, QuickCheck* quick) {
  const Model& model = program.model();
  const auto lacks_domain = [](const Variable& one) {
    return one.domain.kind() == Domain::Kind::unspecified;
  };
  if (std::ranges::any_of(model.variables, lacks_domain)) return {};
  if (quick != nullptr && model.count_entries() > QuickCheck::kMostElements) {
    quick->partial = true;
    return {};
  }
  try {
    check_unfitted(model, model.evidence, program.context());
  } catch (const InputError& error) {
    return error.errors();
  } catch (const NoAnswer&) {  // a limit, or evidence that cannot be: `check` has the words for it
    return {};
  }
  return {};
}

void add_parents(const Model& model, std::vector<Symbol>& symbols) {
  std::vector<std::set<std::size_t>> parents(model.variables.size());
  for (const Term& term : model.terms) {
    for (std::size_t c = 0; term.has_child() && term.count > 0 && c < term.first_child(); ++c)
      parents[model.declaration_of(term.scope.back()[0])].insert(
          model.declaration_of(term.scope[c][0]));
  }
  for (Symbol& symbol : symbols) {
    if (symbol.kind != Symbol::Kind::variable) continue;
    std::vector<std::string>& names = symbol.parents.emplace();
    for (const std::size_t d : parents[model.find(symbol.name).value()])
      names.push_back(model.variables[d].name);
  }
}

}  // namespace

Analysis analyze(std::string text, const std::filesystem::path& name, const LoadOptions& options,
                 const Context& context, const AnalysisOptions& editing) {
  Program program(context);
  Analysis analysis{errors_of(name, editing.quick,
                              [&] { program.compile_source(text, name, options, editing); })};
  const bool grounded =
      analysis.diagnostics.empty() && (editing.quick == nullptr || !editing.quick->partial);
  if (grounded && editing.builds_tables)
    analysis.diagnostics = errors_in_tables(program, editing.quick);
  std::ranges::move(program.warnings_, std::back_inserter(analysis.diagnostics));

  std::shared_ptr<const Environment> environment = program.environment_;
  if (!environment || !environment->file.expanded) {
    // After a syntax error or a failed import, these errors may come only from the statements that
    // are left out.
    errors_of(name, editing.quick, [&] {
      const auto source = std::make_shared<const Source>(Source{name.string(), std::move(text)});
      Warnings unused;
      bool whole = true;
      ast::File file = parse_sound_statements(source);
      expand_imports(file, name.parent_path(), context, editing.unsaved, &whole);
      compile_model(
          std::move(file),
          {name.parent_path(), &options, nullptr, &environment, editing.unsaved, editing.quick},
          context, unused);
    });
  }
  if (!environment) return analysis;
  SymbolLister lister(*environment, analysis.symbols);
  for (const ast::Statement& statement : environment->file.statements)
    std::visit(lister, statement.node);
  if (grounded) add_parents(program.model(), analysis.symbols);
  return analysis;
}

std::vector<ImportedFile> imported_files(const std::filesystem::path& model,
                                         const Context& context) {
  std::vector<ImportedFile> files;
  errors_of(model, nullptr, [&] {
    if (!is_regular_file(model) || extension_of(model) != ".sep") return;
    const auto source = std::make_shared<const Source>(Source{model.string(), read_text(model)});
    if (source->text.find("import") == std::string::npos) return;
    ast::File file = parse_sound_statements(source);
    expand_imports(file, model.parent_path(), context);
    for (const ast::Statement& statement : file.statements) {
      const auto* import = std::get_if<ast::Import>(&statement.node);
      if (import != nullptr && import->source)
        files.push_back({import->source->name, !import->left_out.empty()});
    }
  });
  return files;
}

}  // namespace sepset
