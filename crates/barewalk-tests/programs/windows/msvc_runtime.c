/* Stands in for the start-up code in Microsoft's msvcrt.lib, which is not free to install.
   With -DLIBRARY it is that of a DLL, and otherwise of a program. */
typedef void (*Initializer)(void);

#define IN(name) __attribute__((section(name), used))

void exit(int), _initterm(const Initializer *, const Initializer *);
int main(int, char **), _configure_narrow_argv(int), _crt_atexit(Initializer), *__p___argc(void);
char ***__p___argv(void);

/* The linker sorts these sections by name, around those of the program. */
IN(".CRT$XCA") static const Initializer before_initializers;
IN(".CRT$XCZ") static const Initializer after_initializers;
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

#ifdef LIBRARY
int __stdcall _DllMainCRTStartup(void *module, unsigned reason, void *reserved) {
    enum { DLL_PROCESS_ATTACH = 1 };
    (void)module, (void)reserved;
    if (reason == DLL_PROCESS_ATTACH) _initterm(&before_initializers, &after_initializers);
    return 1;
}
#else
void mainCRTStartup(void) {
    _configure_narrow_argv(1);
    _initterm(&before_initializers, &after_initializers);
    exit(main(*__p___argc(), *__p___argv()));
}
#endif
