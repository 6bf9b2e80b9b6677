// Turns faults into exceptions, as GCC's -fnon-call-exceptions allows.
#include <csignal>
#include <cstdio>

static int *volatile nowhere;

__attribute__((noipa)) static void fault() { *nowhere = 1; }

int main() {
    struct sigaction action = {};
    action.sa_handler = [](int number) { throw number; };
    for (int flags : (int[]){SA_NODEFER, SA_NODEFER | SA_ONSTACK}) {
        action.sa_flags = flags;
        sigaction(SIGSEGV, &action, nullptr);
        try {
            fault();
        } catch (int number) {
            std::printf("caught %d\n", number);
        }
    }
}
