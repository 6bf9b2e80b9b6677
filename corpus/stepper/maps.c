#define _GNU_SOURCE
#include "maps.h"

#include <string.h>

enum { MAX_REGIONS = 1 << 13, MAX_TEXT_BYTES = 1 << 21 };

struct region {
  u64 start, end;
  char rights[5];
  bool is_shared_object;
};

static struct region regions[MAX_REGIONS];
static int region_count;

const char *maps_reload(size_t *size) {
  static char text[MAX_TEXT_BYTES];
  FILE *file = tracee_open_proc("maps");
  *size = region_count = 0;
  while (region_count < MAX_REGIONS && *size + 1 < sizeof text && fgets(text + *size, sizeof text - *size, file)) {
    const char *line = text + *size;
    struct region *region = &regions[region_count];
    region->is_shared_object = strstr(line, ".so");
    region_count += sscanf(line, "%lx-%lx %4s", &region->start, &region->end, region->rights) == 3;
    *size += strlen(line);
  }
  fclose(file);
  return text;
}

static const struct region *region_at(u64 address) {
  for (int low = 0, high = region_count; low < high;) {
    int middle = (low + high) / 2;
    if (address < regions[middle].start) high = middle;
    else if (address >= regions[middle].end) low = middle + 1;
    else return &regions[middle];
  }
  return NULL;
}

bool maps_allow(u64 address, char right) {
  const struct region *region = region_at(address);
  return region && strchr(region->rights, right);
}

bool maps_is_shared_object(u64 address) {
  const struct region *region = region_at(address);
  return region && region->is_shared_object;
}
