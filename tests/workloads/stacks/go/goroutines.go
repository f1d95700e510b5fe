// goroutines MODE MILLISECONDS: keeps one part of Go's runtime busy, or with "all", each in turn.
package main

import (
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

var sink int
var garbage [][]int

func inlined(count int) {
	for i := 0; i < count; i++ {
		sink = i*i + sink
	}
}

//go:noinline
func compute() {
	inlined(1000000)
}

//go:noinline
func allocate() {
	garbage = nil
	for i := 0; i < 200; i++ {
		garbage = append(garbage, make([]int, 10*i))
	}
}

//go:noinline
func readClock() {
	for i := 0; i < 10000; i++ {
		sink += time.Now().Nanosecond()
	}
}

//go:noinline
func callKernel() {
	for i := 0; i < 2000; i++ {
		sink += syscall.Getppid()
	}
}

//go:noinline
func recurse(levels int) int {
	if levels == 0 {
		return sink
	}
	return recurse(levels-1) + 1
}

//go:noinline
func growStack() {
	done := make(chan int)
	go func() { done <- recurse(300) }()
	sink = <-done
}

//go:noinline
func passMessages() {
	messages := make(chan int)
	go func() {
		for i := 0; i < 1000; i++ {
			messages <- i
		}
		close(messages)
	}()
	for sink = range messages {
		runtime.Gosched()
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

//go:noinline
func repeat(work func(), length time.Duration) {
	for end := cpuTime() + length; cpuTime() < end; {
		work()
	}
}

func main() {
	modes := map[string]func(){"compute": compute, "allocate": allocate, "clock": readClock,
		"kernel": callKernel, "grow": growStack, "messages": passMessages}
	milliseconds, _ := strconv.Atoi(os.Args[2])
	for name, work := range modes {
		if os.Args[1] == name || os.Args[1] == "all" {
			repeat(work, time.Duration(milliseconds)*time.Millisecond)
		}
	}
}
