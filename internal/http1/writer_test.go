package http1_test

import (
	"io"
	"log/slog"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-gateway/waybill/internal/http1"
)

func TestOnlyACallerThatStopsReadingIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const piece = 256 << 10
		caller, server := net.Pipe()
		defer caller.Close()
		go func() {
			_, _ = io.WriteString(caller, "GET / HTTP/1.1\r\nHost: gateway\r\n\r\n")
			for range 4 {
				time.Sleep(http1.WriteTimeout / 3)
				_, _ = io.CopyN(io.Discard, caller, piece)
			}
		}()
		var err error
		begun := time.Now()
		http1.NewConn(t.Context(), server, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, err = w.Write(make([]byte, 8*piece))
		}), slog.New(slog.DiscardHandler)).Serve()
		if took := time.Since(begun); err == nil || took < 2*http1.WriteTimeout || took > 3*http1.WriteTimeout {
			t.Errorf("after %s the write gave %v", took, err)
		}
	})
}
