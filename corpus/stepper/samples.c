#include "samples.h"

#include <stdlib.h>

#include "maps.h"
#include "shadow.h"

// A sample has the red zone, and some of the outermost frame.
enum { BYTES_BELOW_SP = 128, BYTES_ABOVE_LAST_SLOT = 1024, MAX_STACK_BYTES = 1 << 20, SAMPLES_PER_MAP = 128 };

u64 sample_count;
static FILE *out;
static u64 wanted_count, offered_count;

void samples_open(const char *path, u64 wanted) {
  wanted_count = wanted;
  if ((out = fopen(path, "we"))) return;
  perror(path);
  exit(1);
}

static void put(u64 value) { fwrite(&value, sizeof value, 1, out); }

static bool maps_cover_sample(void) {
  for (int i = 0; i < shadow_depth; i++)
    if (!maps_allow(shadow[i].return_address, 'x')) return false;
  return maps_allow(regs.rip, 'x') && maps_allow(regs.rsp - BYTES_BELOW_SP, 'w');
}

static void write_maps(void) {
  size_t size;
  const char *text = maps_reload(&size);
  put(TAG_MAPS);
  put(size);
  fwrite(text, 1, size, out);
}

static void write_sample(u64 rank) {
  static uint8_t stack[MAX_STACK_BYTES];
  unsigned word = tracee_word_bytes();
  u64 base = regs.rsp - BYTES_BELOW_SP, needed = shadow[0].slot + BYTES_ABOVE_LAST_SLOT - base;
  size_t size = needed <= MAX_STACK_BYTES ? tracee_read(base, stack, needed) : 0;
  // A return address that is out of its slot cannot be asked of a walker.
  for (int i = 0; i < shadow_depth; i++) {
    u64 slot = shadow[i].slot, held = 0;
    if (slot < regs.rsp || slot + word > base + size) return;
    __builtin_memcpy(&held, stack + (slot - base), word);
    if (held != shadow[i].return_address) return;
  }
  if (sample_count % SAMPLES_PER_MAP == 0 || !maps_cover_sample()) write_maps();

  u64 head[] = {rank, word, base, shadow_depth,
                regs.rax, regs.rcx, regs.rdx, regs.rbx, regs.rsp, regs.rbp, regs.rsi, regs.rdi,
                regs.r8, regs.r9, regs.r10, regs.r11, regs.r12, regs.r13, regs.r14, regs.r15, regs.rip, regs.eflags};
  put(TAG_SAMPLE);
  put(sizeof head + shadow_depth * 2 * sizeof(u64) + size);
  fwrite(head, sizeof head, 1, out);
  for (int i = shadow_depth; i--;) {
    put(shadow[i].return_address);
    put(shadow[i].slot);
  }
  fwrite(stack, 1, size, out);
  sample_count++;
}

void samples_offer(void) {
  if (!shadow_is_certain()) return;
  u64 rank = rand();
  // Half as many again as are wanted, since some will be withdrawn or lie in generated code.
  if (rank * ++offered_count <= wanted_count * RAND_MAX * 3 / 2) write_sample(rank);
}

void samples_retract_from(u64 first) {
  if (first == sample_count) return;
  put(TAG_RETRACT);
  put(sizeof first);
  put(first);
}
