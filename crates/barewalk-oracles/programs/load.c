// Loads the named library with its imports bound, and stops.
#include "mark.h"

#ifdef _WIN32
#include <windows.h>
#define LOAD(name) LoadLibraryA(name)
#else
#include <dlfcn.h>
#define LOAD(name) dlopen(name, RTLD_NOW)
#endif

int main(int argc, char **argv) {
  if (argc != 2 || !LOAD(argv[1])) return 1;
  mark();
}
