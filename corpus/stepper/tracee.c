#define _GNU_SOURCE
#include "tracee.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { OPTIONS = PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL, CODE_SEGMENT_32 = 0x23, TRAP_FLAG = 1 << 8 };
// Debug registers and their bits: Intel SDM, volume 3, "Debug Registers".
enum { DR_STATUS = 6, DR_CONTROL = 7, ENABLE_0 = 1, ENABLE_1 = 1 << 2, WATCH_WRITES_2 = 1 << 4 | 1 << 24, HIT_2 = 1 << 2 };

struct user_regs_struct regs;
static pid_t process, thread;

void tracee_finish(int status) {
  if (process) kill(process, SIGKILL);
  exit(status);
}

static void fail(const char *what) {
  if (errno == ESRCH) tracee_finish(0);
  perror(what);
  tracee_finish(1);
}

static void on_alarm(int signal) {
  (void)signal;
  kill(process, SIGKILL);
}

static int wait_for_stop(void) {
  int status;
  if (waitpid(thread, &status, __WALL) < 0 || !WIFSTOPPED(status)) {
    if (thread == process) process = 0;  // Its id is free for another process now.
    tracee_finish(0);
  }
  ptrace(PTRACE_GETREGS, thread, 0, &regs);
  return status;
}

// Resumes until the next trap, and returns the ptrace event that it stands for, if any.
// A signal handler's frames would not be on the shadow stack, so signals are dropped while recording.
// Wine grows stacks on SIGSEGV, so that one must pass.
static int resume(int request, bool is_recording) {
  for (int signal = 0;;) {
    ptrace(request, thread, 0, signal);
    int status = wait_for_stop(), event = status >> 16;
    signal = WSTOPSIG(status);
    if (is_recording && event == PTRACE_EVENT_EXEC) tracee_finish(0);
    if (signal == SIGTRAP) return event;
    if (signal == SIGFPE || signal == SIGILL || signal == SIGBUS) tracee_finish(0);
    if (is_recording && signal != SIGSEGV) signal = 0;
  }
}

static size_t debug_register(int number) { return offsetof(struct user, u_debugreg) + number * sizeof(u64); }

// A write is as slow as a step, so one that changes nothing is left out.
static void set_debug_register(int number, u64 value) {
  static u64 values[DR_CONTROL + 1];
  if (values[number] == value) return;
  if (ptrace(PTRACE_POKEUSER, thread, debug_register(number), value)) fail("debug register");
  values[number] = value;
}

void tracee_start(char **command, unsigned seconds) {
  process = thread = fork();
  if (!process) {
    personality(ADDR_NO_RANDOMIZE);
    ptrace(PTRACE_TRACEME, 0, 0, 0);
    execvp(command[0], command);
    perror(command[0]);
    _exit(127);
  }
  signal(SIGALRM, on_alarm);
  alarm(seconds);
  wait_for_stop();
  ptrace(PTRACE_SETOPTIONS, thread, 0, OPTIONS);

  // The two take turns, which is nearly twice as fast on one core.
  cpu_set_t core;
  CPU_ZERO(&core);
  CPU_SET(sched_getcpu(), &core);
  sched_setaffinity(0, sizeof core, &core);
  sched_setaffinity(thread, sizeof core, &core);
}

void tracee_follow_thread(int nth) {
  ptrace(PTRACE_SETOPTIONS, process, 0, OPTIONS | PTRACE_O_TRACECLONE);
  for (int started = 1; started <= nth; started++) {
    thread = process;
    while (resume(PTRACE_CONT, false) != PTRACE_EVENT_CLONE) {}
    unsigned long id;
    ptrace(PTRACE_GETEVENTMSG, process, 0, &id);
    thread = id;
    wait_for_stop();
    ptrace(PTRACE_DETACH, started == nth ? process : thread, 0, 0);
  }
  ptrace(PTRACE_SETOPTIONS, thread, 0, OPTIONS);
}

void tracee_run_to_entry(u64 pc) {
  while (regs.rip != pc) {
    // Each exec clears the debug registers, and the `wine` launcher makes several.
    set_debug_register(0, pc);
    set_debug_register(DR_CONTROL, ENABLE_0);
    resume(PTRACE_CONT, false);
    set_debug_register(DR_CONTROL, 0);
    set_debug_register(0, 0);
  }
}

void tracee_step(void) {
  set_debug_register(DR_CONTROL, 0);
  resume(PTRACE_SINGLESTEP, true);
}

static void store_registers(void) {
  if (ptrace(PTRACE_SETREGS, thread, 0, &regs)) fail("setting registers");
}

bool tracee_run(struct traps traps) {
  // After a step over `popf`, Linux takes the trap flag for the program's own and leaves it set.
  // 32-bit code probes for `cpuid` that way.
  if (regs.eflags & TRAP_FLAG) {
    regs.eflags &= ~TRAP_FLAG;
    store_registers();
  }
  set_debug_register(0, traps.pc);
  if (traps.other_pc) set_debug_register(1, traps.other_pc);
  if (traps.written_byte) set_debug_register(2, traps.written_byte);
  set_debug_register(DR_CONTROL, ENABLE_0 | (traps.other_pc ? ENABLE_1 : 0) | (traps.written_byte ? WATCH_WRITES_2 : 0));
  resume(PTRACE_CONT, true);
  if (!(ptrace(PTRACE_PEEKUSER, thread, debug_register(DR_STATUS), 0) & HIT_2)) return false;
  ptrace(PTRACE_POKEUSER, thread, debug_register(DR_STATUS), 0);
  return true;
}

bool tracee_hit_breakpoint(void) {
  siginfo_t trap;
  return !ptrace(PTRACE_GETSIGINFO, thread, 0, &trap) && trap.si_code == SI_KERNEL;
}

void tracee_set_pc(u64 pc) {
  regs.rip = pc;
  store_registers();
}

unsigned tracee_word_bytes(void) { return regs.cs == CODE_SEGMENT_32 ? 4 : 8; }

size_t tracee_read(u64 address, void *to, size_t size) {
  struct iovec local = {to, size}, remote = {(void *)address, size};
  ssize_t count = process_vm_readv(thread, &local, 1, &remote, 1, 0);
  return count < 0 ? 0 : count;
}

u64 tracee_read_word(u64 address) {
  u64 value = 0;
  tracee_read(address, &value, tracee_word_bytes());
  return value;
}

uint8_t tracee_patch(u64 address, uint8_t byte) {
  u64 old = ptrace(PTRACE_PEEKTEXT, thread, address, 0);
  if (ptrace(PTRACE_POKETEXT, thread, address, (old & ~0xffull) | byte)) fail("patching code");
  return old;
}

FILE *tracee_open_proc(const char *name) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/%s", thread, name);
  FILE *file = fopen(path, "r");
  if (!file) tracee_finish(0);
  return file;
}
