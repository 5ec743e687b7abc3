package policy

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
)

// Envelope is the entry of `show` for all that an agent is sent besides a message's
// text and data. An Input gives it whole: the operation's parameters as "request",
// beside whatever came in the path or the headers.
const Envelope = "envelope"

// maxShownText is the longest string that an envelope shows, and not its digest.
const maxShownText = 1 << 10

// A Concealer puts keyed hashes in place of credentials.
type Concealer struct {
	// Secret conceals a whole text, and URI the password and query of any URI in one.
	Secret, URI func(text string) string
}

type jsonObject = map[string]any

// showEnvelope returns a call's envelope as the approver sees it and as the grant binds it.
func showEnvelope(call *Call, conceal Concealer) (shown, bound string, err error) {
	var sent []byte
	if call.Input != nil {
		sent = call.Input(Envelope)
	}
	if sent == nil {
		return "", "", nil
	}
	plain, err := plainValue(parseInput(call, sent))
	envelope, ok := plain.(jsonObject)
	if err != nil || !ok {
		return "", "", errors.New("the request holds too many values, or one that cannot be shown exactly")
	}
	trimEnvelope(envelope)
	exact, exactErr := json.Marshal(envelope, json.Deterministic(true))
	veiled, veiledErr := json.Marshal(conceal.veil(envelope, "", false), json.Deterministic(true))
	if bound = string(exact); len(veiled) > maxShownBytes {
		return fmt.Sprintf(`"%d bytes, %s"`, len(bound), conceal.Secret(bound)), bound, exactErr
	}
	return string(veiled), bound, errors.Join(exactErr, veiledErr)
}

// trimEnvelope takes out what never reaches the agent, what differs between two tries
// of one request, and what only repeats a default. It lists what to take out, not what
// to keep, so that a member which A2A does not define is bound too.
func trimEnvelope(envelope jsonObject) {
	request, _ := envelope["request"].(jsonObject)
	message, _ := request["message"].(jsonObject)
	configuration, _ := request["configuration"].(jsonObject)

	delete(request, "tenant")
	delete(message, "messageId")
	// Like streaming, these change only how the answer comes.
	deleteSpellings(configuration, "blocking", "returnImmediately", "historyLength")
	deleteUsual(message, "kind", "message")
	deleteUsual(message, "role", "user", "ROLE_USER")
	for _, key := range []string{"parts", "content"} { // the latter in 0.3 HTTP+JSON
		if parts, ok := message[key].([]any); ok && trimParts(parts, key == "content") {
			delete(message, key)
		}
	}
	for _, holder := range []jsonObject{configuration, message, request, envelope} {
		trimHolder(holder)
	}
}

// trimParts trims each part, and reports whether the message's text and data say all
// that is left: there is one text at most, then data, and nothing about either.
func trimParts(parts []any, dataIsWrapped bool) (saysAll bool) {
	saysAll = true
	for i, item := range parts {
		part, _ := item.(jsonObject)
		trimHolder(part)
		if part["text"] != nil {
			deleteUsual(part, "kind", "text")
			deleteUsual(part, "mediaType", "text/plain")
		} else if part["data"] != nil {
			deleteUsual(part, "kind", "data")
			deleteUsual(part, "mediaType", "application/json")
		}
		data := soleMember(part, "data")
		if dataIsWrapped {
			data = soleMember(data, "data")
		}
		saysAll = saysAll && (data != nil || i == 0 && soleMember(part, "text") != nil)
	}
	return saysAll
}

// soleMember returns the member of an object that has no other, or else nil.
func soleMember(value any, key string) any {
	if holder, _ := value.(jsonObject); len(holder) == 1 {
		return holder[key]
	}
	return nil
}

// trimHolder trims one of the protocol's own objects, where an empty member is an absent one.
func trimHolder(holder jsonObject) {
	metadata, _ := holder["metadata"].(jsonObject)
	deleteSpellings(metadata, "subject_token", "traceparent", "tracestate")
	maps.DeleteFunc(holder, func(key string, value any) bool {
		members, isObject := value.(jsonObject)
		items, isList := value.([]any)
		return key != "data" && (value == nil || value == "" || isObject && len(members) == 0 || isList && len(items) == 0)
	})
}

func deleteSpellings(holder jsonObject, names ...string) {
	for _, name := range names {
		name = fold(name)
		maps.DeleteFunc(holder, func(key string, _ any) bool { return fold(key) == name })
	}
}

func deleteUsual(holder jsonObject, key string, usual ...string) {
	if value, ok := holder[key].(string); ok && slices.Contains(usual, value) {
		delete(holder, key)
	}
}

var (
	credentialName = regexp.MustCompile(`(?i)token|secret|passw|credential|auth($|[^o]|oriz)|cookie|jwt|(api|access|private).?key`)
	credentialText = regexp.MustCompile(`(?i)^(bearer|basic) \S+$|eyJ[\w-]+\.[\w-]+\.`)
)

// veil returns the value of a member with a digest in place of each file, long text
// and credential. isSecret says that an object around it is named like a credential.
func (c Concealer) veil(value any, key string, isSecret bool) any {
	switch value := value.(type) {
	case jsonObject:
		members := make(jsonObject, len(value))
		for key, member := range value {
			members[key] = c.veil(member, key, isSecret || credentialName.MatchString(key))
		}
		return members
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = c.veil(item, key, isSecret)
		}
		return items
	case string:
		return c.veilText(value, key, isSecret)
	default:
		return value
	}
}

func (c Concealer) veilText(text, key string, isSecret bool) string {
	if !isSecret && (key == "raw" || key == "bytes" || key == "fileWithBytes") {
		if file, err := base64.StdEncoding.DecodeString(text); err == nil {
			return digest(file)
		}
	}
	switch {
	case !isSecret && len(text) > maxShownText:
		return digest([]byte(text))
	case isSecret || credentialText.MatchString(text):
		return c.Secret(text)
	default:
		return c.URI(text)
	}
}

func digest(content []byte) string {
	return fmt.Sprintf("%d bytes, sha256:%x", len(content), sha256.Sum256(content))
}
