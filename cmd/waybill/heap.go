package main

import (
	"context"
	"os"
	"runtime"
)

// headroomBytes is how much more garbage a server makes between collections.
const headroomBytes = 32 << 20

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
