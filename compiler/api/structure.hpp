#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "compiler/api/program.hpp"
#include "compiler/data/records.hpp"
#include "runtime/learning/structure/settings.hpp"

// Learning a network from cases: docs/structure.md.
namespace sepset {

class Spool;
struct CasesWithGaps;

// In the order of StructureMethod, and of StructureScore.
inline constexpr std::array<std::string_view, 3> kStructureMethodNames{"search", "pc", "tree"};
inline constexpr std::array<std::string_view, 2> kStructureScoreNames{"bic", "bdeu"};

struct LearnOptions {
  std::variant<std::filesystem::path, std::vector<MemoryColumn>> cases;
  std::string weights;                 // the column that says how often a row counts
  std::vector<std::string> ignored;    // columns
  std::vector<std::string> required;   // "a->b"
  std::vector<std::string> forbidden;  // likewise; * is every other column
  StructureSettings settings;
};

struct LearnedNetwork {
  struct Node {
    std::string name;
    Domain domain;
  };
  struct Edge {
    std::size_t parent = 0;  // among `nodes`
    std::size_t child = 0;
    bool reversible = false;  // the data and the constraints leave its direction open
    double gain = 0;          // what the score would lose without it
  };

  StructureSettings settings;
  std::vector<Node> nodes;           // in the order of the columns
  std::vector<Edge> edges;           // by child, and then by parent
  std::vector<std::string> ignored;  // the columns that are neither nodes nor weights
  double score = 0;                  // where there are blanks, of the cases with them filled in
  double free_parameters = 0;
  double cases = 0;
  double blanks = 0;     // cells
  bool stopped = false;  // the best so far, at the time limit or an interrupt
  Warnings warnings;
  std::shared_ptr<const Spool> piped;         // a copy of cases that came through a pipe
  std::shared_ptr<const CasesWithGaps> gaps;  // if fit_network has to fill in the blanks
  Warnings fit_warnings;                      // for whoever uses what fit_network gives

  // Sepset source with the variables and the arrows.
  [[nodiscard]] std::string sketch() const;
};

// The result depends on neither the order of the columns, nor that of the rows, nor the threads.
// Throws InputError, or NoAnswer past a limit.
LearnedNetwork learn_network(const LearnOptions& options, const Context& context = {});

// The network with its tables, fitted to the cases that it was learned from. With `gaps` it
// is fitted to filled-in cases, and its likelihood and standard errors are those of such cases.
Program fit_network(const LearnedNetwork& network, const LearnOptions& options,
                    double pseudocount = 0, const Context& context = {});
// Takes that program's warnings, less those that the network has given.
Warnings warnings_of_fit(const LearnedNetwork& network, Program& fitted);

}  // namespace sepset
