/* self_dump FILE TYPE [DLL]: a Windows program that crashes, and has DbgHelp write its minidump. */
#include <windows.h>

#include <dbghelp.h>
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

static DWORD WINAPI write_dump(void *exception) {
  HANDLE file = CreateFileA(arguments[1], GENERIC_WRITE, 0, NULL, CREATE_ALWAYS, 0, NULL);
  MINIDUMP_TYPE type = (MINIDUMP_TYPE)atoi(arguments[2]);
  HANDLE self = GetCurrentProcess();
  ExitProcess(!MiniDumpWriteDump(self, GetCurrentProcessId(), file, type, exception, NULL, NULL));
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
