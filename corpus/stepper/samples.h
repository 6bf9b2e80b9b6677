// The stepper's output, which `truth/native.py` reads. Each record is a tag, a size in bytes and a
// body. Every number has 64 bits.
#pragma once
#include "tracee.h"

enum tag {
  // The text of /proc/PID/maps, for the samples that follow.
  TAG_MAPS = 1,
  // Rank, word size, stack base, depth, 18 registers, (return address, slot) innermost first, stack bytes.
  TAG_SAMPLE,
  // The number of the first sample to withdraw. All that follow it up to here go too.
  TAG_RETRACT,
};

extern u64 sample_count;

void samples_open(const char *path, u64 wanted);
// Offers the instruction at the pc, which must be new. Each gets a random rank, and is written if it may
// yet be among the `wanted` lowest. Those are an even sample of the run, however long it turns out.
void samples_offer(void);
void samples_retract_from(u64 first);
