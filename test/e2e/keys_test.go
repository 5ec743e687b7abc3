package e2e_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/process"
)

// awaitReadiness waits until a replica's /readyz says something.
func (m *machine) awaitReadiness(replica *process.Process, want string) {
	m.t.Helper()
	url := m.url(replica, "gateway")
	must.Succeed(m.t, replica.Await("/readyz to say "+want, func() bool {
		response, err := http.Get(url + "/readyz")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return strings.HasPrefix(string(body), want)
	}))
}

func TestASecondGatewayFromItsFirstTokenToALeak(t *testing.T) {
	m := newMachine(t)
	m.serve()
	m.run(`{kind: Gateway, name: eu, url: "https://eu.example.com", keyRotation: never}`, "apply", "-f", "-")
	file := filepath.Join(m.home, "eu.token")
	contains(t, m.run("", "replica-tokens", "create", "eu-1", "--gateway", "eu", "--to-file", file), "written to", "is in force")
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the token's file: %v, %v", info, err)
	}
	contains(t, m.fail("", "replica-tokens", "create", "eu-1"), "already exists")
	contains(t, m.run("", "replica-tokens", "list"), "eu-1", "admin.token", "replica.token")
	replica := m.start("dataplane", "--listen", "127.0.0.1:0", "--token-file", file, "--replica-name", "paris")
	m.awaitReadiness(replica, "ok")

	contains(t, m.run("", "keys", "rotate", "--gateway", "eu"), "next", "signing", "retired", "a rotation by command")
	contains(t, m.fail("", "keys", "rotate", "--gateway", "eu"), "rotate after")
	contains(t, m.fail("", "keys", "list", "--gateway", "us"), "does not exist")

	m.run("", "replica-tokens", "revoke", "eu-1")
	m.awaitReadiness(replica, "the controller refuses this replica's token")
	m.write("eu.token", m.run("", "replica-tokens", "create", "eu-2", "--gateway", "eu"))
	m.awaitReadiness(replica, "ok")
	contains(t, m.run("", "keys", "rotate", "--gateway", "eu", "--emergency"), "paris", "yes")
	if keys := m.run("", "keys", "list", "--gateway", "eu", "-o", "json"); strings.Count(keys, "\n") != 2 || strings.Contains(keys, "retired") {
		t.Errorf("after an emergency:\n%s", keys)
	}
	contains(t, m.run("", "receipts", "changes"), `withdrawn Keys "eu"`, `rotated Keys "eu"`, `deleted Token "eu-1"`)
	contains(t, m.run("", "receipts", "verify"), "verified")
}
