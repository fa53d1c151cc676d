#include "runtime/support/parallel.hpp"

#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <exception>
#include <map>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "runtime/support/memory.hpp"
#include "runtime/support/thread_start.hpp"

namespace sepset {
namespace {

#ifdef __SANITIZE_THREAD__

// The race detector cannot see how a packaged oneTBB synchronizes, so it gets plain threads.
void run_on_threads(int threads, std::size_t blocks, FunctionRef<void(std::size_t)> run) {
  std::atomic<std::size_t> next = 0;
  std::vector<std::jthread> workers(threads);
  for (std::jthread& worker : workers) {
    worker = std::jthread([&] {
      const auto take = [&] { return next.fetch_add(1, std::memory_order_relaxed); };
      for (std::size_t block = take(); block < blocks; block = take()) run(block);
    });
  }
}

#else

// Arenas are kept because making one costs more than a small loop.
tbb::task_arena& arena_for(int threads) {
  static std::mutex guard;
  static std::map<int, tbb::task_arena> arenas;
  const std::scoped_lock lock(guard);
  const MemoryLedger before = memory_ledger();  // a run on one thread has no arena to pay for
  tbb::task_arena& arena = arenas.try_emplace(threads, threads).first->second;
  memory_ledger() = before;
  return arena;
}

void run_on_threads(int threads, std::size_t blocks, FunctionRef<void(std::size_t)> run) {
  arena_for(threads).execute([&] {
    // Isolation keeps a waiting thread out of an outer loop's blocks, whose scratch it may hold.
    tbb::this_task_arena::isolate([&] { tbb::parallel_for(std::size_t{0}, blocks, run); });
  });
}

#endif

// Each block starts from the count of memory that the loop started with, on whichever thread, and
// the loop ends with what they all have kept.
struct SharedLedger {
  ~SharedLedger() { memory_ledger().bytes += kept; }

  MemoryLedger start = memory_ledger();
  std::atomic<std::int64_t> kept = 0;
};

class LedgerTurn {
 public:
  explicit LedgerTurn(SharedLedger& shared)
      : shared_(shared), own_(std::exchange(memory_ledger(), shared.start)) {}
  ~LedgerTurn() {
    const std::int64_t kept = std::exchange(memory_ledger(), own_).bytes - shared_.start.bytes;
    if (kept != 0) shared_.kept += kept;
  }
  LedgerTurn(const LedgerTurn&) = delete;
  LedgerTurn& operator=(const LedgerTurn&) = delete;

 private:
  SharedLedger& shared_;
  MemoryLedger own_;
};

}  // namespace

int thread_count(const Context& context) {
  if (context.threads == 1) return 1;
  static const int cores = tbb::info::default_concurrency();
  return context.threads > 0 ? std::min(context.threads, cores) : cores;
}

std::future<void> start_threads(const Context& context) {
  static std::atomic<bool> started = false;
  if (context.threads == 1 || started.exchange(true)) return {};
  return std::async(std::launch::async, [&context] {
    parallel_for(context, thread_count(context), 1, [](std::size_t, std::size_t) {});
  });
}

void parallel_for(const Context& context, std::size_t count, std::size_t grain,
                  FunctionRef<void(std::size_t, std::size_t)> body) {
  const std::size_t blocks = (count + grain - 1) / grain;
  if (blocks == 1) {
    body(0, count);
    return;
  }
  SharedLedger ledger;
  const auto run = [&](std::size_t block) {
    const LedgerTurn turn(ledger);
    body(block * grain, std::min(count, (block + 1) * grain));
  };
  if (blocks == 0 || thread_count(context) == 1) {
    for (std::size_t block = 0; block < blocks; ++block) run(block);
    return;
  }

  std::mutex guard;
  std::atomic<std::size_t> first_failed = blocks;
  std::exception_ptr failure;
  run_on_threads(thread_count(context), blocks, [&](std::size_t block) {
    if (block > first_failed.load(std::memory_order_relaxed)) return;
    try {
      run(block);
    } catch (...) {
      const std::scoped_lock lock(guard);
      if (block < first_failed) {
        first_failed = block;
        failure = std::current_exception();
      }
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace sepset
