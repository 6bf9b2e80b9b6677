// Two frames that need no other library, so that a plain mmap can load them.
const char table[300000] = {1};

__attribute__((noipa)) static void leaf(volatile int *waits, volatile int *nowhere) {
  while (*waits) continue;
  *nowhere = 1;
}

void outer(volatile int *waits) {
  leaf(waits, 0);
  *waits = table[0];
}
