#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "compiler/data/records.hpp"

namespace sepset {

// Numbers, last axis fastest. NaN is a missing value.
struct MemoryArray {
  std::vector<std::size_t> shape;
  std::vector<double> values;
};

// What to put in place of a model's own declarations, by their names.
struct LoadOptions {
  std::vector<std::pair<std::string, std::string>> constants;       // an expression
  std::vector<std::pair<std::string, std::filesystem::path>> data;  // another file
  std::vector<std::pair<std::string, MemoryArray>> arrays;          // for array, image, rgb, alpha
  std::vector<std::pair<std::string, std::vector<MemoryColumn>>> tables;  // for records
};

struct Environment;

struct CompileOptions {
  std::filesystem::path directory;  // what the model's data paths are relative to
  const LoadOptions* given = nullptr;
  double* load_seconds = nullptr;  // if given, gains the time spent reading data files
  // If given, is set at the start, so that it holds what was worked out even after an error.
  std::shared_ptr<const Environment>* environment = nullptr;
};

}  // namespace sepset
