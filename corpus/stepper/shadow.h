// The shadow stack: the calls that were executed and have not ended.
#pragma once
#include "sites.h"

enum { RECENT_BRANCHES = 32 };

struct call {
  u64 return_address, slot;
  struct site *callee;
  u64 sites_before, steps_before;
  // A ring of the last conditional branches that the call itself executed.
  struct site *branches[RECENT_BRANCHES];
  unsigned branch_count;
  // The stack pointer has risen above the slot.
  bool is_popped;
  // An escape left this call innermost, after so many samples. See `end_without_return`.
  bool survived_escape;
  u64 samples_at_escape;
};

// Outermost first.
extern struct call shadow[];
extern int shadow_depth;

// Notes a call whose return address is on top of the stack. `callee` may be null.
void shadow_push(struct site *callee);
// Notes that the innermost call has returned.
void shadow_pop(void);
// Updates the stack after one instruction.
void shadow_follow(struct site *executed);
// Notes that an escape has just landed.
void shadow_land(void);
// Notes that calls may have begun or ended unseen. The doubt lasts until a known call returns.
void shadow_doubt(void);
// Whether the stack is beyond doubt, and no return address has been popped.
bool shadow_is_certain(void);
