//go:build !race

package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"testing"

	"github.com/waybill-gateway/waybill/test/must"
)

func TestTheHeadroomTakesNoMemory(t *testing.T) {
	if os.Getenv("FRESH_HEAP") == "" {
		alone := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		alone.Env = append(os.Environ(), "FRESH_HEAP=1", "GOGC=", "GOMEMLIMIT=")
		if output, err := alone.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return
	}
	resident := func() int {
		var size, pages int
		must.Get(fmt.Sscan(string(must.Get(os.ReadFile("/proc/self/statm"))), &size, &pages))
		return pages * os.Getpagesize()
	}
	// This leaves used pages free at the end of the heap, as starting up may.
	runtime.KeepAlive(bytes.Repeat([]byte{1}, 4<<20))
	runtime.GC()
	before := resident()
	reserveHeadroom(t.Context())
	if grown := resident() - before; grown > headroomBytes/2 {
		t.Errorf("the reserve took %d MiB", grown>>20)
	}
}
