#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace sepset {

// The files that a run reads, under whatever name, and so must not write.
class InputFiles {
 public:
  void add(const std::filesystem::path& path);

  // Each throws InputError: if `output` is one of them, or standard output goes to one.
  void refuse_output(const std::filesystem::path& output) const;
  void refuse_printing() const;
  // As refuse_output, and also if a report or a picture would replace any model or expected file.
  void refuse_report(const std::filesystem::path& output) const;

 private:
  std::map<std::string, std::string> names_;  // by file_identity
};

}  // namespace sepset
