package a2a

import (
	"encoding/json/jsontext"
	"net/url"
	"reflect"
	"strings"
	"testing"

	a2apb "github.com/a2aproject/a2a-go/v2/a2apb/v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/waybill-gateway/waybill/dataplane/token"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/tokenkey"
)

func FuzzAnEditedReplyNeedsNoMoreEdits(f *testing.F) {
	dialects := []dialect{{bindingJSONRPC, version1}, legacyJSONRPC, {bindingREST, version1}, legacyREST, {bindingGRPC, version1}}
	const message = `{"taskId":"t","metadata":{"subject_token":"s"},"parts":[{"metadata":{"a":1,"subject_token":"s"}}]}`
	const task = `{"id":"t","contextId":"c","status":{"state":"working","message":` + message + `},"history":[` + message + `]}`
	wire, _ := proto.Marshal(&a2apb.Task{Id: "t", ContextId: "c", History: []*a2apb.Message{{
		TaskId: "t", Parts: []*a2apb.Part{{Content: &a2apb.Part_Text{Text: "a"}}},
		Metadata: &structpb.Struct{Fields: map[string]*structpb.Value{subjectTokenKey: structpb.NewStringValue("s")}},
	}}})
	for op := range uint8(len(operations)) {
		f.Add(uint8(0), op, []byte(`{"jsonrpc":"2.0","id":1,"result":{"task":`+task+`}}`))
		f.Add(uint8(1), op, []byte(`{"jsonrpc":"2.0","id":1,"error":{"code":-32001,"message":"\ud83d"}}`))
		f.Add(uint8(2), op, []byte(`{"configs":[{"url":"u","token":"t","authentication":{"credentials":"c"}}]}`))
		f.Add(uint8(3), op, []byte(task))
		f.Add(uint8(4), op, wire)
	}
	f.Fuzz(func(t *testing.T, whichDialect, whichOp uint8, data []byte) {
		c := &call{request: &request{dialect: dialects[int(whichDialect)%len(dialects)], op: operations[int(whichOp)%len(operations)]}}
		read := func(data []byte) (*reply, error) {
			if c.binding != bindingGRPC {
				return readReply(data, c.dialect, c.op)
			}
			p, err := readGRPCReply(data, c.dialect, c.op)
			if err == nil && !jsontext.Value(p.doc.Root().Raw()).IsValid() {
				t.Fatalf("the message was read as %q, which is not valid JSON", p.doc.Root().Raw())
			}
			return p, err
		}
		data = []byte(string(data)) // Reading may mend it in place.
		first, err := read(data)
		if err != nil {
			return
		}
		edited, err := c.edited(data, first)
		if err != nil {
			t.Fatalf("%q cannot be edited: %v", data, err)
		}
		if again, err := read(edited); err != nil || again.doc.Edited() || !reflect.DeepEqual(again.outcome, first.outcome) {
			t.Fatalf("%q was relayed as %q: %v", data, edited, err)
		}
	})
}

func FuzzACardLeadsOnlyUnderItsAgentAndIsPublishedWithTheGatewaysAddress(f *testing.F) {
	f.Add([]byte(`{"name":"a","skills":[{"id":"s","security":[]}],"supportedInterfaces":[
		{"url":"https://agent/base/rpc","protocolBinding":"JSONRPC","protocolVersion":"1.0","tenant":"t"},{"url":"agent:50051","protocolBinding":"GRPC"}]}`))
	f.Add([]byte(`{"url":"https://agent/base","protocolVersion":"0.3.0","additionalInterfaces":[{"transport":"HTTP+JSON","url":"/base/a%20b"}],
		"capabilities":{"extensions":[{"uri":"` + DelegationExtension + `","params":{"actor_identity":{"iss":"i","sub":"s"}}}]}}`))
	key, _ := tokenkey.New()
	signer, err := token.NewIssuer("https://gateway", &waybillv1.Keyring{TokenKeys: []*waybillv1.TokenKey{key}, MacKey: []byte("mac"), SecretKey: []byte("secret")})
	if err != nil {
		f.Fatal(err)
	}
	base, public := &url.URL{Scheme: "https", Host: "agent", Path: "/base"}, &url.URL{Scheme: "https", Host: "gateway", Path: "/a2a/b/a"}
	f.Fuzz(func(t *testing.T, text []byte) {
		card, err := readCard(text, base)
		if err != nil {
			return
		}
		for _, to := range card.endpoints {
			if reached, err := base.Parse(to.path); err != nil || reached.Host != base.Host || !strings.HasPrefix(reached.Path+"/", "/base/") {
				t.Fatalf("%s leads to %s: %v", text, reached, err)
			}
		}
		published, err := publisher{gatewayURL: signer.URL(), address: public.String(), tenant: "b.a", signer: signer}.publish(text, card.endpoints)
		if err != nil {
			return
		}
		if seen, err := readCard(published, public); err != nil || len(seen.endpoints) != len(card.endpoints) {
			t.Fatalf("%s was published as %s: %v", text, published, err)
		}
	})
}
