package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/http"
	"strings"

	a2apb "github.com/a2aproject/a2a-go/v2/a2apb/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// freshID stands, in a request or a reply, for an id that each call makes anew.
// Those have its length, so they can be written over it in any encoding.
const freshID = "00000000-fresh-id-0000000000000000"

// ownID likewise stands for an id that is always the same for one caller. In a reply,
// it is the request's.
const (
	ownPrefix = "own-"
	ownID     = "00000000-callers-id-00000000000000"
)

// done is in the answer to every call that is not a stream or a list.
const done = "It is done."

// Traffic is the bytes of one call, which are the same through every proxy.
type traffic struct {
	path   string
	header http.Header
	body   []byte
	// method is the JSON-RPC method. Other bindings name it in the path.
	method string
	grpc   bool

	// replyType and events are the upstream's answer. Several events are flushed one by one.
	replyType string
	events    [][]byte
	// hold keeps the answer open until the caller leaves.
	hold bool

	// forwarded must be in what the upstream gets. Of what the caller gets, wanted
	// must be in it and unwanted must not.
	forwarded, wanted, unwanted string
}

// A binding is one way to write an A2A call.
type binding struct {
	name, version string
	// sendAs and streamAs are JSON-RPC methods, or paths.
	sendAs, streamAs string
	rpc, grpc        bool
	// message and task take a text, and update a state.
	message, task, update string
	working, completed    string
}

const (
	taskIDs   = `"id":"` + freshID + `","contextId":"` + freshID + `"`
	updateIDs = `"taskId":"` + freshID + `","contextId":"` + freshID + `"`
	messageID = `"messageId":"` + freshID + `"`
)

var (
	jsonRPC = binding{
		name: "jsonrpc-1.0", version: "1.0", sendAs: "SendMessage", streamAs: "SendStreamingMessage", rpc: true,
		message: `{"message":{` + messageID + `,"role":"ROLE_USER","parts":[{"text":%q}]}}`,
		task:    `{"task":{` + taskIDs + `,"status":{"state":%q},"artifacts":[{"artifactId":"a","parts":[{"text":%q}]}]}}`,
		update:  `{"statusUpdate":{` + updateIDs + `,"status":{"state":%q}}}`,
		working: "TASK_STATE_WORKING", completed: "TASK_STATE_COMPLETED",
	}
	bindings = []binding{jsonRPC, {
		name: "jsonrpc-0.3", version: "0.3", sendAs: "message/send", streamAs: "message/stream", rpc: true,
		message: `{"message":{"kind":"message",` + messageID + `,"role":"user","parts":[{"kind":"text","text":%q}]}}`,
		task:    `{"kind":"task",` + taskIDs + `,"status":{"state":%q},"artifacts":[{"artifactId":"a","parts":[{"kind":"text","text":%q}]}]}`,
		update:  `{"kind":"status-update",` + updateIDs + `,"status":{"state":%q},"final":false}`,
		working: "working", completed: "completed",
	}, {
		name: "rest-1.0", version: "1.0", sendAs: "/message:send", streamAs: "/message:stream",
		message: jsonRPC.message, task: jsonRPC.task, update: jsonRPC.update, working: jsonRPC.working, completed: jsonRPC.completed,
	}, {
		name: "rest-0.3", version: "0.3", sendAs: "/v1/message:send", streamAs: "/v1/message:stream",
		message: strings.Replace(jsonRPC.message, "parts", "content", 1),
		task:    jsonRPC.task, update: jsonRPC.update, working: jsonRPC.working, completed: jsonRPC.completed,
	}, {
		name: "grpc-1.0", version: "1.0", sendAs: "SendMessage", streamAs: "SendStreamingMessage", grpc: true,
		message: `{"tenant":"bench.plain",` + jsonRPC.message[1:],
		task:    jsonRPC.task, update: jsonRPC.update, working: jsonRPC.working, completed: jsonRPC.completed,
	}}
)

// send is a message of the given size, answered by a short completed task.
func (b binding) send(agent string, size int) traffic {
	t := b.request(agent, b.sendAs, size)
	t.wanted = done
	t.events = [][]byte{b.encode(fmt.Sprintf(b.task, b.completed, t.wanted), &a2apb.SendMessageResponse{})}
	return t
}

// echo is send with an answer as large as the message.
func (b binding) echo(size int) traffic {
	t := b.send("plain", size)
	t.events = [][]byte{b.encode(fmt.Sprintf(b.task, b.completed, t.wanted+prose(size)), &a2apb.SendMessageResponse{})}
	return t
}

// table is a send with size bytes of small records in each direction.
func (b binding) table(size int) traffic {
	var rows []string
	for length := 0; length < size; length += len(rows[len(rows)-1]) + 1 {
		rows = append(rows, fmt.Sprintf(`{"id":%d,"service":"checkout","open":true,"tags":["slow","eu"],"note":%q}`, len(rows), `said "`+prose(40)+`"`))
	}
	withData := strings.NewReplacer(`{"text":%q}`, `{"text":%q},{"data":{"rows":[`+strings.Join(rows, ",")+`]}}`)
	b.message, b.task = withData.Replace(b.message), withData.Replace(b.task)
	return b.send("plain", len(b.message))
}

// stream is a 1 KB message, answered by a task and updates to it.
func (b binding) stream(events int) traffic {
	t := b.request("plain", b.streamAs, kilobyte)
	t.wanted = "It has begun."
	for i := range events {
		event := fmt.Sprintf(b.update, b.working)
		switch i {
		case 0:
			event = fmt.Sprintf(b.task, b.working, t.wanted)
		case events - 1:
			event = strings.Replace(fmt.Sprintf(b.update, b.completed), `"final":false`, `"final":true`, 1)
		}
		encoded := b.encode(event, &a2apb.StreamResponse{})
		if !b.grpc {
			t.replyType, encoded = "text/event-stream", fmt.Appendf(nil, "data: %s\n\n", encoded)
		}
		t.events = append(t.events, encoded)
	}
	return t
}

// request returns a call whose body has about size bytes, as yet with no answer.
func (b binding) request(agent, operation string, size int) traffic {
	t := traffic{path: "/a2a/bench/agents/" + agent, replyType: "application/json", grpc: b.grpc}
	t.header = http.Header{"Content-Type": {"application/json"}, "A2a-Version": {b.version}}
	message := fmt.Sprintf(b.message, prose(size-len(b.message)))
	switch {
	case b.rpc:
		t.method, t.body = operation, rpcRequest(operation, message)
	case b.grpc:
		t.path, t.body, t.replyType = "/lf.a2a.v1.A2AService/"+operation, b.encode(message, &a2apb.SendMessageRequest{}), "application/grpc"
		t.header["Content-Type"], t.header["Te"] = []string{t.replyType}, []string{"trailers"}
	default:
		t.path, t.body = t.path+operation, []byte(message)
	}
	return t
}

// encode returns a result in the binding's envelope. For gRPC, it is a framed message.
func (b binding) encode(result string, message proto.Message) []byte {
	if b.rpc {
		return rpcResult(result)
	} else if !b.grpc {
		return []byte(result)
	}
	if err := protojson.Unmarshal([]byte(result), message); err != nil {
		panic(err)
	}
	wire, _ := proto.Marshal(message)
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(wire))), wire...)
}

func delegating() traffic {
	t := jsonRPC.send("delegating", kilobyte)
	t.forwarded = `"subject_token"`
	return t
}

// ownTask is a send whose message has the given ids, answered by the caller's own task.
func ownTask(ids string) traffic {
	t := jsonRPC.send("plain", kilobyte)
	t.body = bytes.Replace(t.body, []byte(messageID), []byte(ids), 1)
	t.events[0] = bytes.ReplaceAll(t.events[0], []byte(freshID), []byte(ownID))
	return t
}

func refused() traffic {
	t := jsonRPC.send("forbidden", kilobyte)
	t.wanted = "no_matching_policy"
	return t
}

func quiet() traffic {
	t := jsonRPC.stream(1)
	t.hold = true
	return t
}

func toolCall() traffic {
	params := fmt.Sprintf(`{"name":"get_0","arguments":{"id":4711,"note":%q}}`, prose(kilobyte-100))
	t := mcpCall("tools/call", params, `{"content":[{"type":"text","text":"`+done+`"}]}`)
	t.wanted = done
	return t
}

func toolList(count int) traffic {
	tools := make([]string, count)
	for i := range tools {
		tools[i] = fmt.Sprintf(`{"name":"%s_%d","description":%q,"inputSchema":{"type":"object","properties":{"id":{"type":"integer"}}}}`,
			[]string{"drop", "get"}[i%2], i, prose(120))
	}
	t := mcpCall("tools/list", "{}", `{"tools":[`+strings.Join(tools, ",")+`]}`)
	t.wanted, t.unwanted = fmt.Sprintf(`"get_%d"`, count-1), `"drop_`
	return t
}

func mcpCall(method, params, result string) traffic {
	return traffic{
		path: "/mcp/bench", method: method, body: rpcRequest(method, params),
		header:    http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, "Mcp-Protocol-Version": {"2025-11-25"}},
		replyType: "application/json", events: [][]byte{rpcResult(result)},
	}
}

func rpcRequest(method, params string) []byte {
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, params)
}

func rpcResult(result string) []byte {
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"result":%s}`, result)
}

func prose(size int) string {
	const sentence = "Checkout has been slow since the last deploy, so please look into it. "
	return strings.Repeat(sentence, size/len(sentence)+1)[:size]
}
