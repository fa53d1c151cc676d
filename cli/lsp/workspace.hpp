#pragma once

#include "cli/lsp/checker.hpp"

namespace sepset::cli::lsp {

// The documents that the editor has open, and the folders that it shows.
class Workspace {
 public:
  explicit Workspace(Checker& checker) : checker_(checker) {}

  void add_folder(std::filesystem::path path) { folders_.push_back(std::move(path)); }
  // Each has the open documents that import it checked again. `whole` is as for the checker.
  void set(const std::string& uri, std::int64_t version, std::string text, bool whole);
  void save(const std::string& uri);
  void close(const std::string& uri);
  // The same for those whose imports have changed on the disk.
  void refresh(bool whole, const std::string& except = {});

  // Null if it is not open.
  [[nodiscard]] const Checker::Version* find(const std::string& uri) const;
  [[nodiscard]] const std::map<std::string, Checker::Version>& open() const { return open_; }
  // The editor's own spelling, if it has the file open.
  [[nodiscard]] std::string uri_for(const std::string& path) const;
  // Every document that may use a name of this one's: itself, the file that declares the name, and
  // each that has an import, whether open or in the folders.
  [[nodiscard]] std::vector<std::shared_ptr<const Document>> users_of(
      const std::shared_ptr<const Document>& document, const Referent& referent) const;
  // Throws InputError if the edits would give one of these documents another error.
  void require_no_new_error(std::span<const std::shared_ptr<const Document>> users,
                            std::span<const TextEdit> edits) const;

 private:
  [[nodiscard]] std::shared_ptr<const Document> make(Source source) const;
  [[nodiscard]] bool is_current(const SharedSource& imported) const;

  Checker& checker_;
  std::vector<std::filesystem::path> folders_;
  std::map<std::string, Checker::Version> open_;  // by URI
};

}  // namespace sepset::cli::lsp
