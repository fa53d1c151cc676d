#include "compiler/formats/formats.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "compiler/data/files.hpp"
#include "compiler/diagnostics/unicode.hpp"
#include "compiler/formats/diagrams.hpp"
#include "compiler/limits.hpp"
#include "compiler/syntax/format.hpp"
#include "compiler/syntax/other_formats.hpp"
#include "runtime/support/vocabulary.hpp"

namespace sepset {
namespace {

using namespace formats;

struct Format {
  std::string_view extension;
  std::string_view name;
  Model (*read)(Input&);                     // null for our own
  void (*write)(const FlatModel&, Output&);  // null for one that holds no tables
  FlatModel::Observations observations = FlatModel::Observations::apart;
};

constexpr std::array kFormats{
    Format{".sep", "a .sep file", nullptr, write_sep},
    Format{".bif", "BIF", read_bif, write_bif},
    Format{".net", "Hugin's format", read_net, write_net},
    Format{".xdsl", "XDSL", read_xdsl, write_xdsl},
    Format{".xmlbif", "XMLBIF", read_xmlbif, write_xmlbif},
    Format{".bifxml", "XMLBIF", read_xmlbif, write_xmlbif},
    Format{".xml", "XMLBIF", read_xmlbif, write_xmlbif},
    Format{".uai", "the UAI format", read_uai, write_uai, FlatModel::Observations::in_tables},
    Format{".fg", "libDAI's format", read_fg, write_fg, FlatModel::Observations::in_tables},
    Format{".dagitty", "a .dagitty file", read_dagitty, nullptr},
};

const Format* find_format(const std::filesystem::path& path) {
  const auto* format = std::ranges::find(kFormats, extension_of(path), &Format::extension);
  return format == kFormats.end() ? nullptr : format;
}

const Format& require_format(const std::filesystem::path& path) {
  if (const Format* format = find_format(path)) return *format;
  std::string known;
  for (const Format& format : kFormats) known += fmt::format("{}, ", format.extension);
  throw InputError(fmt::format("the extension of '{}' names no model format", path.string()),
                   fmt::format("they are {}and each of those with .gz", known));
}

void drop_byte_order_mark(std::string& text) {
  if (text.starts_with(unicode::kByteOrderMark)) text.erase(0, unicode::kByteOrderMark.size());
}

}  // namespace

bool is_foreign_model(const std::filesystem::path& path) {
  const Format* format = find_format(path);
  return format != nullptr && format->read != nullptr;
}

Model parse_foreign_model(Source file, const Context& context, Warnings& warnings) {
  const Format& format = require_format(file.name);
  if (format.read == nullptr) {
    throw InputError(fmt::format("'{}' is not another tool's file", file.name));
  }
  if (format.read == read_xdsl || format.read == read_xmlbif) decode_xml(file, context);
  // No text has a zero byte. The readers hold only the names to UTF-8.
  if (file.text.find('\0') != std::string::npos) require_utf8(file.text, file.name);
  drop_byte_order_mark(file.text);
  Input input(std::make_shared<const Source>(std::move(file)), context, warnings);
  try {
    return format.read(input);
  } catch (const InputError&) {
    refuse_if_misnamed(input.source(), format.read == read_xmlbif ? ".xmlbif" : format.extension);
    throw;
  }
}

Model read_foreign_model(const std::filesystem::path& path, const Context& context,
                         Warnings& warnings) {
  return parse_foreign_model({path.string(), read_bytes(path)}, context, warnings);
}

Evidence parse_evidence(Source file, const Model& model) {
  drop_byte_order_mark(file.text);
  require_utf8(file.text, file.name);
  if (extension_of(file.name) != ".evid") return read_json_evidence(file, model);
  return read_uai_evidence(file, model, extension_of(model.name) == ".fg");
}

Evidence read_evidence(const std::filesystem::path& path, const Model& model) {
  return parse_evidence({path.string(), read_bytes(path)}, model);
}

bool is_query_file(const std::filesystem::path& path) { return extension_of(path) == ".query"; }

Query parse_query_file(Source file, const Model& model) {
  drop_byte_order_mark(file.text);
  require_utf8(file.text, file.name);
  return read_uai_query(std::make_shared<const Source>(std::move(file)), model,
                        extension_of(model.name) == ".fg");
}

Query read_query_file(const std::filesystem::path& path, const Model& model) {
  return parse_query_file({path.string(), read_bytes(path)}, model);
}

std::string export_model(const Model& model, const std::filesystem::path& name,
                         const Context& context, Warnings& warnings) {
  const Format& format = require_format(name);
  Warnings losses;  // moot unless the export succeeds
  Output out(format.read == nullptr ? limits::kSourceBytes : limits::kFileBytes, context);
  const bool bare = model.marks.diagram && model.parameters.empty();  // not yet fitted
  if (format.write == nullptr) {
    write_dagitty(model, out, context, losses);
  } else if (!bare) {
    format.write(FlatModel(model, format.observations, format.name, context, losses), out);
  } else if (format.read == nullptr) {
    out << format_source(std::make_shared<const Source>(Source{name, sketch_source(model)}));
  } else {
    throw InputError(error_at(
        Location{.file = model.name},
        fmt::format("{} needs states and tables, but this file has only a graph", format.name),
        fmt::format("convert it to .sep, or get them from data with {}", vocabulary().fit)));
  }
  if (format.write != nullptr) warn_of_lost_marks(model, format.name, losses);
  warnings.insert(warnings.end(), losses.begin(), losses.end());
  return out.take();
}

void require_model_path(const std::filesystem::path& path) {
  require_format(path);
  const std::filesystem::path folder = path.parent_path();
  if (std::error_code missing; folder.empty() || is_directory(folder, missing)) return;
  throw InputError(
      fmt::format("cannot write '{}': there is no folder '{}'", path.string(), folder.string()));
}

void write_model(const Model& model, const std::filesystem::path& path, const Context& context,
                 Warnings& warnings) {
  write_atomically(path, export_model(model, path, context, warnings));
}

}  // namespace sepset
