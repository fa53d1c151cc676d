#pragma once

#include <filesystem>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "compiler/data/records.hpp"
#include "compiler/diagnostics/source.hpp"

namespace sepset {

// Numbers, last axis fastest. NaN is a missing value.
struct MemoryArray {
  std::vector<std::size_t> shape;
  std::vector<double> values;
  std::span<const double> borrowed;  // in place of `values`; it is read only while the model loads

  [[nodiscard]] std::span<const double> numbers() const {
    return borrowed.empty() ? values : borrowed;
  }
};

// What to put in place of a model's own declarations, by their names.
struct LoadOptions {
  std::vector<std::pair<std::string, std::string>> constants;       // an expression
  std::vector<std::pair<std::string, std::filesystem::path>> data;  // another file
  std::vector<std::pair<std::string, MemoryArray>> arrays;          // for array, image, rgb, alpha
  std::vector<std::pair<std::string, std::vector<MemoryColumn>>> tables;  // for records
};

struct Environment;

// A check that is quick enough for every keystroke. It leaves out large variables, data and
// computations, and with them each statement that mentions one.
struct QuickCheck {
  static constexpr std::size_t kMostElements = 100'000;  // of all variables, or of one data file
  static constexpr std::size_t kMostFileBytes = 1U << 18;
  static constexpr std::size_t kMostSteps = 1U << 16;  // and some for each byte of the text

  std::set<std::filesystem::path> large_files;  // small ones that an earlier check found to swell
  bool partial = false;                         // set if something was left out
};

struct CompileOptions {
  std::filesystem::path directory;  // what the model's data paths are relative to
  const LoadOptions* given = nullptr;
  double* load_seconds = nullptr;  // if given, gains the time spent reading data files
  // If given, is set at the start, so that it holds what was worked out even after an error.
  std::shared_ptr<const Environment>* environment = nullptr;
  std::span<const Source> unsaved;  // texts to import in place of the files that they name
  QuickCheck* quick = nullptr;
};

}  // namespace sepset
