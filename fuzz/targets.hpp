#pragma once

#include <stdexcept>
#include <string>

#include "runtime/support/context.hpp"

// A target takes any bytes. It may throw InputError or NoAnswer; anything else is a finding.
namespace sepset::fuzz {

void language(const std::string& bytes);
void formatter(const std::string& bytes);

void model_file(const std::string& bytes, const std::string& extension);
void diagram(const std::string& bytes);
void evidence(const std::string& bytes);

void csv(const std::string& bytes);
void json_array(const std::string& bytes);
void npy(const std::string& bytes);
void image(const std::string& bytes);

// Limits that keep one run short.
inline Context small_context() {
  return {.threads = 1,
          .memory_bytes = std::size_t{4} << 20,
          .deadline = Context::Clock::now() + std::chrono::seconds(1)};
}

inline void require(bool holds, const char* property) {
  if (!holds) throw std::logic_error(property);
}

}  // namespace sepset::fuzz
