// The runs of a sweep: side by side in batches, and written in order between the batches.
#include "compiler/api/sweep.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "compiler/api/writers/rows.hpp"
#include "compiler/data/files.hpp"
#include "runtime/support/memory.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset {
namespace {

// All that is left of a run, once its model is gone.
struct FinishedRun {
  RowOutput row;
  SweepNotice notice;
  std::vector<std::string> contents;  // of the notice's outputs
  std::optional<InputError> error;    // unless it is an assertion's
  bool refuted = false;
  Stats stats;

  [[nodiscard]] std::size_t bytes() const {
    std::size_t total = row.text.size();
    for (const std::string& content : contents) total += content.size();
    return total;
  }
};

RowFormat sweep_format(const Sweep& sweep, OutputFormat format) {
  const std::vector<std::string> names = sweep.names();
  std::vector<std::size_t> all(names.size());
  std::iota(all.begin(), all.end(), 0);
  return {format, names, all};
}

class SweepWriter {
 public:
  SweepWriter(const Sink& sink, const Sweep& sweep, const SweepOptions& options)
      : sink_(sink),
        sweep_(sweep),
        options_(options),
        context_(sweep.context()),
        format_(sweep_format(sweep, options.format)) {}

  SweepTally write() {
    const auto start = Context::Clock::now();
    while (next_ < sweep_.size()) {
      throw_if_stopped();
      for (std::optional<FinishedRun>& run : run_batch()) {
        if (!run) break;
        deliver(*std::exchange(run, std::nullopt));
      }
      if (options_.flush) options_.flush();  // these rows stand, however the sweep ends
      context_.report("sweeping", static_cast<double>(next_) / static_cast<double>(sweep_.size()));
    }
    if (common_error_ && sweep_.size() > 1) throw InputError(*common_error_);
    release_held_rows();
    tally_.seconds = std::chrono::duration<double>(Context::Clock::now() - start).count();
    return tally_;
  }

 private:
  void throw_if_stopped() const {
    try {
      context_.throw_if_stopped();
    } catch (const NoAnswer& stop) {
      throw NoAnswer(stop.reason(), fmt::format("{} for row {} of {}", stop.what(), tally_.rows + 1,
                                                sweep_.size()));
    }
  }

  // The runs from next_ on. One is missing if it was not begun, was stopped, or lacked the memory
  // that others held; those after it are then of no use.
  std::vector<std::optional<FinishedRun>> run_batch() {
    constexpr std::size_t kRunsInBatch = 1024;
    constexpr std::size_t kShareOfMemory = 32;
    // Threads wait for each other at its end, so a batch lasts for several runs.
    constexpr int kRunsOfPatience = 8;
    constexpr std::chrono::milliseconds kLeastTime(250);

    std::vector<std::optional<FinishedRun>> runs(
        std::min(alone_ ? 1 : kRunsInBatch, sweep_.size() - next_));
    const auto start = Context::Clock::now();
    const std::size_t hits = ceiling_hits();
    std::atomic<std::size_t> taken = 0;
    std::atomic<std::size_t> bytes = 0;
    const auto work = [&](std::size_t /*begin*/, std::size_t /*end*/) {
      for (bool more = true; more && !context_.should_stop();) {
        const std::size_t i = taken++;
        if (i >= runs.size()) return;
        const auto begun = Context::Clock::now();
        memory_ledger() = ledger_;
        runs[i] = attempt(next_ + i);
        const bool crowded = runs.size() > 1 && ceiling_hits() != hits;
        if (crowded) runs[i].reset();
        const auto now = Context::Clock::now();
        more = runs[i] && (bytes += runs[i]->bytes()) < context_.memory_bytes / kShareOfMemory &&
               now - start < kLeastTime + kRunsOfPatience * (now - begun);
      }
    };
    try {
      parallel_for(context_, std::min<std::size_t>(thread_count(context_), runs.size()), 1, work);
    } catch (const PastCeiling&) {
      if (runs.size() == 1) throw;
    }
    memory_ledger() = ledger_;
    alone_ = alone_ || ceiling_hits() != hits;
    return runs;
  }

  [[nodiscard]] std::optional<FinishedRun> attempt(std::size_t number) const {
    FinishedRun run;
    const auto fail = [&](const Diagnostic& error, bool wrong) {
      run.row = format_.failed(number + 1, sweep_.values(number), error, wrong);
      run.notice.outputs.clear();
      run.contents.clear();
    };
    try {
      within_limit(context_, [&] { answer(number, run); });
    } catch (const AssertionError& error) {
      fail(error.errors().front(), false);
      run.refuted = true;
    } catch (const InputError& error) {
      fail(error.errors().front(), true);
      run.error = error;
    } catch (const NoAnswer& error) {
      if (context_.should_stop()) return std::nullopt;
      fail(error_at(Span{}, error.what()), false);
    }
    return run;
  }

  void answer(std::size_t number, FinishedRun& run) const {
    Program program = sweep_.load(number);
    const Model& model = program.model();
    const std::vector<Query> queries =
        options_.prepare ? options_.prepare(program) : program.queries();
    program.check_numeric_assertions();
    const std::vector<Answer> answers = program.ask(queries);
    const auto has_failed = [](const Answer& one) { return one.failure.has_value(); };
    if (std::ranges::any_of(answers, has_failed)) context_.throw_if_stopped();
    run.notice = {program.take_warnings(), model.data_files};
    run.stats = program.stats();

    ArrayStandIn stand_in;
    if (!options_.folder.empty()) {
      const std::string folder = sweep_.folder_name(number);
      stand_in = refer_to_array_files(folder + "/");
      for (const Answer& one : answers) {
        encode_array_files(model, one, [&](const std::string& name, std::string&& content) {
          run.notice.outputs.push_back(options_.folder / folder / name);
          run.contents.push_back(std::move(content));
        });
      }
    }
    const Fit* fit = program.fitted();
    run.row = format_.answered(number + 1, sweep_.values(number), model, answers, fit, stand_in);
    if (fit == nullptr) return;
    run.row.unsettled = run.row.unsettled || !fit->estimate.converged;
    if (options_.format == OutputFormat::csv && !fit->estimate.exact) {
      run.notice.warnings.push_back(approximate_fit_warning(*fit));
    }
  }

  // While all runs have one error, it may be none of the values' doing, so their rows are held.
  void deliver(FinishedRun run) {
    if (next_ == 0) common_error_ = run.error;
    if (common_error_ && run.error &&
        std::string_view(run.error->what()) == common_error_->what()) {
      ++next_;
      return;
    }
    release_held_rows();
    if (next_ == 0) sink_(format_.heading());
    keep_new_warnings(run.notice.warnings);
    if (options_.notify) options_.notify(run.notice);
    for (std::size_t f = 0; f < run.contents.size(); ++f) {
      make_folder(run.notice.outputs[f].parent_path());
      write_atomically(run.notice.outputs[f], run.contents[f]);
    }
    sink_(run.row.text);
    run.row.add_to(tally_);
    tally_.refuted += run.refuted ? 1 : 0;
    tally_.files += run.contents.size();
    tally_.stats.load_seconds += run.stats.load_seconds;
    tally_.stats.compile_seconds += run.stats.compile_seconds;
    tally_.stats.inference_seconds += run.stats.inference_seconds;
    ++next_;
  }

  void release_held_rows() {
    if (!common_error_) return;
    sink_(format_.heading());
    for (std::size_t number = 0; number < next_; ++number) {
      const RowOutput row =
          format_.failed(number + 1, sweep_.values(number), common_error_->errors().front(), true);
      sink_(row.text);
      row.add_to(tally_);
    }
    common_error_.reset();
  }

  void keep_new_warnings(Warnings& warnings) {
    std::erase_if(warnings, [&](const Diagnostic& warning) {
      return !warned_.insert(std::hash<std::string>()(render(warning))).second;
    });
    for (Diagnostic& warning : warnings) {
      warning.notes.push_back(
          fmt::format("first in row {}, {}", next_ + 1, sweep_.folder_name(next_)));
    }
  }

  const Sink& sink_;
  const Sweep& sweep_;
  const SweepOptions& options_;
  const Context& context_;
  RowFormat format_;
  // Every run starts from this count of memory, so that no other can change its plan.
  MemoryLedger ledger_ = memory_ledger();
  std::size_t next_ = 0;
  bool alone_ = false;
  std::optional<InputError> common_error_;
  std::unordered_set<std::size_t> warned_;
  SweepTally tally_;
};

}  // namespace

SweepTally write_sweep(const Sink& sink, const Sweep& sweep, const SweepOptions& options) {
  return SweepWriter(sink, sweep, options).write();
}

}  // namespace sepset
