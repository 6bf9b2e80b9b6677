// msvc CASE: a program for clang-cl. Microsoft's headers are not free to install, so it has none.
#include "barewalk.h"

#define FRAME __declspec(noinline) static

extern "C" {
[[noreturn]] void abort();
int strcmp(const char *, const char *);
int strcpy_s(char *, size_t, const char *);
void _wassert(const wchar_t *, const wchar_t *, unsigned);
}

static volatile int zero, sink;

// As Microsoft's library lays it out.
namespace std {
class exception {
    const char *text;

public:
    exception(const char *text) : text(text) {}
    virtual void destroy() {}
    virtual const char *what() const { return text ? text : "Unknown exception"; }
};
}

namespace app {
struct Counted {
    virtual void count() {}
};
struct Full : Counted, std::exception {
    Full() : exception("disk is full") {}
};
struct Fickle : std::exception {
    Fickle() : exception("not this") {}
    const char *what() const override { return zero ? "one" : "other"; }
};
struct Own : std::exception {
    Own() : exception("not this") {}
    const char *what() const override { return "its own words"; }
};
}

FRAME void fails(const char *how) {
    auto is = [&](const char *name) { return !strcmp(how, name); };
    if (is("divide")) sink = sink / zero;
    if (is("abort")) abort();
    if (is("assert")) _wassert(L"größe > 0", L"disk.cpp", 12);
    if (is("invalid-parameter")) strcpy_s(nullptr, 1, how);
    if (is("throw")) throw app::Full();
    if (is("throw-own")) throw app::Own();
    if (is("throw-fickle")) throw app::Fickle();
    if (is("throw-int")) throw 1;
    sink = 1;
}

int main(int, char **argv) {
    if (barewalk_install(nullptr) == 0) fails(argv[1]);
    return sink;
}
