//go:build !linux || race

package socket

import (
	"errors"
	"runtime"
	"syscall"
)

// Here net reads and writes. The race detector needs that: it is how it learns that
// a reply comes after its request.
type transfers struct{}

func (transfers) prepare() {}

func (c *Conn) write(p []byte) (int, error) { return c.TCPConn.Write(p) }

// Quiet reports whether an idle connection has nothing to read, not even its end.
// If not, the peer has given up on it, and it must be closed.
func (c *Conn) Quiet() bool {
	var probed error
	// On Windows the read would block, so no connection is known to be quiet.
	return runtime.GOOS != "windows" && c.raw.Control(func(fd uintptr) { probed = readByte(syscall.Read, fd) }) == nil && errors.Is(probed, syscall.EAGAIN)
}

// readByte takes the system's read, whose type of descriptor differs.
func readByte[Descriptor ~int | ~uintptr](read func(Descriptor, []byte) (int, error), fd uintptr) error {
	_, err := read(Descriptor(fd), make([]byte, 1))
	return err
}
