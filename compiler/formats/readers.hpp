#pragma once

#include <numeric>
#include <span>

#include "compiler/diagnostics/diagnostic.hpp"
#include "compiler/model/model.hpp"
#include "runtime/support/memory.hpp"

namespace sepset::formats {

// A file being read, and the limits that what it describes has to stay within.
class Input {
 public:
  Input(SharedSource source, const Context& context, Warnings& warnings)
      : source_(std::move(source)), context_(context), warnings_(warnings) {}

  [[nodiscard]] const Source& source() const { return *source_; }
  [[nodiscard]] const SharedSource& shared_source() const { return source_; }
  // With no variables yet.
  [[nodiscard]] Model new_model() const;
  void warn(Diagnostic warning) { warnings_.push_back(std::move(warning)); }

  // Each refuses what is past a limit. Call them before allocating.
  State admit_variable(std::uint64_t states, Span span);
  std::size_t admit_table(double entries, Span span);
  void admit_bytes(double bytes);
  void throw_if_stopped() const { context_.throw_if_stopped(); }

 private:
  SharedSource source_;
  const Context& context_;
  Warnings& warnings_;
  std::size_t variables_ = 0;
  double in_use_before_ = memory_in_use();
  double bytes_ = 0;
};

// How far from 1 a row's sum may be. The slack lets a sum of exactly 0.98 through.
inline constexpr double kRowTolerance = 0.02 + 1e-12;

// The sum of the row that is furthest from 1. A row runs over the last variable of `shape`.
inline double worst_sum(std::span<const double> table, std::span<const State> shape) {
  double worst = 1;
  if (shape.empty()) return worst;
  for (auto row = table.begin(); row != table.end(); row += shape.back()) {
    const double sum = std::accumulate(row, row + shape.back(), 0.0);
    if (std::abs(sum - 1) > std::abs(worst - 1)) worst = sum;
  }
  return worst;
}

// "a -> b -> a", cut short if long.
std::string cycle_text(const Model& model, std::span<const VarId> cycle);

Model read_bif(Input& input);
Model read_fg(Input& input);
Model read_net(Input& input);
Model read_uai(Input& input);
Model read_xdsl(Input& input);
Model read_xmlbif(Input& input);

// Leaves the same document in UTF-8 and with its entities written out, so that places can be shown
// in it. Never opens another file. Throws InputError.
void decode_xml(Source& file, const Context& context);

Evidence read_json_evidence(const Source& source, const Model& model);
// A number in the file is a variable's position or, with `by_label`, the number in its name.
Evidence read_uai_evidence(const Source& source, const Model& model, bool by_label);
Query read_uai_query(const SharedSource& source, const Model& model, bool by_label);

}  // namespace sepset::formats
