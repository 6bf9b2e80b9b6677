#include "skip.h"

#include "shadow.h"

enum { MAX_ESCAPE_STEPS = 64, CONTEXT_EIP = 0xb8, CONTEXT_RIP = 0xf8 };

static u64 nt_continue;

void skip_set_nt_continue(u64 pc) {
  nt_continue = pc;
  site_mark_escape(site_at(pc));
}

bool skip_nt_continue(void) {
  if (regs.rip != nt_continue) return false;
  u64 landing = tracee_read_word(
      tracee_word_bytes() == 8 ? regs.rcx + CONTEXT_RIP : tracee_read_word(regs.rsp + 4) + CONTEXT_EIP);
  site_execute(site_at(nt_continue));
  while (regs.rip != landing) tracee_run((struct traps){.pc = landing});
  shadow_land();
  return true;
}

// Something wrote over the skipped call's return address. Either libgcc is about to escape through that
// slot, or an escape that was not yet known has gone by, and the slot belongs to another frame.
static void follow_overwrite(void) {
  u64 slot = shadow[shadow_depth - 1].slot;
  for (int steps = 0; steps < MAX_ESCAPE_STEPS && (steps || regs.rsp < slot); steps++) {
    if (site_of_escape(regs.rip)) return;
    if (site_at(regs.rip)->kind != OTHER) break;
    site_execute(site_at(regs.rip));
  }
  shadow_doubt();
}

// Takes the escape at the pc, and says whether it ended the call that owns `slot`.
static bool take_escape(struct site *escape, u64 slot) {
  if (!skip_nt_continue()) {
    site_execute(escape);
    if (regs.rsp > slot) shadow_land();
  }
  return regs.rsp > slot;
}

// A loop may be left by any branch. Those that lead to new code get a breakpoint while it is skipped.
static struct side_exit {
  u64 pc;
  uint8_t first_byte;
} side_exits[2 * RECENT_BRANCHES];
static int side_exit_count;

static struct side_exit *side_exit_at(u64 pc) {
  for (int i = 0; i < side_exit_count; i++)
    if (side_exits[i].pc == pc) return &side_exits[i];
  return NULL;
}

static void add_side_exit(u64 pc, u64 loop_exit) {
  if (pc == loop_exit || site_was_reached(pc) || side_exit_at(pc)) return;
  side_exits[side_exit_count++] = (struct side_exit){pc, tracee_patch(pc, BREAKPOINT)};
}

static void remove_side_exit(struct side_exit *side_exit) {
  tracee_patch(side_exit->pc, side_exit->first_byte);
  *side_exit = side_exits[--side_exit_count];
}

// Returns true if it stopped because the call's return address was overwritten.
static bool run_in_call(u64 loop_exit) {
  const u64 return_address = shadow[shadow_depth - 1].return_address, slot = shadow[shadow_depth - 1].slot;
  const u64 sp_in_loop = regs.rsp;
  while (!tracee_run((struct traps){.pc = return_address, .other_pc = loop_exit, .written_byte = slot})) {
    u64 breakpoint = tracee_hit_breakpoint() ? regs.rip - 1 : 0;
    if (breakpoint) tracee_set_pc(breakpoint);
    struct side_exit *side_exit = side_exit_at(breakpoint);
    if (side_exit) remove_side_exit(side_exit);
    // A recursive call may reach any of these addresses further down the stack.
    if (regs.rip == return_address && regs.rsp > slot) {
      shadow_pop();
      return false;
    }
    if ((side_exit || regs.rip == loop_exit) && regs.rsp >= sp_in_loop) {
      if (regs.rsp > slot) shadow_doubt();
      return false;
    }
    if (!breakpoint || side_exit) continue;
    struct site *escape = site_of_escape(breakpoint);
    if (!escape) tracee_finish(0);  // The breakpoint is the program's own.
    if (take_escape(escape, slot)) return false;
  }
  return true;
}

void skip_call(void) {
  if (run_in_call(0)) follow_overwrite();
}

void skip_loop(const struct site *branch) {
  const struct call *call = &shadow[shadow_depth - 1];
  for (int i = 0; i < RECENT_BRANCHES && call->branches[i]; i++) {
    add_side_exit(call->branches[i]->target, branch->fall_through);
    add_side_exit(call->branches[i]->fall_through, branch->fall_through);
  }
  bool is_overwritten = run_in_call(branch->fall_through);
  while (side_exit_count) remove_side_exit(side_exits);
  if (is_overwritten) follow_overwrite();
}
