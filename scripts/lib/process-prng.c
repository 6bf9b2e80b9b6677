/* A stand-in for bcryptprimitives.dll. Rust's standard library imports this one function from it,
   and Wine 8.0 has no such DLL, so every Rust program would end with status 53 before main. */
#include <windows.h>

#include <bcrypt.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *buffer, SIZE_T length) {
    return BCRYPT_SUCCESS(BCryptGenRandom(NULL, buffer, (ULONG)length, BCRYPT_USE_SYSTEM_PREFERRED_RNG));
}
