// What is known of each instruction that the program has reached.
#pragma once
#include "tracee.h"

enum { BREAKPOINT = 0xcc };
enum kind { OTHER, CALL, RETURN, INDIRECT_JUMP };

struct site {
  u64 pc;
  // For a conditional branch, where it may go. A `rep` instruction counts as a branch to itself.
  u64 target, fall_through;
  // How many times a backward branch has run with one stack pointer, and with no new instruction between.
  u64 turns, sp_of_turns, site_count_of_turns;
  enum kind kind;
  bool pushes_flags;
  // For a function's entry: how many calls in a row reached no new instruction.
  unsigned barren_calls;
  // An escape is the jump that ends `longjmp` or a throw. It carries a breakpoint over `first_byte`.
  bool is_escape;
  uint8_t first_byte;
};

// How many instructions have been reached, and how many steps were made.
extern u64 site_count, step_count;

// Decodes the instruction if it is new.
struct site *site_at(u64 pc);
bool site_was_reached(u64 pc);
// Returns the escape at `pc`, or null.
struct site *site_of_escape(u64 pc);
void site_mark_escape(struct site *site);
// Executes the instruction, at which the thread must be stopped.
void site_execute(struct site *site);
