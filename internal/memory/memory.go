// Package memory says how much memory this process may use. Every bound on load
// that has no setting of its own is a fraction of that.
package memory

import (
	"math"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Assumed is the limit of a process that has none.
const Assumed = 2 << 30

// Adopt gives the Go runtime nine tenths of the cgroup's limit, unless GOMEMLIMIT is set.
func Adopt() {
	_, _ = memlimit.Set() // It fails where there are no cgroups, and so no limit.
}

// Limit returns the Go runtime's memory limit, in bytes.
func Limit() int64 {
	if limit := debug.SetMemoryLimit(-1); limit != math.MaxInt64 {
		return limit
	}
	return Assumed
}
