// 32-bit helpers that build and remove their caller's frame, of the kind that Microsoft's runtime
// has. No compiler here emits them, and these differ from Microsoft's in their bytes on purpose.
#include "mark.h"

static volatile int sink;
NOINLINE __attribute__((used)) int leaf(int value) __asm__("leaf");
int leaf(int value) { return sink += value; }

int with_helpers(int) __asm__("with_helpers");
__asm__(
    ".intel_syntax noprefix\n.text\n"
    // Takes the frame's size on the stack; leaves a frame with ebx and esi saved.
    "build_frame:\n"
    "  mov edx, [esp + 4]\n  mov [esp + 4], ebp\n  lea ebp, [esp + 4]\n"
    "  sub esp, edx\n  push ebx\n  push esi\n  push dword ptr [ebp - 4]\n  ret\n"
    "remove_frame:\n"
    "  pop edx\n  pop esi\n  pop ebx\n  leave\n  push edx\n  ret\n"
    // Lowers its caller's stack pointer by eax.
    "allocate:\n"
    "  lea edx, [esp + 4]\n  sub edx, eax\n  mov eax, esp\n  mov esp, edx\n"
    "  push dword ptr [eax]\n  ret\n"
    "pops_two:\n"
    "  push dword ptr [esp + 4]\n  call leaf\n  pop ecx\n  ret 8\n"
    "allocating:\n"
    "  mov eax, 0x120\n  call allocate\n"
    "  push 1\n  push 2\n  call pops_two\n  add esp, 0x120\n  ret\n"
    // The frame pointer points into the middle of the frame.
    "biased:\n"
    "  push ebp\n  lea ebp, [esp - 0x74]\n  sub esp, 0xcc\n  call allocating\n"
    "  add ebp, 0x74\n  leave\n  ret 4\n"
    "with_helpers:\n"
    "  push 0x28\n  call build_frame\n"
    "  mov ebx, 1\n  mov esi, 2\n  push esi\n  call biased\n"
    "  mov eax, [ebp + 8]\n  call allocate\n  push ebx\n  call leaf\n"
    "  lea esp, [ebp - 0x34]\n  call remove_frame\n  ret\n"
    ".att_syntax\n");

static NOINLINE int caller(int bytes) { return with_helpers(bytes) + leaf(bytes); }

int main(void) {
  mark();
  sink = caller(64 + 4 * sink);
  mark();
}
