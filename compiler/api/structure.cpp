#include "compiler/api/structure.hpp"

#include <fmt/core.h>

#include <numeric>

#include "compiler/api/edge_constraints.hpp"
#include "compiler/api/filled_cases.hpp"
#include "compiler/api/held_cases.hpp"
#include "compiler/data/files.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/formats/spelling.hpp"
#include "compiler/limits.hpp"
#include "compiler/syntax/quote.hpp"
#include "runtime/learning/structure/learn.hpp"
#include "runtime/learning/structure/regression.hpp"
#include "runtime/support/memory.hpp"
#include "runtime/support/spool.hpp"
#include "runtime/support/vocabulary.hpp"

namespace sepset {
namespace {

constexpr std::string_view kFilledIn =
    "the network's numbers are not exact: they are fitted with each blank drawn from the network";

// The runtime gets the columns in the order of their names, so that their own order decides no tie.
class NetworkLearner {
 public:
  NetworkLearner(RecordReader reader, const LearnOptions& options, const Context& context)
      : reader_(std::move(reader)), options_(options), context_(context) {
    network_.settings = options.settings;
  }

  LearnedNetwork run() {
    structure::Sample sample = read_sample();
    const structure::Constraints constraints = read_constraints(options_, nodes_, network_.ignored);
    network_.cases = sample.cases();
    for (Index v = 0; v < sample.width(); ++v) network_.blanks += sample.blanks_in(v);
    check_cases(sample);
    CasesWithGaps gaps;
    if (has_blank_measurement(sample)) gaps.sample = sample;
    const structure::Learned learned =
        structure::learn(std::move(sample), constraints, options_.settings, context_);
    describe(learned);
    if (gaps.sample.rows() > 0) keep_for_filling(std::move(gaps), learned);
    return std::move(network_);
  }

 private:
  [[noreturn]] void refuse(std::string message, std::string hint = {}) const {
    throw InputError(error_at(Location{reader_.name()}, std::move(message), std::move(hint)));
  }

  static std::string how_to_ignore(const std::string& name) {
    return fmt::format("{} '{}' leaves the column out", vocabulary().ignore, name);
  }

  void leave_out(const std::string& name, const std::string& why) {
    network_.ignored.push_back(name);
    network_.warnings.push_back(warning_at(Location{reader_.name()}, why + ", so it is left out"));
  }

  std::vector<std::size_t> choose_columns(std::optional<std::size_t> weights) {
    const std::vector<std::string>& header = reader_.header();
    for (const std::string& name : options_.ignored) {
      const bool exact = std::ranges::count(header, name) > 0;
      network_.ignored.push_back(exact ? name : header[require_column(reader_, name, "to ignore")]);
    }
    std::vector<std::size_t> columns;
    for (std::size_t c = 0; c < header.size(); ++c) {
      if (c == weights ||
          (!header[c].empty() && std::ranges::count(network_.ignored, header[c]) > 0))
        continue;
      if (header[c].empty()) {
        leave_out({}, fmt::format("column {} has no name", c + 1));
      } else {
        columns.push_back(c);
      }
    }
    if (columns.size() > limits::kLearnedColumns) {
      refuse(fmt::format("a network is learned from at most {}, not {}",
                         counted(limits::kLearnedColumns, "column"), columns.size()));
    }
    const auto name_of = [&](std::size_t c) -> const std::string& { return header[c]; };
    std::ranges::sort(columns, {}, name_of);
    if (const auto twin = std::ranges::adjacent_find(columns, {}, name_of); twin != columns.end()) {
      refuse(fmt::format("two columns are named '{}'", header[*twin]),
             "the first row should give each column a name of its own");
    }
    return columns;
  }

  bool is_usable(InferredColumn& column) {
    if (column.empty || column.identifies_rows) {
      leave_out(column.name, column.fault
                                 ? column.fault->message
                                 : fmt::format("column '{}' numbers the rows", column.name));
      return false;
    }
    if (column.fault) {
      column.fault->notes.push_back(how_to_ignore(column.name));
      throw InputError(*column.fault);
    }
    if (column.constant && !column.domain.finite()) {
      leave_out(column.name,
                fmt::format("column '{}' has the same number in every row", column.name));
      return false;
    }
    std::ranges::copy(column.warnings, std::back_inserter(network_.warnings));
    return true;
  }

  structure::Sample read_sample() {
    std::optional<std::size_t> weights;
    if (!options_.weights.empty())
      weights = require_column(reader_, options_.weights, "of weights");
    const std::vector<std::size_t> columns = choose_columns(weights);
    HeldCases held(reader_, columns, weights, context_);
    bool headless = true;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      InferredColumn column = held.infer(i);
      if (!is_usable(column)) continue;
      headless = headless && (column.domain.finite() ? column.spellings.contains(column.name)
                                                     : parse_number(column.name).has_value());
      held.take(i, column);
      nodes_.push_back({column.name, column.domain});
      positions_.push_back(columns[i]);
    }
    if (nodes_.size() < 2) {
      throw InputError([&] {
        Diagnostic error = error_at(Location{reader_.name()},
                                    fmt::format("a network needs two columns, and {} can be used",
                                                nodes_.empty() ? "none" : "only one"),
                                    reader_.header().size() == 1
                                        ? "a first line such as 'sep=|' names an unusual separator"
                                        : "");
        for (const Diagnostic& warning : network_.warnings) error.notes.push_back(warning.message);
        return error;
      }());
    }
    if (headless && reader_.name() != kCasesInMemory) {
      network_.warnings.push_back(
          warning_at(Location{reader_.name()},
                     "the first row is taken for the header, but it looks like a case",
                     "add a row that names the columns"));
    }
    return held.release();
  }

  void check_cases(const structure::Sample& sample) const {
    // At 1 or below, ln n would reward each parameter.
    if (!(network_.cases >= 2) || network_.cases > 1e15) {
      refuse(fmt::format("a network is learned from 2 to 1e15 cases, not {:.6g}", network_.cases),
             options_.weights.empty() ? "" : "a weight is a number of cases, not a share of them");
    }
    structure::Set whole;
    for (Index v = 0; v < sample.width(); ++v) {
      const double blanks = sample.blanks_in(v);
      if (blanks == network_.cases) {
        refuse(fmt::format("column '{}' is blank in every row that has weight", nodes_[v].name),
               how_to_ignore(nodes_[v].name));
      }
      if (sample.columns[v].discrete()) continue;
      if (options_.settings.score == StructureScore::bdeu) {
        refuse(fmt::format("bdeu is a score for states, but column '{}' holds measurements",
                           nodes_[v].name),
               "use bic, or " + how_to_ignore(nodes_[v].name));
      }
      if (blanks == 0) whole.push_back(v);
    }
    if (whole.size() > 1 && sample.rows() > 2 * whole.size()) check_redundancy(sample, whole);
  }

  // Such a column would have a density without spread, and an infinite score.
  void check_redundancy(const structure::Sample& sample, const structure::Set& measured) const {
    const structure::Moments all(sample, structure::Cells(sample, {})[0], measured);
    const auto spread = [&](std::size_t i) {
      return std::sqrt(all.products[i * measured.size() + i]);
    };
    const std::optional<Index> redundant = all.first_redundant();
    if (!redundant) return;
    std::vector<Index> positions(*redundant + 1);
    std::iota(positions.begin(), positions.end(), 0);
    const structure::Regression line(all.select(positions));
    std::vector<std::string> causes;
    for (Index i = 0; i < *redundant; ++i) {
      if (std::abs(line.slopes[i]) * spread(i) < 1e-5 * spread(*redundant)) continue;
      causes.push_back("'" + nodes_[measured[i]].name + "'");
    }
    const std::string& name = nodes_[measured[*redundant]].name;
    refuse(causes.empty()
               ? fmt::format("column '{}' does not vary", name)
               : fmt::format("column '{}' is a linear function of {}", name,
                             list_some(causes.size(), [&](std::size_t i) { return causes[i]; })),
           how_to_ignore(name));
  }

  void describe(const structure::Learned& learned) {
    std::vector<std::size_t> sorted = positions_;
    std::ranges::sort(sorted);
    const auto node_of = [&](Index v) -> std::size_t {
      return std::ranges::lower_bound(sorted, positions_[v]) - sorted.begin();
    };
    network_.nodes.resize(nodes_.size());
    for (Index v = 0; v < nodes_.size(); ++v) {
      if (!std::isfinite(learned.scores[v])) {
        refuse(
            fmt::format("the spread of column '{}' cannot be estimated: it has too few different "
                        "values, overall or for some states of its required parents",
                        nodes_[v].name),
            how_to_ignore(nodes_[v].name));
      }
      network_.nodes[node_of(v)] = nodes_[v];
      network_.score += learned.scores[v];
    }
    for (const auto& [arc, reversible, gain] : learned.arcs) {
      network_.edges.push_back({node_of(arc.first), node_of(arc.second), reversible, gain});
    }
    std::ranges::sort(network_.edges, {},
                      [](const auto& e) { return std::pair(e.child, e.parent); });
    network_.free_parameters = learned.free_parameters;
    network_.stopped = learned.stopped;
    if (learned.conflicts > 0) {
      network_.warnings.push_back(warning_at(
          Location{reader_.name()},
          fmt::format("the tests point to {} that surer ones, or the constraints, rule out",
                      counted(learned.conflicts, "collider")),
          "a common cause may be missing from the columns, or the cases may be too few"));
    }
  }

  static bool has_blank_measurement(const structure::Sample& sample) {
    return std::ranges::any_of(sample.columns, [](const structure::Column& column) {
      return std::ranges::any_of(column.numbers, [](double x) { return std::isnan(x); });
    });
  }

  void keep_for_filling(CasesWithGaps cases, const structure::Learned& learned) {
    cases.dag.resize(nodes_.size());
    for (const structure::LearnedArc& edge : learned.arcs) {
      structure::Set& parents = cases.dag[edge.arc.second];
      parents = structure::with(parents, edge.arc.first);
    }
    for (const auto& [name, domain] : nodes_) {
      cases.names.push_back(name);
      cases.domains.push_back(domain);
    }
    const std::optional<Index> gap = cases.find_gap();
    if (!gap) return;
    network_.gaps = std::make_shared<const CasesWithGaps>(std::move(cases));
    Diagnostic& warning = network_.fit_warnings.emplace_back(
        warning_at(Location{reader_.name()}, std::string(kFilledIn)));
    warning.notes.push_back(fmt::format(
        "a row that lacks '{}' has too many other blanks for an exact fit", nodes_[*gap].name));
  }

  RecordReader reader_;
  const LearnOptions& options_;
  const Context& context_;
  LearnedNetwork network_;
  std::vector<LearnedNetwork::Node> nodes_;  // by name
  std::vector<std::size_t> positions_;       // of those in the header
};

std::string spell_arrows(const LearnedNetwork& network) {
  std::string text = network.edges.empty() ? "" : "\n";
  for (const LearnedNetwork::Edge& edge : network.edges) {
    text += quote_name(network.nodes[edge.parent].name) + " -> " +
            quote_name(network.nodes[edge.child].name) + "\n";
  }
  return text;
}

// Filled-in columns might suggest other domains, so these are declared.
std::string declared_sketch(const LearnedNetwork& network) {
  std::string text = fmt::format("# Note: {}.\n", kFilledIn);
  for (const auto& [name, domain] : network.nodes) {
    text += fmt::format("var {} : {}\n", quote_name(name), formats::spell_domain(domain));
  }
  return text + spell_arrows(network);
}

}  // namespace

std::string LearnedNetwork::sketch() const {
  std::string text;
  for (const Node& node : nodes) text += "var " + quote_name(node.name) + "\n";
  return text + spell_arrows(*this);
}

LearnedNetwork learn_network(const LearnOptions& options, const Context& context) {
  const double alpha = options.settings.alpha;
  if (std::isnan(alpha) || alpha <= 0 || alpha >= 1) {
    throw InputError("the level of a test is above 0 and below 1");
  }
  const MemoryAccount account;
  if (const auto* columns = std::get_if<std::vector<MemoryColumn>>(&options.cases)) {
    return NetworkLearner(RecordReader(*columns), options, context).run();
  }
  const auto& path = std::get<std::filesystem::path>(options.cases);
  const std::shared_ptr<const Spool> piped = copy_if_pipe(path, context);
  const RecordReader reader(piped ? std::filesystem::path(piped->path()) : path,
                            RecordReader::EmptyRows::keep_between_rows, {}, path.string());
  LearnedNetwork network = NetworkLearner(reader, options, context).run();
  network.piped = piped;
  return network;
}

Program fit_network(const LearnedNetwork& network, const LearnOptions& options, double pseudocount,
                    const Context& context) {
  FitOptions fitting{.pseudocount = pseudocount};
  if (network.gaps) {
    std::vector<MemoryColumn> filled = network.gaps->fill(context);
    fitting.weights = filled.back().name;
    fitting.cases = std::move(filled);
  } else {
    std::visit([&](const auto& cases) { fitting.cases = cases; }, options.cases);
    fitting.weights = options.weights;
    fitting.ignored = network.ignored;
    fitting.piped = network.piped;
  }
  // No variable is hidden, so there is no symmetry for other starts to break.
  fitting.settings.starts = 1;
  Context limits = context;
  if (network.stopped ||
      context.should_stop()) {  // The best so far is of little use without tables.
    limits.deadline.reset();
    limits.interrupted = nullptr;
    fitting.settings.iterations = 5;
  }
  Program program = Program::compile(network.gaps ? declared_sketch(network) : network.sketch(),
                                     "the learned network", {}, limits);
  program.fit(fitting);
  return program;
}

Warnings warnings_of_fit(const LearnedNetwork& network, Program& fitted) {
  Warnings warnings = network.fit_warnings;
  for (Diagnostic& warning : fitted.take_warnings()) {
    // The fit has read the same cells.
    if (std::ranges::count(network.warnings, warning.message, &Diagnostic::message) == 0)
      warnings.push_back(std::move(warning));
  }
  return warnings;
}

}  // namespace sepset
