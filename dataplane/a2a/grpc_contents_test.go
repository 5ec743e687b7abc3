package a2a_test

import (
	"bytes"
	"math"
	"net/http"
	"reflect"
	"slices"
	"testing"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"
	a2apb "github.com/a2aproject/a2a-go/v2/a2apb/v1"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
)

func TestGRPCPartsCrossWholeThroughEveryEdit(t *testing.T) {
	f := setUp(t)
	f.agent.declare(f.delegation("echo"))
	client := f.client("1.0 gRPC", f.token)
	parts := sdk.ContentParts{
		sdk.NewTextPart("2"), sdk.NewRawPart([]byte{0, 0xff}), sdk.NewFileURLPart("https://example.com/a", "text/csv"),
		sdk.NewDataPart(map[string]any{"rows": []any{1.5, "é", nil}}), sdk.NewTextPart("0"),
	}
	for _, when := range []string{"", `when: "message.text == '2\\n0' && message.data[0].rows[1] == 'é'"`} {
		f.Apply(allowPolicy, when)
		// The gateway puts a subject token into the message, and takes it out of each echo.
		task := f.send(client, say("", func(m *sdk.Message) { m.Parts = parts }))
		r := f.wantReceipt("SendMessage", receipt.Allowed)
		if r.GetDispatchDigest() != receipt.Digest(f.agent.lastCall().body[5:]) || f.agent.lastExecution().Message.Metadata["subject_token"] == nil {
			t.Errorf("the agent got %q", f.agent.lastCall().body)
		}
		listed := must.Get(client.ListTasks(f.ctx, &sdk.ListTasksRequest{ContextID: task.ContextID, IncludeArtifacts: true})).Tasks[0]
		for name, got := range map[string]sdk.ContentParts{
			"the agent": f.agent.lastExecution().Message.Parts, "the artifact": task.Artifacts[0].Parts,
			"the status": task.Status.Message.Parts, "the history": task.History[0].Parts, "the list": listed.Artifacts[0].Parts,
		} {
			if !reflect.DeepEqual(got, parts) || task.Artifacts[0].Metadata["subject_token"] != nil {
				t.Errorf("with %q, %s has %v", when, name, got)
			}
		}
	}
}

func TestAnAgentGetsGRPCDataAsAPolicyReadIt(t *testing.T) {
	f := setUp(t)
	field := func(number protowire.Number, payloads ...[]byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(payloads...))
	}
	data := func(key string, value any) []byte {
		return field(4, must.Get(proto.Marshal(must.Get(structpb.NewValue(map[string]any{key: value})))))
	}
	send := func(part ...[]byte) string {
		head := must.Get(proto.Marshal(&a2apb.Message{MessageId: "m1", Role: a2apb.Role_ROLE_USER}))
		return f.grpc("/lf.a2a.v1.A2AService/SendMessage", frame(slices.Concat(field(1, []byte("ops.echo")), field(2, head, field(5, part...)))))
	}

	f.Apply(allowPolicy, `when: "message.data[0].skill == 'read'"`)
	status := send(data("skill", "drop"), data("skill", "read"))
	if f.wantReceipt("SendMessage", receipt.Allowed); status != "0" || bytes.Contains(f.agent.lastCall().body, []byte("drop")) {
		t.Errorf("got the status %s, and the agent %q", status, f.agent.lastCall().body)
	}

	f.Apply(allowPolicy, "")
	for _, broken := range [][]byte{field(1, []byte{0xff}), field(4, []byte{0xff})} {
		send(broken)
		f.wantReceipt("SendMessage", receipt.MalformedRequest)
	}
	if calls := len(f.agent.seen()); calls != 1 {
		t.Errorf("the agent got %d calls", calls)
	}
}

// notJSON is a message whose data only protobuf can hold.
func notJSON(text string) *a2apb.Message {
	return &a2apb.Message{MessageId: "m1", Role: a2apb.Role_ROLE_USER, Parts: []*a2apb.Part{
		{Content: &a2apb.Part_Text{Text: text}}, {Content: &a2apb.Part_Data{Data: structpb.NewNumberValue(math.NaN())}},
	}}
}

func TestAGRPCMessageWithNoJSONFormIsUnknownToPolicies(t *testing.T) {
	f := setUp(t)
	const (
		second = `{kind: Policy, name: second, subject: {any: true}, actor: {any: true}, target: {accessType: agent}, %s}`
		deny   = `effect: deny, when: "message.text == 'drop'"`
		review = `effect: review, review: {approvers: {principalKind: person}`
	)
	for _, c := range []struct {
		allow, second string
		want          receipt.Reason
	}{
		{"", deny + ", mode: observe", receipt.Allowed},
		{"", deny, receipt.DeniedByPolicy},
		{"", review + "}", receipt.ReviewRequired},
		{"", review + ", show: [envelope]}", receipt.ReviewRequired},
		{`when: "message.text != 'drop'"`, deny + ", mode: observe", receipt.NoMatchingPolicy},
	} {
		f.Apply(allowPolicy, c.allow)
		f.Apply(second, c.second)
		f.grpc("/lf.a2a.v1.A2AService/SendMessage", frame(must.Get(proto.Marshal(&a2apb.SendMessageRequest{Tenant: "ops.echo", Message: notJSON("hi")}))))
		// One grant for an unknown message would let every other through.
		if opened := f.wantReceipt("SendMessage", c.want).GetRequestIds(); opened != nil {
			t.Errorf("%s opened the request %s", c.second, opened)
		}
	}
}

func TestATaskWithNoJSONFormSpoilsNoGRPCList(t *testing.T) {
	f := setUp(t)
	client := f.client("1.0 gRPC", f.token)
	own := string(f.send(client, say("hi")).ID)
	page := must.Get(proto.Marshal(&a2apb.ListTasksResponse{Tasks: []*a2apb.Task{
		{Id: "another's", ContextId: "c", Status: new(a2apb.TaskStatus), History: []*a2apb.Message{notJSON("theirs")}},
		{Id: own, ContextId: "c", Status: new(a2apb.TaskStatus), History: []*a2apb.Message{notJSON("mine")}},
	}}))
	f.agent.answerWith(func(w http.ResponseWriter, r *http.Request) {
		reply(http.StatusOK, "application/grpc", string(frame(page)))(w, r)
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	})
	listed, err := client.ListTasks(f.ctx, new(sdk.ListTasksRequest))
	if err != nil || listed.TotalSize != 1 || len(listed.Tasks) != 1 || listed.Tasks[0].History[0].Parts[0].Text() != "mine" {
		t.Errorf("got %s, %v", asJSON(listed), err)
	}
}
