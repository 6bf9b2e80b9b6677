// Crashes in the way that its argument names.
#include <cassert>
#include <climits>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>
#include <vector>
#ifdef _WIN32
#include <windows.h>
#else
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#endif
#ifdef WITH_BAREWALK
#include <barewalk.h>
#endif

#define KEPT extern "C" __attribute__((noinline, noipa))

struct Item {
  int fields[9], wanted;
};
static volatile int zero, minus_one = -1, least = INT_MIN, sink;
Item *volatile stored;
static void (*volatile callback)();

KEPT Item *find(int) { return stored; }
KEPT void pause_for(int value) { sink = value; }
KEPT void returned() { sink = find(1)->wanted; }
KEPT void argument(Item *item) { item->wanted = 1; }
KEPT void loaded() { sink = stored->wanted; }
KEPT void spilled() {
  Item *volatile item = find(2);
  pause_for(1);
  sink = item->wanted;
}
// Neither source may be named.
KEPT void either() {
  Item *item = zero ? find(3) : stored;
  for (int turn = 0; turn < 3 + zero; turn++) pause_for(turn), pause_for(-turn), pause_for(2);
  sink = item->wanted;
}
KEPT void poke(uintptr_t address) { *(volatile int *)address = 1; }
KEPT void call(uintptr_t address) {
  callback = (void (*)())address;
  callback();
  sink = 1;
}
KEPT int divide(int dividend, int divisor) { return dividend / divisor; }
KEPT int recurse(int depth) {
  volatile char room[200];
  room[0] = depth;
  return depth == minus_one ? 0 : recurse(depth + 1) + room[0];
}
KEPT void fill(char *to, size_t count) { memset(to, 'A', count); }
KEPT __attribute__((no_stack_protector)) void overrun() {
  char buffer[16];
  fill(buffer, 160);
}
KEPT __attribute__((no_stack_protector)) void overrun_caller() {
  overrun();
  sink = 1;
}
KEPT __attribute__((stack_protect)) void overrun_cookie() {
  char buffer[16];
  fill(buffer, 32);
}
KEPT void release(void *block) { free(block); }
KEPT void misalign(char *address) {
#ifdef __aarch64__
  __asm__ volatile("ldaxr x9, [%0]" : : "r"(address) : "x9");
#elif defined __arm__
  __asm__ volatile("ldrex r3, [%0]" : : "r"(address) : "r3");
#else
  __asm__ volatile("movaps (%0), %%xmm0" : : "r"(address));
#endif
}

struct Base {
  Base();
  virtual void act() = 0;
};
KEPT void act(Base *base) { base->act(); }
Base::Base() { ::act(this); }
struct Derived : Base {
  void act() override {}
};
struct Literal : std::exception {
  const char *what() const noexcept override { return "a literal"; }
};
KEPT void fail() { throw std::runtime_error("disk full"); }

int main(int, char **words) {
#ifdef WITH_BAREWALK
  barewalk_options options = BAREWALK_OPTIONS_INIT;
  options.flags = BAREWALK_MINIDUMP;
  barewalk_install(&options);
#endif
  auto is = [&](const char *name) { return !strcmp(words[1], name); };
  alignas(64) static char data[128];
  static const int constant = 1;
  if (is("returned")) returned();
  if (is("argument")) argument(stored);
  if (is("loaded")) loaded();
  if (is("spilled")) spilled();
  if (is("either")) either();
  if (is("wild")) poke(0x0bad0000);
  if (is("non-canonical")) poke((uintptr_t)0x00ad00adbeef0000ull);
  if (is("read-only")) poke((uintptr_t)&constant);
  if (is("misaligned")) misalign(data + 63);
  if (is("null-call")) call(0);
  if (is("bad-call")) call(0x0bad0000);
  if (is("trap")) __builtin_trap();
#ifdef __aarch64__
  if (is("illegal")) __asm__ volatile(".inst 0xd4000003");
#elif defined __arm__
  if (is("illegal")) __asm__ volatile(".inst.w 0xf7f08000");
#else
  if (is("illegal")) __asm__ volatile(".byte 0x0f, 0x0a");
#endif
  if (is("overflow")) sink = recurse(0);
  if (is("overrun")) overrun_caller();
  if (is("cookie")) overrun_cookie();
  if (is("by-zero")) sink = divide(1, zero);
  if (is("least")) sink = divide(least, minus_one);
  if (is("abort")) abort();
  if (is("assert")) assert(zero == 42);
  if (is("throw")) fail();
  if (is("literal")) throw Literal();
  if (is("number")) throw 7;
  if (is("own-terminate")) std::set_terminate(abort), fail();
  if (is("bad-alloc")) stored = (Item *)operator new(SIZE_MAX - 9999 - zero);
  if (is("pure")) Derived();
  if (is("index")) sink = std::vector<int>(2)[2 + zero];
  if (is("handled")) {
    try {
      fail();
    } catch (...) {
      pause_for(3);
    }
    abort();
  }
#ifdef _WIN32
  if (is("below-stack")) {
    ULONG_PTR low, high;
    GetCurrentThreadStackLimits(&low, &high);
    poke(low + 64);
  }
#else
  if (is("below-stack")) {
    auto work = [](void *guard) -> void * { return poke((uintptr_t)guard + 0xfff0), sink = 1, guard; };
    char *guard = (char *)mmap(0, 0x50000, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(guard, 0x10000, PROT_NONE);
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, guard + 0x10000, 0x40000);
    pthread_create(&thread, &attributes, work, guard);
    pthread_join(thread, 0);
  }
  if (is("double-free")) {
    void *block = malloc(20);
    release(block), release(block);
  }
  if (is("truncated")) poke((uintptr_t)mmap(0, 4096, PROT_WRITE, MAP_SHARED, fileno(tmpfile()), 0));
  if (is("sent")) {
    // QEMU dies of a SIGSEGV that comes while it forks, so the child waits for the pipe's end.
    int ends[2];
    if (pipe(ends)) return 1;
    bool is_child = !fork();
    close(ends[1]);
    if (is_child && !read(ends[0], data, 1)) usleep(50000), kill(getppid(), SIGSEGV), _exit(0);
    for (;;) pause();
  }
#endif
  return 0;
}
