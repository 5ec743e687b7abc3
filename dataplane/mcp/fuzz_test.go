package mcp

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"net/textproto"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-gateway/waybill/dataplane/token"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/tokenkey"
)

func FuzzARequestIsReadAsALenientServerReadsItAndNoIDIsForged(f *testing.F) {
	const stateless = "Mcp-Protocol-Version: " + statelessRevision + "\n"
	for _, seed := range [][3]string{
		{stateless + "Mcp-Method: tools/call\nMcp-Name: =?base64?YQ==?=\nMcp-Param-A: 1", "tools/call", `{"name":"a","arguments":{"a":1},"_meta":{"` + revisionKey + `":"` + statelessRevision + `"}}`},
		{"Mcp-Name: file:///a", "resources/read", `{"uri":"file:///a","_meta":{"` + relatedTaskKey + `":{"taskId":"t"}}}`},
		{"Mcp-Session-Id: AAAAAAAAAAAAAAAAAAAAAA.s", "tasks/get", `{"taskId":"t"}`},
		{"Accept: */*", "tools/list", `{"cursor":"AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"}`},
		{"", "completion/complete", `{"ref":{"type":"ref/prompt","name":"p"}}`},
		{stateless, "subscriptions/listen", `{"notifications":{"resourceSubscriptions":["a"],"taskIds":["t"]}}`},
	} {
		f.Add(seed[0], []byte(`{"jsonrpc":"2.0","id":1,"method":"`+seed[1]+`","params":`+seed[2]+`}`))
	}
	key, _ := tokenkey.New()
	tokens, err := token.NewIssuer("https://gateway", &waybillv1.Keyring{TokenKeys: []*waybillv1.TokenKey{key}, MacKey: []byte("mac"), SecretKey: []byte("secret")})
	if err != nil {
		f.Fatal(err)
	}
	mine, theirs := sealer{tokens: tokens, owner: "me"}, sealer{tokens: tokens, owner: "them"}

	f.Fuzz(func(t *testing.T, head string, body []byte) {
		sealed := mine.seal(sessionHeader, "", head)
		if id, err := mine.open(http.Header{sessionHeader: {sealed}}, sessionHeader, ""); err != nil || id != head {
			t.Fatalf("the id %q opened as %q: %v", head, id, err)
		}
		for _, id := range []string{sealed, head} {
			if _, err := theirs.open(http.Header{sessionHeader: {id}}, sessionHeader, ""); err == nil {
				t.Fatalf("%q opened for another caller", id)
			}
		}

		header, err := textproto.NewReader(bufio.NewReader(strings.NewReader(head + "\n\n"))).ReadMIMEHeader()
		if err != nil {
			return
		}
		c := &call{r: &http.Request{Method: http.MethodPost, Header: http.Header(header)}}
		c.hop.Body, c.hop.ReachOnly = body, true
		err = c.readMessage()
		if _, refused := errors.AsType[*receipt.Refusal](err); refused {
			return
		} else if err != nil {
			t.Fatalf("%v is not a refusal", err)
		}
		if forwarded, err := c.upstreamBody(mine); (err == nil) == c.cursor.Exists() || err == nil && !bytes.Equal(forwarded, body) {
			t.Fatalf("%s was forwarded as %s: %v", body, forwarded, err)
		}
		checkAgainstLenientReader(t, c)
	})
}

// checkAgainstLenientReader uses encoding/json, which takes a key in any case, and the last of several.
func checkAgainstLenientReader(t *testing.T, c *call) {
	var read struct {
		Method string
		Params struct {
			Name, URI, TaskID string
			Arguments         json.RawMessage
			Ref               struct{ Name, URI string }
		}
	}
	_ = json.Unmarshal(c.hop.Body, &read) // A member of another type is skipped.
	p := read.Params
	name := map[string]string{
		"tools/call": p.Name, "prompts/get": p.Name, "resources/read": p.URI, "resources/subscribe": p.URI, "completion/complete": p.Ref.Name + p.Ref.URI,
	}[read.Method]
	switch {
	case read.Method != "" && read.Method != c.hop.Operation, name != c.hop.Target.Name, c.hop.TaskID != "" && c.hop.TaskID != p.TaskID:
		t.Fatalf("%s was decided as %s of %q", c.hop.Body, c.hop.Operation, c.name)
	case c.hop.Input != nil && bytes.HasPrefix(p.Arguments, []byte("{")) && !bytes.Equal(p.Arguments, c.hop.Input("arguments")):
		t.Fatalf("%s was decided on the arguments %s", c.hop.Body, c.hop.Input("arguments"))
	case slices.ContainsFunc(c.header[methodHeader], func(method string) bool { return method != c.hop.Operation }):
		t.Fatalf("%s was forwarded with %v", c.hop.Body, c.header)
	}
}
