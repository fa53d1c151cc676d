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
namespace {

// Braces are expanded here, since `glob` would pass over a listed file that is missing.
void add_matches(const std::string& pattern, bool is_listed, std::vector<std::string>& files) {
  const std::size_t close = pattern.find('}');
  const std::size_t open = close == std::string::npos ? close : pattern.rfind('{', close);
  if (open != std::string::npos) {
    for (std::size_t begin = open + 1, end = 0; begin <= close; begin = end + 1) {
      end = std::min(close, pattern.find(',', begin));
      add_matches(
          pattern.substr(0, open) + pattern.substr(begin, end - begin) + pattern.substr(close + 1),
          true, files);
    }
    return;
  }
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
  const auto is_fault = [](const char*, int code) {
    return code == ENOENT || code == ENOTDIR ? 0 : 1;
  };
  const int status = glob(pattern.c_str(), GLOB_NOSORT | GLOB_TILDE, is_fault, &found);
  if (status == GLOB_NOSPACE) throw std::bad_alloc();
  if (status == GLOB_ABORTED)
    throw InputError(fmt::format("cannot read a folder of '{}'", pattern));
  if (status == GLOB_NOMATCH && is_listed && pattern.find_first_of("*?[") == std::string::npos)
    throw InputError(fmt::format("there is no file '{}'", pattern));

  // A broken link stays, so that it is reported and not passed over.
  std::error_code missing;
  for (const char* path : std::span(found.gl_pathv, found.gl_pathc)) {
    if (!std::filesystem::is_directory(path, missing)) files.emplace_back(path);
  }
}

}  // namespace

std::vector<std::string> match_files(const std::string& pattern) {
  if (std::error_code missing; std::filesystem::is_regular_file(pattern, missing)) return {pattern};
  if (pattern.find("**") != std::string::npos) {
    throw InputError(fmt::format("'**' is not supported, in '{}'", pattern),
                     "write a '*' for each level of folders, as in 'in/{*,*/*}.png'");
  }
  std::vector<std::string> files;
  add_matches(pattern, false, files);
  if (files.empty()) {
    throw InputError(fmt::format("no file matches '{}'", pattern),
                     "a pattern, such as 'in/*.png', is relative to the working directory");
  }
  std::ranges::sort(files);
  files.erase(std::ranges::unique(files).begin(), files.end());
  return files;
}

}  // namespace sepset
