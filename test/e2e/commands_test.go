package e2e_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/waybill-gateway/waybill/internal/termtext"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/process"
)

// serve runs `waybill serve` on free ports, and points the other commands at it.
func (m *machine) serve(flags ...string) *process.Process {
	server := m.start(append([]string{"serve", "--listen", "127.0.0.1:0", "--controller-listen", "127.0.0.1:0"}, flags...)...)
	m.env = append(m.env, "WAYBILL_CONTROLLER="+m.url(server, "controller"), "WAYBILL_GATEWAY="+m.url(server, "gateway"))
	return server
}

func (m *machine) write(name, text string) string {
	path := filepath.Join(m.home, name)
	must.Succeed(m.t, os.MkdirAll(filepath.Dir(path), 0o700))
	must.Succeed(m.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func deny(name string, more ...string) string {
	return fmt.Sprintf("kind: Policy\nname: %s\nsubject: {any: true}\nactor: {any: true}\ntarget: {accessType: tool}\neffect: deny\n%s\n", name, strings.Join(more, "\n"))
}

func TestServeStopsCleanlyAndKeepsItsData(t *testing.T) {
	m := newMachine(t)
	contains(t, m.fail("", "get", "all"), "run `waybill serve` or `waybill login` first")
	for i, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		server := m.serve()
		contains(t, m.run(deny("p"), "apply", "-f", "-"), []string{"created", "unchanged"}[i])
		must.Succeed(t, server.Stop(signal))
		contains(t, m.fail("", "get", "all"), "no answer from a controller")
	}
}

func TestSeparateServersStopCleanly(t *testing.T) {
	c := newCluster(t)
	for i, server := range c.servers {
		must.Succeed(t, server.Stop([]syscall.Signal{syscall.SIGINT, syscall.SIGTERM}[i%2]))
	}
}

func TestBadFilesAreLocatedAndChangeNothing(t *testing.T) {
	m := newMachine(t)
	m.serve()
	m.write("resources/good.yaml", deny("good"))
	before := m.run("", "get", "all", "-o", "json")
	for text, want := range map[string]string{
		deny("p", "skills:"):                  "bad.yaml:7: skills: has no value",
		deny("p", "skils: [a]"):               "bad.yaml:7: skils: unknown field",
		deny("p", "skills:", "- a", `- ""`):   "bad.yaml:9: skills[1]: ",
		deny("p", "when: 1 +"):                "bad.yaml:7: when: ",
		deny("two words"):                     "bad.yaml:2: name: must be 1 to 63 letters",
		deny("good"):                          "good.yaml:",
		deny("p", "\"\\e[2J\\u202e\\nx\": 1"): `bad.yaml:7: \x1b[2J\u202e\nx: unknown field`,

		"kind: McpServer\nname: s\nurl: https://a.example.com\ngateway: nowhere":                 "bad.yaml:4: gateway: ",
		"kind: Bridge\nname: b\ngateway: default\nagents:\n- name: a\n  url: https://u:p@a.test": "bad.yaml:6: agents[0].url: must not hold a user name",
	} {
		contains(t, m.fail("", "apply", "--prune", "-f", filepath.Dir(m.write("resources/bad.yaml", text))), "nothing was applied", want)
	}
	if after := m.run("", "get", "all", "-o", "json"); after != before {
		t.Errorf("the resources changed from\n%s\nto\n%s", before, after)
	}
}

func TestResourcesGoOutAndComeBack(t *testing.T) {
	c := newCluster(t)
	c.run("", "apply", "-f", c.resources)
	for _, format := range []string{"yaml", "json"} {
		applied := c.run(c.run("", "get", "all", "-o", format), "apply", "--prune", "-f", "-")
		if strings.Count(applied, "unchanged") != strings.Count(applied, "\n")-1 {
			t.Errorf("%s did not apply as it was:\n%s", format, applied)
		}
	}

	var version string
	_, err := fmt.Sscanf(c.run(deny("p", "skills: [old]"), "apply", "-f", "-"), "Policy \"p\" created\npolicy version %s", &version)
	must.Succeed(t, err)
	old := c.run("", "get", "policy", "p")
	contains(t, c.run(deny("p", "skills: [new]"), "apply", "-f", "-", "--dry-run"), "-skills: [old]\n+skills: [new]\n", "nothing was changed")
	contains(t, c.run(strings.ReplaceAll(old, "old", "new"), "apply", "-f", "-"), `Policy "p" updated`)
	contains(t, c.fail(old, "apply", "-f", "-"), "stdin:4: version: ")
	contains(t, c.run("", "delete", "policy", "p"), `Policy "p" deleted`)
	contains(t, c.fail("", "delete", "bridge", "ops"), "ask")
	c.run(c.run("", "get", "Policy", "p", "--version", version, "--export"), "apply", "-f", "-")
	contains(t, c.run("", "get", "policies", "-o", "yaml"), "skills: [old]")

	contains(t, c.run(deny("p"), "apply", "-f", "-", "--prune"), `Bridge "ops" deleted`)
	if table := c.run("", "get", "all"); strings.Count(table, "\n") != 3 {
		t.Errorf("after pruning:\n%s", table)
	}
}

func TestListsCoverEveryPage(t *testing.T) {
	m := newMachine(t)
	m.serve()
	var policies []string
	for i := range 1001 {
		policies = append(policies, deny(fmt.Sprint("p", i)))
	}
	m.run(strings.Join(policies, "---\n"), "apply", "-f", "-")
	if lines := strings.Count(m.run("", "get", "policies", "-o", "json"), "\n"); lines != len(policies) {
		t.Errorf("listed %d policies", lines)
	}
}

func TestSecrets(t *testing.T) {
	m := newMachine(t)
	m.serve()
	m.run("one\n", "secrets", "set", "piped")
	m.run("", "secrets", "set", "saved", "--from-file", m.write("key.txt", "\ufefftwo\r\n"))
	contains(t, m.fail("\n", "secrets", "set", "blank"), "is empty")
	for _, pasted := range []string{"three \n", "“three”\n", "\u00a0three\n"} {
		contains(t, m.fail(pasted, "secrets", "set", "pasted"), "must not start or end with a space, a curly quote")
	}
	m.run("", "secrets", "delete", "piped")
	if listing := m.run("", "secrets", "list", "-o", "json"); !strings.HasPrefix(listing, `{"name":"saved",`) || strings.Count(listing, "\n") != 1 {
		t.Error(listing)
	}
}

func TestACallersTextStaysText(t *testing.T) {
	c := newCluster(t)
	c.run("", "apply", "-f", c.resources)
	jwt, err := c.People.Sign(map[string]any{"sub": "eve\u202e", "name": "\x1b[2J\u009b\nx"})
	must.Succeed(t, err)
	c.run(c.run("", "get", "identity-provider", "corp")+"displayClaim: name\n", "apply", "-f", "-")
	c.run(jwt, "token", "--gateway", c.a, "--subject-token-file", "-")
	c.danaToken()
	for format, lines := range map[string]int{"table": 3, "json": 2} {
		listing := c.run("", "receipts", "list", "-o", format)
		if contains(t, listing, `eve\u202e`); termtext.Lines(listing) != listing || strings.Count(listing, "\n") != lines {
			t.Errorf("%q", listing)
		}
	}
	if listing := c.run("", "receipts", "list", "--limit", "1"); strings.Contains(listing, "eve") || !strings.Contains(listing, "dana") {
		t.Errorf("not the newest receipt alone:\n%s", listing)
	}
}

func TestTLS(t *testing.T) {
	m := newMachine(t)
	contains(t, m.fail("", "controller", "--listen", ":0"), "needs TLS", "--behind-tls")

	// httptest has a certificate for loopback.
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	private, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	must.Succeed(t, err)
	cert := m.write("tls.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})))
	key := m.write("tls.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
	m.serve("--tls-cert-file", cert, "--tls-key-file", key, "--controller-tls-cert-file", cert, "--controller-tls-key-file", key)

	contains(t, m.fail("", "get", "gateways"), "certificate")
	contains(t, m.run("", "get", "gateways", "--ca-file", cert), "https://127.0.0.1:")
	contains(t, m.fail("not-a-jwt", "token", "--assertion-file", "-", "--ca-file", cert), "invalid_client")

	untrusting := m.start("dataplane", "--listen", "127.0.0.1:0")
	must.Succeed(t, untrusting.Await("a complaint", func() bool { return strings.Contains(untrusting.Output(), "certificate") }))
	m.awaitReadiness(m.start("dataplane", "--listen", "127.0.0.1:0", "--ca-file", cert), "ok")
}
