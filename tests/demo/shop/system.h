// The little that the shop needs of Linux on AArch64.
#pragma once

enum { SYS_READ = 63, SYS_WRITE = 64, SYS_FSYNC = 82, SYS_EXIT = 93, SYS_CLONE = 220 };

static inline long system_call(long number, long first, long second, long third) {
  register long x8 __asm__("x8") = number;
  register long x0 __asm__("x0") = first;
  register long x1 __asm__("x1") = second;
  register long x2 __asm__("x2") = third;
  __asm__ volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
  return x0;
}

// `function` must end its thread itself.
static inline void start_thread(void (*function)(int), long argument, void* stack_top) {
  register long x8 __asm__("x8") = SYS_CLONE;
  register long x0 __asm__("x0") = 0x50F00;  // The flags that make a thread, not a process.
  register void* x1 __asm__("x1") = stack_top;
  __asm__ volatile("svc #0\n cbnz x0, 1f\n mov x0, %3\n blr %4\n1:"
                   : "+r"(x0)
                   : "r"(x8), "r"(x1), "r"(argument), "r"(function)
                   : "memory");
}
