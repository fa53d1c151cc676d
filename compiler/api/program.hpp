#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "compiler/api/fitting.hpp"
#include "compiler/checking/options.hpp"
#include "compiler/model/model.hpp"
#include "compiler/queries/kinds.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset {

struct Analysis;
struct AnalysisOptions;
struct Layer;
struct Sketch;

struct Stats {
  double load_seconds = 0;       // reading and parsing files
  double compile_seconds = 0;    // checking, grounding and lowering
  double inference_seconds = 0;  // planning and running the engines
};

// The model is well formed, but an `assert` in it is false.
class AssertionError : public InputError {
 public:
  using InputError::InputError;
};

// A compiled model with its evidence. Wrong input throws InputError; a limit throws NoAnswer.
class Program {
 public:
  // A .sep file or another tool's, by extension. Checks the assertions on its graph.
  static Program load(const std::filesystem::path& path, const LoadOptions& options = {},
                      const Context& context = {});
  // The same for a file's bytes.
  static Program parse(Source file, const LoadOptions& options = {}, const Context& context = {});
  // Sepset source; `name` is for messages, and data paths are relative to its folder.
  static Program compile(std::string text, const std::filesystem::path& name = "model.sep",
                         const LoadOptions& options = {}, const Context& context = {});

  // Each call lays one layer of evidence over those before it.
  // Settings are such as "a=yes", "x[0,1]=1", "y[3..5]=_" and "age >= 3".
  void observe(const std::vector<std::string>& settings,
               const std::vector<std::string>& interventions = {});
  // "a=yes" is do(a = yes). A fit still sees the model and its evidence without it.
  void intervene(const std::vector<std::string>& settings) { observe({}, settings); }
  void observe_file(const std::filesystem::path& path);  // JSON or UAI .evid
  void observe_values(const Layer& layer);
  void observe_layer(const Evidence& layer);

  // "[NAME =] marginals(a | b = yes) [using ENGINE]"
  [[nodiscard]] Query parse_query(std::string text) const;
  // "bp(damping = 0.5)"
  [[nodiscard]] Engine parse_engine(std::string text) const;
  // The variables of some comma lists: "x[0,1],y".
  [[nodiscard]] std::vector<Target> parse_targets(const std::vector<std::string>& lists) const;
  // Each side is a comma list that names something; `given` may also hold `observed` and `do(x)`.
  [[nodiscard]] SeparationQuestion parse_question(const std::string& left, const std::string& right,
                                                  const std::vector<std::string>& given = {}) const;
  // The model's own. With none, `marginals()` and a summary of the hidden numbers that matter, once
  // cases have observed their `columns`.
  [[nodiscard]] std::vector<Query> queries(std::span<const VarId> columns = {}) const;

  // Fits the parameters, and a table or a regression for each variable without a term. Queries
  // then use those values. A later fit starts afresh, and one that throws changes nothing.
  const Fit& fit(const FitOptions& options = {});
  // Fits the declared parameters to the evidence, unless there are none or they have been fitted.
  // `ask` does this itself. Throws InputError if the evidence says nothing about one.
  void fit_if_needed();
  [[nodiscard]] const Fit* fitted() const { return fit_.get(); }  // or null
  // Takes the result of a fit that an equal program has made.
  void adopt(Fit fit);
  // The fitted model, in the format of the extension. A .sep file is the model's own text with the
  // values in it, and finds its data from the folder of `name`.
  [[nodiscard]] std::string export_fitted(const std::filesystem::path& name);
  // The same for a model that may not have been fitted, whose parameters a .sep file leaves open.
  [[nodiscard]] std::string export_as(const std::filesystem::path& name);

  // Answers each numeric `assert` under the model's own evidence, after fitting if that is needed.
  // Throws AssertionError with all that fail, or else NoAnswer if one has no answer.
  void check_numeric_assertions();

  // Throws NoAnswer if there is none.
  Answer ask(const std::string& query);
  // Queries with the same evidence share their work. One without an answer has its `failure` set.
  std::vector<Answer> ask(std::span<const Query> queries);

  [[nodiscard]] const Model& model() const { return model_; }
  [[nodiscard]] const Evidence& evidence() const { return evidence_; }
  [[nodiscard]] const Context& context() const { return context_; }
  [[nodiscard]] const Stats& stats() const { return stats_; }
  // A copy that works under other limits, and has no warnings yet.
  [[nodiscard]] Program under(Context context) const;
  // The warnings since the last call.
  Warnings take_warnings() { return std::exchange(warnings_, {}); }
  // Warns of each query whose evidence replaces some that `observe` gave. `ask` does this itself.
  void warn_of_overrides(std::span<const Query> queries);

 private:
  friend Analysis analyze(std::string text, const std::filesystem::path& name,
                          const LoadOptions& options, const Context& context,
                          const AnalysisOptions& editing);
  friend class FitSetup;
  friend class SharedProgram;

  explicit Program(Context context) : context_(std::move(context)) {}
  void compile_source(std::string text, const std::filesystem::path& name,
                      const LoadOptions& options, const AnalysisOptions& editing);
  void fit_in_place(const FitOptions& options, bool on_request);
  void return_to_sketch();
  void warn_of_time_axes(std::span<const Query> queries);
  [[nodiscard]] const Evidence& factual() const { return factual_ ? *factual_ : evidence_; }

  Context context_;
  Model model_;
  std::shared_ptr<const Environment> environment_;  // null for another tool's file
  Evidence evidence_;                               // the model's, and every later layer
  std::optional<Evidence> factual_;  // the same without the interventions, if there are any
  VarRanges given_;                  // what those later layers mention
  std::shared_ptr<const LoadOptions> options_;
  std::shared_ptr<const Sketch> sketch_;  // what model_ was, if a fit has completed it
  std::shared_ptr<const Fit> fit_;
  Warnings warnings_;
  Stats stats_;
};

}  // namespace sepset
