#pragma once

#include <functional>

#include "compiler/api/program.hpp"
#include "compiler/pictures/picture.hpp"

// Results in the forms of docs/command.md. Nothing here prints: what is short is returned, and what
// may be long goes to a sink in pieces.
namespace sepset {

class CaseColumns;
class RecordReader;
struct CaseTest;
struct Comparison;
struct Effect;
struct IndependenceClaim;
struct LearnedNetwork;

// A writer throws InputError for a format that it does not have.
enum class OutputFormat : std::uint8_t { text, json, csv, uai };
using Sink = std::function<void(std::string_view)>;

struct WriteOptions {
  OutputFormat format = OutputFormat::text;
  bool array_files = false;      // JSON names the files of write_array_files, in place of arrays
  const Stats* stats = nullptr;  // for JSON to include
  const Fit* fit = nullptr;      // for JSON and text to begin with
};

// Only JSON has a place for an answer's `failure`; the other formats leave such an answer out.
// In CSV, a lone sample with numbers in it has a row for each draw.
void write_answers(const Sink& sink, const Model& model, std::span<const Answer> answers,
                   const WriteOptions& options = {});
// Call it before asking, for OutputFormat::uai: those formats list every variable, the observed
// ones too. Throws InputError for a query that they cannot hold.
void fit_to_uai(const Model& model, Query& query);
// Whether the answer's text only sums up an image.
bool shows_image(const Model& model, const Answer& answer);
// "exact", "approximate, converged after 12 iterations", ...
std::string summary_text(const Summary& summary);
// For an answer about hidden numbers that has not converged, or has divergences: what is wrong and
// what to do, a line each. The text format has these lines too.
std::vector<std::string> convergence_advice(const Model& model, const Answer& answer);
// For output that has no place for the fit.
Diagnostic approximate_fit_warning(const Fit& fit);
std::string stats_text(const Stats& stats);

// Writes each array result as QUERY.VARIABLE.npy, and as .png where it is two-dimensional.
// A sample with numbers also gets QUERY.draws.csv. Returns the files' paths.
std::vector<std::filesystem::path> write_array_files(const std::filesystem::path& folder,
                                                     const Model& model, const Answer& answer);
// The files that write_array_files may make of this query's answer, known before there is one.
std::vector<std::string> array_file_names(const Program& program, const Query& query);

struct CaseTally {
  std::size_t rows = 0;
  std::size_t failed = 0;     // each has its error in the output
  std::size_t wrong = 0;      // those of the failed whose own cells are at fault
  std::size_t unsettled = 0;  // an engine stopped or did not converge
  double seconds = 0;
};

// Answers each row, in order, as CSV or a line of JSON. `flush` is called after each batch of rows.
CaseTally write_cases(const Sink& sink, const Program& program, std::span<const Query> queries,
                      RecordReader& reader, const CaseColumns& columns, OutputFormat format,
                      const std::function<void()>& flush = {});

// The reports, as text or JSON.

// The model's kind and size, and what each query would cost. Validates every number in the model.
std::string model_report(const Program& program, std::span<const Query> queries,
                         OutputFormat format);
// `engines` has a heading for each engine that was compared.
std::string comparison_report(std::span<const Comparison> comparisons,
                              const std::vector<std::string>& engines, OutputFormat format);
// A call of test_claims, for a report to add what the cases say.
using ClaimTest = std::function<std::vector<CaseTest>(std::span<const IndependenceClaim>)>;
std::string separation_report(const Program& program, const SeparationQuestion& question,
                              OutputFormat format, const ClaimTest& against_cases = {});
std::string separator_report(const Program& program, const SeparationQuestion& question,
                             const std::vector<Target>& excluded, OutputFormat format);
std::string blanket_report(const Program& program, const std::vector<Target>& targets,
                           OutputFormat format);
std::string effect_report(const Model& model, const Effect& effect, OutputFormat format);
std::string network_report(const LearnedNetwork& network, OutputFormat format);
// At most `limit` statements about each array.
std::string independencies_report(const Program& program, std::size_t limit, OutputFormat format,
                                  const ClaimTest& against_cases = {});

// Gives a bar for each state to the nodes of single unobserved variables. Not for the junction
// tree.
void show_posteriors(Picture& picture, const Program& program, const Engine& engine = {});
// "nodes" and "edges" are always there; any other list only if it is not empty.
std::string to_json(const Picture& picture);

}  // namespace sepset
