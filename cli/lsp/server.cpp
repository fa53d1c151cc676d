// `sepset lsp`: the life of a session, and the editor's notices of changed text.
#include <algorithm>

#include "cli/commands.hpp"
#include "cli/lsp/features.hpp"
#include "cli/output.hpp"

namespace sepset::cli {
namespace lsp {
namespace {

// The protocol's error codes.
constexpr int kNotJson = -32700;
constexpr int kInvalidRequest = -32600;
constexpr int kUnknownMethod = -32601;
constexpr int kInvalidParams = -32602;
constexpr int kInternalFailure = -32603;
constexpr int kNotInitialized = -32002;
constexpr int kRequestFailed = -32803;

struct Refusal : std::runtime_error {
  Refusal(int number, const std::string& message) : std::runtime_error(message), code(number) {}

  int code;
};

class Server {
 public:
  // Returns the exit status.
  int run() {
    while (const std::optional<std::string> body = read_message()) {
      const Json message = Json::parse(*body, nullptr, false);
      if (message.is_object() && message.value("method", Json()) == "exit") break;
      handle(message);
    }
    return shut_down_ ? kDone : kCheckFailed;
  }

 private:
  void handle(const Json& message) {
    const Json id = message.is_object() ? message.value("id", Json()) : Json();
    const auto refuse = [&](int code, const std::string& why) {
      if (id.is_null() && message.is_object()) return report("sepset lsp: " + why + "\n");
      send({{"id", id}, {"error", {{"code", code}, {"message", why}}}});
    };
    try {
      if (message.is_discarded()) throw Refusal(kNotJson, "the message is not JSON");
      if (!message.is_object()) throw Refusal(kInvalidRequest, "the message is not an object");
      if (!message.contains("method")) return;  // a response, and this server asks nothing
      const auto method = message["method"].get<std::string>();
      const Json params = message.value("params", Json::object());
      if (id.is_null()) return notice(method, params);
      send({{"id", id}, {"result", answer(method, params)}});
    } catch (const Refusal& refusal) {
      refuse(refusal.code, refusal.what());
    } catch (const InputError& error) {
      refuse(kRequestFailed, error.errors().front().message);
    } catch (const Json::exception& error) {
      refuse(kInvalidParams, error.what());
    } catch (const std::exception& error) {
      refuse(kInternalFailure, error.what());
    }
  }

  Json initialize(const Json& params) {
    capabilities_ = Json::object();
    if (const Json given = params.value("capabilities", Json()); given.is_object())
      capabilities_ = given;
    Json folders = params.value("workspaceFolders", Json());
    if (const Json root = params.value("rootUri", Json()); folders.empty() && root.is_string())
      folders.push_back({{"uri", root}});
    for (const Json& folder : folders)
      workspace_.add_folder(path_of(folder.at("uri").get<std::string>()));
    constexpr int kWholeText = 1;
    Json own{{"textDocumentSync", {{"openClose", true}, {"change", kWholeText}, {"save", true}}}};
    for (const Feature& feature : features()) {
      if (!feature.provider.empty()) own[std::string(feature.provider)] = feature.options;
    }
    return {{"capabilities", own}, {"serverInfo", {{"name", "sepset"}}}};
  }

  Json answer(const std::string& method, const Json& params) {
    if (shut_down_) throw Refusal(kInvalidRequest, "the server has been shut down");
    if (method == "initialize") return initialize(params);
    if (capabilities_.is_null()) throw Refusal(kNotInitialized, "'initialize' comes first");
    if (method == "shutdown") {
      for (const auto& [uri, version] : workspace_.open())
        checker_.latest(uri, std::chrono::seconds(1));
      shut_down_ = true;
      return nullptr;
    }
    const auto feature = std::ranges::find(features(), method, &Feature::method);
    if (feature == features().end()) throw Refusal(kUnknownMethod, "there is no method " + method);
    workspace_.refresh(false);
    const Checker::Version* version =
        workspace_.find(params.at("textDocument").at("uri").get<std::string>());
    return version == nullptr
               ? Json()
               : feature->answer({workspace_, checker_, *version, params, capabilities_});
  }

  void notice(const std::string& method, const Json& params) {
    if (method == "workspace/didChangeWatchedFiles") workspace_.refresh(true);
    if (!method.starts_with("textDocument/did") || capabilities_.is_null()) return;
    const Json& document = params.at("textDocument");
    const auto uri = document.at("uri").get<std::string>();
    const std::int64_t number = document.value("version", std::int64_t{0});
    if (method == "textDocument/didOpen") {
      workspace_.set(uri, number, document.at("text").get<std::string>(), true);
    } else if (method == "textDocument/didSave") {
      workspace_.save(uri);
    } else if (method == "textDocument/didClose") {
      workspace_.close(uri);
      publish_diagnostics({{uri}});
    } else if (const auto* open = workspace_.find(uri);
               open && method == "textDocument/didChange") {
      std::string text = open->document->source()->text;
      for (const Json& change : params.at("contentChanges")) {
        const Json range = change.value("range", Json());
        const std::size_t begin = range.is_null() ? 0 : offset_at(text, range.at("start"));
        const std::size_t end = range.is_null() ? text.size() : offset_at(text, range.at("end"));
        text.replace(begin, std::max(begin, end) - begin, change.at("text").get<std::string>());
      }
      workspace_.set(uri, number, std::move(text), false);
    }
  }

  Checker checker_{publish_diagnostics};
  Workspace workspace_{checker_};
  Json capabilities_;  // the editor's; null until it has given them
  bool shut_down_ = false;
};

}  // namespace
}  // namespace lsp

int lsp_command(const Arguments& /*arguments*/, const Context& /*context*/) {
  return lsp::Server().run();
}

}  // namespace sepset::cli
