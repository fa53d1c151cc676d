#pragma once

#include <filesystem>
#include <string>

#include "compiler/diagnostics/diagnostic.hpp"
#include "compiler/model/model.hpp"
#include "runtime/support/context.hpp"

namespace sepset {

// Each throws InputError; those with a Context also throw NoAnswer, past a limit.

// Whether the extension, in any letter case and before any .gz, is another tool's.
bool is_foreign_model(const std::filesystem::path& path);
Model read_foreign_model(const std::filesystem::path& path, const Context& context,
                         Warnings& warnings);

// One layer of evidence, from JSON or a UAI .evid file.
Evidence read_evidence(const std::filesystem::path& path, const Model& model);

// A UAI .query file, as a `map` of the variables that it lists.
bool is_query_file(const std::filesystem::path& path);
Query read_query_file(const std::filesystem::path& path, const Model& model);

// For before a long piece of work: the extension names a format, and the folder is there.
void require_model_path(const std::filesystem::path& path);
// In the format that the extension names, .sep included. All or nothing.
void write_model(const Model& model, const std::filesystem::path& path, const Context& context,
                 Warnings& warnings);

// The same four on bytes in memory. The extension of the name gives the format.
Model parse_foreign_model(Source file, const Context& context, Warnings& warnings);
Evidence parse_evidence(Source file, const Model& model);
Query parse_query_file(Source file, const Model& model);
std::string export_model(const Model& model, const std::filesystem::path& name,
                         const Context& context, Warnings& warnings);

}  // namespace sepset
