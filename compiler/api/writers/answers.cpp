#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <fstream>

#include "compiler/api/writers/pieces.hpp"
#include "runtime/support/units.hpp"

namespace sepset {
namespace {

double peak_bytes() {
#ifdef __linux__
  // Not getrusage, which on Linux starts from the peak of the process that launched this one.
  std::ifstream status("/proc/self/status");
  double kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return 1024 * kibibytes;
#else
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss);
#endif
}

void write_stats(JsonWriter& json, const Stats& stats, std::span<const Answer> answers) {
  json.key("stats").begin_object(kLines);
  json.key("load_seconds").number(stats.load_seconds);
  json.key("compile_seconds").number(stats.compile_seconds);
  json.key("inference_seconds").number(stats.inference_seconds);
  json.key("peak_bytes").number(peak_bytes());
  double entries = 0;
  for (const Answer& answer : answers) {
    entries = std::max(entries, answer.summary.clique_entries.value_or(0));
  }
  if (entries > 0) json.key("clique_entries").number(entries);
  json.end();
}

}  // namespace

void write_answers(const Sink& sink, const Model& model, std::span<const Answer> answers,
                   const WriteOptions& options) {
  const OutputFormat format = options.format;
  if (format == OutputFormat::json) {
    JsonWriter json(sink);
    json.begin_result();
    if (options.fit != nullptr) {
      write_fit(json.key("fit").begin_object(kLines), *options.fit);
      json.end();
    }
    write_queries(json, model, answers,
                  options.array_files ? refer_to_array_files() : ArrayStandIn());
    if (options.stats != nullptr) write_stats(json, *options.stats, answers);
    json.end().finish();
    return;
  }
  if (format == OutputFormat::csv && answers.size() == 1 && has_table_of_draws(answers[0])) {
    write_table_of_draws(sink, model, answers[0]);
    return;
  }
  if (format == OutputFormat::csv) sink(std::string(kCsvHeader) + "\n");
  const char* gap = "";
  if (format == OutputFormat::text && options.fit != nullptr) {
    sink(fit_text(*options.fit));
    gap = "\n";
  }
  for (const Answer& answer : answers) {
    if (answer.failure) continue;
    if (format == OutputFormat::csv) sink(answer_csv(model, answer));
    if (format == OutputFormat::uai) sink(answer_uai(model, answer));
    if (format == OutputFormat::text) sink(std::exchange(gap, "\n") + answer_text(model, answer));
  }
}

bool is_json(OutputFormat format, OutputFormat other) {
  if (format == OutputFormat::json || format == other) return format == OutputFormat::json;
  throw InputError(fmt::format("this can be written only as JSON or {}",
                               other == OutputFormat::csv ? "CSV" : "text"));
}

Diagnostic approximate_fit_warning(const Fit& fit) {
  return warning_at(Span{},
                    fmt::format("the parameters were fitted approximately, by the method '{}'",
                                kFitMethodNames[static_cast<std::size_t>(fit.estimate.method)]));
}

std::string stats_text(const Stats& stats) {
  return fmt::format("load {}, compile {}, inference {}, peak memory {}\n",
                     seconds_text(stats.load_seconds), seconds_text(stats.compile_seconds),
                     seconds_text(stats.inference_seconds), format_bytes(peak_bytes()));
}

std::string seconds_text(double seconds) {
  if (seconds < 0.9995e-3) return fmt::format("{:.0f} µs", seconds * 1e6);
  if (seconds < 0.9995) return fmt::format("{:.3g} ms", seconds * 1e3);
  return fmt::format("{:.2f} s", seconds);
}

}  // namespace sepset
