/* Crashes below a frame that holds scalable vectors: scalable BYTES */
#include "common.h"
#include <arm_sve.h>
#include <sys/prctl.h>

FRAME void use(svint32_t *vector) {
    (void)vector;
    crash();
}

FRAME int scalable(void) {
    svint32_t first = svdup_s32(1), second = svdup_s32(2);
    use(&first), use(&second);
    return svaddv(svptrue_b32(), first);
}

int main(int count, char **given) {
    MUST(count == 2 && prctl(PR_SVE_SET_VL, atoi(given[1])) == atoi(given[1]));
    return scalable() + 1;
}
