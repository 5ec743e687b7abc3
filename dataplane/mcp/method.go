package mcp

import (
	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/dataplane/strictjson"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/ruling"
)

// A method is what the gateway knows of one of MCP's.
type method struct {
	// read notes what the params name. Unless it aims the hop at a tool, a prompt or
	// a resource, the method needs only reach to something on the server.
	read func(c *call, params strictjson.Value) error
	// notification is set for a method that has no id and gets no answer.
	notification bool
	// repeatable is set for a method that a server can answer with input_required.
	repeatable bool
	// standing is set for a stream that is no answer to a call, and has no end of its own.
	standing bool
	// negotiates is set for a method that may offer a revision that we do not know.
	negotiates bool
	// retired is set for a method that the stateless revision dropped. A client of
	// that revision must be told so, and not what is wrong with its params.
	retired bool
}

// methods are all that a client may send. Any other is refused.
var methods = map[string]method{
	"tools/call":          {read: readCall(policy.AccessTool), repeatable: true},
	"prompts/get":         {read: readCall(policy.AccessPrompt), repeatable: true},
	"resources/read":      {read: readResource, repeatable: true},
	"resources/subscribe": {read: readResource, retired: true},
	"completion/complete": {read: readCompletion},

	"subscriptions/listen": {read: readListen, standing: true},

	"tasks/get":    {read: readTask},
	"tasks/result": {read: readTask, retired: true},
	"tasks/update": {read: readTaskUpdate},
	"tasks/cancel": {read: readTask},

	"tools/list":               {read: readList},
	"prompts/list":             {read: readList},
	"resources/list":           {read: readList},
	"resources/templates/list": {read: readList},
	"tasks/list":               {read: readList},

	"initialize":            {negotiates: true},
	"server/discover":       {negotiates: true},
	"ping":                  {},
	"logging/setLevel":      {},
	"resources/unsubscribe": {},

	"notifications/initialized":        {notification: true},
	"notifications/cancelled":          {notification: true},
	"notifications/progress":           {notification: true},
	"notifications/roots/list_changed": {notification: true},
	// This speaks of a task that the client runs for the server, not one of the server's.
	"notifications/tasks/status": {notification: true},
}

const (
	// maxWatched is how many resources one subscriptions/listen request may name.
	maxWatched = 100
	// maxListenBytes bounds its body, which is hashed for each of their receipts and
	// kept for as long as the stream is open.
	maxListenBytes = 256 << 10
)

// aim has a hop decided in full, as a call to one tool, prompt or resource.
func aim(hop *gate.Hop, accessType, name string) {
	hop.ReachOnly, hop.Target.AccessType, hop.Target.Name = false, accessType, name
	hop.Facts = ruling.RequestFacts(hop.Target)
}

// readTarget aims the call at what a member of params names.
func (c *call) readTarget(accessType string, params strictjson.Value, member string) error {
	c.name = params.Get(member).Text()
	aim(&c.hop, accessType, c.name)
	return gate.CheckName(member, c.name)
}

var noArguments = []byte("{}")

func readCall(accessType string) func(*call, strictjson.Value) error {
	return func(c *call, params strictjson.Value) error {
		arguments := noArguments
		if given := params.Get("arguments"); given.Expect(strictjson.Object) {
			arguments = given.Raw()
		}
		c.hop.Input = func(variable string) []byte {
			if variable != "arguments" {
				return nil
			}
			return arguments
		}
		return c.readTarget(accessType, params, "name")
	}
}

// RequestState implements gate.Retry. A server that keeps no state has the call
// repeated with its answers alone.
func (c *call) RequestState() (state string, repeats bool) {
	state = c.params.Get("requestState").Text()
	repeats = state != "" || c.params.Get("inputResponses").Exists()
	return state, repeats && c.doc.Err() == nil
}

func readResource(c *call, params strictjson.Value) error {
	return c.readTarget(policy.AccessResource, params, "uri")
}

// readCompletion aims the call at the prompt or template being filled in, since
// its suggestions disclose data too. The arguments are unfinished, and so unknown.
func readCompletion(c *call, params strictjson.Value) error {
	ref := params.Get("ref")
	switch kind := ref.Get("type").Text(); {
	case kind == "ref/prompt" && ref.Get("uri").Text() == "":
		return c.readTarget(policy.AccessPrompt, ref, "name")
	case kind == "ref/resource" && ref.Get("name").Text() == "":
		return readResource(c, ref)
	default:
		return receipt.Refuse(receipt.MalformedRequest, `"ref" must be a ref/prompt with only a name, or a ref/resource with only a uri`)
	}
}

func readTask(c *call, params strictjson.Value) error {
	c.name = params.Get("taskId").Text()
	c.hop.TaskID = c.name
	return c.needTask(c.name)
}

func readTaskUpdate(c *call, params strictjson.Value) error {
	c.hop.FeedsTask = true
	return readTask(c, params)
}

// needTask admits the call only if the task is the caller's.
func (c *call) needTask(id string) error {
	c.hop.Owned = append(c.hop.Owned, gate.Task(id))
	return gate.CheckName("taskId", id)
}

func readListen(c *call, params strictjson.Value) error {
	if len(c.hop.Body) > maxListenBytes {
		return receipt.Refuse(receipt.TooLarge, "a subscription is over the limit of %d bytes", maxListenBytes)
	}
	for filter, value := range params.Get("notifications").Members() {
		switch string(filter) {
		case "toolsListChanged", "promptsListChanged", "resourcesListChanged":
		case "resourceSubscriptions":
			for uri := range value.Elements() {
				if len(c.watched) == maxWatched {
					return receipt.Refuse(receipt.MalformedRequest, "one stream may watch at most %d resources", maxWatched)
				}
				c.watched = append(c.watched, uri.Text())
				if err := gate.CheckName("resourceSubscriptions", uri.Text()); err != nil {
					return err
				}
			}
		case "taskIds":
			for id := range value.Elements() {
				if len(c.hop.Owned) == maxWatched {
					return receipt.Refuse(receipt.MalformedRequest, "one stream may watch at most %d tasks", maxWatched)
				}
				if err := c.needTask(id.Text()); err != nil {
					return err
				}
			}
		default:
			return receipt.Refuse(receipt.MalformedRequest, `"notifications" asks for a kind that the gateway does not know`)
		}
	}
	return nil
}
