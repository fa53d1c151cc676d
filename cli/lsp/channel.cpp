#include "cli/lsp/channel.hpp"

#include <fmt/core.h>

#include <iostream>
#include <mutex>

#include "cli/output.hpp"
#include "compiler/diagnostics/utf8.hpp"
#include "compiler/model/domain.hpp"

namespace sepset::cli::lsp {

std::optional<std::string> read_message() {
  constexpr std::string_view kLength = "content-length:";
  constexpr double kMostBytes = 1U << 28;
  std::optional<double> length;
  for (std::string line; std::getline(std::cin, line);) {
    if (lower_case(line).starts_with(kLength)) {
      length = parse_number(trimmed(line.substr(kLength.size())));
      if (length && *length >= 0 && *length <= kMostBytes) continue;
      throw InputError("a message's Content-Length is not a number from 0 to 256 MiB");
    }
    if (!trimmed(line).empty()) continue;
    if (!length) {
      throw InputError(
          "a message has no Content-Length",
          "an editor starts this command, and speaks the Language Server Protocol to it");
    }
    std::string body(static_cast<std::size_t>(*length), '\0');
    if (std::cin.read(body.data(), std::ssize(body))) return body;
  }
  return std::nullopt;
}

void send(Json message) {
  static std::mutex guard;
  message["jsonrpc"] = "2.0";
  const std::string body = message.dump(-1, ' ', false, Json::error_handler_t::replace);
  const std::scoped_lock lock(guard);
  print(fmt::format("Content-Length: {}\r\n\r\n{}", body.size(), body));
  finish_output();
}

}  // namespace sepset::cli::lsp
