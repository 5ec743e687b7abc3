package socket_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"

	"github.com/waybill-gateway/waybill/internal/socket"
	"github.com/waybill-gateway/waybill/test/must"
)

func gathering(t *testing.T) (conn *socket.Conn, peer net.Conn) {
	port := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	defer port.Close()
	conn = must.Get(socket.DialGathering(t.Context(), "tcp", port.Addr().String())).(*socket.Conn)
	peer = must.Get(port.Accept())
	t.Cleanup(func() { conn.Abort(); _ = peer.Close() })
	must.Do(peer.SetDeadline(time.Now().Add(time.Minute)))
	return conn, peer
}

func TestAllThatIsWrittenBeforeACloseArrivesInOrder(t *testing.T) {
	conn, peer := gathering(t)
	received := make(chan []byte)
	go func() { received <- must.Get(io.ReadAll(peer)) }()
	random := rand.New(rand.NewPCG(1, 2))
	var sent []byte
	for i := range 2000 {
		piece := bytes.Repeat([]byte{byte(i)}, random.IntN(1<<random.IntN(18)))
		conn.Gather(random.IntN(10) > 0)
		must.Get(conn.Write(piece))
		sent = append(sent, piece...)
	}
	must.Do(conn.Close())
	if got := <-received; !bytes.Equal(got, sent) {
		t.Errorf("%d bytes were sent, and %d others came", len(sent), len(got))
	}
}

func TestAGatheredWriteWaitsForNoOther(t *testing.T) {
	conn, peer := gathering(t)
	must.Get(conn.Write([]byte("event")))
	if got := must.Get(io.ReadAll(io.LimitReader(peer, 5))); string(got) != "event" {
		t.Errorf("got %q", got)
	}
}

func TestAPeerThatStopsReadingHoldsUpNeitherADeadlineNorAClose(t *testing.T) {
	for _, end := range []func(*socket.Conn){
		func(conn *socket.Conn) { _ = conn.SetWriteDeadline(time.Now()) },
		func(conn *socket.Conn) { _ = conn.Close() },
	} {
		conn, _ := gathering(t)
		time.AfterFunc(200*time.Millisecond, func() { end(conn) })
		var err error
		for err == nil {
			_, err = conn.Write(make([]byte, 1000))
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) && !errors.Is(err, net.ErrClosed) {
			t.Errorf("the write ended with %v", err)
		}
	}
}

// HTTP/2 and event streams lift the deadline after each write, which may be during a close.
func TestALiftedDeadlineDoesNotHoldUpAClose(t *testing.T) {
	conn, _ := gathering(t)
	time.AfterFunc(200*time.Millisecond, func() { _ = conn.Close() })
	time.AfterFunc(400*time.Millisecond, func() { _ = conn.SetWriteDeadline(time.Time{}) })
	rescue := time.AfterFunc(20*time.Second, conn.Abort)
	for err := error(nil); err == nil; {
		_, err = conn.Write(make([]byte, 1000))
	}
	if !rescue.Stop() {
		t.Error("the connection stayed open")
	}
}
