/* Stands in for the start-up code in Microsoft's msvcrt.lib, which is not free to install.
   Each part is compiled by itself: COMMON, PROBE, LIBRARY and PROGRAM. */
typedef void (*Initializer)(void);

#define IN(name) __attribute__((section(name), used))

void exit(int), _exit(int), _initterm(const Initializer *, const Initializer *);
int main(int, char **), _configure_narrow_argv(int), _crt_atexit(Initializer), *__p___argc(void);
char ***__p___argv(void);
int _seh_filter_exe(unsigned long, void *);

extern const Initializer before_initializers, after_initializers;

#ifdef COMMON
/* The linker sorts these sections by name, around those of the program. */
IN(".CRT$XCA") const Initializer before_initializers = 0;
IN(".CRT$XCZ") const Initializer after_initializers = 0;
IN(".CRT$XLA") static const Initializer before_callbacks;
IN(".CRT$XLZ") static const Initializer after_callbacks;
IN(".tls") char _tls_start;
IN(".tls$ZZZ") char _tls_end;

unsigned _tls_index, _fltused;
IN(".rdata$T") const struct {
    const void *start, *end, *index, *callbacks;
    unsigned zeros, flags;
} _tls_used = {&_tls_start, &_tls_end, &_tls_index, &before_callbacks + 1, 0, 0};

const void *const type_info_methods __asm__("??_7type_info@@6B@") = 0;

#ifdef __i386__
__asm__(".globl __tls_array, \"__CxxThrowException@8\"\n"
        ".set __tls_array, 0x2c\n"
        "\"__CxxThrowException@8\": jmp *__imp___CxxThrowException");
#endif

int atexit(Initializer function) { return _crt_atexit(function); }
#elif defined PROBE
/* It touches each page of a large frame, whose size is in rax. On x86 it also makes the frame. */
#ifdef __x86_64__
__asm__(".globl __chkstk; __chkstk: mov %rsp, %r10; mov %rsp, %r11; sub %rax, %r11\n"
        "1: test %al, (%r10); sub $4096, %r10; cmp %r11, %r10; ja 1b; ret");
#else
__asm__(".globl __chkstk; __chkstk: push %ecx; lea 8(%esp), %ecx\n"
        "1: cmp $4096, %eax; jb 2f; sub $4096, %ecx; sub $4096, %eax; test %al, (%ecx); jmp 1b\n"
        "2: sub %eax, %ecx; mov %esp, %eax; mov %ecx, %esp; mov (%eax), %ecx; push 4(%eax); ret");
#endif
#elif defined LIBRARY
__attribute__((weak)) int __stdcall DllMain(void *module, unsigned reason, void *reserved) {
    return (void)module, (void)reason, (void)reserved, 1;
}

int __stdcall _DllMainCRTStartup(void *module, unsigned reason, void *reserved) {
    enum { DLL_PROCESS_ATTACH = 1 };
    if (reason == DLL_PROCESS_ATTACH) _initterm(&before_initializers, &after_initializers);
    return DllMain(module, reason, reserved);
}
#else
#ifdef __x86_64__
/* In place of `__try`, for which clang needs rbp. Under a debugger, Wine 8.0 loses that register. */
__attribute__((used)) static int calls_signal_handlers(unsigned long *record, void *frame, void *context) {
    enum { CONTINUE_EXECUTION, CONTINUE_SEARCH };
    void *pointers[] = {record, context};
    return (void)frame, _seh_filter_exe(*record, pointers) < 0 ? CONTINUE_EXECUTION : CONTINUE_SEARCH;
}
#endif

void mainCRTStartup(void) {
    _configure_narrow_argv(1);
    _initterm(&before_initializers, &after_initializers);
#ifdef __x86_64__
    __asm__(".seh_handler calls_signal_handlers, @except");
    exit(main(*__p___argc(), *__p___argv()));
#else
    __try {
        exit(main(*__p___argc(), *__p___argv()));
    } __except (_seh_filter_exe(_exception_code(), _exception_info())) {
        _exit(_exception_code());
    }
#endif
}
#endif
