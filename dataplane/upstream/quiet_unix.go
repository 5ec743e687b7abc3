//go:build unix

package upstream

import (
	"errors"
	"syscall"
)

// quiet reports whether an idle socket has nothing to read, not even its end.
// Anything there means that the upstream has given up on the connection.
func quiet(socket syscall.RawConn) bool {
	var peeked error
	err := socket.Control(func(fd uintptr) {
		// Go's sockets never block.
		_, _, peeked = syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
	})
	return err == nil && errors.Is(peeked, syscall.EAGAIN)
}
