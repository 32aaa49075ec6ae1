#include "cli/heap.hpp"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

namespace tracepipe {

// Buffers of megabytes are made by one thread and freed by another, all the time. Left alone, glibc
// returns each to the kernel, and faulting the next one in costs more than decoding it. So there is one
// heap that keeps its pages, and they are huge ones, which spares the path cache its TLB misses too.
void prepare_heap([[maybe_unused]] std::uint64_t budget) {
#ifdef __GLIBC__
  constexpr int kLargestFromHeap = 32 << 20;
  constexpr long kSmallPage = 4096;
  const auto size = static_cast<int>(std::min<std::uint64_t>(budget, 1U << 30U));
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_THRESHOLD, kLargestFromHeap);
  mallopt(M_TRIM_THRESHOLD, size + kLargestFromHeap);
  // With larger base pages, one huge page can be more than the whole budget.
  if (sysconf(_SC_PAGESIZE) != kSmallPage) return;

  // Growing the heap only reserves addresses. Pages come as they are first used.
  auto* const start = static_cast<char*>(sbrk(0));
  mallopt(M_TOP_PAD, size);
  void* volatile growth = std::malloc(1 << 20);
  mallopt(M_TOP_PAD, 1 << 20);
  madvise(start, static_cast<std::size_t>(static_cast<char*>(sbrk(0)) - start), MADV_HUGEPAGE);
  std::free(growth);
#endif
}

}  // namespace tracepipe
