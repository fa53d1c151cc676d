#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/lsp/channel.hpp"
#include "compiler/diagnostics/source.hpp"

// The protocol's places: a URI, a line, and a column in UTF-16 units.
namespace sepset::cli::lsp {

// A buffer that is no file gets a name in the working folder.
std::string path_of(std::string_view uri);
std::string uri_of(const std::string& path);

// A position past the end of its line, or of the text, is that end.
std::size_t offset_at(std::string_view text, const Json& position);

// It finds the lines of each source once. The sources must outlive it.
class Ranges {
 public:
  Json of(Span span);

 private:
  std::map<const Source*, std::vector<std::size_t>> starts_;
};

}  // namespace sepset::cli::lsp
