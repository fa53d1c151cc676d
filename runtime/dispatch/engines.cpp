#include "runtime/dispatch/engines.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "runtime/dispatch/huge_terms.hpp"
#include "runtime/dispatch/optimizers.hpp"
#include "runtime/dispatch/plan.hpp"
#include "runtime/dispatch/whole_tables.hpp"
#include "runtime/engines/bp/bp.hpp"
#include "runtime/engines/conditioning/conditioning.hpp"
#include "runtime/engines/exact/exact.hpp"
#include "runtime/engines/gbp/gbp.hpp"
#include "runtime/engines/gibbs/gibbs.hpp"
#include "runtime/engines/graph_cuts/graph_cut.hpp"
#include "runtime/engines/graph_cuts/moves.hpp"
#include "runtime/engines/importance/importance.hpp"
#include "runtime/engines/local_search/anneal.hpp"
#include "runtime/engines/local_search/icm.hpp"
#include "runtime/engines/mean_field/mean_field.hpp"
#include "runtime/engines/mini_bucket/mini_bucket.hpp"
#include "runtime/engines/trws/trws.hpp"
#include "runtime/graph/prune.hpp"
#include "runtime/support/function_ref.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset {
namespace {

using Family = EngineInfo::Family;
using Kind = Task::Kind;

constexpr double kMostSteps = 1e12;   // beyond any run, and still exact as a double
constexpr double kMostChains = 1024;  // each holds a state of the whole model

Solution solve_hardened_importance(const FactorGraph& graph, const Task& task,
                                   const ImportanceOptions& options, const Context& context) {
  if (auto solution = eliminate_runs(graph, task, ImportanceOptions::kName, context))
    return std::move(*solution);
  return solve_importance(harden_penalties(graph, context), task, options, context);
}

Solution solve_any_conditioning(const FactorGraph& graph, const Task& task,
                                const ConditioningOptions& options, const Context& context) {
  if (auto solution = eliminate_runs(graph, task, ConditioningOptions::kName, context))
    return std::move(*solution);
  return solve_conditioning(graph, task, options, context);
}

Solution solve_any_mini_bucket(const FactorGraph& graph, const Task& task,
                               const MiniBucketOptions& options, const Context& context) {
  std::optional<Solution> solution;
  if (!options.width) solution = eliminate_runs(graph, task, MiniBucketOptions::kName, context);
  if (!solution) return solve_mini_bucket(graph, task, options, context);
  if (task.kind == Kind::log_z) solution->upper_bound = solution->log_z;
  return std::move(*solution);
}

// Where each large table is a cluster by itself, the join graph is the factor graph.
Solution solve_any_gbp(const FactorGraph& graph, const Task& task, const GbpOptions& options,
                       const Context& context) {
  if (options.width > 1U || !has_long_runs(graph)) return solve_gbp(graph, task, options, context);
  std::optional<Solution> solution;
  if (!options.width) solution = eliminate_runs(graph, task, GbpOptions::kName, context);
  if (!solution)
    solution =
        solve_bp(graph, task, BpOptions{static_cast<const FixedPointOptions&>(options)}, context);
  solution->summary.engine = GbpOptions::kName;
  return std::move(*solution);
}

template <class Given, class Stored = Given, class Options, class Field, class Fits>
OptionOf<Options> option(std::string_view name, Field Options::* field, std::string wanted,
                         Fits fits) {
  return {name, std::move(wanted), [=](Options& options, const OptionValue& value) {
            const Given* x = std::get_if<Given>(&value);
            if (x == nullptr || !fits(*x)) return false;
            options.*field = static_cast<Stored>(*x);
            return true;
          }};
}

template <class Options, class Field>
OptionOf<Options> whole(std::string_view name, Field Options::* field, double least,
                        double most = kMostSteps) {
  return option<double, std::size_t>(
      name, field, fmt::format("a whole number from {} to {}", least, most),
      [=](double x) { return x >= least && x <= most && x == std::floor(x); });
}

template <class Options>
OptionOf<Options> effort() {
  constexpr double kMostEffort = 1e6;
  return option<double>("effort", &Options::effort, "a number above 0, and at most 1000000",
                        [](double x) { return x > 0 && x <= kMostEffort; });
}

// `words` are in the order of the enumeration.
template <class Options, class Enum>
OptionOf<Options> choice(std::string_view name, std::optional<Enum> Options::* field,
                         const std::vector<std::string_view>& words) {
  return {name, fmt::format("one of {}", fmt::join(words, ", ")),
          [=](Options& options, const OptionValue& value) {
            const auto* word = std::get_if<std::string>(&value);
            const auto found = word == nullptr ? words.end() : std::ranges::find(words, *word);
            if (found != words.end()) options.*field = static_cast<Enum>(found - words.begin());
            return found != words.end();
          }};
}

// An engine that takes one task gets the graph pruned, and maximizes over all of its variables.
Solution run_pruned(const FactorGraph& graph, const Task& task, std::string_view name,
                    const Context& context,
                    FunctionRef<Solution(const FactorGraph&, const Task&, const Context&)> run) {
  const FactorGraph pruned = prune_barren(graph, task.targets);
  if (task.kind == Kind::sample) return run(pruned, task, context.keyed(task.stream));
  if (task.kind != Kind::map) return run(pruned, task, context);
  if (const std::size_t count = count_to_sum_out(pruned, task.targets); count > 0) {
    throw NoAnswer(
        NoAnswer::Reason::unsupported,
        fmt::format("{} can only maximize, and this map leaves {} variable{} to sum out; "
                    "ask for map() over all of them, or use {} or {}",
                    name, count, count == 1 ? "" : "s", VeOptions::kName, AutoOptions::kName));
  }
  const Task all{.kind = Kind::map, .targets = {{0, pruned.variable_count()}}};
  return project_map(pruned, task.targets, run(pruned, all, context), context);
}

enum class Hints : std::uint8_t { advise, omit };

// The entry function takes either one task or a span of them, and its options tell whose row it is.
template <class Options>
struct Row {
  template <class Result, class Tasks, class... Owners>
  Row(Result (&entry)(const FactorGraph&, Tasks, const Options&, const Context&), Family family,
      std::vector<Kind> answers, Hints hints, std::string_view help,
      const OptionOf<Owners>&... options) {
    constexpr bool kSharesWork = !std::is_same_v<Result, Solution>;
    const auto run = [&entry, family](const FactorGraph& graph, std::span<const Task> tasks,
                                      const Engine& engine, const Context& context) {
      const auto enter = [&](const FactorGraph& on, Tasks asked, const Context& under) {
        return entry(on, asked, std::get<Options>(engine), under);
      };
      std::vector<Solution> solutions;
      if constexpr (kSharesWork) {
        solutions = enter(graph, tasks, context);
      } else {
        for (const Task& task : tasks) {
          solutions.push_back(run_pruned(graph, task, Options::kName, context, enter));
        }
      }
      for (Solution& solution : solutions) solution.summary.sampled |= family == Family::sampler;
      return solutions;
    };
    const bool shares = kSharesWork && family != Family::optimizer;
    info = {Options::kName,         Options{}, family, std::move(answers),
            hints == Hints::advise, shares,    help,   run};
    (add(options), ...);
  }

  // For hidden numbers alone: runtime/dispatch/continuous.hpp runs it.
  template <class... Owners>
  Row(const Options& defaults, Family family, std::string_view help,
      const OptionOf<Owners>&... options)
      : info{Options::kName, defaults, family, {}, false, false, help} {
    (add(options), ...);
  }

  template <class Owner>
  void add(const OptionOf<Owner>& typed) {
    const auto set = [typed](Engine& engine, const OptionValue& value) {
      return typed.set(std::get<Options>(engine), value);
    };
    info.options.push_back({typed.name, typed.wanted, set});
  }

  EngineInfo info;
};

template <class... Options>
std::vector<EngineInfo> table_of(const Row<Options>&... rows) {
  static_assert(std::is_same_v<std::variant<Options...>, Engine>,
                "each alternative of Engine needs a row, in the same order");
  return {rows.info...};
}

std::vector<EngineInfo> make_table() {
  using enum Task::Kind;
  using Fixed = FixedPointOptions;
  const std::vector<Kind> everything{marginals, joint, log_z, map, sample};
  const auto damping = option<double>("damping", &Fixed::damping, "at least 0 and less than 1",
                                      [](double x) { return x >= 0 && x < 1; });
  const auto tolerance =
      option<double>("tolerance", &Fixed::tolerance, "a finite number, at least 0",
                     [](double x) { return x >= 0 && std::isfinite(x); });
  const auto iterations = whole("iterations", &Fixed::iterations, 1);
  return table_of(
      Row(solve_auto, Family::automatic, everything, Hints::omit,
          "exact where that fits the limits, else the approximation that suits the query",
          effort<AutoOptions>()),
      Row(solve_enumerate, Family::exact, everything, Hints::omit,
          "a sum over every state, for tiny models"),
      Row(solve_ve, Family::exact, everything, Hints::omit, "variable elimination"),
      Row(solve_jt, Family::exact, everything, Hints::advise, "the junction tree"),
      Row(solve_any_conditioning, Family::exact, {marginals, joint, log_z}, Hints::omit,
          "a cutset or a search that follows the zeros, which trades time for memory",
          effort<ConditioningOptions>()),
      Row(solve_bp, Family::variational, {marginals, log_z, map}, Hints::advise,
          "belief propagation, which is exact on a forest",
          choice("schedule", &Fixed::schedule, {"parallel", "sequential", "residual"}), damping,
          tolerance, iterations),
      Row(solve_mean_field, Family::variational, {marginals, log_z}, Hints::advise,
          "naive mean field, with a lower bound on log Z",
          choice("schedule", &Fixed::schedule, {"parallel", "sequential"}), damping, tolerance,
          iterations),
      Row(solve_any_gbp, Family::variational, {marginals, log_z}, Hints::omit,
          "generalized belief propagation, which is exact at the tree width",
          whole("width", &GbpOptions::width, 1), damping, tolerance, iterations),
      Row(solve_any_mini_bucket, Family::variational, {log_z, map}, Hints::omit,
          "weighted mini-buckets: an upper bound on log Z, or a lower bound on the energy",
          whole("width", &MiniBucketOptions::width, 1),
          whole("iterations", &MiniBucketOptions::iterations, 0)),
      Row(solve_hardened_importance, Family::sampler, {marginals, joint, log_z}, Hints::advise,
          "importance sampling, with a standard error",
          whole("count", &ImportanceOptions::count, 1),
          whole("width", &ImportanceOptions::width, 1)),
      Row(solve_gibbs, Family::sampler, {marginals, joint, sample}, Hints::advise, "Gibbs sampling",
          whole("sweeps", &GibbsOptions::sweeps, 1), whole("burn_in", &GibbsOptions::burn_in, 0),
          whole("chains", &GibbsOptions::chains, 1, kMostChains),
          whole("temperatures", &GibbsOptions::temperatures, 1, kMostChains)),
      Row(solve_icm, Family::optimizer, {map}, Hints::omit,
          "iterated conditional modes: a quick local optimum"),
      Row(solve_anneal, Family::optimizer, {map}, Hints::advise, "simulated annealing",
          whole("sweeps", &AnnealOptions::sweeps, 1),
          option<double>("temperature", &AnnealOptions::temperature, "a finite number above 0",
                         [](double x) { return x > 0 && std::isfinite(x); }),
          option<bool>("polish", &AnnealOptions::polish, "true or false",
                       [](bool) { return true; })),
      Row(solve_graph_cut, Family::optimizer, {map}, Hints::omit,
          "a minimum cut: the optimum of a binary submodular model"),
      Row(solve_expansion, Family::optimizer, {map}, Hints::omit,
          "alpha-expansion moves, for metric terms, P^n Potts and label costs"),
      Row(solve_swap, Family::optimizer, {map}, Hints::omit,
          "alpha-beta swap moves, for semimetric terms"),
      Row(solve_trws, Family::optimizer, {map}, Hints::omit,
          "tree-reweighted message passing on pairwise terms, with a lower bound",
          whole("iterations", &TrwsOptions::iterations, 1)),
      Row(solve_search, Family::optimizer, {map}, Hints::omit,
          "branch and bound and large neighbourhoods, with a lower bound", effort<SearchOptions>()),
      Row(GaussianOptions(), Family::exact,
          "sparse linear algebra, for terms that are quadratic in the hidden numbers"),
      Row(NewtonOptions(), Family::optimizer,
          "damped Newton steps: a local optimum of hidden numbers",
          whole("iterations", &NewtonOptions::iterations, 1),
          option<double>("tolerance", &NewtonOptions::tolerance, "a finite number, at least 0",
                         [](double x) { return x >= 0 && std::isfinite(x); })));
}

}  // namespace

std::span<const EngineInfo> engines() {
  static const std::vector<EngineInfo> table = make_table();
  return table;
}

const EngineInfo& about(const Engine& engine) { return engines()[engine.index()]; }

const EngineInfo* find_engine(std::string_view name) {
  const auto found = std::ranges::find(engines(), name, &EngineInfo::name);
  return found == engines().end() ? nullptr : &*found;
}

std::vector<std::string_view> engine_names() {
  std::vector<std::string_view> names;
  for (const EngineInfo& engine : engines()) names.push_back(engine.name);
  return names;
}

Solution run_engine(const Engine& engine, const FactorGraph& graph, const Task& task,
                    const Context& context) {
  return std::move(about(engine).run(graph, {&task, 1}, engine, context).front());
}

bool can_answer(const Engine& engine, Task::Kind kind) {
  return std::ranges::count(about(engine).answers, kind) > 0;
}

void require_ability(const Engine& engine, const FactorGraph& graph, const Task& task,
                     std::string_view asked) {
  if (can_answer(engine, task.kind)) return;
  std::vector<std::string_view> others;
  // For a map, the mix that `auto` runs does better than any one optimizer.
  if (task.kind == Kind::map) others.push_back(AutoOptions::kName);
  if (task.kind == Kind::map &&
      count_to_sum_out(prune_barren(graph, task.targets), task.targets) > 0) {
    others.push_back(VeOptions::kName);
  } else {
    for (const EngineInfo& other : engines()) {
      if (other.advised && can_answer(other.defaults, task.kind)) others.push_back(other.name);
    }
  }
  throw NoAnswer(
      NoAnswer::Reason::unsupported,
      fmt::format("{} cannot answer {}; use {}", about(engine).name, asked, one_of(others)));
}

std::string one_of(std::span<const std::string_view> names) {
  if (names.size() < 2) return fmt::to_string(fmt::join(names, ""));
  return fmt::format("{} or {}", fmt::join(names.first(names.size() - 1), ", "), names.back());
}

}  // namespace sepset
