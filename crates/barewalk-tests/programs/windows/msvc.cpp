// msvc CASE: fails in ways that only Microsoft's ABI and runtime have.
#include "common.h"

#include <stdexcept>

extern "C" void _wassert(const wchar_t *, const wchar_t *, unsigned);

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
    install(), fails(argv[1]);
    return sink;
}
