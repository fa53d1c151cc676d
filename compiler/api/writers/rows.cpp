#include "compiler/api/writers/rows.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "compiler/model/lookup.hpp"

namespace sepset {
namespace {

constexpr std::string_view kRowHeader = "row,error";

std::string csv_start(std::size_t row, std::string_view error, RowFormat::Cells cells) {
  std::string text = fmt::format("{},{},", row, csv_text(error));
  for (const std::string& cell : cells) text += csv_text(cell) + ",";
  return text;
}

std::string csv_failure(std::size_t row, std::string_view error, RowFormat::Cells cells) {
  return csv_start(row, error, cells).append(std::ranges::count(kCsvHeader, ','), ',') + "\n";
}

}  // namespace

void RowOutput::add_to(CaseTally& tally) const {
  ++tally.rows;
  tally.failed += failed ? 1 : 0;
  tally.wrong += wrong ? 1 : 0;
  tally.unsettled += unsettled ? 1 : 0;
}

// Each column gets a name of its own. In CSV, one that the output has already is called by its
// place in the JSON, `columns.value`. A repeated one gets a number, `note.1`.
RowFormat::RowFormat(OutputFormat format, const std::vector<std::string>& header,
                     std::span<const std::size_t> echoed)
    : csv_(!is_json(format, OutputFormat::csv)) {
  const std::vector<std::string> own =
      split_names(csv_ ? fmt::format("{},{}", kRowHeader, kCsvHeader) : "");
  const std::set<std::string> in_file(header.begin(), header.end());
  std::set<std::string> taken;
  for (const std::size_t c : echoed) {
    const std::string& given = header[c];
    const bool collides = std::ranges::find(own, given) != own.end();
    const std::string stem = collides ? "columns." + given : given;
    std::string name = stem;
    for (int n = 1; (name != given && in_file.contains(name)) || !taken.insert(name).second; ++n) {
      name = fmt::format("{}.{}", stem, n);
    }
    names_.push_back(std::move(name));
  }
}

std::string RowFormat::heading() const {
  if (!csv_) return {};
  std::string text = std::string(kRowHeader) + ",";
  for (const std::string& name : names_) text += csv_text(name) + ",";
  return text.append(kCsvHeader) + "\n";
}

JsonWriter RowFormat::begin_json(std::size_t row, Cells cells) const {
  JsonWriter json(nullptr, true);
  json.begin_result().key("row").number(row);
  if (names_.empty()) return json;
  json.key("columns").begin_object();
  for (std::size_t i = 0; i < names_.size(); ++i) json.key(names_[i]).string(cells[i]);
  json.end();
  return json;
}

RowOutput RowFormat::answered(std::size_t row, Cells cells, const Model& model,
                              std::span<const Answer> answers, const Fit* fit,
                              const ArrayStandIn& stand_in) const {
  RowOutput output;
  for (const Answer& answer : answers) {
    output.failed = output.failed || answer.failure;
    output.unsettled = output.unsettled || answer.summary.unsettled();
    if (!csv_) continue;
    output.text += answer.failure ? csv_failure(row, answer.failure->message, cells)
                                  : answer_csv(model, answer, csv_start(row, "", cells));
  }
  if (csv_) return output;
  JsonWriter json = begin_json(row, cells);
  if (fit != nullptr) {
    write_fit(json.key("fit").begin_object(), *fit);
    json.end();
  }
  write_queries(json, model, answers, stand_in);
  output.text = json.end().finish();
  return output;
}

RowOutput RowFormat::failed(std::size_t row, Cells cells, const Diagnostic& error,
                            bool wrong) const {
  std::string line = render(error);
  line = line.substr(0, line.find('\n')) + (error.hint.empty() ? "" : "; " + error.hint);
  return {.text = csv_ ? csv_failure(row, line, cells)
                       : begin_json(row, cells).key("error").string(line).end().finish(),
          .failed = true,
          .wrong = wrong};
}

}  // namespace sepset
