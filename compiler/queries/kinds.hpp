#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/diagnostics/diagnostic.hpp"
#include "compiler/independence/separation.hpp"
#include "runtime/support/no_answer.hpp"
#include "runtime/task.hpp"

namespace sepset {

// Results come target by target; within an array, element by element, last axis fastest.
struct Answer {
  std::string name;
  Query::Kind kind = Query::Kind::marginals;
  // If set, why there is no answer, and nothing below means anything.
  std::optional<Diagnostic> failure;
  NoAnswer::Reason refusal = NoAnswer::Reason::unsupported;  // of that

  Summary summary;
  bool continuous = false;  // it depends on hidden numbers, and comes from an engine for those
  double rounding = 0;      // the most by which a sum of arbitrary numbers was rounded
  // With the default filled in. For `joint` and `blanket`, single variables.
  std::vector<Target> targets;
  std::vector<std::shared_ptr<const Quantity>> quantities;  // if any, in place of `targets`
  // marginals: a probability per state. mean, information: one number each. summary: kSummarySize
  // numbers each. joint: one table, last fastest. covariance: the matrix of all elements.
  Buffer<double> numbers;
  Buffer<double> errors;  // mean, summary: none, or the standard error of each mean
  Buffer<double> ess;     // likewise, from chains of hidden numbers
  Buffer<double> r_hat;
  bool long_tail = false;  // so long that the draws do not settle some mean, if it has one
  // map, mpm: a position in the domain for each finite variable, while `numbers` has the values of
  // the others. sample: `count` such rows.
  std::vector<State> states;
  std::size_t count = 1;
  // None, or how many of those rows each chain gave, in turn.
  std::vector<std::size_t> chain_lengths;
  double value = 0;              // probability, log_z; the energy of a map
  std::vector<double> energies;  // of a map that was asked for several rows: one for each
  std::optional<double> lower_bound;
  std::optional<double> upper_bound;  // of log_z
  Separation separation;
};

// A query where it is asked. `evidence` includes the query's own.
struct Question {
  const Model& model;
  const Evidence& evidence;
  const Query& query;
  const Context& context;
};

// A row of the table of query kinds: all that the checker, the engines and the writers know of one.
struct QueryKind {
  enum class Arguments : std::uint8_t {
    none,
    targets,          // of finite domains; with none, all that are not wholly observed
    numeric_targets,  // the same, without named states; or expressions
    event,
    two_sides,  // and after the bar, variables without values
    variables,  // at least one, of any domain, and no evidence
  };
  // The one named argument that it may have, which the field of Query with that name holds.
  enum class Setting : std::uint8_t { none, count, about, on };
  // Where an Answer holds the result. Each writer has a case for each.
  enum class Form : std::uint8_t {
    distributions,  // `numbers`: for each variable, a probability per state
    numbers,        // `numbers`: one per variable
    summaries,      // `numbers`: kSummarySize per variable
    states,         // `states`: one per variable
    optimum,        // the same, with their energy in `value`, and perhaps a `lower_bound`
    draws,          // `states`: `count` such rows
    joint_table,    // `numbers`
    matrix,         // `numbers`: one per pair of variables
    probability,    // `value`
    number,         // `value`
    separation,     // `separation`
    variables,      // `targets`
  };

  Query::Kind kind;
  std::string_view name;
  Arguments arguments;
  Setting setting;
  std::optional<Task::Kind> task;  // what an engine computes; none if the graph's structure answers
  Form form;
  std::string_view key;  // of the result in JSON
  std::string_view help;
  // Turns the task's result, which the answer holds, into the form; or, with no task, finds it.
  // It is a reference and comes last, so that a row that lacks any field does not compile.
  void (&finish)(const Question&, Answer&);
};

// In the order of Query::Kind.
std::span<const QueryKind> query_kinds();
const QueryKind& about(Query::Kind kind);
// Its kind's row, but that a `filtered` of numbers has the form and the key of a `summary`.
const QueryKind& about(const Answer& answer);
const QueryKind* find_query_kind(std::string_view name);
// All of them, or those that this task answers.
std::vector<std::string_view> query_kind_names(std::optional<Task::Kind> task = std::nullopt);

}  // namespace sepset
