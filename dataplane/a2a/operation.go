package a2a

import (
	"strings"

	"github.com/waybill-gateway/waybill/dataplane/strictjson"
)

// The bindings, as cards name them, and the protocol's versions.
const (
	bindingJSONRPC = "JSONRPC"
	bindingREST    = "HTTP+JSON"
	bindingGRPC    = "GRPC"

	version1  = "1.0"
	version03 = "0.3"
)

// A dialect is a binding in one version. A call goes upstream in the dialect that
// it came in.
type dialect struct{ binding, version string }

var (
	legacyJSONRPC = dialect{bindingJSONRPC, version03}
	legacyREST    = dialect{bindingREST, version03}
)

func (d dialect) String() string {
	return "A2A " + d.version + " on " + d.binding
}

// supported reports whether the gateway can carry the dialect. gRPC in 0.3 has no
// tenant, so nothing in a request could name the agent.
func (d dialect) supported() bool {
	if d.binding == bindingGRPC {
		return d.version == version1
	}
	return (d.binding == bindingJSONRPC || d.binding == bindingREST) && (d.version == version1 || d.version == version03)
}

// minorVersion drops a patch number, which has no bearing on the wire.
func minorVersion(version string) string {
	if strings.Count(version, ".") == 2 {
		return version[:strings.LastIndexByte(version, '.')]
	}
	return version
}

// An operation is one row of the table that every binding and version works from.
type operation struct {
	// name is the method in 1.0 and in receipts; legacyName is that in 0.3 JSON-RPC.
	name, legacyName string
	// methods and route are the HTTP+JSON form. 0.3 puts the route under /v1, unless
	// it has a legacyRoute.
	methods            []string
	route, legacyRoute string
	// query lists the query parameters that are forwarded.
	query []string

	stream bool
	// sends says that the request holds a message, and its reply may mint ids.
	sends bool
	// push says that the operation is about webhooks.
	push bool
	// void says that success may come with no result.
	void bool

	// read takes from the parameters what the gate decides on.
	read func(*request, strictjson.Value) error
	// inspect finds the ids in a result, and edits out what the caller may not see.
	inspect func(*reply, strictjson.Value)
}

const (
	taskRoute    = "/tasks/{task}"
	configsRoute = taskRoute + "/pushNotificationConfigs"
	configRoute  = configsRoute + "/{config}"

	listTasks       = "ListTasks"
	getExtendedCard = "GetExtendedAgentCard"
)

var get, post = []string{"GET"}, []string{"POST"}

// operations is matched in order, so a route with a verb comes before the same
// route without one.
var operations = []*operation{
	{
		name: "SendMessage", legacyName: "message/send", methods: post, route: "/message:send",
		sends: true, read: (*request).readSend, inspect: (*reply).event,
	},
	{
		name: "SendStreamingMessage", legacyName: "message/stream", methods: post, route: "/message:stream",
		sends: true, stream: true, read: (*request).readSend, inspect: (*reply).event,
	},
	{
		name: "CancelTask", legacyName: "tasks/cancel", methods: post, route: taskRoute + ":cancel",
		read: (*request).readTask, inspect: (*reply).task,
	},
	{
		name: "SubscribeToTask", legacyName: "tasks/resubscribe", methods: []string{"GET", "POST"}, route: taskRoute + ":subscribe",
		stream: true, read: (*request).readTask, inspect: (*reply).event,
	},
	{
		name: "GetTask", legacyName: "tasks/get", methods: get, route: taskRoute, query: []string{"historyLength"},
		read: (*request).readTask, inspect: (*reply).task,
	},
	{
		name: listTasks, methods: get, route: "/tasks",
		query: []string{"contextId", "status", "pageSize", "pageToken", "historyLength", "statusTimestampAfter", "lastUpdatedAfter", "includeArtifacts"},
		read:  (*request).readList, inspect: (*reply).tasks,
	},
	{
		name: "CreateTaskPushNotificationConfig", legacyName: "tasks/pushNotificationConfig/set", methods: post, route: configsRoute,
		push: true, read: (*request).readNewConfig, inspect: (*reply).config,
	},
	{
		name: "GetTaskPushNotificationConfig", legacyName: "tasks/pushNotificationConfig/get", methods: get, route: configRoute,
		push: true, read: (*request).readConfig, inspect: (*reply).config,
	},
	{
		name: "ListTaskPushNotificationConfigs", legacyName: "tasks/pushNotificationConfig/list", methods: get, route: configsRoute,
		query: []string{"pageSize", "pageToken"},
		push:  true, read: (*request).readConfig, inspect: (*reply).configs,
	},
	{
		name: "DeleteTaskPushNotificationConfig", legacyName: "tasks/pushNotificationConfig/delete", methods: []string{"DELETE"}, route: configRoute,
		push: true, void: true, read: (*request).readConfig, inspect: (*reply).config,
	},
	{
		name: getExtendedCard, legacyName: "agent/getAuthenticatedExtendedCard", methods: get, route: "/extendedAgentCard", legacyRoute: "/card",
		read: func(*request, strictjson.Value) error { return nil }, inspect: func(*reply, strictjson.Value) {},
	},
}

// operationNamed returns the operation that has a method name, and that name's version.
func operationNamed(method string) (*operation, string) {
	for _, op := range operations {
		if method == op.name {
			return op, version1
		}
		if method == op.legacyName && method != "" {
			return op, version03
		}
	}
	return nil, ""
}

// routeIn returns the HTTP+JSON route, less any /v1 or tenant.
func (op *operation) routeIn(version string) string {
	if version == version03 && op.legacyRoute != "" {
		return op.legacyRoute
	}
	return op.route
}
