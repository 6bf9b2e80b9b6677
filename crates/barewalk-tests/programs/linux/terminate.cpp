// terminate standard | other | none
#include <cstring>
#include <stdexcept>
#include <sys/resource.h>
#ifdef WITH_BAREWALK
#include <barewalk.h>
#endif

struct Padding {
    virtual ~Padding() = default;
    long bytes[3] = {};
};

// Its std::exception is not at its start.
struct Spill : Padding, std::runtime_error {
    Spill() : std::runtime_error("the kettle is empty") {}
};

__attribute__((noipa)) void fail(const char *how) {
    if (std::strcmp(how, "standard") == 0) throw Spill();
    if (std::strcmp(how, "other") == 0) throw 7;
    std::terminate();
}

int main(int, char **given) {
    const rlimit none{0, 0};
    setrlimit(RLIMIT_CORE, &none);
#ifdef WITH_BAREWALK
    barewalk_install(nullptr);
#endif
    fail(given[1]);
}
