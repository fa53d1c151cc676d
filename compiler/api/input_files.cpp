#include "compiler/api/input_files.hpp"

#include <fmt/core.h>

#include "compiler/data/files.hpp"
#include "compiler/diagnostics/utf8.hpp"
#include "compiler/formats/formats.hpp"

namespace sepset {
namespace {

bool is_model_or_expected(const std::filesystem::path& path) {
  std::error_code missing;
  if (!is_regular_file(path, missing) || is_empty(path, missing)) return false;
  std::string name = lower_case(path.filename().string());
  if (name.ends_with(".gz")) name.resize(name.size() - 3);
  if (!name.ends_with(".xml")) {
    return name.ends_with(".sep") || name.ends_with(".expected.json") || is_foreign_model(path);
  }
  // XMLBIF shares this extension with reports.
  constexpr std::size_t kSearchedBytes = 1U << 16;  // room for a DTD and comments before the root
  std::string start(kSearchedBytes, '\0');
  start.resize(ByteStream(path).read(start));
  std::erase(start, '\0');  // UTF-16
  return lower_case(start).find("<bif") != std::string::npos;
}

}  // namespace

void InputFiles::add(const std::filesystem::path& path) {
  if (std::string identity = file_identity(path); !identity.empty()) {
    names_.emplace(std::move(identity), path.string());
  }
}

void InputFiles::refuse_output(const std::filesystem::path& output) const {
  const auto input = names_.find(file_identity(output));
  if (input == names_.end()) return;
  throw InputError(
      fmt::format("writing '{}' would overwrite the input '{}'", output.string(), input->second),
      "give the output another name");
}

void InputFiles::refuse_report(const std::filesystem::path& output) const {
  refuse_output(output);
  std::error_code missing;
  if (is_model_or_expected(output) || is_model_or_expected(canonical(output, missing))) {
    throw InputError(
        fmt::format("writing '{}' would overwrite a model or an expected file", output.string()),
        "give the output another name");
  }
}

void InputFiles::refuse_printing() const {
  const auto input = names_.find(file_identity("/dev/stdout"));
  if (input == names_.end()) return;
  throw InputError(fmt::format("standard output goes to the input '{}'", input->second),
                   "redirect it to another file");
}

}  // namespace sepset
