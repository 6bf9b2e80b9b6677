// Recovers from faults in Go, on threads of its own and in a call from C. With an argument, it ends
// in a fault in C.
package main

// int *volatile nowhere;
// static void fault(void) { *nowhere = 1; }
// static int twice(int value) { return 2 * value; }
import "C"

import (
	"fmt"
	"io"
	"os"
	"runtime"
)

func recovers(pointer *int, results chan int) {
	runtime.LockOSThread()
	defer func() {
		recover()
		results <- int(C.twice(21))
	}()
	results <- *pointer
}

//go:noinline
func callC() {
	C.fault()
}

func main() {
	results, sum := make(chan int), 0
	for round := 0; round < 50; round++ {
		go recovers(nil, results)
		sum += <-results
	}
	fmt.Println(sum)
	fmt.Println("done")
	io.ReadAll(os.Stdin)
	if len(os.Args) > 1 {
		callC()
	}
}
