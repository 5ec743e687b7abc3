//go:build !unix

package upstream

import "syscall"

// quiet cannot peek at a socket here, so no connection is used twice.
func quiet(syscall.RawConn) bool { return false }
