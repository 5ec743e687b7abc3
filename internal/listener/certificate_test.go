package listener_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-gateway/waybill/internal/listener"
	"github.com/waybill-gateway/waybill/test/selfsigned"
)

type pemPair struct{ cert, key []byte }

func newPair(name string) pemPair {
	cert, key := selfsigned.New(name)
	return pemPair{cert, key}
}

type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestOnlyAGoodPairReplacesTheCertificate(t *testing.T) {
	old, fresh := newPair("old"), newPair("fresh")
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(slices.Concat(old.cert, fresh.cert))
	for complaint, spoiled := range map[string]pemPair{
		"does not match":             {fresh.cert, old.key},
		"in certificate input":       {fresh.cert[:100], fresh.key},
		"in key input":               {fresh.cert, nil},
		"only 1 of the 2 certificat": {slices.Concat(fresh.cert, old.cert[:100]), fresh.key},
	} {
		// Each case mostly sleeps, so they all run at once, whatever -parallel says.
		done := make(chan struct{})
		defer func() { <-done }()
		go func() {
			defer close(done)
			t.Run(complaint, func(t *testing.T) { checkReload(t, roots, old, spoiled, fresh, complaint) })
		}()
	}
}

func checkReload(t *testing.T, roots *x509.CertPool, old, spoiled, fresh pemPair, complaint string) {
	config := listener.Config{Address: "127.0.0.1:0", CertFile: filepath.Join(t.TempDir(), "tls.crt"), KeyFile: filepath.Join(t.TempDir(), "tls.key")}
	write := func(pair pemPair) {
		if os.WriteFile(config.CertFile, pair.cert, 0o600) != nil || os.WriteFile(config.KeyFile, pair.key, 0o600) != nil {
			t.Fatal("cannot write the pair")
		}
	}
	write(spoiled)
	if _, err := listener.Listen(config); err == nil || !strings.Contains(err.Error(), complaint) {
		t.Errorf("starting with it: %v", err)
	}
	write(old)
	port, err := listener.Listen(config)
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	logged, served := make(logLines, 100), make(chan error)
	go func() { served <- port.Serve(ctx, http.NotFoundHandler(), slog.New(slog.NewTextHandler(logged, nil))) }()
	defer func() {
		stop()
		if err := <-served; err != nil {
			t.Error(err)
		}
	}()

	expect := func(pair pemPair, says, serves string) {
		t.Helper()
		write(pair)
		for line := ""; !strings.Contains(line, says); {
			select {
			case line = <-logged:
			case <-time.After(30 * time.Second):
				t.Fatalf("no log line says %q", says)
			}
		}
		conn, err := tls.Dial("tcp", strings.TrimPrefix(port.URL(), "https://"), &tls.Config{RootCAs: roots, ServerName: "gateway.test"})
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		if name := conn.ConnectionState().PeerCertificates[0].Subject.CommonName; name != serves {
			t.Errorf("serving %q, want %q", name, serves)
		}
	}
	expect(spoiled, complaint, "old")
	expect(fresh, "reloaded the TLS certificate", "fresh")
}
