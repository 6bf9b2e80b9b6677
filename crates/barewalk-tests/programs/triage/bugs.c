/* bugs BUG VARIETY: ten bugs, some of which look alike. VARIETY changes what must not matter. */
#include <assert.h>
#include <barewalk.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define BUG static __attribute__((noinline)) int

static volatile int *volatile nowhere;
static volatile int zero, variety, sink;

static inline int load(void) { return *nowhere; }
BUG parse_header(void) { return load() + 1; }
BUG parse_body(void) { return load() + 2; }

BUG divide(void) { return variety / zero; }

BUG check_size(void) { assert(zero); return 0; }
BUG check_order(void) { assert(zero > 1); return 0; }

BUG measure(void) { return (int)strlen((char *)nowhere + variety) + 1; }

BUG call_back(void) {
    int (*volatile callback)(void) = (int (*)(void))(size_t)(16 * variety);
    return callback() + 1;
}

BUG descend(int depth) {
    sink = depth ? descend(depth - 1) : load();
    return sink;
}

/* Which of these three meets the end of the stack is chance. */
BUG leaf(void) { volatile char room[700]; return room[zero] = 0; }
BUG pong(void);
BUG ping(void) { volatile char room[1500]; room[zero] = (char)leaf(); return zero ? 0 : pong() + room[zero]; }
BUG pong(void) { volatile char room[2100]; room[zero] = 1; return ping() + room[zero]; }

static void give_up(int number) { sink = number; abort(); }
BUG under_handler(void) {
    signal(SIGILL, give_up);
    return raise(SIGILL) + 1;
}

int main(int count, char **arguments) {
    barewalk_options options = {.size = sizeof options, .version = VERSION};
    if (count != 3 || barewalk_install(&options) != 0)
        return 2;
    variety = atoi(arguments[2]);
    switch (atoi(arguments[1])) {
    case 0: return parse_header();
    case 1: return parse_body();
    case 2: return divide();
    case 3: return check_size();
    case 4: return check_order();
    case 5: return measure();
    case 6: return call_back();
    case 7: return descend(1 + variety * variety % 1500);
    case 8: return ping();
    default: return under_handler();
    }
}
