#pragma once

#include <functional>

#include "compiler/api/writers.hpp"

namespace sepset {

// One model under each combination of some constants' values and data files.
class Sweep {
 public:
  // Each axis is a name and its values; the last varies fastest.
  //   - For a `const` or a `param`: a list, a range or a domain, as an expression. It sees the
  //     model's constants, as `options` and the axes before it set them.
  //   - For a `data`: a pattern such as "in/*.png".
  // Throws InputError.
  using Axes = std::vector<std::pair<std::string, std::string>>;
  Sweep(const std::filesystem::path& model, const Axes& axes, LoadOptions options = {},
        Context context = {});

  [[nodiscard]] std::size_t size() const { return axes_.back().steps.size(); }
  [[nodiscard]] std::vector<std::string> names() const;
  // As text, one for each name.
  [[nodiscard]] std::vector<std::string> values(std::size_t run) const;
  // "J=0.3,photo=cat.png": a file name that runs with other values do not have.
  [[nodiscard]] std::string folder_name(std::size_t run) const;
  // What the patterns match.
  [[nodiscard]] std::vector<std::string> files() const;
  [[nodiscard]] const Context& context() const { return context_; }

  // As Program::load with this run's values among the options. Safe on any thread.
  [[nodiscard]] Program load(std::size_t run) const;

 private:
  struct Value {
    std::string source;  // an expression or a path
    std::string shown;
    std::string brief;  // a file's name without its folder, if that tells it from the others
  };
  // The combinations form a tree, since a list may depend on the values before it.
  struct Step {
    std::size_t before;  // in the steps of the axis before
    std::size_t value;
  };
  struct Level {
    std::string name;
    bool data = false;
    std::vector<Value> values;
    std::vector<Step> steps;
  };

  void add_axis(const std::string& name, const std::string& values, const Environment& declared);
  [[nodiscard]] std::vector<const Value*> values_at(std::size_t step) const;
  [[nodiscard]] LoadOptions options_at(std::size_t step) const;

  Source model_;
  LoadOptions options_;
  Context context_;
  std::vector<Level> axes_;
};

// What a run has to tell before its row and its files are written.
struct SweepNotice {
  Warnings warnings;  // those that no run before it gave
  std::vector<std::string> inputs;
  std::vector<std::filesystem::path> outputs;
};

struct SweepOptions {
  OutputFormat format = OutputFormat::json;  // or CSV
  // If not empty, each run's array files go to its folder_name() in here.
  std::filesystem::path folder;
  // Gives a run its evidence, and returns its queries; on any thread. By default, the model's own.
  std::function<std::vector<Query>(Program&)> prepare;
  // These two are called on the caller's thread. To throw ends the sweep.
  std::function<void(const SweepNotice&)> notify;
  std::function<void()> flush;  // after each batch of rows
};

struct SweepTally : CaseTally {
  std::size_t refuted = 0;  // those of the failed in which an assertion is false
  std::size_t files = 0;
  Stats stats;  // of all runs together
};

// A row for each run, in order, as write_cases has for each case. Runs go in parallel, and each is
// answered as it would be alone. One that fails has its error in its row; if several runs all have
// the same InputError, that is thrown instead.
//
// Context::memory_bytes holds for each run. Runs that together meet the ceiling of
// set_memory_ceiling are done again, and from there on they take turns.
SweepTally write_sweep(const Sink& sink, const Sweep& sweep, const SweepOptions& options = {});

}  // namespace sepset
