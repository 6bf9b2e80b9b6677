/* Plain faults, aborts and broken stacks. */
#include <assert.h>
#include <malloc.h>
#include <signal.h>

FRAME void divide(void) { sink = sink / zero; }
FRAME void illegal(void) { __builtin_trap(); }
FRAME void bad_read(void) { sink = *(volatile int *)(size_t)(zero + 32); }
FRAME void bad_write(void) { fault(); }
FRAME void bad_jump(void) { ((Function)(size_t)(zero + 0x1230))(); }
FRAME void null_call(void) { ((Function)(size_t)zero)(); }
FRAME void breakpoint(void) { __asm__ volatile("int3"); }
FRAME void raised(void) { RaiseException(0xe0001234, EXCEPTION_NONCONTINUABLE, 0, NULL); }
FRAME void fail_fast(void) { __asm__ volatile("int $0x29" : : "c"(FAST_FAIL_CORRUPT_LIST_ENTRY)); }

FRAME void aborts(void) { abort(); }
FRAME void asserts(void) { assert(zero); }
FRAME void raises(void) { raise(SIGABRT); }
FRAME void aborts_in_ucrt(void) { function_of("ucrtbase.dll", "abort")(); }
FRAME void load_msvcr120(void) { function_of("msvcr120.dll", "abort"); }
FRAME void aborts_in_msvcr120(void) { function_of("msvcr120.dll", "abort")(); }
FRAME void load_ucrtbased(void) { function_of("ucrtbased.dll", "abort"); }
FRAME void aborts_with_fail_fast(void) { function_of("ucrtbased.dll", "abort")(); }
FRAME void asserts_in_ucrt(void) {
    typedef void (*Assert)(const wchar_t *, const wchar_t *, unsigned);
    /* Else it would open a message box. */
    ((void (*)(int))function_of("ucrtbase.dll", "_set_error_mode"))(_OUT_TO_STDERR);
    ((Assert)function_of("ucrtbase.dll", "_wassert"))(L"zero", L"faults.h", 1);
}

FRAME void on_abort(int number) { say(number == SIGABRT ? "earlier SIGABRT handler\n" : "wrong signal\n"); }
FRAME void handle_abort(void) { signal(SIGABRT, on_abort); }

FRAME int recurse(int depth) {
    volatile int local = depth;
    return (zero ? 0 : recurse(depth + 1)) + local;
}
FRAME void overflow(void) { sink = recurse(0); }
FRAME DWORD WINAPI overflowing_thread(void *unused) { return (void)unused, overflow(), 0; }
FRAME void thread_overflow(void) { WaitForSingleObject(start_thread(overflowing_thread), INFINITE); }

FRAME int recurse_widely(int depth) {
    volatile char local[100000];
    local[zero] = (char)depth;
    return (zero ? 0 : recurse_widely(depth + 1)) + local[zero];
}
FRAME void probe_overflow(void) { sink = recurse_widely(0); }

/* Overruns everything from its return address to the top of the stack. */
FRAME void overrun(void) {
    void *volatile local = NULL;
    void *volatile *volatile start = &local, *volatile *word = start;
    while (*word != __builtin_return_address(0) || word == start) word++;
    NT_TIB *block = (NT_TIB *)NtCurrentTeb();
    /* 64-bit Wine 8, unlike Windows, has a handler record there, and would call it for ever. */
    void *record = block->ExceptionList, *end = block->StackBase;
    if (sizeof(void *) == 8 && record > (void *)word && record < end) end = record;
    while ((void *)word < end) *word++ = (void *)(size_t)0x41414141;
    fault();
}

/* 32-bit Wine calls the ruined handler, and faults again, until the stack is used up. So little is left. */
FRAME void smash(void) {
    enum { LEFT_BYTES = 128 << 10 };
    MEMORY_BASIC_INFORMATION stack;
    VirtualQuery(&stack, &stack, sizeof stack);
    size_t spare = (char *)&stack - (char *)stack.AllocationBase - LEFT_BYTES;
    volatile char *taken = alloca(sizeof(void *) == 4 ? spare : 1);
    *taken = 0, overrun();
}

FRAME void garbage_sp(void) {
#ifdef _WIN64
    __asm__ volatile("mov $0x1230, %rsp; push %rax");
#else
    __asm__ volatile("mov $0x1230, %esp; push %eax");
#endif
}

FRAME int compare(const void *left, const void *right) { return fault(), left < right; }
FRAME void callback(void) {
    int numbers[2] = {2, 1};
    qsort(numbers, 2, sizeof *numbers, compare);
}

/* Generated code that keeps no frame pointer and registers no unwind table. */
FRAME void jit(void) {
#ifdef _WIN64
    /* push rbx; sub rsp, 48; call rcx; add rsp, 48; pop rbx; ret */
    static const BYTE code[] = {0x53, 0x48, 0x83, 0xec, 48, 0xff, 0xd1, 0x48, 0x83, 0xc4, 48, 0x5b, 0xc3};
#else
    /* push ebx; sub esp, 8; call [esp+16]; add esp, 8; pop ebx; ret */
    static const BYTE code[] = {0x53, 0x83, 0xec, 8, 0xff, 0x54, 0x24, 16, 0x83, 0xc4, 8, 0x5b, 0xc3};
#endif
    void *page = VirtualAlloc(NULL, sizeof code, MEM_COMMIT | MEM_RESERVE, PAGE_EXECUTE_READWRITE);
    ((void (*)(Function))memcpy(page, code, sizeof code))(fault);
}

FRAME void late_library(void) { function_of("plugin.dll", "plugin_crash")(); }
