package main

import (
	"context"
	"os"
	"runtime"

	"github.com/waybill-gateway/waybill/internal/memory"
)

// headroomBytes is how much more garbage a server makes between collections.
const headroomBytes = 32 << 20

// tuneMemory suits the garbage collector to a server, and to its cgroup's limit.
func tuneMemory(ctx context.Context) {
	memory.Adopt()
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
	reserve := make([]byte, headroomBytes)
	context.AfterFunc(ctx, func() { runtime.KeepAlive(reserve) })
}
