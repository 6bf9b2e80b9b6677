// A library with one frame, of FRAME_BYTES.
#include <stddef.h>

struct truth { void *pc; const struct truth *caller; };

#ifdef _WIN32
__declspec(dllexport)
#endif
size_t through(size_t (*callback)(const struct truth *), const struct truth *caller) {
  volatile char bytes[FRAME_BYTES];
  // Stale return addresses, so that a stale rule would find a plausible caller.
  for (size_t index = 0; index < FRAME_BYTES / sizeof(void *); index++) ((void *volatile *)bytes)[index] = __builtin_return_address(0);
  size_t depth = callback(&(const struct truth){__builtin_return_address(0), caller});
  return depth + (bytes[0] != bytes[sizeof(void *)]);
}
