package a2a

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/waybill-gateway/waybill/dataplane/strictjson"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	maxReferenceTasks = 100
	maxExtensions     = 64

	versionHeader          = "A2a-Version"
	extensionsHeader       = "A2a-Extensions"
	legacyExtensionsHeader = "X-A2a-Extensions"
)

// A request is a call in any dialect, as far as it could be read.
type request struct {
	dialect
	bridge, agent string
	op            *operation
	// malformed is how the protocol words a flaw in the part being read.
	malformed *errorKind

	// body is as it was received, less a gRPC frame.
	body []byte
	// doc is the body as JSON, or nil if there is none, and params the part of it
	// that is the operation's.
	doc    *strictjson.Document
	params strictjson.Value
	// aside is what doc leaves out of a gRPC body.
	aside contents
	// rpcID is a JSON-RPC request's id.
	rpcID []byte
	// method, configID and query are of an HTTP+JSON request.
	method, configID string
	query            url.Values
	extensions       []string

	taskID, contextID, messageID string
	// otherTasks are named besides taskID.
	otherTasks []string
	message    message
	webhooks   []string
	// pushOff says that the bridge allows no webhook at all.
	pushOff bool
	window  window
}

func malformed(format string, args ...any) error {
	return receipt.Refuse(receipt.MalformedRequest, format, args...)
}

// readCall reads what is the same in every binding, once that has found the
// operation and its parameters.
func (q *request) readCall(header http.Header, queryVersion string) error {
	if err := q.checkVersion(header[versionHeader], queryVersion); err != nil {
		return err
	}
	if err := q.readExtensions(header); err != nil {
		return err
	}
	q.malformed = invalidParams
	unread := *q
	err := q.readParams()
	if err != nil && unread.respell() {
		*q = unread
		return q.readParams()
	}
	return err
}

func (q *request) readParams() error {
	q.params.Expect(strictjson.Object)
	q.params.Get("tenant").Expect(strictjson.String)
	q.params.Get("metadata").Expect(strictjson.Object)
	err := q.op.read(q, q.params)
	if q.doc != nil && q.doc.Err() != nil {
		return q.doc.Err()
	}
	return err
}

// checkVersion requires the stated version to be that of the method or route.
// A2A takes a request that states none to be 0.3.
func (q *request) checkVersion(inHeader []string, inQuery string) error {
	stated := false
	for _, version := range append([]string{inQuery}, inHeader...) {
		if version == "" {
			continue
		}
		if stated = true; minorVersion(version) != q.version {
			return receipt.Refuse(receipt.UnsupportedVersion, "A2A-Version is %.16q, but the request is in the form of %s; the gateway speaks 1.0 and 0.3", version, q.version)
		}
	}
	if !stated && q.version != version03 {
		return receipt.Refuse(receipt.UnsupportedVersion, "the request is in the form of 1.0, but no A2A-Version means 0.3: send A2A-Version: 1.0")
	}
	return nil
}

func (q *request) readExtensions(header http.Header) error {
	for _, list := range slices.Concat(header[extensionsHeader], header[legacyExtensionsHeader]) {
		for uri := range strings.SplitSeq(list, ",") {
			if uri = strings.TrimSpace(uri); uri == "" || slices.Contains(q.extensions, uri) {
				continue
			}
			if q.extensions = append(q.extensions, uri); len(q.extensions) > maxExtensions {
				return malformed("a request may ask for at most %d extensions", maxExtensions)
			}
		}
	}
	return nil
}

func (q *request) readSend(params strictjson.Value) error {
	m := params.Get("message")
	if !m.Expect(strictjson.Object) {
		return malformed(`"message" is required`)
	}
	if params.Get("request").Exists() {
		return malformed(`some agents read "request" as the message: send only "message"`)
	}
	q.messageID, q.contextID, q.taskID = m.Get("messageId").Text(), m.Get("contextId").Text(), m.Get("taskId").Text()
	for id := range m.Get("referenceTaskIds").Elements() {
		if q.otherTasks = append(q.otherTasks, id.Text()); len(q.otherTasks) > maxReferenceTasks {
			return malformed("a message may refer to at most %d tasks", maxReferenceTasks)
		}
	}
	// An agent may take another dialect's word for a webhook, so all are read.
	configuration := params.Get("configuration")
	for _, name := range [...]string{"taskPushNotificationConfig", "pushNotificationConfig", "pushNotification"} {
		if webhook := configuration.Get(name); webhook.Exists() {
			q.readInlineWebhook(webhook)
		}
	}
	return q.message.read(m, q.dialect)
}

// readInlineWebhook notes a send's webhook, and any that is wrapped inside it.
func (q *request) readInlineWebhook(config strictjson.Value) {
	for i, webhook := range webhookPlaces(config) {
		if address := webhook.Get("url"); i == 0 || address.Exists() {
			q.webhooks = append(q.webhooks, address.Text())
		}
		if task := webhook.Get("taskId").Text(); task != "" {
			q.otherTasks = append(q.otherTasks, task)
		}
	}
}

func (q *request) readTask(params strictjson.Value) error {
	return q.readTaskID(params, "id")
}

// readConfig reads a request for a task's existing webhooks, where "id" is the
// task in 0.3 JSON-RPC and the webhook everywhere else.
func (q *request) readConfig(params strictjson.Value) error {
	if q.dialect == legacyJSONRPC {
		return q.readTaskID(params, "id")
	}
	return q.readTaskID(params, "taskId")
}

func (q *request) readNewConfig(params strictjson.Value) error {
	if err := q.readTaskID(params, "taskId"); err != nil {
		return err
	}
	for _, webhook := range webhookPlaces(params) {
		if err := q.checkSameTask(webhook); err != nil {
			return err
		}
		if address := webhook.Get("url"); address.Exists() {
			q.webhooks = append(q.webhooks, address.Text())
		}
	}
	if len(q.webhooks) == 0 {
		return malformed(`a push notification config needs a "url"`)
	}
	return nil
}

// webhookPlaces returns everywhere that some dialect keeps a webhook in a config.
func webhookPlaces(config strictjson.Value) [4]strictjson.Value {
	inner := config.Get("config")
	return [...]strictjson.Value{config, config.Get("pushNotificationConfig"), inner, inner.Get("pushNotificationConfig")}
}

// readTaskID takes the task from the member of that name, unless the path gave it.
func (q *request) readTaskID(params strictjson.Value, name string) error {
	named := params.Get(name).Text()
	if q.taskID == "" {
		q.taskID = named
	}
	switch {
	case q.taskID == "":
		return malformed("%q must name a task", name)
	case named != "" && named != q.taskID:
		return malformed("the path and the body name different tasks")
	}
	return q.checkSameTask(params)
}

// checkSameTask refuses a second task under any dialect's word for one. Agents
// differ in which they prefer, and some put the body before the path.
func (q *request) checkSameTask(object strictjson.Value) error {
	if id := object.Get("taskId").Text(); id != "" && id != q.taskID {
		return malformed(`"taskId" names a second task`)
	}
	for _, name := range [...]string{"name", "parent"} {
		resource := object.Get(name).Text()
		id, _, _ := strings.Cut(strings.TrimPrefix(resource, "tasks/"), "/")
		if resource != "" && (id != q.taskID || !strings.HasPrefix(resource, "tasks/")) {
			return malformed("%q names a second task", name)
		}
	}
	return nil
}
