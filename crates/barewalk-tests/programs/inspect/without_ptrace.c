/* Runs a command as a container would that forbids tracing. */
#include "common.h"
#include "forbid.h"

int main(int count, char **arguments) {
  CHECK(count > 1);
  forbid(SYS_ptrace, SECCOMP_RET_ERRNO | EPERM);
  CHECK(execvp(arguments[1], arguments + 1) == 0);
}
