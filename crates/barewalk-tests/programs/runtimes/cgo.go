// Crashes in C code that Go has called.
package main

// int *volatile bad_pointer = (int *)0x45;
// __attribute__((noipa)) void inner(void) { *bad_pointer = 1; }
// __attribute__((noipa)) void outer(void) { inner(); __asm__ volatile(""); }
import "C"

//go:noinline
func callC() {
	C.outer()
}

func main() {
	callC()
}
