#pragma once

#include <string_view>

namespace sepset {

// What messages call the ways to give the library something. These suit a C++ caller; a shell, such
// as the command, assigns its own words to vocabulary() once, before any other call.
struct Vocabulary {
  std::string_view constants = "LoadOptions::constants";
  std::string_view data = "LoadOptions";
  std::string_view observe = "Program::observe";
  std::string_view intervene = "Program::intervene";
  std::string_view observe_file = "Program::observe_file";
  std::string_view evidence_file = "an evidence file";
  std::string_view query = "Program::ask";
  std::string_view engine = "Program::parse_engine";
  std::string_view cases = "open_cases";
  std::string_view sweep = "Sweep";
  std::string_view echo = "echoing";
  std::string_view memory = "Context::memory_bytes";
  std::string_view json = "OutputFormat::json";
  std::string_view update = "ExpectedFile::update";
  std::string_view unroll = "draw View::unrolled";
  std::string_view given_observed = "SeparationQuestion::given_observed";
  std::string_view statement_limit = "a higher limit";
  std::string_view fit = "Program::fit";
  std::string_view fit_cases = "FitOptions::cases";
  std::string_view given = "FitOptions::given";
  std::string_view ignore = "ignoring";
  std::string_view weights = "taking as weights";
  std::string_view iterations = "FitSettings::iterations";
};

inline Vocabulary& vocabulary() {
  static Vocabulary words;
  return words;
}

}  // namespace sepset
