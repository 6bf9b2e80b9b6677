/* Makes every kind of blocking call, each on a thread of its own, while signals that it ignores keep
 * arriving. A timeout that began again at each of them would never end. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#define MUST(condition) ((condition) ? (void)0 : (perror(#condition), _exit(90)))
#define RESULT(call) ({ long result = (call); result < 0 ? -errno : result; })
enum { BYTES = 1000000, PIECE = 40000, WAIT_MS = 200 };
static const struct timespec wait_time = {0, WAIT_MS * 1000000};
static unsigned char pattern[BYTES];

static void *drain(void *descriptor) {
  unsigned char *piece = malloc(PIECE);
  long total = 0;
  for (long count; (count = read((long)descriptor, piece, PIECE)) > 0; total += count) {
    MUST(total + count <= BYTES && memcmp(piece, pattern + total, count) == 0);
    if (total / PIECE != (total + count) / PIECE) usleep(10000);
    if (total + count == BYTES) return (void *)BYTES;
  }
  return (void *)total;
}

static void *feed(void *descriptor) {
  for (long sent = 0; sent < BYTES; sent += PIECE, usleep(10000))
    MUST(write((long)descriptor, pattern + sent, PIECE) == PIECE);
  return NULL;
}

static int ends[3][2];
enum channel { PIPE, UNIX, TCP, TERMINAL };

static void connect_ends(enum channel kind, int *pair) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t length = sizeof address;
  if (kind == PIPE) MUST(pipe(pair) == 0);
  if (kind == UNIX) MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
  if (kind == TCP) {
    int listener = socket(AF_INET, SOCK_STREAM, 0), small = 65536;
    pair[1] = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(pair[1], SOL_SOCKET, SO_SNDBUF, &small, sizeof small);
    MUST(bind(listener, (void *)&address, length) == 0 && listen(listener, 1) == 0);
    MUST(getsockname(listener, (void *)&address, &length) == 0 && connect(pair[1], (void *)&address, length) == 0);
    pair[0] = accept(listener, NULL, NULL);
  }
  if (kind == TERMINAL) {
    struct termios raw;
    pair[0] = posix_openpt(O_RDWR | O_NOCTTY);
    MUST(unlockpt(pair[0]) == 0 && (pair[1] = open(ptsname(pair[0]), O_RDWR | O_NOCTTY)) >= 0);
    tcgetattr(pair[1], &raw), cfmakeraw(&raw), tcsetattr(pair[1], TCSANOW, &raw);
  }
}

/* Defines a transfer by `call`, which has `end`, `bytes`, `vectors` and `message`. */
#define TRANSFER(name, kind, is_output, call)                                                  \
  static long name(void) {                                                                     \
    int pair[2];                                                                               \
    pthread_t other;                                                                           \
    void *drained = NULL;                                                                      \
    unsigned char *bytes = is_output ? pattern : malloc(BYTES);                                \
    struct iovec vectors[] = {{bytes, 7}, {bytes + 7, 0}, {bytes + 7, 399993}, {bytes + 400000, 600000}}; \
    struct msghdr message = {.msg_iov = vectors, .msg_iovlen = 4};                             \
    (void)message, connect_ends(kind, pair);                                                   \
    int end = pair[is_output];                                                                 \
    pthread_create(&other, NULL, is_output ? drain : feed, (void *)(long)pair[!is_output]);    \
    long moved = RESULT(call);                                                                 \
    if (moved != BYTES) return moved;                                                          \
    pthread_join(other, &drained);                                                             \
    return is_output ? (long)drained : memcmp(bytes, pattern, BYTES) ? -1 : moved;             \
  }
TRANSFER(write_to_pipe, PIPE, 1, write(end, bytes, BYTES))
TRANSFER(write_to_socket, UNIX, 1, write(end, bytes, BYTES))
TRANSFER(write_to_terminal, TERMINAL, 1, write(end, bytes, BYTES))
TRANSFER(write_vectors, PIPE, 1, writev(end, vectors, 4))
TRANSFER(send_by_tcp, TCP, 1, send(end, bytes, BYTES, 0))
TRANSFER(send_message, UNIX, 1, sendmsg(end, &message, 0))
TRANSFER(receive_all, UNIX, 0, recv(end, bytes, BYTES, MSG_WAITALL))
TRANSFER(receive_all_by_tcp, TCP, 0, recv(end, bytes, BYTES, MSG_WAITALL))
TRANSFER(receive_whole_message, UNIX, 0, recvmsg(end, &message, MSG_WAITALL))

static void *send_datagrams(void *unused) {
  for (int index = 0; index < 200; index++, usleep(1000)) MUST(write(ends[0][1], "abc", 3) == 3);
  return unused;
}

/* These are short by nature, and must not be joined. */
static long receive_datagrams(void) {
  char bytes[16];
  long longest = 0;
  pthread_t sender;
  MUST(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends[0]) == 0);
  pthread_create(&sender, NULL, send_datagrams, NULL);
  for (int index = 0; index < 200 && longest <= 3; index++) longest = recv(ends[0][0], bytes, sizeof bytes, MSG_WAITALL);
  return longest;
}

static long read_zeros(void) { return RESULT(read(open("/dev/zero", O_RDONLY), malloc(64 * BYTES), 64 * BYTES)); }
static long get_random(void) { return RESULT(getrandom(malloc(8 * BYTES), 8 * BYTES, 0)); }

static int with_timeout(int descriptor, int option) {
  MUST(setsockopt(descriptor, SOL_SOCKET, option, &(struct timeval){0, WAIT_MS * 1000}, sizeof(struct timeval)) == 0);
  return descriptor;
}

static long socket_read(void) {
  connect_ends(UNIX, ends[1]);
  return RESULT(read(with_timeout(ends[1][0], SO_RCVTIMEO), &(char){0}, 1));
}

static long socket_write(void) {
  connect_ends(UNIX, ends[2]);
  while (send(ends[2][1], pattern, PIECE, MSG_DONTWAIT) > 0) continue;
  return RESULT(write(with_timeout(ends[2][1], SO_SNDTIMEO), pattern, PIECE));
}

static long socket_accept(void) {
  int listener = socket(AF_UNIX, SOCK_STREAM, 0);
  MUST(bind(listener, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t)) == 0 && listen(listener, 1) == 0);
  return RESULT(accept(with_timeout(listener, SO_RCVTIMEO), NULL, NULL));
}

static long epoll(void) { return RESULT(epoll_wait(epoll_create(1), &(struct epoll_event){0}, 1, WAIT_MS)); }
static long epoll_masked(void) { return RESULT(epoll_pwait(epoll_create(1), &(struct epoll_event){0}, 1, WAIT_MS, &(sigset_t){0})); }
static long polls(void) { return RESULT(poll(NULL, 0, WAIT_MS)); }
static long selects(void) { return RESULT(select(0, NULL, NULL, NULL, &(struct timeval){0, WAIT_MS * 1000})); }
static long sleeps(void) { return RESULT(nanosleep(&wait_time, NULL)); }
static long signal_wait(void) { return RESULT(sigtimedwait(&(sigset_t){0}, NULL, &wait_time)); }

static long semaphore(void) {
  int set = semget(IPC_PRIVATE, 1, 0600);
  long taken = RESULT(semtimedop(set, &(struct sembuf){0, -1, 0}, 1, &wait_time));
  return semctl(set, 0, IPC_RMID), taken;
}

static long futex(void) {
  sem_t empty;
  struct timespec until;
  sem_init(&empty, 0, 0), clock_gettime(CLOCK_REALTIME, &until), until.tv_sec++;
  return RESULT(sem_timedwait(&empty, &until));
}

static long asynchronous_events(void) {
  aio_context_t context = 0;
  syscall(SYS_io_setup, 1, &context);
  return RESULT(syscall(SYS_io_getevents, context, 1, 1, &(struct io_event){0}, &wait_time));
}

static long child(void) {
  int status;
  pid_t id = fork();
  if (id == 0) usleep(WAIT_MS * 1000), _exit(3);
  return waitpid(id, &status, 0) == id ? status : -errno;
}

static void returns(int number) { (void)number; }

/* A signal that has a handler must still interrupt. */
static void interrupt_later(void) {
  timer_t timer;
  struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGALRM, ._sigev_un._tid = gettid()};
  timer_create(CLOCK_MONOTONIC, &event, &timer);
  timer_settime(timer, 0, &(struct itimerspec){wait_time, wait_time}, NULL);
}

static long handled_in_write(void) {
  int pair[2];
  connect_ends(PIPE, pair), interrupt_later();
  return RESULT(write(pair[1], pattern, BYTES));
}

static long handled_in_epoll(void) {
  interrupt_later();
  return RESULT(epoll_wait(epoll_create(1), &(struct epoll_event){0}, 1, 1000000));
}

#define CALL(name) {#name, name, 0, 0, 0}
static struct call {
  const char *name;
  long (*make)(void);
  pthread_t thread;
  long result;
  _Atomic int is_over;
} calls[] = {
    CALL(write_to_pipe), CALL(write_to_socket), CALL(write_to_terminal), CALL(write_vectors),
    CALL(send_by_tcp), CALL(send_message), CALL(receive_all), CALL(receive_all_by_tcp),
    CALL(receive_whole_message), CALL(receive_datagrams), CALL(read_zeros), CALL(get_random),
    CALL(socket_read), CALL(socket_write), CALL(socket_accept), CALL(epoll), CALL(epoll_masked),
    CALL(polls), CALL(selects), CALL(sleeps), CALL(signal_wait), CALL(semaphore), CALL(futex),
    CALL(asynchronous_events), CALL(child), CALL(handled_in_write), CALL(handled_in_epoll),
};
enum { CALLS = sizeof calls / sizeof *calls };

static void *make(void *given) {
  struct call *call = given;
  call->result = call->make(), call->is_over = 1;
  return NULL;
}

int main(void) {
  for (int index = 0; index < BYTES; index++) pattern[index] = index % 251;
  signal(SIGUSR1, SIG_IGN);
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = returns}, NULL);
  for (int index = 0; index < CALLS; index++) pthread_create(&calls[index].thread, NULL, make, calls + index);
  for (int round = 0, busy = 1; busy; round++, usleep(3000)) {
    for (int index = busy = 0; index < CALLS; index++)
      if (!calls[index].is_over) busy = 1, pthread_kill(calls[index].thread, round % 2 ? SIGUSR1 : SIGWINCH);
  }
  for (int index = 0; index < CALLS; index++) printf("%s: %ld\n", calls[index].name, calls[index].result);
  puts("done"), fflush(stdout);
  return getchar() != EOF;
}
