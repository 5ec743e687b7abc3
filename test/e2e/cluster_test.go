// Package e2e_test runs the real binary in separate processes.
package e2e_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/waybill-gateway/waybill/internal/demo"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/process"
)

var binary string

func TestMain(m *testing.M) { process.Main(m, &binary) }

// A machine is a user's account, with a home folder of its own.
type machine struct {
	t    *testing.T
	home string
	env  []string
	// servers and printed are all that the commands run here have shown.
	servers []*process.Process
	printed strings.Builder
}

func newMachine(t *testing.T) *machine {
	t.Parallel()
	// The test cache cannot see that the binary is built from this folder, unless a test reads it.
	_, err := os.ReadDir("../../cmd/waybill")
	must.Succeed(t, err)
	home := t.TempDir()
	return &machine{t: t, home: home, env: []string{"HOME=" + home, "XDG_STATE_HOME=", "TMPDIR=" + home}}
}

func (m *machine) dataDir() string { return filepath.Join(m.home, ".local", "state", "waybill") }

// command runs in a folder of its own, so that nothing depends on where.
func (m *machine) command(program string, args ...string) *exec.Cmd {
	command := process.Command(program, args...)
	command.Env, command.Dir = append(command.Env, m.env...), m.t.TempDir()
	return command
}

// try runs waybill to its end.
func (m *machine) try(stdin string, args ...string) (stdout, stderr string, err error) {
	var out, errs strings.Builder
	command := m.command(binary, args...)
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(stdin), &out, &errs
	err = command.Run()
	if m.printed.WriteString(errs.String()); args[0] != "token" {
		m.printed.WriteString(out.String())
	}
	return out.String(), errs.String(), err
}

func (m *machine) run(stdin string, args ...string) string {
	m.t.Helper()
	stdout, stderr, err := m.try(stdin, args...)
	if err != nil {
		m.t.Fatalf("waybill %s: %v\n%s", args, err, stderr)
	}
	return stdout
}

func (m *machine) fail(stdin string, args ...string) string {
	m.t.Helper()
	stdout, stderr, err := m.try(stdin, args...)
	if err == nil || stdout != "" {
		m.t.Fatalf("waybill %s did not fail cleanly: %v\n%s", args, err, stdout)
	}
	return stderr
}

func (m *machine) start(args ...string) *process.Process {
	m.t.Helper()
	server, err := process.Start(m.command(binary, args...))
	must.Succeed(m.t, err)
	m.servers = append(m.servers, server)
	m.t.Cleanup(func() {
		_ = server.Stop(syscall.SIGKILL)
		if m.t.Failed() {
			m.t.Logf("waybill %s printed:\n%s", args, server.Output())
		}
	})
	return server
}

func (m *machine) url(server *process.Process, part string) string {
	m.t.Helper()
	url, err := server.URL(part)
	must.Succeed(m.t, err)
	return url
}

// A listed is a line of `receipts list -o json`.
type listed struct {
	ID, ParentID, ChainID, Index, CommitTime      string
	Operation, Skill, Resource, Replica           string
	Outcome, Reason, Basis, Status, RequestDigest string
	Chain                                         []struct{ Subject string }
	Target                                        struct{ Name string }
	Result                                        struct{ HTTPStatus int }
}

// receipts returns every receipt, newest first.
func (m *machine) receipts() []listed {
	var receipts []listed
	for line := range strings.Lines(m.run("", "receipts", "list", "--limit", "0", "-o", "json")) {
		var receipt listed
		must.Succeed(m.t, json.Unmarshal([]byte(line), &receipt))
		receipts = append(receipts, receipt)
	}
	return receipts
}

// A cluster is a controller, the replicas "a" and "b", and the story's cast. The
// gateway's URL is a's, but the agents reach it at b.
type cluster struct {
	*machine
	*demo.Cast
	controller          *process.Process
	controllerURL, a, b string
	// resources is a folder with all that the story needs, not yet applied.
	resources string
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{machine: newMachine(t), resources: t.TempDir()}
	c.startController(stableAddress(t))
	c.env = append(c.env, "WAYBILL_CONTROLLER="+c.controllerURL)
	c.a, c.b = c.startReplica("a"), c.startReplica("b")

	toB := &http.Transport{DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, strings.TrimPrefix(c.b, "http://"))
	}}
	t.Cleanup(toB.CloseIdleConnections)
	var err error
	c.Cast, err = demo.StartCast(c.a, &http.Client{Transport: toB})
	must.Succeed(t, err)
	t.Cleanup(c.Close)
	must.Succeed(t, c.WriteResources(c.resources))
	gateway := fmt.Sprintf("{kind: Gateway, name: default, url: %q}", c.a)
	must.Succeed(t, os.WriteFile(filepath.Join(c.resources, "gateway.yaml"), []byte(gateway), 0o600))
	return c
}

// stableAddress returns a free port below the range that the system hands out, so
// that no other test is given it while the controller restarts.
func stableAddress(t *testing.T) string {
	for range 100 {
		if port, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", 20000+rand.IntN(10000))); err == nil {
			defer port.Close()
			return port.Addr().String()
		}
	}
	t.Fatal("no free port")
	return ""
}

func (c *cluster) startController(address string) {
	c.controller = c.start("controller", "--listen", address, "--log-level", "debug")
	c.controllerURL = c.url(c.controller, "controller")
}

func (c *cluster) startReplica(name string) string {
	replica := c.start("dataplane", "--listen", "127.0.0.1:0", "--replica-name", name, "--controller-wait", "1m", "--log-level", "debug")
	url := c.url(replica, "gateway")
	must.Succeed(c.t, replica.Await("readiness", func() bool {
		response, err := http.Get(url + "/readyz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}))
	return url
}

// danaToken begins Dana's chain at replica a, and returns her JWT and the gateway token.
func (c *cluster) danaToken() (jwt, token string) {
	grant, err := c.Dana()
	must.Succeed(c.t, err)
	return grant.SubjectToken, strings.TrimSpace(c.run(grant.SubjectToken+"\n", "token", "--gateway", c.a, "--subject-token-file", "-"))
}

// need skips a test without a program, or fails it in CI.
func need(t *testing.T, program string) {
	if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
}

func contains(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in:\n%s", want, text)
		}
	}
}
