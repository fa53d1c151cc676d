#pragma once

#include "compiler/api/writers/pieces.hpp"

// The table that many cases and a sweep both print.
namespace sepset {

struct RowOutput {
  std::string text;
  bool failed = false;
  bool wrong = false;
  bool unsettled = false;

  void add_to(CaseTally& tally) const;
};

class RowFormat {
 public:
  // Each row has a cell for each of the `echoed` positions in `header`.
  RowFormat(OutputFormat format, const std::vector<std::string>& header,
            std::span<const std::size_t> echoed);

  using Cells = std::span<const std::string>;

  [[nodiscard]] std::string heading() const;
  // CSV has no place for the fit, or for a stand-in.
  [[nodiscard]] RowOutput answered(std::size_t row, Cells cells, const Model& model,
                                   std::span<const Answer> answers, const Fit* fit = nullptr,
                                   const ArrayStandIn& stand_in = {}) const;
  [[nodiscard]] RowOutput failed(std::size_t row, Cells cells, const Diagnostic& error,
                                 bool wrong) const;

 private:
  [[nodiscard]] JsonWriter begin_json(std::size_t row, Cells cells) const;

  bool csv_;
  std::vector<std::string> names_;
};

}  // namespace sepset
