/* Wine 8's header defines these, which clang 19 has built in. */
#ifdef _WIN64
#define _InterlockedCompareExchange128 wines_InterlockedCompareExchange128
#else
#define _InterlockedAnd64 wines_InterlockedAnd64
#define _InterlockedCompareExchangePointer wines_InterlockedCompareExchangePointer
#define _InterlockedDecrement64 wines_InterlockedDecrement64
#define _InterlockedExchangeAdd64 wines_InterlockedExchangeAdd64
#define _InterlockedExchangePointer wines_InterlockedExchangePointer
#define _InterlockedIncrement64 wines_InterlockedIncrement64
#define _InterlockedOr64 wines_InterlockedOr64
#define _InterlockedXor64 wines_InterlockedXor64
#endif
#include_next <windows.h>
