/* self_dump FILE stacks|images [DLL]: crashes, and has Windows' DbgHelp write its minidump. */
#include <windows.h>

#include <dbghelp.h>
#include <stdio.h>
#include <stdlib.h>

#define FUNCTION __attribute__((noipa))
#define STAY() __asm__ volatile("" ::: "memory")

static char **arguments;
static HANDLE arrived;
static int *volatile bad_pointer = (int *)0x45;

FUNCTION void parked(void) {
  SetEvent(arrived);
  for (;;) Sleep(INFINITE);
}

FUNCTION DWORD WINAPI worker(void *unused) {
  (void)unused;
  parked();
  STAY();
  return 0;
}

/* Adds every module's memory in the form that a full dump has. Wine's own full dump takes a
   request to its server for each kilobyte. */
static void add_images(FILE *file) {
  static MINIDUMP_MEMORY_DESCRIPTOR64 regions[1024];
  MINIDUMP_MEMORY64_LIST list = {0};
  MEMORY_BASIC_INFORMATION info;
  fseek(file, 0, SEEK_END);
  list.BaseRva = ftell(file);
  for (char *at = NULL; VirtualQuery(at, &info, sizeof info); at += info.RegionSize) {
    if (info.Type != MEM_IMAGE || info.State != MEM_COMMIT) continue;
    regions[list.NumberOfMemoryRanges].StartOfMemoryRange = (ULONG_PTR)at;
    regions[list.NumberOfMemoryRanges++].DataSize = fwrite(at, 1, info.RegionSize, file);
  }
  ULONG32 region_bytes = list.NumberOfMemoryRanges * sizeof *regions;
  MINIDUMP_DIRECTORY entry = {Memory64ListStream, {16 + region_bytes, ftell(file)}};
  fwrite(&list, 16, 1, file);
  fwrite(regions, region_bytes, 1, file);

  /* The directory's last entry is a spare. */
  MINIDUMP_HEADER header;
  rewind(file);
  fread(&header, sizeof header, 1, file);
  fseek(file, header.StreamDirectoryRva + (header.NumberOfStreams - 1) * sizeof entry, SEEK_SET);
  fwrite(&entry, sizeof entry, 1, file);
  fclose(file);
}

static DWORD WINAPI write_dump(void *exception) {
  HANDLE file = CreateFileA(arguments[1], GENERIC_WRITE, 0, NULL, CREATE_ALWAYS, 0, NULL);
  HANDLE self = GetCurrentProcess();
  DWORD id = GetCurrentProcessId();
  BOOL is_written = MiniDumpWriteDump(self, id, file, MiniDumpNormal, exception, NULL, NULL);
  CloseHandle(file);
  if (!strcmp(arguments[2], "images")) add_images(fopen(arguments[1], "r+b"));
  ExitProcess(!is_written);
}

static LONG WINAPI filter(EXCEPTION_POINTERS *pointers) {
  MINIDUMP_EXCEPTION_INFORMATION exception = {GetCurrentThreadId(), pointers, FALSE};
  WaitForSingleObject(CreateThread(NULL, 0, write_dump, &exception, 0, NULL), INFINITE);
  return EXCEPTION_EXECUTE_HANDLER;
}

FUNCTION int inner(const void *left, const void *right) {
  *bad_pointer = 1;
  return left < right;
}

/* Through the C library, so that the stack crosses an import and a callback. */
FUNCTION void outer(void) {
  int numbers[] = {2, 1};
  qsort(numbers, 2, sizeof *numbers, inner);
  STAY();
}

int main(int count, char **given) {
  arguments = given;
  arrived = CreateEventA(NULL, FALSE, FALSE, NULL);
  CreateThread(NULL, 0, worker, NULL, 0, NULL);
  WaitForSingleObject(arrived, INFINITE);
  SetUnhandledExceptionFilter(filter);
  if (count == 3 || (count == 4 && LoadLibraryA(given[3]))) outer();
  STAY();
  return 2;
}
