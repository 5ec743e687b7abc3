package a2a

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/dataplane/jsonrpc"
	"github.com/waybill-gateway/waybill/dataplane/strictjson"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// A reply is an agent's answer, or one event of its stream, as JSON.
type reply struct {
	dialect
	doc *strictjson.Document
	// result is the operation's part of doc.
	result strictjson.Value
	// aside is what doc leaves out of a gRPC message.
	aside contents
	// outcome is what the log is told. mints says that its ids may be new.
	outcome gate.Outcome
	mints   bool
}

// readReply parses what an agent sent for op, and asks for the edits that the
// caller's copy needs.
func readReply(data []byte, d dialect, op *operation) (*reply, error) {
	doc, err := strictjson.Parse(data, receipt.UpstreamInvalid)
	if err != nil {
		doc, err = strictjson.Parse(strictjson.MendSurrogates(data), receipt.UpstreamInvalid)
	}
	if err != nil {
		return nil, within("the agent's reply", err)
	}
	return inspectReply(doc, d, op)
}

// readGRPCReply is readReply for a gRPC message.
func readGRPCReply(wire []byte, d dialect, op *operation) (*reply, error) {
	var aside contents
	doc, err := protoToJSON(wire, op.grpcMethod().Output(), &aside, receipt.UpstreamInvalid)
	if err != nil {
		return nil, within("the agent's reply", err)
	}
	p, err := inspectReply(doc, d, op)
	if err == nil {
		p.aside = aside
	}
	return p, err
}

func inspectReply(doc *strictjson.Document, d dialect, op *operation) (*reply, error) {
	p := &reply{dialect: d, doc: doc, result: doc.Root(), mints: op.sends}
	var failure strictjson.Value
	if d.binding == bindingJSONRPC || p.result.Kind() == strictjson.Object {
		failure = doc.Root().Get("error")
	}
	if d.binding == bindingJSONRPC {
		p.result = doc.Root().Get("result")
	}
	switch {
	case failure.Exists() && d.binding == bindingJSONRPC && p.result.Exists():
		return nil, receipt.Refuse(receipt.UpstreamInvalid, "the agent's reply has both a result and an error")
	case failure.Exists():
		p.noteFailure(failure)
	case p.result.Kind() == strictjson.Absent && !op.void:
		return nil, receipt.Refuse(receipt.UpstreamInvalid, "the agent's reply is not a JSON-RPC response")
	}
	op.inspect(p, p.result)
	if err := doc.Err(); err != nil {
		return nil, within("the agent's reply", err)
	}
	return p, nil
}

// readFailure parses what an agent marked as an error by its HTTP status or its
// event's type. On HTTP+JSON in 0.3 that is a bare object.
func readFailure(data []byte, d dialect, op *operation) (*reply, error) {
	if d.binding == bindingREST {
		op = &operation{inspect: func(_ *reply, body strictjson.Value) { body.Expect(strictjson.Object) }}
	}
	p, err := readReply(data, d, op)
	if err != nil || p.outcome.Failed {
		return p, err
	}
	if d.binding == bindingJSONRPC {
		return nil, receipt.Refuse(receipt.UpstreamInvalid, "the agent's error is not a JSON-RPC error")
	}
	p.noteFailure(p.doc.Root())
	return p, nil
}

// rejectsGateway reports whether the agent's error is a 401 in another form.
func (p *reply) rejectsGateway() bool {
	return p.outcome.ErrorCode == jsonrpc.CodeUnauthenticated || p.binding == bindingREST && p.outcome.ErrorCode == http.StatusUnauthorized
}

func (p *reply) noteFailure(failure strictjson.Value) {
	code, _ := strconv.ParseInt(string(failure.Get("code").Raw()), 10, 32)
	p.outcome.Failed, p.outcome.ErrorCode = true, int32(code)
}

// event inspects the result of a send, or an event of a stream.
func (p *reply) event(event strictjson.Value) {
	switch {
	case p.dialect != legacyJSONRPC:
		p.task(event.Get("task"))
		p.update(event.Get("message"))
		p.update(event.Get("statusUpdate"))
		p.update(event.Get("artifactUpdate"))
	case event.Get("id").Exists():
		p.task(event)
	default:
		p.update(event)
	}
}

func (p *reply) task(task strictjson.Value) {
	if !task.Exists() {
		return
	}
	p.note(task.Get("id").Text(), task)
	removeSubjectToken(task)
	for _, list := range [...]string{"history", "artifacts"} {
		for item := range task.Get(list).Elements() {
			cleanMessage(item)
		}
	}
}

// update inspects a message, a status update or an artifact update.
func (p *reply) update(update strictjson.Value) {
	if !update.Exists() {
		return
	}
	p.note(update.Get("taskId").Text(), update)
	cleanMessage(update)
	cleanMessage(update.Get("artifact"))
}

func (p *reply) tasks(list strictjson.Value) {
	list.Get("tasks").Expect(strictjson.Array)
	list.Get("nextPageToken").Expect(strictjson.String)
}

// note records what a task or an update is about.
func (p *reply) note(taskID string, holder strictjson.Value) {
	o, status := &p.outcome, holder.Get("status")
	o.TaskID, o.ContextID = taskID, holder.Get("contextId").Text()
	if state := status.Get("state"); state.Kind() == strictjson.String {
		o.TaskState = stateNames[state.Text()]
	}
	if p.mints {
		o.Minted = append(o.Minted, gate.Task(o.TaskID), gate.Context(o.ContextID))
	}
	cleanMessage(status.Get("message"))
}

// stateNames gives each dialect's word for a task's state the one that the log uses.
var stateNames = func() map[string]string {
	names := map[string]string{"TASK_STATE_CANCELLED": "canceled"}
	for _, name := range []string{"submitted", "working", "completed", "failed", "canceled", "input-required", "rejected", "auth-required"} {
		names[name], names["TASK_STATE_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))] = name, name
	}
	return names
}()

// cleanMessage takes the subject token out of a message or an artifact.
func cleanMessage(m strictjson.Value) {
	if !m.Exists() {
		return
	}
	removeSubjectToken(m)
	for _, list := range [...]string{"parts", "content"} {
		for part := range m.Get(list).Elements() {
			removeSubjectToken(part)
		}
	}
}

// config takes a webhook's credentials out.
func (p *reply) config(config strictjson.Value) {
	if config.Kind() != strictjson.Object {
		return
	}
	for _, webhook := range webhookPlaces(config) {
		webhook.RemoveSpellings("token")
		webhook.Get("authentication").RemoveSpellings("credentials")
	}
}

func (p *reply) configs(list strictjson.Value) {
	if list.Kind() == strictjson.Object {
		list = list.Get("configs")
	}
	for config := range list.Elements() {
		p.config(config)
	}
}
