#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "compiler/checking/options.hpp"
#include "compiler/diagnostics/diagnostic.hpp"
#include "compiler/model/model.hpp"
#include "runtime/learning/estimate.hpp"
#include "runtime/support/context.hpp"

namespace sepset {

class Spool;
struct FitBasis;

// In the order of FitMethod, and of Doubt::Kind.
inline constexpr std::array<std::string_view, 5> kFitMethodNames{"auto", "em", "lbfgs",
                                                                 "pseudolikelihood", "stochastic"};
inline constexpr std::array<std::string_view, 5> kDoubtNames{"uninformed", "unidentified",
                                                             "unbounded", "narrow", "boundary"};

// The way to cases that lie in other processes, each part with a FitShard.
struct ShardLink {
  // Has each shard reply to the one request, or to its own. `setup` stays the same for many calls.
  // Threads may call it at the same time.
  std::function<std::vector<std::string>(const std::string& setup,
                                         const std::vector<std::string>& requests)>
      exchange;
  std::string program;  // SharedProgram::fit sets it
};

struct FitOptions {
  // Independent cases, a row each. Without them, the program's evidence is the one case.
  std::variant<std::monostate, std::filesystem::path, std::vector<MemoryColumn>> cases;
  std::string weights;               // the column that says how often a row counts
  std::vector<std::string> ignored;  // columns
  std::vector<std::string> given;    // comma lists of variables to condition on, and not explain
  double pseudocount = 0;            // for each cell of the tables that no `param` declares
  FitSettings settings;
  std::shared_ptr<const Spool> piped;  // a copy of `cases`, if that is a pipe and has been read
  std::optional<ShardLink> shards;     // then `cases` are their columns, without rows
};

struct Fit {
  learning::Estimate estimate;
  std::vector<Parameter> parameters;      // the declared ones, and then those made for the fit
  std::vector<std::string> hidden;        // the variables that nothing observes
  double sample_size = 1;                 // the n of BIC
  std::shared_ptr<const FitBasis> basis;  // for Program::adopt

  // -2 ln L + 2 k and -2 ln L + k ln n, where ln L is known.
  [[nodiscard]] std::optional<double> aic() const;
  [[nodiscard]] std::optional<double> bic() const;

  // The last axis is fastest. Standard errors are empty, or NaN where there is none.
  [[nodiscard]] std::span<const double> values(const Parameter& parameter) const;
  [[nodiscard]] std::span<const double> standard_errors(const Parameter& parameter) const;

  // Of a position in Estimate::values: its parameter, and its number's, simplex's or matrix's
  // name, such as "move[1]".
  [[nodiscard]] const Parameter& parameter_at(std::size_t index) const;
  [[nodiscard]] std::string name_at(std::size_t index) const;
};

// Takes out the warnings of variables without a distribution: a fit gives one to each.
void drop_forgotten_priors(const Model& model, Warnings& warnings);

// For a model that does not compile without domains, because its terms or queries use values:
// its text, with the domains that the cases give. None if it lacks no domain. If the cases are a
// pipe, `options` keeps a copy of them for the fit.
std::optional<std::string> declare_domains(const Source& model, const LoadOptions& load,
                                           FitOptions& options, const Context& context,
                                           Warnings& warnings);

}  // namespace sepset
