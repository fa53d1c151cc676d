#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

// JSON-RPC on standard input and output, as the Language Server Protocol frames it.
namespace sepset::cli::lsp {

using Json = nlohmann::json;

// The next message's body, or nothing at the end of the input. Throws InputError for a wrong
// header.
std::optional<std::string> read_message();
// On any thread.
void send(Json message);

}  // namespace sepset::cli::lsp
