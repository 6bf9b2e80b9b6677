// Single-steps one thread of an x86 or x86-64 program, native or under Wine, and keeps a shadow stack
// of the calls and returns that it executes. At some of the instructions that it reaches for the first
// time, it writes the registers, the stack and the true return addresses. No unwind table, frame
// pointer or debug symbol takes part in that truth.
#include <elf.h>
#include <stdlib.h>

#include "maps.h"
#include "samples.h"
#include "shadow.h"
#include "skip.h"

// A callee is skipped after so many barren calls, but for one call in a few.
enum { BARREN_CALLS = 6, STEP_ONE_CALL_IN = 24 };
enum { BARREN_TURNS = 16, BARREN_TURNS_IF_FRUITFUL = 300, FRUITFUL_SITES = 1500 };
enum argument { OUT = 1, SAMPLES, STEPS, SECONDS, THREAD, PE_ENTRY, NT_CONTINUE, COMMAND };

static u64 elf_entry(void) {
  FILE *auxv = tracee_open_proc("auxv");
  u64 key = 0, value = 0;
  while (fread(&key, tracee_word_bytes(), 1, auxv) && fread(&value, tracee_word_bytes(), 1, auxv) && key != AT_ENTRY) {}
  fclose(auxv);
  return value;
}

static void start_windows(u64 entry, u64 nt_continue) {
  size_t size;
  tracee_run_to_entry(entry);
  maps_reload(&size);
  shadow_push(NULL);
  skip_set_nt_continue(nt_continue);
}

// If the loop is left by a way that `skip_loop` does not watch, the rest of the call is skipped too. That is
// a great loss in a call that drives the program, so one that has reached much new code gets more patience.
static bool is_barren_loop(struct site *site) {
  if (!site->target || site->target > site->pc || !shadow_is_certain()) return false;
  // A loop that probes the stack lowers it, so its exit would be taken for that of a recursive call.
  site->turns = site->site_count_of_turns == site_count && site->sp_of_turns == regs.rsp ? site->turns + 1 : 0;
  site->site_count_of_turns = site_count;
  site->sp_of_turns = regs.rsp;
  bool is_fruitful = site_count - shadow[shadow_depth - 1].sites_before > FRUITFUL_SITES;
  if (site->turns < (is_fruitful ? BARREN_TURNS_IF_FRUITFUL : BARREN_TURNS)) return false;
  site->turns = 0;
  return true;
}

static void record(u64 max_steps, bool is_windows) {
  u64 sites_before = site_count;
  for (bool was_called = false; step_count < max_steps;) {
    struct site *site = site_at(regs.rip);
    bool is_new = site_count != sites_before, is_entry = was_called;
    sites_before = site_count;
    was_called = false;

    if (is_windows && shadow_depth > 1 && maps_is_shared_object(regs.rip)) {
      // Wine's Unix side runs on another stack, and does not always return to where the stub called it.
      shadow_pop();
      skip_call();
    } else if (skip_nt_continue()) {
      continue;
    } else if (is_entry && site->barren_calls >= BARREN_CALLS && rand() % STEP_ONE_CALL_IN) {
      skip_call();
    } else if (is_barren_loop(site)) {
      skip_loop(site);
    } else {
      if (is_new) samples_offer();
      site_execute(site);
      shadow_follow(site);
      was_called = site->kind == CALL;
    }
  }
}

static void print_totals(void) { fprintf(stderr, "%lu steps reached %lu instructions\n", step_count, site_count); }

int main(int argc, char **argv) {
  if (argc <= COMMAND) {
    fputs("usage: stepper OUT SAMPLES STEPS SECONDS THREAD|0 PE_ENTRY|0 NT_CONTINUE|0 COMMAND...\n", stderr);
    return 2;
  }
  u64 numbers[COMMAND];
  for (int i = SAMPLES; i < COMMAND; i++) numbers[i] = strtoull(argv[i], NULL, 0);
  samples_open(argv[OUT], numbers[SAMPLES]);
  tracee_start(argv + COMMAND, numbers[SECONDS]);
  atexit(print_totals);

  if (numbers[PE_ENTRY]) start_windows(numbers[PE_ENTRY], numbers[NT_CONTINUE]);
  else if (numbers[THREAD]) tracee_follow_thread(numbers[THREAD]);
  else tracee_run_to_entry(elf_entry());
  record(numbers[STEPS], numbers[PE_ENTRY]);
  tracee_finish(0);
}
