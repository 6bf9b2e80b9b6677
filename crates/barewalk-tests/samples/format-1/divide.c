// The program whose crash the reports beside it tell of. It has no C library and unmaps the vDSO, so
// that its minidump holds no code but its own.
enum { AT_SYSINFO_EHDR = 33, SYS_MUNMAP = 11 };
volatile int zero;

int divide(int number) { return number / zero; }
int average(int sum) { return divide(sum) + 1; }

void begin(long *stack) {
  long *entry = stack + stack[0] + 2, result;
  while (*entry++) {}
  while (*entry != AT_SYSINFO_EHDR) entry += 2;
  __asm__ volatile("syscall" : "=a"(result) : "a"(SYS_MUNMAP), "D"(entry[1]), "S"(8192) : "rcx", "r11");
  average(7);
}

__asm__(".globl _start\n_start: xor %ebp, %ebp; mov %rsp, %rdi; call begin; hlt");
