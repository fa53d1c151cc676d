#pragma once

#include <functional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "runtime/graph/factor_graph.hpp"
#include "runtime/options.hpp"
#include "runtime/support/context.hpp"
#include "runtime/task.hpp"

namespace sepset {

using OptionValue = std::variant<double, bool, std::string>;

template <class Options>
struct OptionOf {
  std::string_view name;
  std::string wanted;  // "a finite number above 0"
  // False, and no change, if the value is not as wanted.
  std::function<bool(Options&, const OptionValue&)> set;
};

// A row of the table of engines.
struct EngineInfo {
  enum class Family : std::uint8_t { automatic, exact, variational, sampler, optimizer };

  std::string_view name;
  Engine defaults;
  Family family;
  std::vector<Task::Kind> answers;
  bool advised;      // hints name it: it takes any model, and no like engine does better
  bool shares_work;  // it does better with several tasks at once than with one at a time
  std::string_view help;
  // For tasks that it answers. `solve` is the way in that checks.
  std::function<std::vector<Solution>(const FactorGraph&, std::span<const Task>, const Engine&,
                                      const Context&)>
      run;
  std::vector<OptionOf<Engine>> options;
};

// In the order of Engine's alternatives.
std::span<const EngineInfo> engines();
const EngineInfo& about(const Engine& engine);
const EngineInfo* find_engine(std::string_view name);
std::vector<std::string_view> engine_names();

// One task that the engine answers, without the checks of `solve`.
Solution run_engine(const Engine& engine, const FactorGraph& graph, const Task& task,
                    const Context& context);

bool can_answer(const Engine& engine, Task::Kind kind);
// Unless the engine can answer the task, throws NoAnswer with engines that can. `asked` is what the
// user calls the task.
void require_ability(const Engine& engine, const FactorGraph& graph, const Task& task,
                     std::string_view asked);

// "a, b or c"
std::string one_of(std::span<const std::string_view> names);

}  // namespace sepset
