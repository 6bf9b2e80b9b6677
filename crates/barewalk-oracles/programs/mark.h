// The oracles trace a program from its first mark to its second.
#pragma once

#define NOINLINE __attribute__((noinline))

static NOINLINE void mark(void) { __asm__ volatile("int3" ::: "memory"); }
