#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "cli/commands.hpp"
#include "cli/limits.hpp"
#include "cli/output.hpp"
#include "compiler/api/program.hpp"
#include "compiler/diagnostics/costly_term.hpp"
#include "runtime/support/vocabulary.hpp"

namespace sepset::cli {
namespace {

constexpr Vocabulary kFlags{.constants = "--set",
                            .data = "--data",
                            .observe = "--observe",
                            .intervene = "--do",
                            .observe_file = "--evidence",
                            .evidence_file = "an --evidence file",
                            .query = "--query",
                            .engine = "--engine",
                            .cases = "--cases",
                            .sweep = "--sweep",
                            .echo = "--echo",
                            .memory = "--memory",
                            .json = "--json",
                            .update = "--update",
                            .unroll = "add --view unrolled",
                            .given_observed = "--given observed",
                            .statement_limit = "--limit",
                            .fit = "'sepset fit --cases FILE'",
                            .fit_cases = "--cases",
                            .given = "--given",
                            .ignore = "--ignore",
                            .weights = "--weights",
                            .iterations = "'sepset fit --iterations N'"};

int fail(int status, const std::string& message) {
  report(error_at(Span{}, message));
  return status;
}

int run_and_flush(const Invocation& invocation) {
  int status = kDone;
  try {
    status = invocation.command(invocation.arguments, invocation.context);
  } catch (...) {
    finish_output();
    throw;
  }
  finish_output();
  return status;
}

int run(int argc, const char* const* argv) {
  vocabulary() = kFlags;
  try {
    Invocation invocation = parse_arguments(argc, argv);
    limit_process_memory(invocation.context.memory_bytes);
    if (isatty(STDERR_FILENO) != 0) invocation.context.progress = show_progress;
    watch_for_stops(invocation.context);
    std::signal(SIGXFSZ, SIG_IGN);  // so that a file size limit is an error like a full disk
    std::signal(SIGCHLD, SIG_DFL);  // if it is ignored, a child's exit status is lost
    return run_and_flush(invocation);
  } catch (const AssertionError& error) {
    report(error.what());
    return kCheckFailed;
  } catch (const InputError& error) {
    report(error.what());
    return kWrongInput;
  } catch (const PlacedNoAnswer& error) {
    report(error.diagnostic());
    return kNoAnswer;
  } catch (const NoAnswer& error) {
    return fail(kNoAnswer, error.what());
  } catch (const std::bad_alloc& error) {
    return fail(kNoAnswer, out_of_memory_text(error));
  } catch (const std::filesystem::filesystem_error& error) {
    return fail(kWrongInput,
                "cannot use '" + error.path1().string() + "': " + error.code().message());
  } catch (const std::exception& error) {
    return fail(kInternalError,
                std::string("a fault in sepset itself, please report it: ") + error.what());
  }
}

}  // namespace
}  // namespace sepset::cli

int main(int argc, char** argv) { return sepset::cli::run(argc, argv); }
