package a2a

import (
	"github.com/waybill-gateway/waybill/dataplane/strictjson"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// ProtoJSON lets a client use a field's proto name in place of its JSON name, and
// the Python SDK does in 0.3. Some agents read those names and some ignore them. So
// they get one meaning: the request is respelled, then decided and forwarded as such.

// jsonNames holds the fields that the gateway reads, by their proto names.
var jsonNames = map[string]string{
	"message_id":                    "messageId",
	"context_id":                    "contextId",
	"task_id":                       "taskId",
	"reference_task_ids":            "referenceTaskIds",
	"page_size":                     "pageSize",
	"page_token":                    "pageToken",
	"push_notification":             "pushNotification",
	"push_notification_config":      "pushNotificationConfig",
	"task_push_notification_config": "taskPushNotificationConfig",
}

// respell parses the body again with those fields under their JSON names, and
// reports whether it had any. A field under both names stays, to be refused.
func (q *request) respell() bool {
	if q.binding == bindingGRPC || q.dialect == legacyJSONRPC {
		return false
	}
	doc, params := q.parse(q.body)
	if params.Kind() != strictjson.Object {
		return false
	}
	if q.dialect == legacyREST {
		params.Rename("request", "message")
	}
	respellFields(params, 2)
	text, err := doc.Bytes()
	if err != nil || !doc.Edited() {
		return false
	}
	q.doc, q.params = q.parse(text)
	return q.doc != nil
}

func (q *request) parse(text []byte) (*strictjson.Document, strictjson.Value) {
	doc, err := strictjson.Parse(text, receipt.MalformedRequest)
	switch {
	case err != nil:
		return nil, strictjson.Value{}
	case q.binding == bindingJSONRPC:
		return doc, doc.Root().Get("params")
	default:
		return doc, doc.Root()
	}
}

// respellFields goes down through the protocol's own objects, and never into metadata.
func respellFields(object strictjson.Value, levelsBelow int) {
	for key, member := range object.Members() {
		name := string(key)
		if jsonName, ok := jsonNames[name]; ok {
			object.Rename(name, jsonName)
			name = jsonName
		}
		switch name {
		case "message", "request", "configuration", "config", "pushNotification", "pushNotificationConfig", "taskPushNotificationConfig":
			if levelsBelow > 0 && member.Kind() == strictjson.Object {
				respellFields(member, levelsBelow-1)
			}
		}
	}
}
