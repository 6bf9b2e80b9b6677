// Captures that must be exact on every system.
#include "truth.h"

#include <stdatomic.h>

// Frames of several shapes, in an order that `seed` picks.
static size_t descend(uint32_t seed, int depth, const struct truth *caller);
#define SHAPE(name, locals)                                                          \
  static NOINLINE size_t name(uint32_t seed, int depth, const struct truth *caller) { \
    locals;                                                                          \
    bytes[0] = 0;                                                                    \
    return descend(seed, depth, HERE(caller)) + bytes[0];                            \
  }
SHAPE(small, volatile char bytes[1])
SHAPE(paged, volatile char bytes[5000])
SHAPE(dynamic, volatile char bytes[1 + seed % 200])
SHAPE(aligned, _Alignas(64) volatile char bytes[64])
SHAPE(aligned_and_dynamic, _Alignas(32) volatile char fixed[32]; volatile char bytes[1 + seed % 99]; fixed[0] = 0; (void)fixed[0])

static NOINLINE size_t descend(uint32_t seed, int depth, const struct truth *caller) {
  static size_t (*const shapes[])(uint32_t, int, const struct truth *) = {small, paged, dynamic, aligned, aligned_and_dynamic};
  if (depth == 0) return check(HERE(caller));
  return shapes[(seed >> 16) % 5](seed * 1664525 + 1013904223, depth - 1, HERE(caller));
}

static void shapes(void) {
  size_t base = descend(0, 0, 0);
  for (int seed = 0; seed < 200; seed++) REQUIRE(descend(seed * 2654435761u, seed % 40, 0) == base + 2 * (seed % 40));
}

// Each stack is the last one with its inner part changed.
static void drifting(void) {
  size_t base = descend(0, 0, 0);
  for (int depth = 200; depth < 290; depth++)
    for (int back = 0; back < 30; back += 11) REQUIRE(descend(7, depth - back, 0) == base + 2 * (depth - back));
}

static void repeated(void) {
  size_t base = descend(0, 0, 0);
  for (int depth = 540; depth > 0; depth /= 3)
    for (int round = 0; round < 40; round++) REQUIRE(descend(7, depth, 0) == base + 2 * depth);
}

static NOINLINE void cut_short(void) {
  void *whole[ROOM], *cut[4] = {0};
  REQUIRE(barewalk_capture(whole, ROOM) > 3 && barewalk_capture(cut, 0) == 0 && !cut[0]);
  REQUIRE(barewalk_capture(cut, 3) == 3 && cut[1] == whole[1] && cut[2] == whole[2] && !cut[3]);
}

// Below `main` there may be just one frame.
static NOINLINE void short_buffer(void) { cut_short(); }

#ifdef _WIN32
#include "on_windows.h"
#else
#include "on_linux.h"
#endif

// The libraries differ in one frame's size alone.
static void reloaded(char **paths) {
  relay *first = 0;
  size_t depths[4];
  for (int round = 0; round < 4; round++) {
    void *library = load(paths[round % 2]);
    relay *through = (relay *)symbol(library, "through");
    if (!first) first = through;
    REQUIRE(through && through == first);
    depths[round] = through(check, 0);
    REQUIRE(depths[round] == depths[0]);
    unload(library);
  }
}

// The same frames are captured with a damaged return address, and then with their own.
static void after_damage(void) {
  for (volatile int round = 0; round < 3; round++) {
    REQUIRE(returning_to((void *)&in_library) == 2);
    REQUIRE(returning_to(true_return) > 3);
  }
}

static atomic_int unloads, is_done;
static void *volatile in_generated_code;

static void unload_for_ever(char *path) {
  for (; !is_done; unloads++) {
    void *library = load(path);
    ((relay *)symbol(library, "through"))(note_caller, 0);
    char *code = map_code();
    in_generated_code = code + 64;
    unload(library);
    unmap_code(code);
  }
}

// The return address is a stale word, into a library or generated code that comes and goes.
static void unloading(char *path) {
  start_thread(unload_for_ever, path);
  for (int round = 0; round < ROUNDS || unloads < UNLOADS; round++)
    REQUIRE(returning_to(in_library) >= 2 && returning_to((char *)in_library + 1) >= 2 && returning_to(in_generated_code) >= 2);
  is_done = 1;
  join_thread();
}

int main(int argc, char **argv) {
  REQUIRE(argc >= 2);
  if (!strcmp(argv[1], "shapes")) shapes();
  else if (!strcmp(argv[1], "drifting")) drifting();
  else if (!strcmp(argv[1], "repeated")) repeated();
  else if (!strcmp(argv[1], "short")) short_buffer();
  else if (!strcmp(argv[1], "reloaded")) reloaded(argv + 2);
  else if (!strcmp(argv[1], "damaged")) after_damage();
  else if (!strcmp(argv[1], "unloading")) unloading(argv[2]);
  else if (!strcmp(argv[1], "coroutine")) on_coroutine();
  else if (!strcmp(argv[1], "context")) from_context();
  else if (!strcmp(argv[1], "storm")) storm();
  else return 2;
  puts("checked");
}
