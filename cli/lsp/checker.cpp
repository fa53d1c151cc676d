#include "cli/lsp/checker.hpp"

#include <algorithm>

namespace sepset::cli::lsp {
namespace {

Checked check_safely(const Document& document, const Context& context, QuickCheck* quick) {
  try {
    return document.check(context, quick);
  } catch (const std::exception& error) {
    const Diagnostic failure =
        error_at(Span{}, std::string("the check has failed: ") + error.what());
    return {.problems = {{{document.source().get()}, failure}}};
  }
}

// So that a large variable, or one with a slip in its line, keeps its description and its states.
void keep_known(const Symbols& before, Symbols& symbols) {
  constexpr std::string_view kMark = " (when last checked)";
  for (const auto& [name, old] : before) {
    const auto now = symbols.find(name);
    if (old.description.empty() || now == symbols.end() || !now->second.description.empty())
      continue;
    now->second = old;
    now->second.parents.reset();
    if (!old.description.ends_with(kMark)) now->second.description += kMark;
  }
}

}  // namespace

Checker::Checker(Publish publish) : publish_(std::move(publish)), thread_([this] { work(); }) {}

Checker::~Checker() {
  const std::scoped_lock lock(guard_);
  closing_ = outdated_ = true;
  changed_.notify_all();
}

void Checker::submit(Version version, bool whole) {
  const std::scoped_lock lock(guard_);
  Entry& entry = entries_[version.uri];
  entry.version = std::move(version);
  entry.wants_quick = outdated_ = true;
  entry.wants_whole = whole;
  if (whole) entry.quick = {};
  changed_.notify_all();
}

void Checker::forget(const std::string& uri) {
  const std::scoped_lock lock(guard_);
  entries_.erase(uri);
  outdated_ = true;
}

std::shared_ptr<const Checker::Result> Checker::latest(const std::string& uri,
                                                       std::chrono::milliseconds patience) {
  std::unique_lock lock(guard_);
  const Entry& entry = entries_.at(uri);
  changed_.wait_for(lock, patience, [&] { return !entry.wants_quick; });
  return entry.result;
}

void Checker::work() {
  std::unique_lock lock(guard_);
  while (!closing_) {
    auto next = std::ranges::find_if(entries_, [](auto& one) { return one.second.wants_quick; });
    if (next == entries_.end())
      next = std::ranges::find_if(entries_, [](auto& one) { return one.second.wants_whole; });
    next == entries_.end() ? changed_.wait(lock) : check(lock, Entry(next->second));
  }
}

void Checker::check(std::unique_lock<std::mutex>& lock, const Entry& job) {
  constexpr std::chrono::milliseconds kQuickTime{500};
  constexpr std::size_t kQuickMemory = 1U << 27;
  outdated_ = false;
  lock.unlock();
  Context context{.threads = 1, .interrupted = &outdated_};
  QuickCheck quick{job.quick.large_files};
  if (job.wants_quick) {
    context.deadline = Context::Clock::now() + kQuickTime;
    context.memory_bytes = kQuickMemory;
  }
  Result result{job.version,
                check_safely(*job.version.document, context, job.wants_quick ? &quick : nullptr)};
  if (job.result) keep_known(job.result->checked.symbols, result.checked.symbols);
  lock.lock();
  if (outdated_) return;
  Entry& entry = entries_.at(job.version.uri);
  entry.wants_quick = false;
  entry.wants_whole = job.wants_whole && quick.partial;
  entry.quick = std::move(quick);
  entry.result = std::make_shared<const Result>(std::move(result));
  publish_(*entry.result);
  changed_.notify_all();
}

}  // namespace sepset::cli::lsp
