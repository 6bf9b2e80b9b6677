// Checks captures against return addresses that each function notes for itself.
#define _GNU_SOURCE
#include <barewalk.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NOINLINE __attribute__((noinline))
#define REQUIRE(fact) ((fact) ? (void)0 : (printf("line %d: %s\n", __LINE__, #fact), exit(1)))
enum { ROOM = 1200 };

// A true stack, innermost first.
struct truth { void *pc; const struct truth *caller; };
#ifdef __arm__
#define UNMARKED(pc) ((void *)((uintptr_t)(pc) & ~1))
#else
#define UNMARKED(pc) (pc)
#endif
#define HERE(caller) (&(const struct truth){UNMARKED(__builtin_return_address(0)), caller})

static int holds(void *const *pcs, size_t count, const struct truth *truth) {
  for (size_t index = 0; truth; truth = truth->caller, index++)
    if (index >= count || pcs[index] != UNMARKED(truth->pc)) return 0;
  return 1;
}

// Twice, so that the second capture finds the cache filled. Returns the depth.
static NOINLINE size_t check(const struct truth *caller) {
  void *pcs[2][ROOM];
  size_t counts[2];
  for (volatile int round = 0; round < 2; round++) counts[round] = barewalk_capture(pcs[round], ROOM);
  REQUIRE(counts[0] > 1 && holds(pcs[0] + 1, counts[0] - 1, HERE(caller)));
  REQUIRE(counts[0] == counts[1] && !memcmp(pcs[0], pcs[1], counts[0] * sizeof(void *)));
  return counts[0];
}

typedef size_t callback(const struct truth *);
typedef size_t relay(callback *, const struct truth *);

static void *volatile true_return, *volatile false_return;

// Captures while the stack holds `false_return` wherever it should hold `true_return`.
static NOINLINE size_t capture_damaged(void) {
  static void *pcs[ROOM];
  static char is_damaged[64];
  void *volatile marker = 0, *volatile *volatile words = &marker;
  for (int index = 0; index < 64; index++)
    if ((is_damaged[index] = words[index] == true_return)) words[index] = false_return;
  size_t count = barewalk_capture(pcs, ROOM);
  for (int index = 0; index < 64; index++)
    if (is_damaged[index]) words[index] = true_return;
  return count;
}

static NOINLINE size_t returning_to(void *address) {
  true_return = __builtin_return_address(0), false_return = address;
  return capture_damaged();
}

static void *volatile in_library;

// Leaves a return address into its caller in `in_library`.
static NOINLINE size_t note_caller(const struct truth *caller) {
  in_library = __builtin_return_address(0);
  return check(HERE(caller));
}
