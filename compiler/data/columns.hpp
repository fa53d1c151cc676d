#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/data/records.hpp"
#include "compiler/diagnostics/diagnostic.hpp"
#include "compiler/model/domain.hpp"
#include "runtime/support/context.hpp"

// What a column's cells say about its variable. Nothing depends on the order of the rows.
namespace sepset {

struct InferredColumn {
  std::string name;
  // Booleans, named states, a few whole numbers, or real. Unspecified if there is a `fault`.
  Domain domain;
  std::optional<Diagnostic> fault;  // an error for whoever needs the domain
  bool empty = false;               // every cell is blank, which is a fault
  bool constant = false;
  // Each row has a text of its own, which is a fault; or the numbers count the rows, and are real.
  bool identifies_rows = false;
  Warnings warnings;  // spellings that were merged, and marks that were read as blanks
  std::unordered_map<std::string, double> spellings;  // what value() gives for each text

  // The position of the cell's state, or its number if the domain is real, or NaN for a blank.
  [[nodiscard]] double value(const Cell& cell) const;
};

// Cell::missing(), or another mark for a value that is not known: ?, N/A, NULL...
bool is_blank(const Cell& cell);

// Watches one column go by, in bounded memory.
class ColumnSurvey {
 public:
  static constexpr std::size_t kMostSpellings = 4000;

  // The domain begins with these, as they are spelled, whether or not a row has them.
  void declare(std::span<const Cell> states);
  // The position of the cell's text among spellings(), or kMostSpellings if that is full.
  std::size_t add(const Cell& cell, std::size_t line, double weight = 1);
  void merge(const ColumnSurvey& later);
  [[nodiscard]] std::span<const Cell> spellings() const { return spellings_; }
  // 0 for a declared state that no row has.
  [[nodiscard]] std::size_t first_line(std::size_t spelling) const {
    return tallies_[spelling].line;
  }
  [[nodiscard]] InferredColumn finish(const std::string& file, const std::string& name) const;

  template <class Archive>
  void serialize(Archive& archive) {
    auto& [numbers, words, least, greatest, sum, whole, word, line] = unlisted_;
    archive(spellings_, tallies_, slots_, numbers, words, least, greatest, sum, whole, word, line);
  }

 private:
  class Judge;
  struct Tally {
    double weight = 0;
    std::size_t rows = 0;
    std::size_t line = 0;  // the first
    bool declared = false;

    template <class Archive>
    void serialize(Archive& archive) {
      archive(weight, rows, line, declared);
    }
  };

  std::size_t find_or_add(const Cell& cell);
  std::size_t add(const Cell& cell, const Tally& tally);

  std::vector<Cell> spellings_;
  std::vector<Tally> tallies_;
  std::vector<std::uint16_t> slots_;  // a hash table of positions + 1

  // Of the cells that came when spellings_ was full.
  struct Unlisted {
    void add(const Unlisted& later);

    std::size_t numbers = 0;
    std::size_t words = 0;
    double least = 0;
    double greatest = 0;
    double sum = 0;
    bool whole = true;
    std::string word;  // the first
    std::size_t line = 0;
  } unlisted_;
};

// Reads the rest of `reader` and gives an entry per column. A row counts as many times as the
// column `weights` says. Throws InputError for a faulty row or weight.
std::vector<InferredColumn> infer_columns(RecordReader& reader, const Context& context,
                                          std::optional<std::size_t> weights = {});

// How many times a row counts. Throws InputError unless that is a finite number from 0 up.
double read_weight(const RecordReader& reader, const Record& record, std::size_t column);

}  // namespace sepset
