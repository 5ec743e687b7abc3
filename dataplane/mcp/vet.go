package mcp

import (
	"slices"

	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/dataplane/jsonrpc"
	"github.com/waybill-gateway/waybill/dataplane/strictjson"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// lists are the members of a result that list targets, with the key that names an entry.
var lists = map[string]struct{ accessType, key string }{
	"tools":             {policy.AccessTool, "name"},
	"prompts":           {policy.AccessPrompt, "name"},
	"resources":         {policy.AccessResource, "uri"},
	"resourceTemplates": {policy.AccessResource, "uriTemplate"},
}

// A vetted message is one of the server's, fit for the caller to see.
type vetted struct {
	// data is nil if none of it is.
	data []byte
	// answers is set for a response.
	answers bool
	outcome gate.Outcome
}

// vet takes out of a server's message what is not the caller's to see.
//
// It goes by the message's shape, and never by the request. A resumed GET replays
// answers to requests that another replica saw, and a caller that uses one id twice
// can have a server answer one request on the stream of another.
func (c *call) vet(data []byte) (vetted, error) {
	message, err := jsonrpc.Parse(data, receipt.UpstreamInvalid)
	if message.Doc == nil {
		message, err = jsonrpc.Parse(strictjson.MendSurrogates(data), receipt.UpstreamInvalid)
	}
	if err != nil {
		return vetted{}, err
	}
	v, visible := vetted{answers: message.Method == ""}, true
	switch {
	case message.Error.Exists():
		v.outcome = gate.Outcome{Failed: true, ErrorCode: int32(message.Error.Get("code").Int())}
	case v.answers:
		v.outcome, err = c.vetResult(message.Result)
	case message.Method == "notifications/resources/updated":
		visible = c.reaches(policy.AccessResource, message.Params.Get("uri"))
	case message.Method == "notifications/tasks" || message.Method == "notifications/tasks/status":
		var owned []bool
		owned, err = c.pass.Owns([]gate.Handle{gate.Task(message.Params.Get("taskId").Text())})
		visible = slices.Contains(owned, true)
	}
	if err == nil && visible {
		v.data, err = message.Doc.Bytes()
	}
	return v, err
}

func (c *call) vetResult(result strictjson.Value) (outcome gate.Outcome, err error) {
	var private bool
	var task strictjson.Value
	for name, value := range result.Members() {
		list, listed := lists[string(name)]
		switch kind := value.Kind(); {
		case listed && kind == strictjson.Array:
			private = true
			value.Filter(func(entry strictjson.Value) bool { return c.reaches(list.accessType, entry.Get(list.key)) })
		case string(name) == "tasks" && kind == strictjson.Array:
			private, err = true, c.keepOwned(value)
		case string(name) == "nextCursor":
			c.hideCursor(value)
		case string(name) == "cacheScope":
			// No cache may hand one caller what was allowed to another.
			private = true
		case string(name) == "supportedVersions" && kind == strictjson.Array:
			value.Filter(func(revision strictjson.Value) bool { return slices.Contains(revisions, revision.Text()) })
		case string(name) == "isError":
			outcome.Failed = kind == strictjson.Bool && value.Bool()
		case string(name) == "task" && kind == strictjson.Object:
			// Revision 2025-11-25 wraps a new task, and its successor tags it.
			task = value
		case string(name) == "resultType" && kind == strictjson.String && value.Text() == "task":
			task = result
		case string(name) == "resultType" && kind == strictjson.String && value.Text() == "input_required":
			// In a session, this might be the answer to another request with the same id.
			outcome.Unfinished = isStateless(c.r.Header) && c.session == ""
		case string(name) == "requestState" && kind == strictjson.String:
			outcome.RequestState = value.Text()
		case string(name) == "status" && kind == strictjson.String && c.hop.TaskID != "":
			outcome.TaskID, outcome.TaskState = c.hop.TaskID, value.Text()
		}
	}
	if private {
		result.Set("cacheScope", []byte(`"private"`))
	}
	if id := task.Get("taskId").Text(); id != "" {
		outcome.TaskID, outcome.TaskState, outcome.Minted = id, task.Get("status").Text(), []gate.Handle{gate.Task(id)}
	}
	return outcome, err
}

func (c *call) reaches(accessType string, name strictjson.Value) bool {
	return name.Kind() == strictjson.String &&
		c.pass.Reaches(policy.Target{AccessType: accessType, Server: c.hop.Target.Server, Name: name.Text()})
}

func (c *call) keepOwned(tasks strictjson.Value) error {
	var handles []gate.Handle
	for task := range tasks.Elements() {
		handles = append(handles, gate.Task(task.Get("taskId").Text()))
	}
	owned, err := c.pass.Owns(handles)
	if err != nil {
		return err
	}
	tasks.Filter(func(strictjson.Value) (keep bool) {
		keep, owned = owned[0], owned[1:]
		return keep
	})
	return nil
}
