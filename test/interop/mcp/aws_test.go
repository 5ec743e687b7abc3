package mcp_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/waybill-gateway/waybill/test/interop/peer"
	"github.com/waybill-gateway/waybill/test/rig"
)

func TestRoleFromMoto(t *testing.T) {
	t.Parallel()
	sts := peer.Serve(t, "peers/sts.py")

	// The server asks STS whose key signed the call, and answers with that.
	var keys sync.Map
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		key, _, _ := strings.Cut(r.Header.Get("Authorization"), "/")
		keys.Store(key, true)
		ask, _ := http.NewRequest(http.MethodPost, sts, strings.NewReader("Action=GetCallerIdentity&Version=2011-06-15"))
		ask.Header = http.Header{
			"Content-Type":         {"application/x-www-form-urlencoded"},
			"Authorization":        r.Header["Authorization"],
			"X-Amz-Security-Token": r.Header["X-Amz-Security-Token"],
		}
		identity, err := read(ask)
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":1,"result":{"identity":%q}}`, fmt.Sprint(identity, err))
	}))
	defer server.Close()

	gateway := rig.New(t, rig.Options{Replicas: 2})
	gateway.Apply(resources, server.URL)
	gateway.Apply(`{kind: McpServer, name: notes, gateway: default, url: %q,
  credential: {aws: {roleArn: "arn:aws:iam::123456789012:role/notes", region: eu-west-1, service: sts, stsUrl: %q}}}`, server.URL, sts)
	token := gateway.AgentToken("triage")

	var calls sync.WaitGroup
	for range 8 {
		calls.Go(func() {
			call, _ := http.NewRequest(http.MethodPost, gateway.URL+"/mcp/notes", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo"}}`))
			call.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + token}}
			if reply, err := read(call); !strings.Contains(reply, "assumed-role/notes/waybill") {
				t.Errorf("got %s (%v), want the role's session", reply, err)
			}
		})
	}
	calls.Wait()
	var assumed int
	for range keys.Range {
		assumed++
	}
	if last := gateway.LastReceipt(); assumed != 2 || last.GetOutcome() != "allow" {
		t.Errorf("two replicas assumed the role %d times, and the last receipt is %v", assumed, last)
	}
}

func read(request *http.Request) (string, error) {
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}
