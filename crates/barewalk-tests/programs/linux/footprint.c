/* What a program has left of its memory, mappings and rights, and crashes with none left. */
#include "common.h"
#include <fcntl.h>
#include <grp.h>

static long status_field(const char *format) {
    char line[256];
    long value = -1;
    FILE *file = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, file)) sscanf(line, format, &value);
    return fclose(file), value;
}

static void kibibytes(void) { dprintf(1, "%ld\n", status_field("VmSize: %ld")); }

static void *wait_for_ever(void *unused) {
    for (;;) pause();
    return unused;
}

static void start_threads(int count) {
    pthread_attr_t small;
    pthread_attr_init(&small), pthread_attr_setstacksize(&small, 128 << 10);
    while (count--) MUST(pthread_create(&(pthread_t){0}, &small, wait_for_ever, NULL) == 0);
}

/* It also reads all its writable memory, as garbage collectors and Redis do. */
static void mappings_of_1000_threads(void) {
    char line[4400], rights[5];
    long count = 0;
    start_threads(1000);
    for (FILE *file = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, file); count++) {
        unsigned long start, end;
        MUST(sscanf(line, "%lx-%lx %4s", &start, &end, rights) == 3);
        for (; strncmp(rights, "rw", 2) == 0 && start < end; start += 4096) (void)*(volatile char *)start;
    }
    dprintf(1, "%ld\n", count);
}

static void libraries(void) {
    char line[4400];
    for (FILE *file = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, file);) say(line);
}

static void no_memory(void) {
    rlim_t bytes = status_field("VmSize: %ld") << 10;
    MUST(setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}) == 0);
    crash();
}

/* Rights alternate, so that no two mappings merge. A machine that allows very many gets a limit on
 * memory instead. */
static void no_mappings(void) {
    rlim_t bytes = (status_field("VmSize: %ld") << 10) + (1 << 30);
    MUST(setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}) == 0);
    for (int odd = 0; mmap(NULL, 1, odd ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;) odd = !odd;
    crash();
}

static void stderr_closed_on_exec(void) { MUST(fcntl(2, F_SETFD, FD_CLOEXEC) == 0), crash(); }

static void become_another_user(void) { MUST(setgroups(0, NULL) == 0 && setgid(1) == 0 && setuid(1) == 0); }

static void root_dropped(void) { become_another_user(), crash(); }

static void daemon_started(void) {
    for (int descriptor = 3; descriptor < 256; descriptor++) close(descriptor);
    root_dropped();
}

static const struct named cases[] = {
    NAMED(kibibytes), NAMED(mappings_of_1000_threads), NAMED(libraries), NAMED(no_memory),
    NAMED(no_mappings), NAMED(stderr_closed_on_exec), NAMED(root_dropped), NAMED(daemon_started), {0},
};

int main(int count, char **given) {
    no_core();
#ifdef WITH_BAREWALK
    MUST(barewalk_install(NULL) == 0);
#endif
    MUST(count == 2 && find(cases, given[1]));
    find(cases, given[1])();
    return 0;
}
