#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compiler/api/program.hpp"

namespace sepset {

std::filesystem::path expected_path(std::filesystem::path model);

// NAME.expected.json: the output of write_answers as JSON, with tolerances, and digests for large
// arrays.
class ExpectedFile {
 public:
  // A file that is missing or damaged is one that every run differs from. Throws InputError for a
  // later format, which an update must not overwrite.
  explicit ExpectedFile(const std::filesystem::path& model);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  // `answers` are those to the program's own queries.
  [[nodiscard]] std::vector<std::string> differences(const Program& program,
                                                     std::span<const Answer> answers) const;
  // The maps whose digest says nothing of their states, so that only their energy is held.
  [[nodiscard]] std::vector<std::string> unguarded_maps() const;
  // Keeps the tolerances that were there.
  void update(const Model& model, std::span<const Answer> answers, const Fit* fit = nullptr) const;

 private:
  struct Stored;  // as JSON

  [[nodiscard]] std::vector<std::string> differences(const Program& program, const Query& query,
                                                     const Answer& answer) const;

  std::filesystem::path path_;
  std::shared_ptr<const Stored> queries_;
  std::shared_ptr<const Stored> fit_;
  std::string fault_;
};

}  // namespace sepset
