// Leaves a trail, hangs or keeps busy, as its argument says.
#include <barewalk.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef _WIN32
#include <windows.h>
#define nap(milliseconds) Sleep(milliseconds)
#define start(work, value) CreateThread(0, 0, (LPTHREAD_START_ROUTINE)(void *)work, value, 0, 0)
#else
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>
#define nap(milliseconds) usleep(1000 * (milliseconds))
#define start(work, value) pthread_create(&(pthread_t){0}, 0, work, value)
#endif

#define KEPT __attribute__((noinline, noipa))

static int *volatile nowhere;
static volatile long count;

// Each message is one letter throughout, and that letter is its category.
static void *scribble(void *unused) {
  for (char text[201] = "";; count++) {
    memset(text, 'a' + count % 26, 200);
    barewalk_add_breadcrumb(text + 199, text);
  }
  return unused;
}

KEPT void *idle(void *unused) {
  for (;;) nap(1000000);
  return unused;
}

static int reports;
static void BAREWALK_CALL note_report(const char *path, void *unused) { reports += path != unused; }
static int saved(void) { return reports = 0, barewalk_earlier_reports(note_report, 0), reports; }

KEPT void stall(int until) {
  while (saved() < until) nap(5);
  nap(300);
  count++;
}

KEPT void *brief(void *unused) { return barewalk_heartbeat(1000), nap(190), unused; }

KEPT void spin(void) {
  for (;;) count++;
}

#ifndef _WIN32
static pthread_mutex_t locks[3];
static pthread_barrier_t all_hold;

KEPT void *take_next(void *own) {
  pthread_mutex_lock(&locks[(size_t)own]);
  pthread_barrier_wait(&all_hold);
  pthread_mutex_lock(&locks[((size_t)own + 1) % 3]);
  return own;
}

static void *open_pipe(void *unused) { return fopen("pipe", "w") ? exit(1), unused : unused; }

static void lock_up(int kind, int is_cycle) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_settype(&attributes, kind);
  for (int at = 0; at < 3; at++) pthread_mutex_init(&locks[at], &attributes);
  pthread_barrier_init(&all_hold, 0, 3);
  start(take_next, (void *)1), start(take_next, (void *)2);
  puts("ready"), fflush(stdout);
  if (is_cycle) take_next(0);
  pthread_mutex_lock(&locks[0]);
  pthread_barrier_wait(&all_hold);
  idle(0);
}
#endif

int main(int unused, char **words) {
#define is(name) !strcmp(words[1], name)
  barewalk_options options = BAREWALK_OPTIONS_INIT;
  options.flags = BAREWALK_MINIDUMP;
  options.version = "2.0";
  barewalk_install(&options);
  if (is("trail")) {
    barewalk_set_note("customer", "acme");
    for (char text[20]; count < 300; count++) sprintf(text, "step %ld", count), barewalk_add_breadcrumb("db", text);
    if (barewalk_attach_file(words[2]) || barewalk_attach_file("missing.log")) return 1;
    FILE *log = fopen(words[2], "ab");
    fputs("the last line", log), fclose(log);
    *nowhere = 1;
  }
  if (is("scribble")) {
    start(scribble, 0), start(scribble, 0), start(scribble, 0);
    while (count < 5000) nap(1);
    *nowhere = 1;
  }
  if (is("ask")) {
    start(idle, 0), nap(100);
    return barewalk_report_now("first") || barewalk_report_now(0);
  }
  if (is("stall")) {
    barewalk_heartbeat(50), stall(1);
    barewalk_heartbeat(50), stall(2);
    return barewalk_heartbeat(0);
  }
  if (is("punctual")) {
    for (int threads = 0; threads < 8; threads++) start(brief, 0), nap(200);
    for (int beat = 0; beat < 20; beat++) barewalk_heartbeat(60000), nap(10);
    barewalk_heartbeat(100), barewalk_heartbeat(0), nap(500);
    return 0;
  }
#ifndef _WIN32
  if (is("cycle")) lock_up(atoi(words[2]), 1);
  if (is("chain")) lock_up(PTHREAD_MUTEX_NORMAL, 0);
  if (is("watched")) barewalk_heartbeat(2000), lock_up(PTHREAD_MUTEX_NORMAL, 1);
  if (is("leave")) barewalk_heartbeat(300), pthread_exit(0);
  if (is("pipe")) {
    mkfifo("pipe", 0600), start(open_pipe, 0), nap(100);
    barewalk_attach_file("pipe"), barewalk_report_now(0), nap(100);
    _exit(0);
  }
  if (is("busy")) start(idle, 0), puts("ready"), fflush(stdout), spin();
#endif
  return unused;
}
