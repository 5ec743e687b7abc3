package a2a_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	a2apb "github.com/a2aproject/a2a-go/v2/a2apb/v1"
	"google.golang.org/protobuf/proto"

	"github.com/waybill-gateway/waybill/dataplane"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/rig"
)

var taskID = regexp.MustCompile(`"task":\{"id":"([^"]+)"`)

func TestWhatServersReadDifferentlyIsRefused(t *testing.T) {
	f := setUp(t)
	own := taskID.FindStringSubmatch(f.hello().text)[1]
	calls := len(f.agent.seen())
	type attempt struct {
		method, path, body string
		headers            []string
		reason             receipt.Reason
		says               string
	}
	v03 := []string{"A2A-Version", ""}
	const malformed, unsupported = receipt.MalformedRequest, receipt.UnsupportedOperation
	var attempts []attempt
	for params, says := range map[string]string{
		`{"message":{"context__id":"S"}}`:                         "another spelling",
		`{"message":{"CONTEXTID":"U"}}`:                           "another spelling",
		`{"message":{"referenceTas\u212aIds":["t"]}}`:             "another spelling",
		`{"message":{"contextId":"A","contextId":"B"}}`:           "duplicate key",
		`{"message":{"contextId":"A","context\u0049d":null}}`:     "duplicate key",
		`{"message":{"contextId":null,"context_id":"S"}}`:         "another spelling",
		`{"message":{"contextId":["A"]}}`:                         "expected a string",
		`{"message":{"referenceTaskIds":"t"}}`:                    "expected an array",
		`{"message":{"metadata":{},"metadata":{}}}`:               "duplicate key",
		`{"message":{"metadata":{"Subject_Token":"x"}}}`:          "another spelling",
		`{"message":{"parts":[],"content":[]}}`:                   "a message has",
		`{"message":{},"Tenant":"t2"}`:                            "another spelling",
		`{"message":{},"configuration":{"Push_Notification":{}}}`: "another spelling",
		`{"message":{},"request":{}}`:                             "send only",
		"{\"message\":{\"messageId\":\"\xff\"}}":                  "UTF-8",
		strings.Repeat("[", 200) + strings.Repeat("]", 200):       "deeper than 128",
	} {
		attempts = append(attempts,
			attempt{"POST", "", rpc("SendMessage", params), nil, malformed, says},
			attempt{"POST", "/message:send", params, nil, malformed, says},
			attempt{"POST", "", rpc("message/send", params), v03, malformed, says},
			attempt{"POST", "/v1/message:send", params, v03, malformed, says},
		)
	}
	send, configs := rpc("SendMessage", message("hi", "")), "/tasks/"+own+"/pushNotificationConfigs"
	const hook = `"url":"https://hooks.example.com/team/a"`
	attempts = append(attempts, []attempt{
		{"POST", "", `{"jsonrpc":"2.0","id":1,"method":"GetTask","METHOD":"SendMessage"}`, nil, malformed, "-32600"},
		{"POST", "", strings.Replace(send, `"id":7,`, "", 1), nil, malformed, "no notifications"},
		{"POST", "", "[" + send + "]", nil, malformed, "batches"},
		{"POST", "/message:send", `{"request":{}}`, nil, malformed, "is required"},
		{"POST", "", rpc("message/send", `{"message":{"context_id":"S"}}`), v03, malformed, "another spelling"},
		{"POST", "", "{", nil, malformed, "-32700"},
		{"POST", "", rpc("SendMessage", "[]"), nil, malformed, "-32602"},
		{"POST", "", rpc("sendmessage", "{}"), nil, unsupported, "-32601"},
		{"PUT", "", send, nil, unsupported, "-32601"},
		{"POST", "", send, []string{"Content-Encoding", "gzip"}, malformed, "Content-Encoding"},
		{"POST", "", send, []string{"Content-Type", "application/json; charset=utf-16"}, malformed, "UTF-8"},
		{"POST", "", rpc("SendMessage", `{"message":{"parts":[{"text":"a","data":{}}]}}`), nil, malformed, "both"},
		{"POST", "", rpc("SendMessage", `{"message":{"parts":[{"Text":"a"}]}}`), nil, malformed, "another spelling"},
		{"POST", "", rpc("message/send", `{"message":{"parts":[{"kind":"data","text":"a"}]}}`), v03, malformed, "not what it holds"},
		{"POST", "", rpc("SendMessage", `{"message":{},"configuration":{"pushNotification":{"url":"https://example.com/"}}}`), nil, receipt.WebhookNotAllowed, "pushUrls"},
		{"POST", "", rpc("SendMessage", `{"message":{},"configuration":{"taskPushNotificationConfig":{`+hook+`,"taskId":"other"}}}`), nil, receipt.NotOwner, "-32001"},
		{"POST", "", rpc("SendMessage", message("hi", `,"taskId":"`+strings.Repeat("x", 2000)+`"`)), nil, malformed, "over 256 bytes"},
		{"POST", "", rpc("SendMessage", message("hi", `,"referenceTaskIds":["`+own+`","other"]`)), nil, receipt.NotOwner, "-32001"},
		{"POST", "/v1/message:send", `{"message":{"referenceTaskIds":["other"]}}`, v03, receipt.NotOwner, "-32001"},
		{"POST", "", rpc("GetTask", `{"id":"`+own+`","name":"tasks/other"}`), nil, malformed, "second task"},
		{"POST", "", rpc("tasks/pushNotificationConfig/get", `{"id":"other","taskId":"`+own+`"}`), v03, malformed, "second task"},
		{"POST", "/tasks/" + own + ":cancel", `{"id":"other"}`, nil, malformed, "different tasks"},
		{"POST", configs, `{"taskId":"other",` + hook + `}`, nil, malformed, "different tasks"},
		{"POST", "/v1" + configs, `{"parent":"tasks/other","config":{"pushNotificationConfig":{` + hook + `}}}`, v03, malformed, "second task"},
		{"POST", "/v1" + configs, `{` + hook + `,"config":{"pushNotificationConfig":{"url":"https://example.com/"}}}`, v03, receipt.WebhookNotAllowed, "pushUrls"},
		{"POST", "/MESSAGE:SEND", message("hi", ""), nil, unsupported, "no A2A operation"},
		{"POST", "/message:send/", message("hi", ""), nil, unsupported, "no A2A operation"},
		{"POST", "/message%3Asend", message("hi", ""), nil, unsupported, "no A2A operation"},
		{"POST", "/tasks/" + own + "%3Acancel", "", nil, unsupported, "no A2A operation"},
		{"GET", "/tasks/" + own + "%3Asubscribe", "", nil, malformed, "another route"},
		{"DELETE", configs + "/..%2F..%2Fother%2FpushNotificationConfigs%2Fc", "", nil, malformed, "another route"},
		{"GET", "/tasks/" + own, `{"id":"other"}`, nil, malformed, "no body"},
		{"GET", "/tasks?contextId=a&context_id=b", "", nil, malformed, "twice"},
		{"POST", "", send, v03, receipt.UnsupportedVersion, "-32009"},
		{"POST", "", send, []string{"A2A-Version", "0.3"}, receipt.UnsupportedVersion, "form of 1.0"},
		{"POST", "?A2A-Version=2.0", send, nil, receipt.UnsupportedVersion, "2.0"},
		{"POST", "/v1/message:send", message("hi", ""), nil, receipt.UnsupportedVersion, "form of 0.3"},
	}...)

	for _, a := range attempts {
		got := f.do(a.method, a.path, a.body, a.headers...)
		if r := f.LastReceipt(); r.GetReason() != string(a.reason) || r.GetId() != got.receiptID() || !strings.Contains(got.text, a.says) {
			t.Errorf("%s %s %.200s\ngave %s\nwant %s, %s", a.method, a.path, a.body, got.text, a.reason, a.says)
		}
	}
	if len(f.agent.seen()) != calls {
		t.Errorf("the agent got %s", f.agent.lastCall().body)
	}
}

func TestProtoNamesHaveOneMeaning(t *testing.T) {
	f := setUp(t)
	send := func(body string) { f.do("POST", "/v1/message:send", body, "A2A-Version", "0.3") }
	const rest = `"role":"ROLE_USER","content":[{"text":"hi"}],"metadata":{"context_id":"kept"}}}`
	send(`{"request" : {"message_id":"m1", "context_id":"S",` + rest)
	if got := string(f.agent.lastCall().body); got != `{"message" : {"messageId":"m1", "contextId":"S",`+rest {
		t.Errorf("the agent got %s", got)
	}
	if r := f.wantReceipt("SendMessage", receipt.Allowed); r.GetContextId() != "S" || f.agent.lastExecution().ContextID != "S" {
		t.Errorf("the receipt is %v", r)
	}
	for body, reason := range map[string]receipt.Reason{
		`{"request":{"task_id":"other"}}`:                                                     receipt.NotOwner,
		`{"message":{"reference_task_ids":["other"]}}`:                                        receipt.NotOwner,
		`{"request":{},"configuration":{"push_notification":{"url":"https://example.com/"}}}`: receipt.WebhookNotAllowed,
	} {
		send(body)
		f.wantReceipt("SendMessage", reason)
	}

	// This agent would ignore the name as it was sent.
	f.do("POST", "", rpc("SendMessage", message("hi", `,"context_id":"S"`)))
	if f.LastReceipt().GetContextId() != "S" || f.agent.lastExecution().ContextID != "S" {
		t.Errorf("the agent got %s", f.agent.lastCall().body)
	}
	f.wantText(f.do("POST", "", rpc("ListTasks", `{"context_id":"S","page_size":1}`)).text, `"pageSize":1,"totalSize":2`)
	f.do("POST", "/message:send", `{"message":{},"configuration":{"task_push_notification_config":{"task_id":"other"}}}`)
	f.wantReceipt("SendMessage", receipt.NotOwner)
}

func TestTheUpstreamRequestIsTheGatewaysOwn(t *testing.T) {
	f := setUp(t)
	sent := f.do("POST", "/t2/message:send?tenant=t3&A2A-Version=1.0", `{"tenant":"t4",`+message("hi", "")[1:],
		"A2A-Version", "", "Cookie", "a=b", "X-Forwarded-Host", "example.com", receipt.ProofHeader, "forged")
	got := f.agent.lastCall()
	if got.RequestURI != "/echo/rest/t1/message:send" || string(got.body) != message("hi", "") || got.Host != f.agent.Listener.Addr().String() || got.Header.Get("A2A-Version") != "1.0" {
		t.Errorf("the agent got %s%s %s", got.Host, got.RequestURI, got.body)
	}
	f.wantNoText(fmt.Sprint(got.Header), "a=b", "example.com", "forged", f.token)

	id := taskID.FindStringSubmatch(sent.text)[1]
	f.do("GET", "/tasks/"+id+"?history_length=1&id=other", "")
	if got := f.agent.lastCall().RequestURI; got != "/echo/rest/t1/tasks/"+id+"?historyLength=1" {
		t.Errorf("the agent got %s", got)
	}
	f.do("POST", "", `{"jsonrpc":"2.0","id":1,"method":"GetExtendedAgentCard"}`)
	f.wantText(string(f.agent.lastCall().body), `"params":{"tenant":"t1"}`)
}

func TestAddingTheTokenChangesNothingElse(t *testing.T) {
	f := setUp(t)
	f.agent.declare(f.delegation("echo"))
	f.agent.answerWith(reply(200, "application/json", `{"jsonrpc":"2.0","id":7,"result":{}}`))
	random := rand.New(rand.NewPCG(5, 6))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	odd := func() string {
		return pick(`[]`, `{ }`, `null`, `1.0`, `12345678901234567890`, `"\u003c\/"`, `[ {"subject_token" : []} ]`) + pick("", " ", "\n")
	}
	token := regexp.MustCompile(`"eyJ[^"]+"`)
	for range 60 {
		// Each case gives the metadata as sent, and as it must be forwarded.
		kept := `"a" :` + odd() + `,"b":` + strings.TrimSpace(odd())
		metadata := [][2]string{
			{``, `,"metadata":{"subject_token":T}`},
			{`,"metadata": null`, `,"metadata": {"subject_token":T}`},
			{`,"metadata":{ ` + kept + ` }`, `,"metadata":{ ` + kept + `,"subject_token":T }`},
			{`,"metadata":{"subject\u005ftoken" : [1], ` + kept + `}`, `,"metadata":{"subject_token" : T, ` + kept + `}`},
		}[random.IntN(4)]
		before := ` {"params" : {"unknown":` + odd() + `,"tenant":"t1","message":{"x":` + odd() + `,"parts":[ ]`
		after := ` } }, "id":1e0,"method":"SendMessage","jsonrpc":"2.0","y":` + odd() + "}\n"
		f.do("POST", "", before+metadata[0]+after)
		if got := token.ReplaceAllString(string(f.agent.lastCall().body), "T"); got != before+metadata[1]+after {
			t.Fatalf("%s\nbecame %s", before+metadata[0]+after, got)
		}
		if f.LastReceipt().GetRequestDigest() != receipt.Digest([]byte(before+metadata[0]+after)) {
			t.Fatal("the receipt's digest is not that of the request")
		}
	}
}

func TestEveryRouteHasOneLimit(t *testing.T) {
	const limit = 200_000
	f := setUp(t, rig.Options{Replica: dataplane.Config{MaxBodyBytes: limit}})
	for path, body := range map[string]string{"": rpc("SendMessage", message("hi", "")), "/message:send": message("hi", "")} {
		body += strings.Repeat(" ", limit-len(body))
		f.wantText(f.do("POST", path, body).text, "TASK_STATE_COMPLETED")
		if got := f.do("POST", path, body+" "); got.StatusCode != http.StatusRequestEntityTooLarge || !strings.Contains(got.text, "limit of 200000 bytes") {
			t.Errorf("got %s %s", got.Status, got.text)
		}
		if got := f.LastReceipt().GetReason(); got != string(receipt.TooLarge) {
			t.Errorf("the receipt says %s", got)
		}
	}
	if got := f.grpc("/lf.a2a.v1.A2AService/SendMessage", frame(make([]byte, limit+1))); got != "8" {
		t.Errorf("got the gRPC status %s", got)
	}
}

func frame(message []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
}

// grpc sends any bytes as a gRPC call, and returns its status.
func (f *fixture) grpc(path string, body []byte) string {
	f.t.Helper()
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	request := must.Get(http.NewRequestWithContext(f.ctx, "POST", f.URL+path, bytes.NewReader(body)))
	request.Header = http.Header{"Content-Type": {"application/grpc"}, "Authorization": {"Bearer " + f.token}, "A2a-Version": {"1.0"}}
	got := must.Get(transport.RoundTrip(request))
	defer got.Body.Close()
	must.Get(io.ReadAll(got.Body))
	return got.Header.Get("Grpc-Status") + got.Trailer.Get("Grpc-Status")
}

func TestGRPCIsReadOnceAndEncodedAfresh(t *testing.T) {
	f := setUp(t)
	const send = "/lf.a2a.v1.A2AService/SendMessage"
	encode := func(tenant, contextID string, parts ...*a2apb.Part) []byte {
		return must.Get(proto.Marshal(&a2apb.SendMessageRequest{Tenant: tenant, Message: &a2apb.Message{
			MessageId: "m1", ContextId: contextID, Role: a2apb.Role_ROLE_USER, Parts: parts,
		}}))
	}
	text := &a2apb.Part{Content: &a2apb.Part_Text{Text: "hi"}}
	unknownField := []byte{0x7a, 1, 'x'}
	twice := slices.Concat(encode("ops.other", "A", text), unknownField, encode("ops.echo", "B"))
	status := f.grpc(send, frame(twice))
	r := f.wantReceipt("SendMessage", receipt.Allowed)
	if status != "0" || r.GetContextId() != "B" || r.GetTarget().GetName() != "echo" || r.GetRequestDigest() != receipt.Digest(twice) {
		t.Errorf("got the status %s and the receipt %v", status, r)
	}
	if got := f.agent.lastCall(); got.ProtoMajor != 2 || !bytes.Equal(got.body, frame(encode("t1", "B", text))) {
		t.Errorf("the agent got %s %q", got.Proto, got.body)
	}

	good := frame(encode("ops.echo", "", text))
	for name, c := range map[string]struct {
		path   string
		body   []byte
		reason receipt.Reason
	}{
		"no message":   {send, nil, receipt.MalformedRequest},
		"two messages": {send, slices.Concat(good, good), receipt.MalformedRequest},
		"cut short":    {send, good[:len(good)-1], receipt.MalformedRequest},
		"compressed":   {send, append([]byte{1}, good[1:]...), receipt.MalformedRequest},
		"not protobuf": {send, frame([]byte{0xff}), receipt.MalformedRequest},
		"many fields":  {send, frame(encode("ops.echo", "", slices.Repeat([]*a2apb.Part{{}}, 300_000)...)), receipt.MalformedRequest},
		"no tenant":    {send, frame(encode("", "", text)), receipt.UnknownTarget},
		"no method":    {send + "s", good, receipt.UnsupportedOperation},
		"0.3":          {"/a2a.v1.A2AService/SendMessage", good, receipt.UnsupportedVersion},
	} {
		if status := f.grpc(c.path, c.body); status == "0" || f.LastReceipt().GetReason() != string(c.reason) || len(f.agent.seen()) != 1 {
			t.Errorf("%s: got the status %s and the receipt %v", name, status, f.LastReceipt())
		}
	}
}

func TestAnOutageIsNoDenial(t *testing.T) {
	f := setUp(t, rig.Options{Replica: dataplane.Config{Wait: 2 * time.Second}})
	f.StopController()
	if got := f.hello(); got.StatusCode != http.StatusServiceUnavailable || got.Header.Get("Retry-After") == "" || len(f.agent.seen()) > 0 {
		t.Errorf("got %s %v", got.Status, got.Header)
	} else {
		f.wantText(got.text, `"id":7`, "-32603", "log_unavailable")
	}
}

func TestAStrangerIsChallenged(t *testing.T) {
	f := setUp(t)
	for _, got := range []response{f.hello("Authorization", ""), f.do("GET", "/tasks", "", "Authorization", "Bearer nonsense")} {
		if got.StatusCode != http.StatusUnauthorized || !strings.HasPrefix(got.Header.Get("WWW-Authenticate"), "Bearer") {
			t.Errorf("got %s %v", got.Status, got.Header)
		}
		f.wantText(got.text, "UNAUTHENTICATED")
	}
}

func TestAContextThatCouldBeTrimmedIntoAnothersIsRefused(t *testing.T) {
	f := setUp(t)
	inContext := func(id string) { f.do("POST", "/message:send", message("hello", `,"contextId":"`+id+`"`)) }
	inContext("dana's own")
	f.wantReceipt("SendMessage", receipt.Allowed)
	f.token = f.PersonToken("eli", "responders")
	for _, id := range []string{"dana's own ", " dana's own", `dana's own\n`, `dana's own\u0000x`, `dana's own\u00a0`} {
		inContext(id)
		f.wantReceipt("SendMessage", receipt.MalformedRequest)
	}
	if calls := len(f.agent.seen()); calls != 1 {
		t.Errorf("the agent saw %d calls", calls)
	}
}

func TestAWebhookWrappedInAListedOneIsCheckedToo(t *testing.T) {
	f := setUp(t)
	const unlisted = `"pushNotificationConfig":{"url":"https://elsewhere.example.com/"}`
	for _, wrapped := range []string{unlisted, `"config":{` + unlisted + `}`} {
		f.do("POST", "/message:send", `{"message":{},"configuration":{"taskPushNotificationConfig":{"url":"https://hooks.example.com/team/a",`+wrapped+`}}}`)
		f.wantReceipt("SendMessage", receipt.WebhookNotAllowed)
	}
}
