//go:build overlay

// The benchmark's -profile adds this file to its own build of cmd/waybill, so the
// product needs no flag for it.

package main

import (
	"errors"
	"log"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
)

// The first SIGUSR1 starts a CPU profile. The second puts it, whole, at $BENCH_PROFILE,
// with a profile of allocations beside it.
func init() {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGUSR1)
	go func() {
		path := os.Getenv("BENCH_PROFILE")
		<-signals
		file, err := os.Create(path + ".part")
		if err != nil || pprof.StartCPUProfile(file) != nil {
			log.Fatal("cannot start the profile: ", err)
		}
		<-signals
		pprof.StopCPUProfile()
		allocations, err := os.Create(path + ".allocs")
		if err != nil {
			log.Fatal(err)
		}
		if err := errors.Join(pprof.Lookup("allocs").WriteTo(allocations, 0), os.Rename(file.Name(), path)); err != nil {
			log.Fatal(err)
		}
	}()
}
