package listener_test

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/waybill-gateway/waybill/internal/listener"
	"github.com/waybill-gateway/waybill/test/must"
)

// askAndNeverRead makes an HTTP/2 request whose reply only TCP holds back.
func askAndNeverRead(t *testing.T, address string) {
	conn := must.Get(net.Dial("tcp", address))
	t.Cleanup(func() { _ = conn.Close() })
	var head bytes.Buffer
	fields, frames := hpack.NewEncoder(&head), http2.NewFramer(conn, nil)
	for name, value := range map[string]string{":method": "GET", ":scheme": "http", ":path": "/", ":authority": address} {
		must.Do(fields.WriteField(hpack.HeaderField{Name: name, Value: value}))
	}
	must.Get(io.WriteString(conn, http2.ClientPreface))
	must.Do(frames.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: math.MaxInt32}))
	must.Do(frames.WriteWindowUpdate(0, 1<<30))
	must.Do(frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: head.Bytes(), EndStream: true, EndHeaders: true}))
}

func TestCallersThatStopReadingDoNotProlongAShutdown(t *testing.T) {
	t.Parallel()
	const callers = 20
	port := must.Get(listener.Listen(listener.Config{Address: "127.0.0.1:0", DrainTimeout: time.Second}))
	ctx, stop := context.WithCancel(t.Context())
	var answering sync.WaitGroup
	answering.Add(callers)
	for range callers {
		askAndNeverRead(t, strings.TrimPrefix(port.URL(), "http://"))
	}
	var stopped time.Time
	go func() {
		answering.Wait()
		stopped = time.Now()
		stop()
	}()
	must.Do(port.Serve(ctx, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		answering.Done()
		for piece, err := make([]byte, 32<<10), error(nil); err == nil; {
			_, err = w.Write(piece)
		}
	}), slog.New(slog.DiscardHandler)))
	if took := time.Since(stopped); took > callers*time.Second/2 {
		t.Errorf("it took %v", took)
	}
}
