#include "runtime/support/memory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <limits>
#include <new>
#include <utility>

#include "runtime/support/units.hpp"

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "runtime/support/vocabulary.hpp"

namespace sepset {
namespace {

constexpr std::int64_t kMebibyte = 1 << 20;
// Threads report in steps of this size, so that they seldom meet at the shared count.
constexpr std::int64_t kStep = 256 << 10;
// Freed pages go back to the system at most this often for each ceiling's worth of allocations.
constexpr std::int64_t kMostTrims = 32;

constinit thread_local MemoryLedger ledger;
constinit thread_local std::int64_t unreported = 0;

constinit std::atomic<std::int64_t> ceiling = std::numeric_limits<std::int64_t>::max();
constinit std::atomic<std::int64_t> live = 0;
constinit std::atomic<std::int64_t> freed_since_trim = 0;
constinit std::atomic<std::size_t> hits = 0;

void report_growth(std::int64_t latest) {
  const std::int64_t total = live += std::exchange(unreported, 0);
  if (total > ceiling) {
    live -= latest;
    ++hits;
    throw PastCeiling();
  }
  if (freed_since_trim > std::max(ceiling - total, ceiling / kMostTrims)) {
    freed_since_trim = 0;
#ifdef __GLIBC__
    // The allocator keeps freed pages for later, and they are part of the process too.
    malloc_trim(0);
#endif
  }
}

}  // namespace

void note_allocation(std::size_t bytes) {
  constexpr std::size_t kPastAnyMachine = std::size_t{1} << 60;  // and the counts cannot overflow
  if (bytes > kPastAnyMachine) throw std::bad_alloc();
  const auto size = static_cast<std::int64_t>(bytes);
  unreported += size;
  if (unreported > kStep) report_growth(size);
  ledger.bytes += size;
}

void note_release(std::size_t bytes) noexcept {
  const auto size = static_cast<std::int64_t>(bytes);
  ledger.bytes -= size;
  unreported -= size;
  if (unreported >= -kStep) return;
  freed_since_trim -= unreported;
  live += std::exchange(unreported, 0);
}

MemoryAccount::MemoryAccount() : outermost_(!ledger.open) {
  if (outermost_) ledger = {0, true};
}

MemoryAccount::~MemoryAccount() {
  if (outermost_) ledger.open = false;
}

double memory_in_use() {
  if (!ledger.open || ledger.bytes < 0) return 0;
  return static_cast<double>(ledger.bytes - ledger.bytes % kMebibyte);
}

double memory_left(const Context& context) {
  return std::max(0.0, static_cast<double>(context.memory_bytes) - memory_in_use());
}

void require_total(const Context& context, double start, double total, std::string_view what) {
  if (const double more = start + total - memory_in_use(); more > 0) {
    context.require_memory(more, what);
  }
}

MemoryLedger& memory_ledger() { return ledger; }

void set_memory_ceiling(std::size_t bytes) { ceiling = static_cast<std::int64_t>(bytes); }

std::size_t ceiling_hits() { return hits; }

NoAnswer past_limit(std::size_t memory_bytes) {
  return {NoAnswer::Reason::too_large,
          fmt::format("this needs more than the memory limit of {}; raise {}",
                      format_bytes(static_cast<double>(memory_bytes)), vocabulary().memory)};
}

}  // namespace sepset
