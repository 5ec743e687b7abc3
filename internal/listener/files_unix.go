//go:build unix

package listener

import (
	"math"
	"syscall"
)

// maxFiles returns how many files this process may have open.
func maxFiles() int64 {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int64(min(limit.Cur, math.MaxInt32))
}
