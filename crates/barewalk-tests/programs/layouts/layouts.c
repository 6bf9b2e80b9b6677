// Calls into a library that is in memory in an odd way. Arguments: the way, the library, and
// "crash" or "wait".
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef void Outer(volatile int *);
enum { PAGE = 4096, IN_BUNDLE = 4 * PAGE, ROOM = 1 << 20 };

static Outer *from_bundle(const char *path) {
  static union {
    ElfW(Ehdr) header;
    char bytes[PAGE];
  } page;
  int file = open(path, O_RDONLY);
  if (pread(file, &page, PAGE, IN_BUNDLE) != PAGE) exit(2);
  const ElfW(Phdr) *segment = (const void *)(page.bytes + page.header.e_phoff);
  char *base = mmap(0, ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int left = page.header.e_phnum; left--; segment++) {
    int rights = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0);
    size_t slack = segment->p_vaddr % PAGE;
    if (segment->p_type == PT_LOAD)
      mmap(base + segment->p_vaddr - slack, segment->p_filesz + slack, rights, MAP_PRIVATE | MAP_FIXED, file,
           IN_BUNDLE + segment->p_offset - slack);
  }
  return (Outer *)(base + page.header.e_entry);
}

// As is done to get huge pages.
static int move_code(struct dl_phdr_info *module, size_t size, void *unused) {
  (void)size, (void)unused;
  if (*module->dlpi_name && !strstr(module->dlpi_name, "chain")) return 0;
  for (const ElfW(Phdr) *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
    if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X)) continue;
    size_t slack = segment->p_vaddr % PAGE, bytes = segment->p_memsz + slack;
    char *code = (char *)(module->dlpi_addr + segment->p_vaddr - slack);
    char *copy = mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memcpy(copy, code, bytes), bytes, PROT_READ | PROT_EXEC);
    mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, code);
  }
  return 0;
}

// The copy goes into the nearest free place below the library.
static void map_as_data(const char *path, Outer *outer) {
  Dl_info library;
  dladdr((void *)outer, &library);
  int file = open(path, O_RDONLY);
  char *place = library.dli_fbase;
  do place -= PAGE;
  while (mmap(place, PAGE, PROT_READ, MAP_PRIVATE | MAP_FIXED_NOREPLACE, file, 0) == MAP_FAILED);
}

// The loader's entry for the library then leads nowhere, nor to any later one.
static void damage_list(void *handle) {
  struct link_map *link = handle;
  link->l_addr += 8;
  link->l_next = (void *)0x41414141;
}

int main(int count, char **words) {
  if (count != 4) return 2;
  const char *way = words[1], *path = words[2];
  volatile int waits = !strcmp(words[3], "wait");
  void *handle = !strcmp(way, "bundled")     ? NULL
                 : !strcmp(way, "namespace") ? dlmopen(LM_ID_NEWLM, path, RTLD_NOW)
                                             : dlopen(path, RTLD_NOW);
  Outer *outer = handle ? (Outer *)dlsym(handle, "outer") : from_bundle(path);
  if (!strcmp(way, "twice")) map_as_data(path, outer);
  if (!strcmp(way, "moved")) dl_iterate_phdr(move_code, NULL);
  puts("ready");
  fflush(stdout);
  if (!strcmp(way, "damaged")) damage_list(handle);
  outer(&waits);
  return 1;
}
