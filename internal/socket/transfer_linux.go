//go:build linux && !race

package socket

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// Go's sockets never block, yet net tells the scheduler about each read and write as
// if it might. That keeps the runtime's monitor thread waking every 20 µs to hand
// the processor to another thread, which is costly on a busy core. So these
// make the same system calls unannounced, and still wait in the poller.
type transfers struct {
	reading, writing transfer
	// These are for Quiet.
	probe      [1]byte
	tryReading func(fd uintptr)
}

// A transfer is one read or write. It is kept in its Conn so as not to allocate.
type transfer struct {
	call  uintptr
	data  []byte
	moved int
	errno syscall.Errno
	try   func(fd uintptr) (done bool)
}

func (t *transfers) prepare() {
	t.reading.call, t.reading.try = syscall.SYS_READ, t.reading.attempt
	t.writing.call, t.writing.try = syscall.SYS_WRITE, t.writing.attempt
	t.tryReading = func(fd uintptr) { t.reading.attempt(fd) }
}

func (t *transfer) attempt(fd uintptr) bool {
	moved, _, errno := syscall.RawSyscall(t.call, fd, uintptr(unsafe.Pointer(&t.data[0])), uintptr(len(t.data)))
	if errno == syscall.EINTR {
		return t.attempt(fd)
	}
	t.moved, t.errno = int(moved), errno
	return errno != syscall.EAGAIN
}

// maxTransferBytes keeps one call short, since the scheduler cannot preempt it.
const maxTransferBytes = 256 << 10

// run moves some of data, calling wait until the socket is ready.
func (t *transfer) run(op string, wait func(func(uintptr) bool) error, data []byte) (int, error) {
	t.data = data[:min(len(data), maxTransferBytes)]
	err := wait(t.try)
	t.data = nil
	switch {
	case err != nil:
		return 0, err
	case t.errno != 0:
		return 0, &net.OpError{Op: op, Net: "tcp", Err: os.NewSyscallError(op, t.errno)}
	}
	return t.moved, nil
}

func (c *Conn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	n, err := c.reading.run("read", c.raw.Read, p)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (c *Conn) write(p []byte) (written int, err error) {
	for n := 0; written < len(p) && err == nil; written += n {
		n, err = c.writing.run("write", c.raw.Write, p[written:])
	}
	return written, err
}

// Quiet reports whether an idle connection has nothing to read, not even its end.
// If not, the peer has given up on it, and it must be closed.
func (c *Conn) Quiet() bool {
	c.reading.data = c.probe[:]
	return c.raw.Control(c.tryReading) == nil && c.reading.errno == syscall.EAGAIN
}
