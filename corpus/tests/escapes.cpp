// Escapes and a long loop, each followed by a call whose true stack the test knows by name.
// Before each escape, the function that makes it runs so often that the stepper skips it.
#include <csetjmp>

static std::jmp_buf landing;
static volatile int sink;

extern "C" {
void work() {
  for (int i = 0; i < 100; i++) sink = i;
}

void maybe_throw(bool does) {
  work();
  if (does) throw 1;
}

void maybe_jump(bool does) {
  work();
  if (does) std::longjmp(landing, 1);
}

// It takes no argument, so that on 32-bit x86 its return address lies above where `longjmp` lands.
void jump_repeatedly() {
  for (int i = 0;; i++) maybe_jump(i == 40);
}

void after_throws() { work(); }
void after_jumps() { work(); }
void after_loop() { work(); }

void throws() {
  for (int i = 0; i <= 120; i++) {
    try {
      maybe_throw(i % 40 == 0);
    } catch (int) {
      if (i == 120) after_throws();
    }
  }
}

void jumps() {
  if (!setjmp(landing)) maybe_jump(true);
  if (!setjmp(landing)) jump_repeatedly();
  after_jumps();
}

void loop() {
  for (int i = 0; sink >= 0; i++) {
    if (i == 10'000'000) {
      after_loop();
      return;
    }
  }
}
}

int main() {
  throws();
  jumps();
  loop();
}
