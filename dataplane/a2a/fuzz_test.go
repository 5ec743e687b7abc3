package a2a

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"

	a2apb "github.com/a2aproject/a2a-go/v2/a2apb/v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/waybill-gateway/waybill/dataplane/strictjson"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// readAny reads a request whose path is below an agent's URL, or is a gRPC method's.
func readAny(binding, method, path, version string, body []byte) (*request, error) {
	address, err := url.ParseRequestURI(path)
	if err != nil || address.Host != "" || !strings.HasPrefix(address.EscapedPath(), "/") {
		return nil, malformed("net/http would not serve this")
	}
	r := &http.Request{Method: method, URL: address, ContentLength: -1, Header: http.Header{"Content-Type": {"application/json"}, versionHeader: {version}}}
	q := &request{dialect: dialect{binding, versionOfRoute(address.EscapedPath())}}
	r.Body = io.NopCloser(bytes.NewReader(body))
	switch binding {
	case bindingJSONRPC:
		return q, q.readJSONRPC(r, 1<<20)
	case bindingREST:
		return q, q.readREST(r, address.EscapedPath(), 1<<20)
	default:
		r.Header.Set("Content-Type", "application/grpc")
		r.Body = io.NopCloser(bytes.NewReader(frame(body)))
		return q, q.readGRPC(r, 1<<20)
	}
}

// decided is all that the gate and the bridge go by.
func (q *request) decided() []any {
	return []any{q.op.name, q.dialect, q.taskID, q.contextID, q.messageID, q.configID, q.otherTasks, q.webhooks}
}

func FuzzWhatIsForwardedIsWhatWasDecided(f *testing.F) {
	const params = `{"tenant":"x","metadata":{"subject_token":1},"configuration":{"pushNotification":{"url":"u","taskId":"p"}},
		"message":{"messageId":"m","taskId":"t","contextId":"c","referenceTaskIds":["r"],"parts":[{"text":"a","metadata":{}},{"data":[1]}]}}`
	f.Add(uint8(0), "POST", "/", "1.0", []byte(`{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":`+params+`}`))
	f.Add(uint8(0), "POST", "/", "", []byte(`{"jsonrpc":"2.0","id":"a","method":"tasks/pushNotificationConfig/get","params":{"id":"t"}}`))
	f.Add(uint8(0), "POST", "/", "1.0", []byte(`{"jsonrpc":"2.0","id":1,"method":"ListTasks"}`))
	f.Add(uint8(1), "POST", "/tenant/message:stream", "1.0", []byte(params))
	f.Add(uint8(1), "POST", "/v1/tasks/t/pushNotificationConfigs", "0.3", []byte(`{"parent":"tasks/t","config":{"pushNotificationConfig":{"url":"u"}}}`))
	f.Add(uint8(1), "DELETE", "/tasks/a%20b/pushNotificationConfigs/c", "1.0", []byte(nil))
	f.Add(uint8(1), "GET", "/tasks?contextId=c&pageSize=3", "1.0", []byte(nil))
	f.Add(uint8(1), "POST", "/v1/message:send", "", []byte(`{"request":{"task_id":"t"},"configuration":{"push_notification":{"url":"u"}}}`))
	wire, _ := proto.Marshal(&a2apb.SendMessageRequest{Tenant: "a.b", Message: &a2apb.Message{TaskId: "t", Parts: []*a2apb.Part{
		{}, {Content: &a2apb.Part_Text{Text: "a"}}, {Content: &a2apb.Part_Data{Data: structpb.NewBoolValue(true)}},
	}}})
	f.Add(uint8(2), "POST", grpcPrefix+"SendMessage", "1.0", wire)
	f.Add(uint8(128), "POST", grpcPrefix+"SendMessage", "1.0", wire)
	f.Add(uint8(130), "POST", "/message:send", "1.0", []byte(params))

	f.Fuzz(func(t *testing.T, which uint8, method, path, version string, body []byte) {
		binding := []string{bindingJSONRPC, bindingREST, bindingGRPC}[which%3]
		q, err := readAny(binding, method, path, version, body)
		if _, refused := errors.AsType[*receipt.Refusal](err); refused {
			return
		} else if err != nil {
			t.Fatalf("%v is not a refusal", err)
		}
		policyReads := which >= 128 && q.op.sends
		if policyReads {
			input := q.input("message")
			if len(input) == 0 && binding == bindingGRPC {
				return
			} else if _, err := strictjson.Parse(input, receipt.MalformedRequest); err != nil {
				t.Fatalf("expressions get %s: %v", input, err)
			}
		}

		to := endpoint{dialect: q.dialect, path: "/"}
		if q.version == version1 {
			to.tenant = "pinned.tenant"
		}
		forwarded, err := q.upstreamBody(to, map[bool]string{true: "token"}[q.op.sends])
		if err != nil {
			t.Fatal(err)
		}
		address, err := q.upstreamURL(&url.URL{}, to)
		if err != nil {
			t.Fatal(err)
		}
		again, err := readAny(binding, method, address.RequestURI(), q.version, forwarded)
		if err != nil || !reflect.DeepEqual(again.decided(), q.decided()) {
			t.Fatalf("%s %s was forwarded as %s %s: %v", path, body, address, forwarded, err)
		}
		if policyReads && binding == bindingGRPC && !bytes.Equal(again.input("message"), q.input("message")) {
			t.Fatalf("a policy read %s, and the agent gets %s", q.input("message"), again.input("message"))
		}
	})
}

func BenchmarkReadAndEdit(b *testing.B) {
	text := strings.Repeat("x", 800)
	sent := []byte(`{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":{"messageId":"m","role":"ROLE_USER","parts":[{"text":"` + text + `"}]}}}`)
	answered := []byte(`{"jsonrpc":"2.0","id":1,"result":{"message":{"messageId":"n","role":"ROLE_AGENT","parts":[{"text":"` + text + `"}]}}}`)
	r := &http.Request{Method: "POST", URL: &url.URL{}, ContentLength: int64(len(sent)), Header: http.Header{"Content-Type": {"application/json"}, versionHeader: {"1.0"}}}
	b.ReportAllocs()
	for b.Loop() {
		r.Body = io.NopCloser(bytes.NewReader(sent))
		q := &request{binding: bindingJSONRPC}
		readErr := q.readJSONRPC(r, 1<<20)
		_, editErr := q.upstreamBody(endpoint{}, "")
		_, replyErr := readReply(answered, q.dialect, q.op)
		if err := errors.Join(readErr, editErr, replyErr); err != nil {
			b.Fatal(err)
		}
	}
}
