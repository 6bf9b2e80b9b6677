// The parts of capture.c that depend on Windows.
#include <windows.h>

#define load LoadLibraryA
#define symbol(library, name) (void *)GetProcAddress(library, name)
#define unload FreeLibrary
#define map_code() VirtualAlloc(0, 4096, MEM_RESERVE | MEM_COMMIT, PAGE_EXECUTE_READ)
#define unmap_code(code) VirtualFree(code, 0, MEM_RELEASE)
static HANDLE thread;
static void (*thread_body)(char *);
static DWORD WINAPI run_body(void *argument) { return thread_body(argument), 0; }
#define start_thread(body, argument) (thread_body = body, thread = CreateThread(0, 0, run_body, argument, 0, 0))
#define join_thread() WaitForSingleObject(thread, INFINITE)
enum { UNLOADS = 200, ROUNDS = 1000 };

static void WINAPI fiber(void *home) {
  SetLastError(ERROR_CRC);
  descend(7, 30, 0);
  REQUIRE(GetLastError() == ERROR_CRC);
  SwitchToFiber(home);
}

static void on_coroutine(void) { SwitchToFiber(CreateFiber(0, fiber, ConvertThreadToFiber(0))); }

static const struct truth *volatile interrupted;
static volatile int handled;

// Captures both ways: from the context, and through the exception's frame.
static LONG WINAPI on_exception(EXCEPTION_POINTERS *exception) {
  void *from[ROOM], *through[ROOM];
  size_t count = barewalk_capture_from(exception->ContextRecord, from, ROOM), whole = barewalk_capture(through, ROOM);
  REQUIRE(count > 2 && from[0] == exception->ExceptionRecord->ExceptionAddress && holds(from + 1, count - 1, interrupted));
  REQUIRE(whole > count && !memcmp(through + whole - count, from, count * sizeof *from));
  handled++;
  VirtualProtect((void *)exception->ExceptionRecord->ExceptionInformation[1], 1, PAGE_READWRITE, &(DWORD){0});
  return EXCEPTION_CONTINUE_EXECUTION;
}

static NOINLINE void from_context(void) {
  interrupted = HERE(0);
  AddVectoredExceptionHandler(1, on_exception);
  for (int round = 0; round < 2; round++) *(volatile char *)VirtualAlloc(0, 1, MEM_COMMIT, PAGE_NOACCESS) = 1;
  REQUIRE(handled == 2);
}

static DWORD WINAPI busy(void *unused) { return (void)unused, shapes(), 0; }

static void storm(void) {
  HANDLE threads[3];
  for (int index = 0; index < 3; index++) threads[index] = CreateThread(0, 0, busy, 0, 0, 0);
  REQUIRE(WaitForMultipleObjects(3, threads, TRUE, INFINITE) == WAIT_OBJECT_0);
}
