#pragma once

#include "compiler/api/results.hpp"
#include "compiler/api/writers.hpp"
#include "compiler/api/writers/json_writer.hpp"
#include "runtime/support/function_ref.hpp"

// What the writers share.
namespace sepset {

// May write something in place of an array's nested lists, and returns whether it did.
using ArrayStandIn =
    std::function<bool(JsonWriter&, const Answer&, const TargetResult&, std::size_t draw)>;

// The members of one query's object.
void write_answer(JsonWriter& json, const Model& model, const Answer& answer,
                  const ArrayStandIn& stand_in = {});
// The member "queries".
void write_queries(JsonWriter& json, const Model& model, std::span<const Answer> answers,
                   const ArrayStandIn& stand_in = {});
// Nested lists, or objects for axes with labels. A NaN among numbers is null.
void write_result(JsonWriter& json, const TargetResult& result);
// The members of "fit". A parameter that has a stand-in has no standard errors.
using ParameterStandIn = std::function<bool(JsonWriter&, const TargetResult&)>;
void write_fit(JsonWriter& json, const Fit& fit, const ParameterStandIn& stand_in = {});
// The members that tell how an answer came about.
void write_summary(JsonWriter& json, const Summary& summary);
// Calls take(name, content) for each of the files of write_array_files.
void encode_array_files(const Model& model, const Answer& answer,
                        FunctionRef<void(const std::string&, std::string&&)> take);
// Names those files, after `prefix`.
ArrayStandIn refer_to_array_files(const std::string& prefix = {});

inline constexpr std::string_view kCsvHeader = "query,kind,exact,index,variable,state,value";
// A cell that a spreadsheet shows as this text, and never runs as a formula.
std::string csv_text(std::string_view text);
// One line per number or state, each starting with `prefix`.
std::string answer_csv(const Model& model, const Answer& answer, std::string_view prefix = {});

// Whether it is a sample with numbers in it, which is also written with a row for each draw.
bool has_table_of_draws(const Answer& answer);
// The columns `chain` and `draw`, and one for each element of the targets.
void write_table_of_draws(const Sink& sink, const Model& model, const Answer& answer);

// Rows of text in aligned columns.
class TextTable {
 public:
  // A letter per column: 'l' or 'r'. Further columns are aligned left.
  explicit TextTable(std::string alignment = {}) : alignment_(std::move(alignment)) {}

  void add(std::vector<std::string> cells);
  // Each line is indented by two spaces.
  [[nodiscard]] std::string str() const;

 private:
  std::string alignment_;
  std::vector<std::vector<std::string>> rows_;
};

// A heading and aligned tables. Long results are cut short, and say so.
std::string answer_text(const Model& model, const Answer& answer);
std::string summaries_text(const Model& model, const Answer& answer);
// "2.03 ± 0.51", from the numbers of a summary.
std::string mean_and_sd_text(std::span<const double> summary);
std::string covariance_text(const Model& model, const Answer& answer);
inline constexpr std::size_t kElementsShown = 24;  // of one array
// Five digits, or all of a long whole part.
std::string mean_text(double mean);
// An image is no use as a list, so its text gives its size and its range or its shares of states.
bool is_image(const TargetResult& result);
std::string image_text(const TargetResult& result);
std::string fit_text(const Fit& fit);
// "... 3 more rows (--json has all)"
std::string rest_text(std::size_t count, std::string_view noun);
// Whether its states are numbered rows: draws, or the best states of a map that ranks.
inline bool has_rows(const Answer& answer) {
  return about(answer.kind).form == QueryKind::Form::draws || !answer.energies.empty();
}
// Of a map that ranks: how the second and later states differ from the first.
std::string alternatives_text(const Model& model, const Answer& answer);
// The UAI competition's result formats: MAR, PR, MAP and MMAP.
std::string answer_uai(const Model& model, const Answer& answer);
// Whether it gets a file of its own: an array does, and so does a distribution over sites.
inline bool is_array(const TargetResult& result) {
  return !result.axes.empty() ||
         (result.form == TargetResult::Form::distribution && result.domain->grid() != nullptr);
}
// Whether an array of such states, or of `distributions` over them, has a picture.
bool has_picture(std::span<const Axis> axes, const Domain& domain, bool distributions);
// A PNG of a two-dimensional result. A contact sheet shows the first few draws of a sample, evenly
// spaced slices of a volume, or the first few distributions over sites.
// Unless its numbers are `like_states`, the colours span their own range.
std::string picture_png(std::span<const TargetResult> draws, bool like_states);

// "12 µs", "3.4 ms", "5.67 s"
std::string seconds_text(double seconds);
// Whether `format` is JSON. Throws InputError unless it is that or the writer's `other` format.
bool is_json(OutputFormat format, OutputFormat other = OutputFormat::text);

}  // namespace sepset
