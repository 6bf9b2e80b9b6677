/* Ends in the way that its argument names, and never has barewalk unless it is linked in. */
#include "common.h"
#include "forbid.h"
#include <setjmp.h>
#ifdef WITH_BAREWALK
#include <barewalk.h>
#endif

static const char *mode;
static sigjmp_buf recovery;
static pthread_barrier_t together;
static int *volatile bad_pointer = (int *)0x45;

static int is(const char *name) { return !strcmp(mode, name); }

FUNCTION void fault(void) { *bad_pointer = 1; }

FUNCTION void give_up(void) { abort(); }

FUNCTION void forbidden_call(void) {
  forbid(SYS_getppid, SECCOMP_RET_KILL_PROCESS);
  getppid();
  STAY();
}

FUNCTION void own_handler(int number) {
  say("handled");
  if (!strncmp(mode, "recover", 7)) siglongjmp(recovery, 1);
  if (is("handler-aborts")) abort();
  signal(number, SIG_DFL);
  if (is("handler-raises") || is("handler-raises-at-once")) raise(number);
  if (is("handler-kills")) kill(getpid(), number);
  while (is("handler-kills")) pause();
  STAY();
}

FUNCTION void *racer(void *unused) {
  pthread_barrier_wait(&together);
  fault();
  STAY();
  return unused;
}

static void *idle(void *unused) {
  (void)unused;
  for (;;) pause();
}

static void *start_anew(void *path) {
  execl(path, path, "plain", (char *)NULL);
  _exit(99);
}

int main(int count, char **arguments) {
  mode = arguments[count - 1];
#ifdef WITH_BAREWALK
  CHECK(barewalk_install(NULL) == 0);
#endif
  if (!strncmp(mode, "handler", 7) || !strncmp(mode, "recover", 7)) {
    int flags = is("handler-raises-at-once") ? SA_NODEFER : 0;
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = own_handler, .sa_flags = flags}, NULL);
    start(idle, NULL);
  }
  if (is("threads")) {
    pthread_barrier_init(&together, NULL, 8);
    for (int index = 0; index < 8; index++) start(racer, NULL);
    idle(NULL);
  }
  if (is("child") && fork() != 0) {
    int status;
    CHECK(wait(&status) > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
    CHECK(wait(NULL) == -1 && errno == ECHILD);
    return 7;
  }
  if (is("daemon")) {
    if (fork() != 0) return 0;
    setsid();
    dprintf(1, "daemon %d\n", getpid());
    await_end_of_input();
    say("survived");
    return 0;
  }
  if (is("ignored")) return signal(SIGSEGV, SIG_IGN), raise(SIGSEGV), 3;
  if (is("thread-executes")) start(start_anew, arguments[0]), idle(NULL);
  if (is("sent-first")) raise(SIGTRAP);
  if (is("seccomp")) forbidden_call();
  if (!sigsetjmp(recovery, 1)) fault();
  if (is("recover-then-abort")) give_up();
  return 3;
}
