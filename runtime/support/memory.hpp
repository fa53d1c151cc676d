#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <string_view>

#include "runtime/support/context.hpp"
#include "runtime/support/no_answer.hpp"

// What a run holds, so that the next price counts on top of it. Every Buffer is noted here, and a
// program may note its other allocations too. The count belongs to a thread, and parallel_for hands
// it on block by block: it depends neither on the number of threads nor on their timing.
namespace sepset {

// Throws PastCeiling, having noted nothing, past the process's ceiling.
void note_allocation(std::size_t bytes);
void note_release(std::size_t bytes) noexcept;

// While one lives, what this thread allocates counts against Context::memory_bytes. The outermost
// starts from 0, so whatever else the caller owns is left out; an inner one changes nothing.
class MemoryAccount {
 public:
  MemoryAccount();
  ~MemoryAccount();
  MemoryAccount(const MemoryAccount&) = delete;
  MemoryAccount& operator=(const MemoryAccount&) = delete;

 private:
  bool outermost_;
};

// In whole mebibytes, so that the length of a name decides nothing. 0 outside an account.
double memory_in_use();
double memory_left(const Context& context);
// Context::require_memory for a running total, part of which is allocated already. `start` is what
// was in use when the total was 0.
void require_total(const Context& context, double start, double total, std::string_view what);

// One thread's count.
struct MemoryLedger {
  std::int64_t bytes = 0;
  bool open = false;
};

// For work that is done on behalf of another thread, and for a main() that counts from its start.
MemoryLedger& memory_ledger();

// For a program's main(): from now on, noted allocations fail where all threads together would hold
// more than `bytes`. It catches what no price foresaw, and never steers the choice of an engine.
void set_memory_ceiling(std::size_t bytes);
// What such an allocation throws.
struct PastCeiling : std::bad_alloc {};
// How often that has happened, on any thread.
std::size_t ceiling_hits();
NoAnswer past_limit(std::size_t memory_bytes);

// Returns work(). At the ceiling it throws NoAnswer, so that other work can go on.
template <class Work>
auto within_limit(const Context& context, Work work) {
  try {
    return work();
  } catch (const PastCeiling&) {
    throw past_limit(context.memory_bytes);
  }
}

}  // namespace sepset
