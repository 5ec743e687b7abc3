package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill-gateway/waybill/controlplane"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/rig"
)

func TestAMisplacedCredentialIsNotRepeated(t *testing.T) {
	t.Setenv("WAYBILL_DATA_DIR", t.TempDir())
	for line, want := range map[string]string{
		"get all --controller http://dana:hunter2@127.0.0.1:1":                             "must have no user name",
		"get all --controller postgres://dana:hunter2@db/waybill":                          "--controller: must start with",
		"token --gateway http://127.0.0.1:1/?key=hunter2":                                  "query",
		"get all --token-file hunter2":                                                     "--token-file takes the name of a file",
		"token --assertion-file wJalr/hunter2":                                             "--assertion-file takes the name of a file",
		"secrets set key -----BEGIN-hunter2":                                               "is no flag",
		"secrets set key -_hunter2":                                                        "is no flag",
		"controller --listen 127.0.0.1:0 --tls-cert-file main.go --tls-key-file a/hunter2": "--tls-key-file takes the name of a file",
	} {
		var output strings.Builder
		run(t.Context(), strings.Fields(line), strings.NewReader(""), &output, &output)
		if text := output.String(); strings.Contains(text, "hunter2") || !strings.Contains(text, want) {
			t.Errorf("%s: %s", line, text)
		}
	}
	t.Setenv("WAYBILL_CONTROLLER", "postgres://dana:hunter2@db/waybill")
	fails(t, "waybill: WAYBILL_CONTROLLER: must start with", "get", "all")
}

// A stuckInput interrupts the command that reads it, and then gives nothing until the test ends.
type stuckInput struct {
	t         *testing.T
	interrupt func()
}

func (s stuckInput) Read([]byte) (int, error) {
	s.interrupt()
	<-s.t.Context().Done()
	return 0, io.EOF
}

func TestASignalEndsAWaitForStandardInput(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	key := filepath.Join(t.TempDir(), "log.key")
	must.Succeed(t, os.WriteFile(key, []byte(succeeds(t, "", at(r, "receipts", "key")...)), 0o600))
	for _, args := range [][]string{
		at(r, "apply", "-f", "-"),
		at(r, "secrets", "set", "key"),
		{"token", "--assertion-file", "-", "--gateway", r.URL},
		{"receipts", "verify", "--bundle", "-", "--key", key},
		{"restore", "--from", "-", "--data-dir", t.TempDir(), "--key-file", filepath.Join(r.DataDir, "encryption.key")},
	} {
		ctx, interrupt := context.WithCancel(t.Context())
		var output strings.Builder
		if run(ctx, args, stuckInput{t, interrupt}, &output, &output); output.String() != "waybill: interrupted\n" {
			t.Errorf("%s: %s", args, output.String())
		}
	}
}

func TestTheTimeoutBoundsAStream(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Options{WrapController: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if strings.HasSuffix(request.URL.Path, "/ReadLog") {
				<-request.Context().Done()
				return
			}
			next.ServeHTTP(w, request)
		})
	}})
	fails(t, "(see --controller): deadline_exceeded", at(r, "receipts", "verify", "--timeout", "50ms")...)
}

func TestATokenMayComeThroughAPipe(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	piped := func(token []byte) string {
		reader, writer, err := os.Pipe()
		must.Succeed(t, err)
		t.Cleanup(func() { _ = reader.Close() })
		must.Get(writer.Write(token))
		must.Succeed(t, writer.Close())
		return fmt.Sprint("/dev/fd/", reader.Fd())
	}
	token := must.Get(os.ReadFile(filepath.Join(r.DataDir, controlplane.ReplicaTokenFile)))
	succeeds(t, "", at(r, "doctor", "--token-file", piped(token), "--controller", r.ControllerURL)...)
	fails(t, "waybill: unavailable: read token:", at(r, "get", "all", "--token-file", piped(nil))...)
}
