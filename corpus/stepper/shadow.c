#include "shadow.h"

#include "samples.h"

// Running past a call costs about as much as this many steps.
enum { MAX_DEPTH = 1 << 16, STEPS_WORTH_SKIPPING = 8, NO_DOUBT = -1 };

struct call shadow[MAX_DEPTH];
int shadow_depth;
// The calls below this depth were made before the doubt arose.
static int doubt_depth = NO_DOUBT;
// The number of samples when the last call or return was executed.
static u64 samples_at_transfer;

static struct call *innermost(void) { return &shadow[shadow_depth - 1]; }
static bool is_innermost_below(u64 sp) { return shadow_depth && innermost()->slot < sp; }

static void drop(void) {
  shadow_depth--;
  if (doubt_depth > shadow_depth) doubt_depth = shadow_depth;
}

void shadow_doubt(void) { doubt_depth = shadow_depth; }

bool shadow_is_certain(void) { return shadow_depth && doubt_depth == NO_DOUBT && !innermost()->is_popped; }

// On 32-bit x86, `longjmp` lands with setjmp's argument still pushed, which may be below the slot of a
// call that it ended. That call seems to survive, and the samples since then have a frame too many.
// In any other case the return address may have been moved, and be in use still.
static void end_without_return(void) {
  struct call call = *innermost();
  drop();
  if (call.survived_escape) samples_retract_from(call.samples_at_escape);
  else if (doubt_depth == NO_DOUBT) shadow_doubt();
}

void shadow_push(struct site *callee) {
  while (shadow_depth && (innermost()->is_popped || innermost()->slot <= regs.rsp)) end_without_return();
  if (shadow_depth == MAX_DEPTH) tracee_finish(0);
  shadow[shadow_depth++] = (struct call){
      .return_address = tracee_read_word(regs.rsp), .slot = regs.rsp, .callee = callee,
      .sites_before = site_count, .steps_before = step_count};
}

void shadow_pop(void) {
  struct call *call = &shadow[--shadow_depth];
  // Stack probes and SEH prologues return from below their slot, where skipping would miss them.
  bool left_slot = regs.rsp > call->slot;
  if (doubt_depth > shadow_depth) doubt_depth = left_slot ? NO_DOUBT : shadow_depth;
  u64 steps = step_count - call->steps_before;
  if (!call->callee || !steps) return;
  bool is_barren = left_slot && site_count == call->sites_before && steps > STEPS_WORTH_SKIPPING;
  call->callee->barren_calls = is_barren ? call->callee->barren_calls + 1 : 0;
}

void shadow_land(void) {
  // An escape's last instructions load the registers of the frame where it lands, and glibc's tables
  // name that frame as the caller there. Neither stack is the true one.
  samples_retract_from(samples_at_transfer);
  while (is_innermost_below(regs.rsp)) drop();
  if (!shadow_depth || innermost()->survived_escape) return;
  innermost()->survived_escape = true;
  innermost()->samples_at_escape = sample_count;
}

// The depth of the call that has just returned, or zero.
static int depth_of_return(enum kind executed) {
  if (executed == RETURN && shadow_depth && innermost()->return_address == regs.rip) return shadow_depth;
  for (int depth = shadow_depth; depth && shadow[depth - 1].slot < regs.rsp; depth--)
    if (shadow[depth - 1].return_address == regs.rip && (executed == RETURN || depth == shadow_depth)) return depth;
  return 0;
}

static void follow_jump(struct site *executed) {
  int returned = depth_of_return(executed->kind);
  if (returned) {
    while (shadow_depth > returned) end_without_return();
    shadow_pop();
  } else if (is_innermost_below(regs.rsp)) {
    if (shadow_depth > doubt_depth && !innermost()->survived_escape) site_mark_escape(executed);
    if (executed->is_escape) shadow_land();
    while (is_innermost_below(regs.rsp)) end_without_return();
  }
}

// `vfork` and V8's builtins pop their return address and push it again, perhaps elsewhere.
static void follow_slot(struct call *call) {
  if (call->slot < regs.rsp) call->is_popped = true;
  if (call->is_popped && !call->survived_escape && tracee_read_word(regs.rsp) == call->return_address) {
    call->slot = regs.rsp;
    call->is_popped = false;
  }
}

void shadow_follow(struct site *executed) {
  if (executed->target && shadow_depth) innermost()->branches[innermost()->branch_count++ % RECENT_BRANCHES] = executed;
  if (executed->kind == CALL) shadow_push(site_at(regs.rip));
  else if (executed->kind != OTHER) follow_jump(executed);
  else if (shadow_depth) follow_slot(innermost());
  if (executed->kind == CALL || executed->kind == RETURN) samples_at_transfer = sample_count;
}
