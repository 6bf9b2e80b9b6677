/* A DLL that imports through the C runtime's API sets, and exports that Windows forwards. */
#include <winsock2.h>

#include <stdlib.h>

static int calls;

__declspec(dllexport) long use_imports(const char *text) {
  HeapFree(GetProcessHeap(), 0, HeapAlloc(GetProcessHeap(), 0, 8));
  return strtol(text, NULL, 10) + WSAGetLastError() + calls++;
}
