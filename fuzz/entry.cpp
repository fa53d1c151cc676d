// libFuzzer's entry point. The environment variable SEPSET_FUZZ_TARGET names the target.
#include <cstdlib>
#include <map>

#include "compiler/diagnostics/diagnostic.hpp"
#include "fuzz/targets.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset::fuzz {
namespace {

using Target = std::function<void(const std::string&)>;

Target chosen_target() {
  std::map<std::string, Target> targets{{"language", language}, {"formatter", formatter},
                                        {"evidence", evidence}, {"csv", csv},
                                        {"json", json_array},   {"npy", npy},
                                        {"image", image},       {"dagitty", diagram}};
  for (const char* format : {"bif", "uai", "fg", "net", "xmlbif", "xdsl"}) {
    targets[format] = [format](const std::string& bytes) { model_file(bytes, format); };
  }
  const char* name = std::getenv("SEPSET_FUZZ_TARGET");
  if (name != nullptr && targets.contains(name)) return targets[name];
  std::string message = "set SEPSET_FUZZ_TARGET to one of:";
  for (const auto& entry : targets) message += " " + entry.first;
  throw std::invalid_argument(message);
}

}  // namespace
}  // namespace sepset::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace sepset;
  static const fuzz::Target target = fuzz::chosen_target();
  try {
    target({data, data + size});
  } catch (const InputError& error) {
    fuzz::require(!error.errors().empty() && !error.errors()[0].message.empty(),
                  "an error says what is wrong");
  } catch (const NoAnswer& error) {
    fuzz::require(*error.what() != '\0', "a refusal says why");
  }
  return 0;
}
