// The same endings for musl, which comes with no C++ library.
#include "endings.cpp"
