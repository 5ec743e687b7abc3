package e2e_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

func TestRevokingAndLiftingLeaveALogThatVerifies(t *testing.T) {
	c := newCluster(t)
	c.run("", "apply", "-f", c.resources)
	jwt, _ := c.danaToken()
	dana := c.receipts()[0].Chain[0].Subject
	revoke := []string{"revoke", "--provider", "corp", "--subject", dana, "--reason", "laptop\x1b[2J stolen"}

	contains(t, c.fail("", revoke[:5]...), "reason")
	contains(t, c.fail("", append(revoke, "--bridge", "ops")...), "exactly one of")
	contains(t, c.fail("", "revoke", "--bridge", "opz", "--agent", "triage", "--reason", "x"), `Bridge "opz" does not exist`)
	printed := c.run("", append(revoke, "--wait", "1m")...)
	t.Log("\n" + printed)
	if confirmed := regexp.MustCompile(`(?m)^default +[ab] +yes`).FindAllString(printed, -1); len(confirmed) != 2 {
		t.Errorf("want two confirmations in\n%s", printed)
	}
	contains(t, c.fail(jwt, "token", "--gateway", c.b, "--subject-token-file", "-"), "is revoked")

	c.run(c.run("", "get", "all", "-o", "yaml", "--export"), "apply", "--prune", "-f", "-")
	listed := c.run("", "revocations", "list")
	contains(t, listed, `laptop\x1b[2J stolen`, "admin.token")

	// A replica that is killed says no goodbye.
	_ = c.servers[len(c.servers)-1].Stop(syscall.SIGKILL)
	stdout, stderr, err := c.try("", "revoke", "--bridge", "ops", "--agent", "incident", "--reason", "drill", "--wait", "50ms")
	if err == nil || !regexp.MustCompile(`(?m)^default +b +NO`).MatchString(stdout) || !strings.Contains(stderr, "not every replica confirmed") {
		t.Errorf("got %v\n%s\n%s", err, stdout, stderr)
	}

	name := regexp.MustCompile(`principal-\w+`).FindString(listed)
	contains(t, c.run("", "revocations", "lift", name), "lifted")
	if strings.Contains(c.run("", "revocations", "list"), name) {
		t.Error("a lifted revocation is listed as in force")
	}
	c.danaToken()
	c.run("", "admin-token", "rotate")
	contains(t, c.fail("", "get", "all", "--token-file", filepath.Join(c.dataDir(), "replica.token")), "needs the role")
	contains(t, c.run("", "receipts", "changes"), `updated Revocation "`+name, `updated Token "admin.token"`, "was refused")

	bundle := filepath.Join(c.home, "log.tar")
	c.run("", "receipts", "export", "--out", bundle)
	contains(t, c.run("", "receipts", "verify", "--bundle", bundle, "--key", c.write("log.key", c.run("", "receipts", "key"))), "verified")
}
