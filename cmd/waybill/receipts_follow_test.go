package main

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/waybill-gateway/waybill/test/must"
)

// A proxy that loses the controller may reset the stream with CANCEL.
func TestFollowWaitsAfterAProxyCancelsTheStream(t *testing.T) {
	socket := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	defer socket.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	go func() {
		conn, err := socket.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		_, _ = io.ReadFull(conn, make([]byte, len(http2.ClientPreface)))
		frames := http2.NewFramer(conn, conn)
		_ = frames.WriteSettings()
		for {
			frame, err := frames.ReadFrame()
			if err != nil || frame.Header().StreamID > 1 {
				cancel()
				return
			}
			if frame.Header().Type != http2.FrameHeaders {
				continue
			}
			var head bytes.Buffer
			fields := hpack.NewEncoder(&head)
			_ = fields.WriteField(hpack.HeaderField{Name: ":status", Value: "200"})
			_ = fields.WriteField(hpack.HeaderField{Name: "content-type", Value: "application/connect+proto"})
			_ = frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: head.Bytes(), EndHeaders: true})
			_ = frames.WriteData(1, false, make([]byte, 5)) // an empty page
			_ = frames.WriteRSTStream(1, http2.ErrCodeCancel)
		}
	}()
	token := filepath.Join(t.TempDir(), "token")
	must.Succeed(t, os.WriteFile(token, []byte("token"), 0o600))
	var stdout, stderr strings.Builder
	line := []string{"receipts", "list", "--follow", "--controller", "http://" + socket.Addr().String(), "--token-file", token}
	if status := run(ctx, line, strings.NewReader(""), &stdout, &stderr); status != 0 || !strings.Contains(stderr.String(), "waiting for the controller") {
		t.Errorf("status %d, error %q", status, stderr.String())
	}
}
