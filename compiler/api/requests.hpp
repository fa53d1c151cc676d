#pragma once

#include "compiler/api/comparison.hpp"
#include "compiler/pictures/picture.hpp"

// Requests as a user writes them, in text, for the command and the other shells.
namespace sepset {

// Each text is a new query, the name of one of the model's, or a UAI .query file. With none, they
// are Program::queries(columns). An `engine` replaces their own.
std::vector<Query> select_queries(const Program& program, const std::vector<std::string>& texts,
                                  const std::string& engine = {},
                                  std::span<const VarId> columns = {});

// Program::load, or else for a model that compiles only with the domains that the cases give, that.
Program load_for_fit(const std::filesystem::path& path, const LoadOptions& load,
                     FitOptions& options, const Context& context, Warnings& warnings);

// compare_engines, which throws if there is nothing to compare or no engine has an answer.
std::vector<Comparison> compare_named(const Program& program, std::span<const Query> queries,
                                      const std::vector<std::string>& engines);

// A warning that says how the answer came about, and in its notes what to do if that is in doubt.
Diagnostic doubt_about(const Model& model, const Answer& answer);

// Variables come in comma lists.
struct Drawing {
  View view = View::model;
  bool posteriors = false;
  std::string engine;              // for those
  std::vector<std::string> path;   // none, or the two ends of one to highlight
  std::vector<std::string> given;  // for that
  // Each replaces the model's own marks, and {""} clears them.
  std::vector<std::string> exposures;
  std::vector<std::string> outcomes;
  std::vector<std::string> adjusted;
  std::vector<std::string> latent;
};

// The format is "dot", "json", or one that Graphviz draws. Posteriors and the junction tree need
// the parameters fitted.
std::string draw_as(const std::string& format, const Program& program, const Drawing& drawing);

}  // namespace sepset
