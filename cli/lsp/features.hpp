#pragma once

#include "cli/lsp/places.hpp"
#include "cli/lsp/workspace.hpp"

// The protocol's requests about one document, in terms of Document.
namespace sepset::cli::lsp {

struct Request {
  const Workspace& workspace;
  Checker& checker;
  const Checker::Version& version;
  const Json& params;
  const Json& capabilities;  // the editor's
};

struct Feature {
  std::string_view method;
  std::string_view provider;  // in the server's capabilities, if it has one of its own
  Json options;
  Json (*answer)(const Request&);  // throws InputError to refuse
};

std::span<const Feature> features();

void publish_diagnostics(const Checker::Result& result);

}  // namespace sepset::cli::lsp
