#include "runtime/support/buffer.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <new>

#include "runtime/support/memory.hpp"
#include "runtime/support/small_pages.hpp"

namespace sepset {
namespace {

constexpr std::size_t kAlignedFrom = 1024;
constexpr std::size_t kCacheLine = 64;
constexpr std::size_t kHugePage = std::size_t{2} << 20;
constexpr std::size_t kAllocatorOverhead = 16;
constexpr std::size_t kMostInSmallPages = 16 * kHugePage;

constinit thread_local int small_page_scopes = 0;

// Most of a huge page is slower to touch in small pages than a whole one is.
std::size_t with_whole_pages(std::size_t bytes) {
  const std::size_t spare = kHugePage - bytes % kHugePage;
  return spare <= kHugePage / 2 && spare <= bytes / 3 ? bytes + spare : bytes;
}

// Not by operator new, which a program may count as well.
void* try_allocate(std::size_t bytes) {
  if (bytes < kAlignedFrom) return std::malloc(std::max<std::size_t>(bytes, 1));
  void* memory = nullptr;
  const bool small = small_page_scopes > 0 && bytes < kMostInSmallPages;
  if (!small) bytes = with_whole_pages(bytes);
  const bool huge = !small && bytes >= kHugePage;
  if (posix_memalign(&memory, huge ? kHugePage : kCacheLine, bytes) != 0) return nullptr;
#ifdef MADV_HUGEPAGE
  // First touch of small pages costs more than most kernels spend on the same bytes.
  if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return memory;
}

}  // namespace

SmallPages::SmallPages() { ++small_page_scopes; }
SmallPages::~SmallPages() { --small_page_scopes; }

void* allocate_buffer(std::size_t bytes) {
  const std::size_t noted = with_whole_pages(bytes) + kAllocatorOverhead;
  note_allocation(noted);
  if (void* memory = try_allocate(bytes)) return memory;
  note_release(noted);
  throw std::bad_alloc();
}

void free_buffer(void* memory, std::size_t bytes) noexcept {
  note_release(with_whole_pages(bytes) + kAllocatorOverhead);
  std::free(memory);
}

}  // namespace sepset
