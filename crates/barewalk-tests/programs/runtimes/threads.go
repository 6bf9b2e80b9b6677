// Keeps threads waiting on a goroutine's stack and on their own, until standard input ends.
package main

import (
	"fmt"
	"runtime"
	"syscall"
)

// A locked goroutine that waits leaves its thread in the scheduler.
func waitLocked(started chan<- bool) {
	runtime.LockOSThread()
	started <- true
	select {}
}

//go:noinline
func awaitEndOfInput() {
	syscall.Read(0, make([]byte, 1))
}

//go:noinline
func growStack(depth int) int {
	if depth == 0 {
		return 0
	}
	return growStack(depth-1) + 1
}

func main() {
	started := make(chan bool)
	go waitLocked(started)
	<-started
	growStack(2000)
	fmt.Println("ready")
	awaitEndOfInput()
}
