package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/waybill-gateway/waybill/internal/memory"
)

const (
	// headroomBytes is how much more garbage a server makes between collections.
	headroomBytes = 32 << 20
	pieceBytes    = 1 << 20
	// A server is at rest once it allocates under restBytes in a restPeriod.
	restBytes  = 1 << 20
	restPeriod = 5 * time.Second
)

// tuneMemory suits the garbage collector to a server, and to its cgroup's limit.
func tuneMemory(ctx context.Context) {
	memory.Adopt()
	go releaseAtRest(ctx)
	// The runtime counts the reserve against its limit.
	if memory.Limit() >= 8*headroomBytes {
		reserveHeadroom(ctx)
	}
}

// reserveHeadroom spaces out garbage collections until ctx ends. A server's live
// heap is small, so by default it would collect dozens of times a second. Raising
// GOGC instead would multiply the memory that large bodies take. The reserve is
// never touched, so it takes no memory itself.
func reserveHeadroom(ctx context.Context) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	// It is in pieces because the runtime clears all of one that includes a used page.
	reserve := make([][]byte, headroomBytes/pieceBytes)
	for i := range reserve {
		reserve[i] = make([]byte, pieceBytes)
	}
	context.AfterFunc(ctx, func() { runtime.KeepAlive(reserve) })
}

// releaseAtRest gives garbage back to the system when a busy spell is over. The
// runtime would keep it for the next one.
func releaseAtRest(ctx context.Context) {
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var released, before uint64
	for ticks := time.Tick(restPeriod); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		metrics.Read(allocated)
		now := allocated[0].Value.Uint64()
		if now-before < restBytes && now-released > 4*restBytes {
			debug.FreeOSMemory()
			released = now
		}
		before = now
	}
}
