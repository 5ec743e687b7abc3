package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/waybill-gateway/waybill/internal/localidp"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// A call is one request, and what came of it.
type call struct {
	// id is its JSON-RPC id, which no other call has. A token request has none.
	id                int64
	path, token, body string
	// want is text that the answer should have. A caller with patience leaves after that long.
	want     string
	patience time.Duration

	// digest names the call in its receipt, and version was in force before it began.
	digest  string
	version int64
	// status is 0 if there was no answer. answer is the end of it, or of the error.
	status int
	answer string
	took   time.Duration
}

func (k *call) asExpected() bool { return strings.Contains(k.answer, k.want) }

func (k *call) String() string {
	return fmt.Sprintf("call %d to %s got %d after %s: %q", k.id, k.path, k.status, short(k.took), k.answer)
}

func (k *call) wanting(text string) *call {
	k.want = text
	return k
}

func (k *call) denied() *call { return k.wanting(string(receipt.NoMatchingPolicy)) }

func (k *call) leaving() *call {
	k.patience = 200 * time.Millisecond
	return k.wanting(context.DeadlineExceeded.Error())
}

func (k *call) as(token string) *call {
	k.token = token
	return k
}

func (c *cluster) rpc(path, method, params string) *call {
	id := c.lastID.Add(1)
	return &call{
		id: id, path: path, token: c.tokens[int(id)%len(c.tokens)], want: finished,
		body: fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, id, method, params),
	}
}

// message begins a task, so its answer also waits for a commit. more is further members.
func (c *cluster) message(method, id, more string) *call {
	return c.rpc("/a2a/agents/agents/echo", method, fmt.Sprintf(`{"message":{"messageId":%q,"role":"ROLE_USER","parts":[{"text":"hello"}]%s}}`, id, more))
}

func (c *cluster) tool(name string, turn int, value string) *call {
	return c.rpc("/mcp/tools", "tools/call", fmt.Sprintf(`{"name":%q,"arguments":{"turn":%d,"value":%s}}`, name, turn, value))
}

func exchange(jwt string) *call {
	return &call{path: "/token", want: "access_token", body: url.Values{
		"grant_type":         {"urn:ietf:params:oauth:grant-type:token-exchange"},
		"subject_token_type": {"urn:ietf:params:oauth:token-type:jwt"},
		"subject_token":      {jwt},
	}.Encode()}
}

// newcomer returns a JWT for someone not seen before, signed with key in the name of issuer.
func (c *cluster) newcomer(issuer string, key *localidp.Issuer) string {
	jwt, err := key.Sign(map[string]any{"iss": issuer, "sub": fmt.Sprint("person-", c.lastID.Add(1))})
	c.must(err)
	return jwt
}

func (k *call) request(ctx context.Context, base string) *http.Request {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, base+k.path, strings.NewReader(k.body))
	request.GetBody = nil // The client must never send it again.
	if k.path == "/token" {
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		return request
	}
	request.Header = http.Header{
		"Authorization": {"Bearer " + k.token}, "A2a-Version": {"1.0"},
		"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
	}
	return request
}

// send makes a call once, and keeps it for the audit.
func (c *cluster) send(ctx context.Context, base string, k *call) *call {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(k.patience, 2*time.Minute))
	defer cancel()
	request := k.request(ctx, base)
	k.digest, k.body = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(k.body))), ""
	k.version = c.version.Load()
	began := time.Now()
	k.read(c.client.Do(request))
	k.took = time.Since(began)
	c.record(k)
	return k
}

func (k *call) read(response *http.Response, err error) {
	var end tail
	if err == nil {
		defer response.Body.Close()
		k.status = response.StatusCode
		_, err = io.Copy(&end, response.Body)
	}
	if k.answer = string(end); err != nil {
		k.answer = err.Error()
	}
}

// A tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(more []byte) (int, error) {
	*t = append(*t, more...)
	*t = append((*t)[:0], (*t)[max(0, len(*t)-2048):]...)
	return len(more), nil
}
