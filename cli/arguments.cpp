#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <charconv>

#include "cli/commands.hpp"
#include "cli/manual.hpp"
#include "cli/output.hpp"
#include "compiler/diagnostics/utf8.hpp"
#include "compiler/queries/kinds.hpp"
#include "runtime/dispatch/engines.hpp"

namespace sepset::cli {
namespace {

// In the order of OutputFormat.
constexpr std::array<std::string_view, 4> kFormatNames{"text", "json", "csv", "uai"};

template <class Enum>
Enum enum_named(std::span<const std::string_view> names, std::string_view name) {
  return static_cast<Enum>(std::ranges::find(names, name) - names.begin());
}

// CLI11 reads numbers as C does, where 010 is eight and 0x10 is sixteen.
template <class Number>
std::string to_decimal(std::string& text) {
  Number number{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error == std::errc::result_out_of_range) return fmt::format("'{}' is out of range", text);
  if (error != std::errc() || stop != end || !parse_number(text)) {
    return fmt::format("'{}' is not a {} number", text,
                       std::is_integral_v<Number> ? "plain whole" : "decimal");
  }
  text = fmt::to_string(number);
  return {};
}

// CLI11 takes `[old]` for a list, `{}` for an empty one, and `%%` and `++` for separators. Such
// words go through it with a last character that no argument can hold.
std::string shield(std::string word) {
  if (!word.empty() && std::string_view("]}%+").find(word.back()) != std::string_view::npos) {
    word += '\0';
  }
  return word;
}

std::string unshield(std::string word) {
  std::erase(word, '\0');
  return word;
}

// An unset shell variable must not pass for an option that was left out.
std::string require_path(const std::string& text) {
  return text.empty() ? "the path is empty" : "";
}

// The arguments of one command as they are declared, and what the manual says of them.
class Command {
 public:
  Command(CLI::App& parent, CommandInfo& info)
      : app(parent.add_subcommand(info.name, info.description)), info_(&info) {
    app->footer("Examples:\n" + info.examples);
  }

  template <class Value>
  CLI::Option* option(const std::string& name, Value& value, const std::string& form,
                      const std::string& description) {
    const bool named = name.starts_with('-');
    info_->options.push_back({named ? name.substr(name.find("--")) : name, form, description});
    CLI::Option* added = app->add_option(name, value, description)->type_name(form);
    if constexpr (std::is_arithmetic_v<Value>) {
      added->transform(CLI::Validator(to_decimal<Value>, ""));
    } else if constexpr (requires { value.has_value(); }) {
      added->transform(CLI::Validator(to_decimal<typename Value::value_type>, ""));
    }
    added->transform(unshield);  // the last transform runs first
    if (form == "FILE" || form == "DIR") added->check(require_path);
    // A repeatable option takes one value each time, so that it cannot swallow the model's path.
    return named ? added->allow_extra_args(false) : added;
  }

  CLI::Option* choice(const std::string& name, std::string& value,
                      std::span<const std::string_view> words, const std::string& description) {
    return option(name, value, fmt::to_string(fmt::join(words, "|")), description)
        ->check(
            CLI::IsMember(std::vector<std::string>(words.begin(), words.end())).description(""));
  }

  CLI::Option* flag(const std::string& name, bool& value, const std::string& description) {
    info_->options.push_back({name, "", description});
    return app->add_flag(name, value, description);
  }

  CLI::App* app;

 private:
  CommandInfo* info_;
};

class Parser {
 public:
  Parser() {
    app_.set_version_flag("--version", "sepset " SEPSET_VERSION);
    app_.require_subcommand(0, 1);
    app_.get_formatter()->column_width(28);
    app_.footer(
        "Examples:\n  sepset run models/sprinkler.sep\n"
        "  sepset indep models/sprinkler.sep rain sprinkler --given wet\n"
        "  sepset run --help");
    add_run();
    add_fit();
    add_learn();
    add_check();
    add_indep();
    add_effect();
    add_graph();
    add_compare();
    add_test();
    add_convert();
    add_fmt();
    add_lsp();
    add_manual();
  }

  Invocation parse(int argc, const char* const* argv) {
    if (argc > 1 && std::string_view(argv[1]) == "help") {
      const std::array<const char*, 3> asking{argv[0], argc > 2 ? argv[2] : "--help", "--help"};
      if (argc == 2 || std::string_view(argv[2]) != "help") return parse(3, asking.data());
    }
    std::vector<std::string> last_first;
    for (int i = argc - 1; i > 0; --i) last_first.push_back(shield(argv[i]));
    try {
      app_.parse(last_first);
    } catch (const CLI::CallForHelp&) {
      print_instead(app_.help());
    } catch (const CLI::CallForVersion& version) {
      print_instead(std::string(version.what()) + "\n");
    } catch (const CLI::ParseError& error) {
      if (app_.get_subcommands().empty()) refuse_command(argc > 1 ? argv[1] : "");
      refuse_arguments(error, *app_.get_subcommands().front());
    }
    if (!invocation_.command) refuse_command("");
    arguments_.format =
        json_ ? OutputFormat::json : enum_named<OutputFormat>(kFormatNames, format_);
    arguments_.fit.method = enum_named<FitMethod>(kFitMethodNames, method_);
    arguments_.structure.method = enum_named<StructureMethod>(kStructureMethodNames, search_);
    arguments_.structure.score = enum_named<StructureScore>(kStructureScoreNames, score_);
    arguments_.view = enum_named<View>(kViewNames, view_);
    invocation_.context.memory_bytes = parse_memory();
    if (time_limit_ > 0) {
      const std::chrono::duration<double> limit(time_limit_);
      invocation_.context.deadline =
          Context::Clock::now() + std::chrono::duration_cast<Context::Clock::duration>(limit);
    }
    return std::move(invocation_);
  }

 private:
  Command add(const char* name, int (*run)(const Arguments&, const Context&),
              const char* description, const char* examples) {
    Command command(app_, infos_.emplace_back(CommandInfo{name, description, examples}));
    command.app->callback([this, run] { invocation_.command = run; });
    return command;
  }

  void print_instead(std::string text) {
    invocation_.command = [text = std::move(text)](const Arguments&, const Context&) {
      print(text);
      return kDone;
    };
  }

  [[noreturn]] void refuse_command(const std::string& word) const {
    std::vector<std::string> names(infos_.size());
    std::ranges::transform(infos_, names.begin(), &CommandInfo::name);
    std::string hint = spelling_hint(word, names);
    if (hint.empty())
      hint = fmt::format("the commands are {}; see sepset --help", fmt::join(names, ", "));
    throw InputError(word.empty() ? "no command was given" : "there is no command '" + word + "'",
                     hint);
  }

  [[noreturn]] void refuse_arguments(const CLI::ParseError& error, const CLI::App& command) const {
    std::vector<std::string> names;
    for (const CLI::Option* option : command.get_options()) names.push_back(option->get_name());
    std::vector<std::string> extras = command.remaining();
    for (std::string& extra : extras) extra = unshield(extra);
    std::string hint = extras.empty() ? "" : spelling_hint(extras.front(), names);
    for (const std::string& name : names) {
      const bool shortened = !extras.empty() && extras[0].size() > 2 && name.starts_with(extras[0]);
      if (shortened) hint = fmt::format("did you mean '{}'?", name);
    }
    std::vector<std::string> takers;
    for (const CommandInfo& other : infos_) {
      if (extras.empty() || !extras[0].starts_with("--") || other.name == command.get_name())
        continue;
      if (std::ranges::count(other.options, extras[0], &OptionInfo::name) > 0)
        takers.push_back(other.name);
    }
    if (!takers.empty()) {
      hint = fmt::format("it is an option of {}, but not of {}", fmt::join(takers, ", "),
                         command.get_name());
    }
    const bool surplus =
        dynamic_cast<const CLI::ExtrasError*>(&error) != nullptr && !extras.empty();
    throw InputError(
        surplus ? fmt::format("unexpected '{}'", fmt::join(extras, " ")) : error.what(),
        hint.empty() ? "see sepset " + command.get_name() + " --help" : hint);
  }

  [[nodiscard]] std::size_t parse_memory() const {
    if (memory_.empty()) return kDefaultMemory;
    const std::string text = lower_case(memory_);
    const std::size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
    const std::string_view unit = trimmed(std::string_view(text).substr(digits));
    double bytes = parse_number(text.substr(0, digits)).value_or(0);
    for (const std::string prefix : {"", "k", "m", "g", "t"}) {
      const bool matches = unit == prefix || unit == prefix + "b" || unit == prefix + "ib";
      if (matches && bytes >= 1 && bytes < 0x1p62) return static_cast<std::size_t>(bytes);
      bytes *= 1024;
    }
    throw InputError("--memory takes a size such as 500M or 1.5G, not '" + memory_ + "'");
  }

  void add_model(Command& command, const char* name = "MODEL") {
    command
        .option(name, arguments_.model, "",
                "A .sep file, or .bif, .xmlbif, .net, .xdsl, .uai, .fg or .dagitty")
        ->required();
    command.option("--set", arguments_.constants, "NAME=EXPR", "Replace a constant");
    command.option("--data", arguments_.data, "NAME=PATH", "Replace a data file");
  }

  void add_evidence(Command& command) {
    command.option("--observe", arguments_.observations, "NAME=VALUE",
                   "Observe a variable, or a condition such as 'age >= 3'; _ withdraws");
    command.option("--evidence", arguments_.evidence_file, "FILE", "Evidence as JSON or UAI .evid");
  }

  void add_interventions(Command& command) {
    command.option("--do", arguments_.interventions, "NAME=VALUE",
                   "Intervene: set a variable, and cut it from its causes");
  }

  void add_queries(Command& command) {
    command.option("--query", arguments_.queries, "QUERY",
                   "Ask only this; repeatable. The name of one of the model's queries, or a new " +
                       one_of(query_kind_names()));
  }

  void add_columns(Command& command, CLI::Option* cases) {
    command.option("--weights", arguments_.weights, "COLUMN", "How often each row counts")
        ->needs(cases);
    command.option("--ignore", arguments_.ignored, "COLUMN", "Leave this column out; repeatable")
        ->needs(cases);
  }

  void add_memory(Command& command) {
    command.option("--memory", memory_, "SIZE", "Memory limit (default 4G)");
  }

  void add_limits(Command& command) {
    Context& context = invocation_.context;
    command.option("--seed", context.seed, "N", "Seed of the random numbers (default 1)");
    command.option("--threads", context.threads, "N", "Threads to use (default: one per core)")
        ->check(CLI::Range(1, 1 << 16).description(""));
    add_memory(command);
    command
        .option("--time-limit", time_limit_, "SECONDS", "Stop then, with the best answer so far")
        ->check(CLI::Range(1e-6, 1e9).description(""));
  }

  void add_run() {
    Command command =
        add("run", run_command, "Answer a model's queries",
            "  sepset run model.sep\n"
            "  sepset run alarm.bif --observe HR=HIGH --query 'marginals(BP)' --json\n"
            "  sepset run denoise.sep --data noisy=scan.png --set J=0.7 --out results\n"
            "  sepset run ising.sep --sweep 'J=[k / 10 for k in 1..8]' --format csv\n"
            "  sepset run model.sep --engine 'gibbs(sweeps = 5000)' --seed 7");
    add_model(command);
    add_evidence(command);
    add_interventions(command);
    add_queries(command);
    command.option(
        "--engine", arguments_.engine, "ENGINE",
        "The engine for every query, as in 'bp(damping = 0.5)': " + one_of(engine_names()));
    CLI::Option* cases = command.option("--cases", arguments_.cases, "FILE",
                                        "A CSV with one set of evidence per row");
    command
        .option("--echo", arguments_.echo, "COLUMN",
                "Copy this column of the cases to the output, and do not observe it; repeatable")
        ->needs(cases);
    command
        .option("--sweep", arguments_.sweeps, "NAME=VALUES",
                "A run for each value of a constant, as in 'J=[0.3, 0.4]', or each data file, as "
                "in 'photo=in/*.png'; repeatable")
        ->excludes(cases);
    command
        .option("--out", arguments_.output, "DIR",
                "Write array results there as .npy and .png, and draws of numbers as .csv")
        ->excludes(cases);
    CLI::Option* format = command.choice("--format", format_, kFormatNames,
                                         "How to print the answers (default text)");
    command.flag("--json", json_, "The same as --format json")->excludes(format);
    command.flag("--stats", arguments_.stats, "Report the time and memory used");
    add_limits(command);
  }

  void add_fit() {
    Command command =
        add("fit", fit_command, "Fit a model's parameters to data",
            "  sepset fit hmm.sep --set K=3\n"
            "  sepset fit sketch.sep --cases patients.csv -o fitted.sep\n"
            "  sepset fit alarm.bif --cases rows.csv --pseudocount 1 -o refitted.bif");
    add_model(command);
    CLI::Option* cases = command.option("--cases", arguments_.cases, "FILE",
                                        "A CSV with one independent case per row");
    add_columns(command, cases);
    add_evidence(command);
    command.option("--given", arguments_.given, "C,D",
                   "Condition on these, and do not explain them");
    command.option("--pseudocount", arguments_.pseudocount, "A",
                   "Add this to each cell of the tables that no param declares");
    command.choice("--method", method_, kFitMethodNames, "How to fit (default auto)");
    command.option("--iterations", arguments_.fit.iterations, "N",
                   "The most passes over the data for one start");
    command.option("--tolerance", arguments_.fit.tolerance, "T",
                   "Stop when a pass gains less than this share; 0 runs them all");
    command.option("--starts", arguments_.fit.starts, "N", "Starting points to try");
    command.option("-o,--output", arguments_.output, "FILE",
                   "Write the fitted model, in the extension's format");
    command.flag("--json", json_, "Print JSON");
    command.flag("--stats", arguments_.stats, "Report the time and memory used");
    add_limits(command);
  }

  void add_learn() {
    Command command =
        add("learn", learn_command, "Find a network and its tables from data",
            "  sepset learn patients.csv -o network.sep\n"
            "  sepset learn patients.csv --forbid '*->age' --require 'smoke->lung' --ignore id\n"
            "  sepset learn counts.csv --weights n --method pc --json");
    CLI::Option* cases =
        command.option("FILE", arguments_.cases, "", "A CSV with one case per row")->required();
    cases->check(require_path);
    command.choice("--method", search_, kStructureMethodNames,
                   "The best score, tests of independence, or a Chow-Liu tree (default search)");
    command.choice("--score", score_, kStructureScoreNames,
                   "How a network is scored (default bic)");
    command.option("--require", arguments_.required, "'A->B'", "Keep this edge; repeatable");
    command.option("--forbid", arguments_.forbidden, "'A->B'",
                   "Leave this edge out; repeatable. * is every column");
    command.option("--max-parents", arguments_.structure.max_parents, "N",
                   "The most parents of one variable");
    command.option("--alpha", arguments_.structure.alpha, "A",
                   "The level of pc's tests (default 0.01)");
    add_columns(command, cases);
    CLI::Option* output = command.option("-o,--output", arguments_.output, "FILE",
                                         "Write the fitted network, in the extension's format");
    command
        .option("--pseudocount", arguments_.pseudocount, "A", "Add this to each cell of its tables")
        ->needs(output);
    command.flag("--json", json_, "Print JSON");
    add_limits(command);
  }

  void add_check() {
    Command command =
        add("check", check_command, "Compile a model, check its assertions and describe it",
            "  sepset check model.sep\n  sepset check link.bif.gz --memory 1G --json");
    add_model(command);
    add_evidence(command);
    add_interventions(command);
    add_queries(command);
    command.flag("--json", json_, "Print JSON");
    add_limits(command);
  }

  void add_indep() {
    Command command =
        add("indep", indep_command, "Ask what the graph makes independent",
            "  sepset indep model.sep rain sprinkler --given wet\n"
            "  sepset indep model.sep 'x[0,0]' 'x[3,3]' --separator --exclude y\n"
            "  sepset indep model.sep --blanket rain\n  sepset indep model.sep --list\n"
            "  sepset indep sketch.sep --list --cases patients.csv");
    add_model(command);
    command.option("A", arguments_.left, "",
                   "A variable, an element, an array, or a comma list of them");
    command.option("B", arguments_.right, "", "The other side");
    command.option("--given", arguments_.given, "C,D",
                   "What is known; 'observed' is all that is observed, 'do(X)' intervenes");
    command.option("--blanket", arguments_.blanket, "A", "Print the Markov blanket of A");
    command.flag("--separator", arguments_.separator,
                 "Print a smallest set that separates A from B");
    command.option("--exclude", arguments_.exclude, "C,D", "Keep these out of the separator");
    command.flag("--list", arguments_.list, "Print the independencies that the graph implies");
    command
        .option("--limit", arguments_.limit, "N", "Statements to list for each array (default 8)")
        ->check(CLI::Range(1, 1 << 30).description(""));
    add_columns(command, command.option("--cases", arguments_.cases, "FILE",
                                        "Test the independencies against this CSV"));
    add_evidence(command);
    command.flag("--json", json_, "Print JSON");
    add_limits(command);
  }

  void add_effect() {
    Command command =
        add("effect", effect_command, "Ask how a causal effect can be found, and estimate it",
            "  sepset effect sketch.sep exercise heart_disease --exclude fitness\n"
            "  sepset effect study.dagitty --given age,sex\n"
            "  sepset effect sketch.sep smoking cancer --cases counts.csv --weights n");
    add_model(command);
    command.option("X", arguments_.left, "",
                   "The exposure, or a comma list of them (default: as the model marks)");
    command.option("Y", arguments_.right, "", "The outcome, likewise");
    command.option("--exclude", arguments_.exclude, "U,V", "These are unobserved");
    command.option("--given", arguments_.given, "A,B",
                   "Check this adjustment set, and use it if it is valid; '' is the empty set");
    command
        .option("--limit", arguments_.set_limit, "N",
                "Sets and instruments to list (default 1000; 100 past 1000 variables)")
        ->check(CLI::Range(1, 1 << 30).description(""));
    add_columns(command, command.option("--cases", arguments_.cases, "FILE",
                                        "Evaluate the formula on this CSV"));
    command.flag("--json", json_, "Print JSON");
    add_limits(command);
  }

  void add_graph() {
    Command command = add("graph", graph_command, "Draw a model, as Graphviz DOT or a picture",
                          "  sepset graph model.sep -o model.svg\n"
                          "  sepset graph model.sep --view junction-tree --json\n"
                          "  sepset graph model.sep --posteriors --observe wet=yes -o wet.png\n"
                          "  sepset graph model.sep --path rain sprinkler --given wet");
    add_model(command);
    command.choice("--view", view_, kViewNames, "What to draw (default model)");
    command.option("-o,--output", arguments_.output, "FILE",
                   "Write .dot or .json, or .svg, .png or .pdf by Graphviz");
    command.flag("--posteriors", arguments_.posteriors, "Put posterior bars in the nodes");
    command.option("--engine", arguments_.engine, "ENGINE", "The engine for the posteriors");
    command.option("--path", arguments_.path, "A B", "Highlight an open path from A to B")
        ->expected(2);
    command.option("--given", arguments_.given, "C,D", "What is known, for --path");
    command.option("--exposure", arguments_.exposures, "X", "Mark these, in place of the file's");
    command.option("--outcome", arguments_.outcomes, "Y", "Likewise the outcome");
    command.option("--adjusted", arguments_.adjusted, "C,D",
                   "Likewise the set that is adjusted for");
    command.option("--latent", arguments_.latent, "U,V", "Likewise what is never observed");
    add_evidence(command);
    add_interventions(command);
    command.flag("--json", json_, "Print the nodes and edges as JSON");
    add_limits(command);
  }

  void add_compare() {
    Command command =
        add("compare", compare_command, "Run engines side by side, against the exact answer",
            "  sepset compare patch.sep --engine bp --engine mean_field --engine gibbs\n"
            "  sepset compare stereo.sep --engine trws --engine expansion --json");
    add_model(command);
    command
        .option("--engine", arguments_.engines, "ENGINE",
                "An engine to run; repeatable: " + one_of(engine_names()))
        ->required();
    add_evidence(command);
    add_interventions(command);
    add_queries(command);
    command.flag("--json", json_, "Print JSON");
    add_limits(command);
  }

  void add_test() {
    Command command = add("test", test_command, "Check each NAME.sep against NAME.expected.json",
                          "  sepset test models --update\n  sepset test models --junit report.xml");
    command.option("PATH", arguments_.models, "", "Models, or folders to search for them")
        ->required();
    command.flag("--update", arguments_.update,
                 "Write the expected files that are missing or differ");
    command.option("--junit", arguments_.output, "FILE", "Write a JUnit XML report");
    add_limits(command);
  }

  void add_convert() {
    Command command =
        add("convert", convert_command, "Convert a model between formats, by extension",
            "  sepset convert alarm.bif alarm.sep\n  sepset convert model.sep model.uai");
    add_model(command, "IN");
    command.option("OUT", arguments_.output, "", "The file to write")->required();
    add_limits(command);
  }

  void add_fmt() {
    Command command = add("fmt", fmt_command, "Give models the standard layout",
                          "  sepset fmt model.sep\n  sepset fmt --check models");
    command.option("PATH", arguments_.models, "", "Models, or folders to search for them")
        ->required();
    command.flag("--check", arguments_.check, "Change nothing, and fail if anything would change");
    add_memory(command);
  }

  void add_lsp() {
    Command command =
        add("lsp", lsp_command, "Serve an editor by the Language Server Protocol", "  sepset lsp");
    command.flag("--stdio", stdio_, "On standard input and output, which is the only way");
  }

  void add_manual() {
    Command command = add("manual", nullptr, "Print the man page or a shell's completions",
                          "  sepset manual man | man -l -\n  source <(sepset manual bash)");
    constexpr std::array<std::string_view, 4> kKinds{"man", "bash", "zsh", "fish"};
    command.choice("KIND", manual_, kKinds, "man, bash, zsh or fish")->required();
    command.app->callback([this] {
      print_instead(manual_ == "man" ? man_page(infos_, SEPSET_VERSION)
                                     : completion_script(infos_, manual_));
    });
  }

  CLI::App app_{"Sepset compiles probabilistic graphical models and answers questions about them.",
                "sepset"};
  std::vector<CommandInfo> infos_;
  Invocation invocation_;
  Arguments& arguments_ = invocation_.arguments;
  std::string format_ = "text";
  std::string view_ = "model";
  std::string method_ = "auto";
  std::string search_ = "search";
  std::string score_ = "bic";
  std::string memory_;
  double time_limit_ = 0;
  bool json_ = false;
  bool stdio_ = false;
  std::string manual_;
};

}  // namespace

Invocation parse_arguments(int argc, const char* const* argv) { return Parser().parse(argc, argv); }

}  // namespace sepset::cli
