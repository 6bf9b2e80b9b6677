// The thread that is being recorded, under ptrace. When it ends, so does the stepper.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/user.h>

typedef uint64_t u64;

// Valid while the thread is stopped.
extern struct user_regs_struct regs;

// Where `tracee_run` stops. Zero stands for none.
struct traps {
  u64 pc, other_pc;
  u64 written_byte;
};

// Starts the command, stopped. It is killed after `seconds`.
void tracee_start(char **command, unsigned seconds);
// Lets the program run until it has started `nth` threads, and follows the last of them from then on.
void tracee_follow_thread(int nth);
// Runs to an address, with every signal delivered.
void tracee_run_to_entry(u64 pc);

void tracee_step(void);
// Runs to the next trap, and says whether that was the write.
bool tracee_run(struct traps traps);
// Whether the last trap came from a breakpoint instruction, which then lies just before the pc.
bool tracee_hit_breakpoint(void);
void tracee_set_pc(u64 pc);

unsigned tracee_word_bytes(void);
// Returns how many bytes could be read.
size_t tracee_read(u64 address, void *to, size_t size);
u64 tracee_read_word(u64 address);
// Writes a byte, even of code, and returns the byte that was there.
uint8_t tracee_patch(u64 address, uint8_t byte);
FILE *tracee_open_proc(const char *name);

// Kills the program and exits.
_Noreturn void tracee_finish(int status);
