#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "compiler/api/program.hpp"
#include "compiler/api/results.hpp"
#include "compiler/api/writers/json_writer.hpp"

// The steps of storing one answer in an expected file, and of holding a new one against it.
namespace sepset {

// Whether an expected file should hold a digest of this array, not the array.
bool wants_digest(const Answer& answer, const TargetResult& result);

// {"digest": {"shape": [...], "states": K, "domain": HASH, "blocks": {"0..1023": [...], ...}}}
// A block is a run of elements. It holds their weighted mean: of each state's probability, of each
// state's indicator, or of the number. The weights vary with the position, so that a change which
// keeps the counts shows too. Only the states themselves can show that another map is a tie, so a
// map also has "runs": [position in the domain, length, ...], unless they are too many.
// Users store these, so they may only gain fields within a format.
void write_digest(JsonWriter& json, const Answer& answer, const TargetResult& result);

// What stands under the key "digest", if this target's result is one; else null.
const nlohmann::json* find_digest(const nlohmann::json& result);

// Whether a query's object names an engine that draws its answer at random.
bool is_sampled(const nlohmann::json& answer);

// What may differ without being a difference.
struct Leeway {
  double tolerance = 0;  // for an answer that was stored as approximate
  bool tied = false;     // the stored assignment of a map is still a best one
  // The targets of a mean that have no negative state, so that it is like a probability, each with
  // its greatest state or 1.
  std::map<std::string, double> shares;
  std::size_t variables = 0;  // of the model
  bool fitted = false;        // the answer is no more precise than the fit that it rests on
};

// How one query's object differs from its expected one, a line each. The rules are in
// docs/testing.md.
std::vector<std::string> find_differences(const std::string& name, const QueryKind& kind,
                                          const nlohmann::json& expected,
                                          const nlohmann::json& actual, const Leeway& leeway);

// Whether the answer is about hidden numbers, and forgive_noise sees to all that may move in it.
bool has_noise_of_its_own(const Answer& answer);
// For an answer about hidden numbers: gives `actual` the stored value wherever rounding, or each
// target's own standard error, explains the difference. `tolerance` is for a local optimum. Returns
// a line for each target whose draws have moved.
std::vector<std::string> forgive_noise(const Model& model, const Answer& answer,
                                       const nlohmann::json& stored, nlohmann::json& actual,
                                       double tolerance);

// The same for exact draws of states that were made in another order.
std::vector<std::string> forgive_other_draws(const Answer& answer, const nlohmann::json& stored,
                                             nlohmann::json& actual);

// A value for a line about a difference.
std::string brief_text(const nlohmann::json& value);

// `stored` is an expected file's "fit", or null; so may `fit` be.
double fit_tolerance(const Fit& fit, const nlohmann::json& stored);
void write_stored_fit(JsonWriter& json, const Fit& fit, const nlohmann::json& stored);
std::vector<std::string> find_fit_differences(const Fit* fit, const nlohmann::json& stored);

// Files of format 1 may name the state 3 * 0.1 as 0.30000000000000004. Returns the stored answer
// with such states as the model names them.
nlohmann::json with_states_respelt(nlohmann::json stored, const nlohmann::json& actual,
                                   const Model& model);

// An expression's key is its text, which a new layout changes. Returns the stored answer with the
// keys of `answer`, where they differ in nothing else.
nlohmann::json with_targets_respelt(nlohmann::json stored, const Answer& answer);

// Why the `stored` assignment is not as good as the map in `answer`, if it is not. Its energy under
// today's model may be higher by `tolerance`, scaled as docs/testing.md says, and by rounding. A
// target whose states are not stored is left free. `rank` is 0 for the best state.
std::optional<std::string> check_stored_map(const Program& program, const Query& query,
                                            const Answer& answer, const nlohmann::json& stored,
                                            double tolerance, std::size_t rank = 0);

}  // namespace sepset
