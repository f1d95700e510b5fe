// Go calls C, which calls Go, which calls C. The last two are busy for as many milliseconds as asked.
package main

/*
#cgo CFLAGS: -O2 -fomit-frame-pointer
#include <time.h>

extern void goMiddle(void);

static __thread volatile long sink;

static __attribute__((noinline)) void c_inner(void)
{
	for (int i = 0; i < 300000; i++)
		sink += i;
}

static __attribute__((noinline)) void c_outer(void)
{
	goMiddle();
	sink++;
}
*/
import "C"

import (
	"os"
	"strconv"
)

var sink int

//go:noinline
func goLeaf() {
	for i := 0; i < 300000; i++ {
		sink = sink*3 + i
	}
}

//export goMiddle
func goMiddle() {
	goLeaf()
	C.c_inner()
}

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[1])
	for start := C.clock(); int(C.clock()-start) < milliseconds*1000; {
		C.c_outer()
	}
}
