// Leaves functions in every way there is, and then does all that main.c does, whose main is renamed for that.
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

static volatile long sink;
static sigjmp_buf recovery;
static char* page;

namespace shop {

struct Guard {
  KEPT ~Guard() { sink = 0; }
};

KEPT void fail(int depth) {
  if (depth == 0) throw 7;
  fail(depth - 1);
  sink = depth;
}

KEPT void guarded() {
  Guard guard;
  fail(2);
}

KEPT void attempt() {
  try {
    guarded();
  } catch (int code) {
    sink = code;
  }
}

}  // namespace shop

extern "C" {

int plain_main();
long descend(int depth);
long add(long a, long b);

KEPT long ping(long count);
KEPT long pong(long count) { return count == 0 ? 0 : ping(count - 1); }
KEPT long ping(long count) { return count == 0 ? 1 : pong(count - 1); }

KEPT int tail_call_to_library() { return getppid(); }

// Stands for the kernel's stub, which qemu keeps in no file.
void resume();
asm(".text\n.globl resume\nresume: mov x8, 139\nsvc 0");

KEPT void on_signal(int number) { sink = add(number, 1) + 1; }
KEPT void unprotect(int) { sink = mprotect(page, 4096, PROT_READ | PROT_WRITE); }
KEPT void give_up(int) { siglongjmp(recovery, 1); }

KEPT void handle(int number, void (*handler)(int)) {
  constexpr int kHasRestorer = 0x0400'0000;
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = kHasRestorer;
  action.sa_restorer = resume;
  sigaction(number, &action, nullptr);
}

KEPT void signalled() { sink = kill(getpid(), SIGUSR1); }
KEPT void touch(volatile char* byte) { *byte = 1; }
KEPT void crash(volatile char* byte) { *byte = 2; }

KEPT void survive() {
  if (sigsetjmp(recovery, 1) == 0) crash(nullptr);
  sink = 1;
}

}  // extern "C"

int main() {
  for (int round = 0; round < 2; ++round) shop::attempt();
  sink = ping(7);
  sink = tail_call_to_library();
  sink = descend(1500);
  handle(SIGUSR1, on_signal);
  for (int round = 0; round < 2; ++round) signalled();
  page = static_cast<char*>(mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  handle(SIGSEGV, unprotect);
  touch(page);
  handle(SIGSEGV, give_up);
  survive();
  sink = plain_main();
}
