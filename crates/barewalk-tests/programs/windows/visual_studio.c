/* For clang-cl and lld-link, with neither Microsoft's headers nor their libraries. */
#include "barewalk.h"

static volatile int zero, sink;

__declspec(noinline) static void divide(void) { sink = sink / zero; }

#ifdef __cplusplus
extern "C"
#endif
int start(void) {
    barewalk_options options = BAREWALK_OPTIONS_INIT;
    options.version = "from clang-cl";
    if (barewalk_install(&options) == 0) divide();
    return sink;
}
