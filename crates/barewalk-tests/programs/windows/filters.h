/* The program's own filters and handlers. */

static LPTOP_LEVEL_EXCEPTION_FILTER chained;
static void *volatile locked_page;

#define FILTER(name, answer) \
    FRAME LONG WINAPI name(EXCEPTION_POINTERS *exception) { return (void)exception, say(#name "\n"), answer; }

FILTER(passing_filter, EXCEPTION_CONTINUE_SEARCH)
FILTER(ending_filter, EXCEPTION_EXECUTE_HANDLER)
FILTER(exiting_filter, (ExitProcess(42), 0))
FILTER(aborting_filter, (abort(), 0))
FILTER(chaining_filter, chained(exception))
FILTER(mending_filter, (VirtualProtect(locked_page, 1, PAGE_READWRITE, &(DWORD){0}), EXCEPTION_CONTINUE_EXECUTION))

FRAME void set_passing(void) { SetUnhandledExceptionFilter(passing_filter); }
FRAME void set_ending(void) { SetUnhandledExceptionFilter(ending_filter); }
FRAME void set_exiting(void) { SetUnhandledExceptionFilter(exiting_filter); }
FRAME void set_aborting(void) { SetUnhandledExceptionFilter(aborting_filter); }
FRAME void set_mending(void) { SetUnhandledExceptionFilter(mending_filter); }
FRAME void set_none(void) { SetUnhandledExceptionFilter(NULL); }

FRAME void touch_locked_page(void) {
    locked_page = VirtualAlloc(NULL, 1, MEM_COMMIT | MEM_RESERVE, PAGE_NOACCESS);
    *(volatile int *)locked_page = 1;
    say("went on\n");
}

FRAME LONG WINAPI swallow(EXCEPTION_POINTERS *exception) { return (void)exception, EXCEPTION_CONTINUE_EXECUTION; }

/* An exception that barewalk sees, and that the program survives. */
FRAME void harmless_exception(void) {
    void *handler = AddVectoredExceptionHandler(0, swallow);
    RaiseException(EXCEPTION_PRIV_INSTRUCTION, 0, 0, NULL);
    RemoveVectoredExceptionHandler(handler);
}

FRAME void replaced(void) { set_ending(), fault(); }
FRAME void replaced_by_none(void) { set_none(), fault(); }
FRAME void replaced_and_chained(void) { chained = SetUnhandledExceptionFilter(chaining_filter), fault(); }
FRAME void replaced_and_restored(void) {
    LPTOP_LEVEL_EXCEPTION_FILTER kept = SetUnhandledExceptionFilter(exiting_filter);
    harmless_exception();
    SetUnhandledExceptionFilter(kept);
    fault();
}
/* As libraries do that make sure of their place from time to time. */
FRAME void replaced_repeatedly(void) {
    for (int round = 0; round < 40; round++) {
        LPTOP_LEVEL_EXCEPTION_FILTER found = SetUnhandledExceptionFilter(chaining_filter);
        if (found != chaining_filter) chained = found;
        harmless_exception();
    }
    fault();
}

FRAME void vectored_recovery(void) { AddVectoredExceptionHandler(0, mending_filter), touch_locked_page(); }

/* A frame-based handler, which is what __try makes, in the form that GCC can express. */
__attribute__((used)) static int mending_frame_handler(void) { return mending_filter(NULL), ExceptionContinueExecution; }
FRAME void frame_recovery(void) {
#if defined(_WIN64) && defined(__SEH__)
    __asm__(".seh_handler mending_frame_handler, @except");
    touch_locked_page();
#elif defined(_WIN64)
    vectored_recovery();
#else
    NT_TIB *block = (NT_TIB *)NtCurrentTeb();
    void *volatile record[2] = {block->ExceptionList, (void *)mending_frame_handler};
    block->ExceptionList = (void *)record;
    touch_locked_page();
    block->ExceptionList = record[0];
#endif
}

FRAME DWORD WINAPI prober(void *unused) { return (void)unused, say(IsBadReadPtr((void *)16, 1) ? "went on\n" : ""), 0; }
FRAME void system_recovery(void) { WaitForSingleObject(start_thread(prober), INFINITE); }

FRAME void survived_signal(void) { handle_abort(), raise(SIGABRT), say("went on\n"); }

/* What a debugger would turn into exceptions. */
FRAME void debugger_bait(void) {
    OutputDebugStringA("for the debugger");
    CloseHandle((HANDLE)0x7ff0);
    say("went on\n");
}
