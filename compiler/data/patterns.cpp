#include "compiler/data/patterns.hpp"

#include <fmt/core.h>
#include <glob.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <memory>
#include <span>

#include "compiler/diagnostics/diagnostic.hpp"

namespace sepset {

std::vector<std::string> match_files(const std::string& pattern) {
  std::error_code missing;
  if (std::filesystem::is_regular_file(pattern, missing)) return {pattern};
  if (pattern.find("**") != std::string::npos) {
    throw InputError(fmt::format("'**' is not supported, in '{}'", pattern),
                     "write a '*' for each level of folders, as in 'in/{*,*/*}.png'");
  }
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
  const auto is_fault = [](const char*, int code) {
    return code == ENOENT || code == ENOTDIR ? 0 : 1;
  };
  const int status = glob(pattern.c_str(), GLOB_NOSORT | GLOB_BRACE | GLOB_TILDE, is_fault, &found);
  if (status == GLOB_NOSPACE) throw std::bad_alloc();
  if (status == GLOB_ABORTED)
    throw InputError(fmt::format("cannot read a folder of '{}'", pattern));

  // A broken link stays, so that it is reported and not passed over.
  std::vector<std::string> files;
  for (const char* path : std::span(found.gl_pathv, found.gl_pathc)) {
    if (!std::filesystem::is_directory(path, missing)) files.emplace_back(path);
  }
  if (files.empty()) {
    throw InputError(fmt::format("no file matches '{}'", pattern),
                     "a pattern, such as 'in/*.png', is relative to the working directory");
  }
  std::ranges::sort(files);
  files.erase(std::ranges::unique(files).begin(), files.end());
  return files;
}

}  // namespace sepset
