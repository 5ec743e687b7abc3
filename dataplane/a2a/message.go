package a2a

import (
	"bytes"
	"slices"
	"strings"

	"github.com/waybill-gateway/waybill/dataplane/strictjson"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// subjectTokenKey is where in a message's metadata the gateway alone puts a token.
const subjectTokenKey = "subject_token"

// A message is the one that a request sends.
type message struct {
	object, parts, metadata strictjson.Value
	// role is "user" or "agent", or empty if the dialect has no such word.
	role string
	// partMetadata says that some part has metadata.
	partMetadata bool
}

// read refuses a message whose content an agent could take otherwise than an
// expression does.
func (m *message) read(sent strictjson.Value, d dialect) error {
	partsKey, otherKey := "parts", "content"
	if d == legacyREST {
		partsKey, otherKey = otherKey, partsKey
	}
	if sent.Get(otherKey).Exists() {
		return malformed("in %s a message has %q, not %q", d, partsKey, otherKey)
	}
	*m = message{object: sent, parts: sent.Get(partsKey), metadata: sent.Get("metadata")}
	m.metadata.Get(subjectTokenKey) // refuses another spelling
	for uri := range sent.Get("extensions").Elements() {
		uri.Expect(strictjson.String)
	}
	if role := sent.Get("role"); role.Kind() != strictjson.Number {
		m.role = roleNamed(role.Text(), d)
	}
	for part := range m.parts.Elements() {
		if err := m.readPart(part, d); err != nil {
			return err
		}
	}
	return nil
}

func roleNamed(role string, d dialect) string {
	switch tagged := d == legacyJSONRPC; {
	case tagged && role == "user", !tagged && role == "ROLE_USER":
		return "user"
	case tagged && role == "agent", !tagged && role == "ROLE_AGENT":
		return "agent"
	default:
		return ""
	}
}

func (m *message) readPart(part strictjson.Value, d dialect) error {
	held := ""
	for _, kind := range [...]string{"text", "data", "file", "raw", "url"} {
		content := part.Get(kind)
		if !content.Exists() {
			continue
		}
		if held != "" {
			return malformed("a part holds both %q and %q", held, kind)
		}
		if held = kind; kind == "text" {
			content.Expect(strictjson.String)
		} else if kind == "data" && d == legacyREST {
			content.Get("data")
		}
	}
	if d == legacyJSONRPC {
		if kind := part.Get("kind").Text(); kind != "" && kind != held {
			return malformed(`a part's "kind" is not what it holds`)
		}
	}
	m.partMetadata = part.Get("metadata").Expect(strictjson.Object) || m.partMetadata
	return nil
}

// setSubjectToken takes out any token that the caller sent, and puts in the
// gateway's if there is one.
func (q *request) setSubjectToken(token string) {
	removeSubjectToken(q.params)
	if q.message.partMetadata {
		for part := range q.message.parts.Elements() {
			removeSubjectToken(part)
		}
	}
	switch m := q.message; {
	case token == "":
		m.metadata.RemoveSpellings(subjectTokenKey)
	case m.metadata.Exists():
		m.metadata.Set(subjectTokenKey, strictjson.Quote(token))
	default:
		m.object.Set("metadata", object(setting{subjectTokenKey, strictjson.Quote(token)}))
	}
}

func removeSubjectToken(holder strictjson.Value) {
	if metadata := holder.Get("metadata"); metadata.Kind() == strictjson.Object {
		metadata.RemoveSpellings(subjectTokenKey)
	}
}

// A setting is a member to be written. Its name needs no escapes.
type setting struct {
	name  string
	value []byte
}

func object(settings ...setting) []byte {
	out := []byte("{")
	for i, s := range settings {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(append(append(out, '"'), s.name...), `":`...), s.value...)
	}
	return append(out, '}')
}

func array(values [][]byte) []byte {
	return slices.Concat([]byte("["), bytes.Join(values, []byte(",")), []byte("]"))
}

// input returns a variable of policies and facts, in one shape for every dialect.
func (q *request) input(variable string) []byte {
	switch {
	case variable != "metadata" && !q.readContents():
		return []byte{} // which is unreadable, where nil is absent
	case variable == policy.Envelope:
		return q.envelopeInput()
	case !q.op.sends:
		return nil
	case variable == "message":
		return q.messageInput()
	case variable == "metadata":
		return metadataInput(q.params.Get("metadata"))
	default:
		return nil
	}
}

func (q *request) messageInput() []byte {
	var texts []string
	var data [][]byte
	for part := range q.message.parts.Elements() {
		if text := part.Get("text"); text.Exists() {
			texts = append(texts, text.Text())
		}
		value := part.Get("data")
		if q.dialect == legacyREST {
			value = value.Get("data")
		}
		if value.Exists() {
			data = append(data, value.Raw())
		}
	}
	extensions := []byte("[]")
	if list := q.message.object.Get("extensions"); list.Exists() {
		extensions = list.Raw()
	}
	fields := []setting{
		{"messageId", strictjson.Quote(q.messageID)},
		{"contextId", strictjson.Quote(q.contextID)},
		{"taskId", strictjson.Quote(q.taskID)},
		{"text", strictjson.Quote(strings.Join(texts, "\n"))},
		{"data", array(data)},
		{"metadata", metadataInput(q.message.metadata)},
		{"extensions", extensions},
	}
	if q.message.role != "" {
		fields = append(fields, setting{"role", strictjson.Quote(q.message.role)})
	}
	return object(fields...)
}

// envelopeInput returns all of the caller's that the agent will get.
func (q *request) envelopeInput() []byte {
	var extensions [][]byte
	for _, uri := range slices.Sorted(slices.Values(q.extensions)) {
		extensions = append(extensions, strictjson.Quote(uri))
	}
	fields := []setting{{"extensions", array(extensions)}}
	if q.params.Exists() {
		fields = append(fields, setting{"request", q.params.Raw()})
	}
	if q.binding == bindingREST && !q.op.sends {
		fields = append(fields, setting{"path", strictjson.Quote(q.restPath(""))})
	}
	return object(fields...)
}

// metadataInput returns metadata as the agent will get it from the caller.
func metadataInput(metadata strictjson.Value) []byte {
	if !metadata.Exists() {
		return []byte("{}")
	}
	doc, err := strictjson.Parse(metadata.Raw(), receipt.MalformedRequest)
	if err != nil {
		return nil
	}
	doc.Root().RemoveSpellings(subjectTokenKey)
	edited, _ := doc.Bytes()
	return edited
}
