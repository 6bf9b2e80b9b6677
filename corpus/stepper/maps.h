// The program's memory map, as it was when last read.
#pragma once
#include "tracee.h"

// Reads the map, and returns its text, which lasts until the next call.
const char *maps_reload(size_t *size);
// `right` is 'r', 'w' or 'x'.
bool maps_allow(u64 address, char right);
bool maps_is_shared_object(u64 address);
