/* A DLL in which a function without a name follows each export, and exports follow each other. */
volatile int sink;
void (*volatile never_returns)(void);

static void hidden(void), hidden_too(void);

__declspec(dllexport) void __stdcall visible(int count) {
    if (count > 3)
        sink = count;
    hidden();
    sink = 2;
}

static __attribute__((noinline)) void hidden(void) {
    never_returns();
    sink = 3;
}

__declspec(dllexport) void dies(void) {
    sink = 4;
    hidden_too();
    never_returns();
    __builtin_unreachable();
}

static __attribute__((noinline)) void hidden_too(void) {
    never_returns();
    sink = 5;
}
