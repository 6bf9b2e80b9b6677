/* Blocking calls that meet an ignored signal, and then something unusual. */
#include "common.h"
#include "forbid.h"
#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

static char bytes[1000000];
static int ends[2];

static void show(const char *call, long result) { dprintf(1, "%s: %ld\n", call, result < 0 ? -errno : result); }

static long parent_status(const char *format) {
  char text[4096];
  long value = 0;
  sprintf(text, "/proc/%d/status", getppid());
  FILE *file = fopen(text, "r");
  while (fgets(text, sizeof text, file)) sscanf(text, format, &value);
  return fclose(file), value;
}

static void await_sleep(void) {
  do usleep(30000);
  while ((char)parent_status("State: %c") != 'S');
}

/* Goes on in a child, once the parent's call has been disturbed. */
static int is_peer(void) {
  if (fork() != 0) return close(ends[1]), 0;
  close(ends[0]), await_sleep(), kill(getppid(), SIGWINCH), await_sleep();
  return 1;
}

static void drain(int pause_microseconds) {
  long total = 0;
  for (long count; (count = read(ends[1], bytes, 65536)) > 0; usleep(pause_microseconds)) total += count;
  show("read", total), _exit(0);
}

static void limit(int descriptor, int option, int milliseconds) {
  struct timeval time = {milliseconds / 1000, milliseconds % 1000 * 1000};
  CHECK(setsockopt(descriptor, SOL_SOCKET, option, &time, sizeof time) == 0);
}

static void meet_reset(void) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t length = sizeof address;
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  CHECK(bind(listener, (void *)&address, length) == 0 && listen(listener, 1) == 0);
  CHECK(getsockname(listener, (void *)&address, &length) == 0);
  CHECK(connect(ends[0] = socket(AF_INET, SOCK_STREAM, 0), (void *)&address, length) == 0);
  CHECK(write(ends[1] = accept(listener, NULL, NULL), bytes, 100) == 100);
  if (is_peer()) setsockopt(ends[1], SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)), _exit(0);
  show("recv", recv(ends[0], bytes, 1000, MSG_WAITALL));
}

static void reset(void) { meet_reset(), show("recv", recv(ends[0], bytes, 1000, MSG_WAITALL)); }

static void reset_and_replaced(void) {
  meet_reset(), dup2(memfd_create("empty", 0), ends[0]);
  show("read", read(ends[0], bytes, 1));
}

static void passed_descriptor(void) {
  struct { struct cmsghdr header; int descriptor; } control = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}, 1};
  struct iovec vector = {bytes, 100};
  struct msghdr message = {NULL, 0, &vector, 1, &control, sizeof control, 0};
  CHECK(write(ends[1], bytes, 100) == 100);
  if (is_peer()) _exit(sendmsg(ends[1], &message, 0) < 0);
  long passed = 0;
  for (vector.iov_len = 200; recvmsg(ends[0], &message, MSG_WAITALL) > 0; message.msg_controllen = sizeof control)
    passed += message.msg_controllen > 0;
  show("descriptors", passed);
}

static void sandboxed_write(void) {
  if (is_peer()) drain(0);
  forbid(SYS_sendto, SECCOMP_RET_KILL_PROCESS);
  show("write", write(ends[0], bytes, sizeof bytes));
}

/* On a Unix socket the timeout is for each part, and the whole takes longer. */
static void slow_write(void) {
  limit(ends[0], SO_SNDTIMEO, 1000);
  if (is_peer()) drain(120000);
  show("write", write(ends[0], bytes, sizeof bytes));
}

static void refused_connection(void) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  socklen_t length = sizeof address;
  int listener = socket(AF_UNIX, SOCK_STREAM, 0), late = socket(AF_UNIX, SOCK_STREAM, 0);
  CHECK(bind(listener, (void *)&address, sizeof address.sun_family) == 0 && listen(listener, 0) == 0);
  CHECK(getsockname(listener, (void *)&address, &length) == 0);
  CHECK(connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&address, length) == 0);
  limit(late, SO_SNDTIMEO, 300);
  if (fork() == 0) usleep(100000), kill(getppid(), SIGWINCH), _exit(0);
  show("connect", connect(late, (void *)&address, length));
}

/* The signals end only when the calls have. */
static void timeout_in_a_storm(void) {
  pid_t parent = getpid(), child = fork();
  while (child == 0) getppid() == parent ? kill(parent, SIGWINCH), usleep(20) : (_exit(0), 0);
  limit(ends[0], SO_RCVTIMEO, 20);
  for (int round = 0; round < 10; round++) CHECK(write(ends[1], bytes, 1) == 1), show("recv", recv(ends[0], bytes, 2, MSG_WAITALL));
  kill(child, SIGKILL);
}

static void file(void) {
  int memory = memfd_create("file", 0);
  CHECK(pwrite(memory, bytes, sizeof bytes, 0) == sizeof bytes);
  if (is_peer()) drain(0);
  show("sendfile", sendfile(ends[0], memory, NULL, sizeof bytes));
}

static void write_all(void) {
  for (size_t done = 0; done < sizeof bytes;) done += write(ends[0], bytes + done, sizeof bytes - done);
}

static void tracer_ends(void) {
  if (is_peer()) {
    pid_t tracer = parent_status("TracerPid: %ld");
    if (tracer) kill(tracer, SIGTERM);
    while (parent_status("TracerPid: %ld")) usleep(1000);
    drain(0);
  }
  write_all();
}

/* These three block until the test closes standard input. */
static void held_write(void) {
  if (is_peer()) say("ready"), await_end_of_input(), drain(0);
  write_all();
}

static void held_file(void) {
  int memory = memfd_create("file", 0);
  CHECK(pwrite(memory, bytes, sizeof bytes, 0) == sizeof bytes);
  if (is_peer()) say("ready"), await_end_of_input(), drain(0);
  show("sendfile", sendfile(ends[0], memory, NULL, sizeof bytes));
}

static void held_wait(void) {
  struct epoll_event input = {EPOLLIN};
  int set = epoll_create(1);
  CHECK(epoll_ctl(set, EPOLL_CTL_ADD, 0, &input) == 0);
  say("ready"), show("epoll_wait", epoll_wait(set, &input, 1, 1000000));
}

int main(int count, char **given) {
  CHECK(count == 2 && socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
#define CASE(name) if (strcmp(given[1], #name) == 0) name()
  CASE(reset_and_replaced);
  CASE(reset); CASE(passed_descriptor); CASE(sandboxed_write); CASE(slow_write); CASE(refused_connection);
  CASE(timeout_in_a_storm); CASE(file); CASE(tracer_ends); CASE(held_write); CASE(held_file);
  CASE(held_wait);
  close(ends[0]), wait(NULL);
  return 0;
}
