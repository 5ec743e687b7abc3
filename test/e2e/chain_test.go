package e2e_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/demo"
	"github.com/waybill-gateway/waybill/internal/manifest"
	"github.com/waybill-gateway/waybill/test/must"
)

var closeIt = demo.Request{Skill: demo.CloseIncident, ID: demo.IncidentID}

func TestAChainCrossesReplicasSetUpByApply(t *testing.T) {
	c := newCluster(t)
	c.run("", "apply", "-f", c.resources)
	c.checkChain()
}

func TestAChainCrossesReplicasSetUpByBufCurl(t *testing.T) {
	need(t, "buf")
	c := newCluster(t)
	documents, err := manifest.Load(c.resources)
	must.Succeed(t, err)
	token, err := os.ReadFile(filepath.Join(c.dataDir(), "admin.token"))
	must.Succeed(t, err)
	output, err := c.command("buf", "curl", "--http2-prior-knowledge", "--reflect-header", "*",
		"-H", "Authorization: Bearer "+strings.TrimSpace(string(token)),
		"-d", protojson.Format(&waybillv1.ApplyResourcesRequest{Resources: manifest.Resources(documents)}),
		c.controllerURL+"/waybill.v1.ResourceService/ApplyResources").CombinedOutput()
	if err != nil {
		t.Fatalf("buf curl: %v\n%s", err, output)
	}
	c.checkChain()
}

// checkChain has Dana close the incident, and follows the receipts from the tool back to her.
func (c *cluster) checkChain() {
	_, token := c.danaToken()
	answer, err := c.Ask(c.t.Context(), token, "triage", closeIt)
	if err != nil || !c.Tickets.Closed() {
		c.t.Fatalf("the incident is not closed: %q, %v", answer, err)
	}

	var got []string
	receipts := c.receipts()
	for _, r := range slices.Backward(receipts) {
		if r.ChainID != receipts[0].ChainID || r.Outcome != "allow" || r.Index == "" || r.CommitTime == "" {
			c.t.Errorf("not an allow in Dana's chain: %+v", r)
		}
		if r.Basis == "full" || strings.HasSuffix(r.Operation, "Chain") {
			got = append(got, strings.TrimSpace(fmt.Sprintf("%s: %v %s %s", r.Replica, r.Chain, r.Operation, r.Resource)))
		}
	}
	want := []string{
		"a: [{dana}] BeginChain",
		"a: [{dana}] SendMessage incident/4711",
		"b: [{dana} {triage}] ExtendChain",
		"b: [{dana} {triage}] SendMessage incident/4711",
		"b: [{dana} {triage} {incident}] ExtendChain",
		"b: [{dana} {triage} {incident}] tools/call incident/4711",
	}
	if !slices.Equal(got, want) {
		c.t.Fatalf("the receipts are\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}

	var path []string
	for i := slices.IndexFunc(receipts, func(r listed) bool { return r.Operation == "tools/call" }); i >= 0; {
		path = append(path, receipts[i].Target.Name)
		parent := receipts[i].ParentID
		i = slices.IndexFunc(receipts, func(r listed) bool { return r.ID == parent })
	}
	if !slices.Equal(path[:min(3, len(path))], []string{"close_incident", "incident", "triage"}) {
		c.t.Errorf("the parents lead through %q", path)
	}
}

func TestNoCredentialIsPrintedOrStored(t *testing.T) {
	c := newCluster(t)
	c.run("", "apply", "-f", c.resources)
	const marker = "MARKER-7f3a9c1e5b2d4086"
	c.run(marker+"\n", "secrets", "set", "key")
	c.fail("", "secrets", "set", "key", marker)
	c.fail(marker+"\nsecond line", "secrets", "set", "key")

	jwt, token := c.danaToken()
	if _, err := c.Ask(t.Context(), token, "triage", closeIt); err != nil {
		t.Fatal(err)
	}
	for _, wrong := range []string{marker, jwt, token + "x"} {
		_, err := c.Ask(t.Context(), wrong, "triage", closeIt)
		if err == nil {
			t.Fatal("the gateway took a wrong token")
		}
		c.printed.WriteString(err.Error())
	}
	for _, wrong := range []string{marker, token, jwt + "x"} {
		c.fail(wrong, "token", "--gateway", c.b, "--assertion-file", "-")
		c.fail("", "token", "--gateway", c.b, "--assertion-file", wrong)
		c.fail("", "get", "all", "--token-file", wrong)
	}
	c.receipts()
	c.run("", "get", "all", "-o", "yaml")
	c.run("", "secrets", "list")

	credentials := map[string]string{"the marker": marker, "Dana's JWT": signature(jwt), "her gateway token": signature(token)}
	for _, name := range []string{"admin.token", "replica.token"} {
		text, err := os.ReadFile(filepath.Join(c.dataDir(), name))
		must.Succeed(t, err)
		credentials[name] = strings.TrimSpace(string(text))
	}
	search := func(place, text string) {
		for name, credential := range credentials {
			if strings.Contains(text, credential) && filepath.Base(place) != name {
				t.Errorf("%s is in %s", name, place)
			}
		}
	}
	search("a command's output", c.printed.String())
	// Killing the controller leaves its write-ahead log to be searched too.
	for _, server := range c.servers {
		_ = server.Stop(syscall.SIGKILL)
		search("a server's output", server.Output())
	}
	must.Succeed(t, filepath.WalkDir(c.home, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		search(path, string(data))
		return err
	}))
}

func signature(jwt string) string {
	return jwt[strings.LastIndex(jwt, ".")+1:]
}
