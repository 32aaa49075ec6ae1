// Runs under qemu-user to give the tests a known flow. It prints where its code was loaded.
#define _GNU_SOURCE
#include <link.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "library.h"

#define KEPT __attribute__((noipa))

enum { kValues = 48 };

static jmp_buf escape;
static volatile long sink;

// Deeper than any trace unit's return stack.
KEPT long descend(int depth) {
  if (depth == 0) return 0;
  sink = descend(depth - 1);
  return sink + 1;
}

KEPT long fibonacci(int n) {
  if (n < 2) return n;
  const long sum = fibonacci(n - 1) + fibonacci(n - 2);
  sink = sum;
  return sum;
}

KEPT long add(long a, long b) { return a + b; }

KEPT long larger(long a, long b) { return a > b ? a : b; }

KEPT int compare(const void* a, const void* b) { return (int)(*(const long*)a - *(const long*)b); }

KEPT long tail_callee(long value) { return value * 3; }

KEPT long tail_caller(long value) { return tail_callee(value + 1); }

KEPT long indirect_tail_caller(long (*next)(long), long value) { return next(value); }

KEPT long collatz(long value) {
  long steps = 0;
  for (; value != 1; ++steps) {
    if (value % 2 == 0) {
      value /= 2;
    } else {
      value = 3 * value + 1;
      sink = value;
    }
  }
  return steps;
}

KEPT void thrower(int depth) {
  if (depth == 0) longjmp(escape, 1);
  if (depth > 0) thrower(depth - 1);
  sink = depth;
}

KEPT void catcher(void) {
  if (setjmp(escape) == 0) thrower(3);
}

KEPT void system_calls(void) {
  for (int count = 0; count < 3; ++count) sink = getppid();
  __asm__ volatile("isb");
}

static int print_code(struct dl_phdr_info* file, size_t size, void* unused) {
  (void)size;
  (void)unused;
  for (int index = 0; index < file->dlpi_phnum; ++index) {
    const ElfW(Phdr)* segment = &file->dlpi_phdr[index];
    if (segment->p_type != PT_LOAD || (segment->p_flags & PF_X) == 0) continue;
    printf("%lu %lu %lu %s\n", file->dlpi_addr + segment->p_vaddr, segment->p_memsz, segment->p_offset,
           file->dlpi_name);
  }
  return 0;
}

int main(void) {
  long values[kValues];
  for (int index = 0; index < kValues; ++index) values[index] = 6 * collatz(index + 20);
  qsort(values, kValues, sizeof values[0], compare);
  sink = library_fold(values, kValues, add);
  sink = library_fold(values, kValues, larger);
  sink = library_fold(values, kValues, library_gcd);
  sink = fibonacci(12);
  sink = descend(40);
  sink = tail_caller(1);
  sink = indirect_tail_caller(tail_caller, 2);
  catcher();
  system_calls();
  return dl_iterate_phdr(print_code, NULL);
}
