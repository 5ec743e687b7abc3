package form

import (
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"sync"

	"buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/waybill-gateway/waybill/internal/resource"
	api "github.com/waybill-gateway/waybill/proto"
)

const timestamp = "google.protobuf.Timestamp"

// longTexts are the strings that run to several lines.
var longTexts = []protoreflect.Name{"ca", "when"}

func widget(d protoreflect.FieldDescriptor) string {
	switch message := d.Message(); {
	case message == nil && d.IsList():
		return List
	case d.IsList() || d.IsMap():
		return Rows
	case d.Kind() == protoreflect.BoolKind:
		return Checkbox
	case message != nil && message.ParentFile().Package() != "google.protobuf":
		return Group
	case message != nil && message.FullName() != timestamp, slices.Contains(longTexts, d.Name()):
		return Text
	}
	return Line
}

func rules(d protoreflect.FieldDescriptor) *validate.FieldRules {
	found, _ := proto.GetExtension(d.Options(), validate.E_Field).(*validate.FieldRules)
	return found
}

func required(d protoreflect.FieldDescriptor) bool {
	mustChoose := resource.Choices(d) != nil && !d.IsList() && !d.HasPresence() && !rules(d).HasIgnore()
	return rules(d).GetRequired() || mustChoose
}

var spellings = map[string]string{
	"arn": "ARN", "aws": "AWS", "ca": "CA", "gcp": "Google Cloud", "iam": "IAM", "id": "ID", "jwks": "JWKS", "oauth": "OAuth",
	"spiffe": "SPIFFE", "sts": "STS", "uris": "URIs", "url": "URL", "urls": "URLs",
}

// label words a field's name, as in "Card URL".
func label(d protoreflect.FieldDescriptor) string {
	words := strings.Split(string(d.Name()), "_")
	for i, word := range words {
		if spelling, ok := spellings[word]; ok {
			words[i] = spelling
		}
	}
	text := strings.Join(words, " ")
	return strings.ToUpper(text[:1]) + text[1:]
}

// plainWords replaces the API's names for things with the console's.
var plainWords = strings.NewReplacer("`", `"`, "IdentityProvider", "provider", "McpServer", "MCP server", "The Gateway", "The gateway", "The Bridge", "The bridge")

// help returns a field's comment in the API's source, and what its message as a whole must be.
func help(d protoreflect.FieldDescriptor) string {
	text := comments()[string(d.Parent().Name())+"."+string(d.Name())]
	if widget(d) == Group {
		whole, _ := proto.GetExtension(d.Message().Options(), validate.E_Message).(*validate.MessageRules)
		for _, rule := range whole.GetCel() {
			if strings.HasPrefix(rule.GetMessage(), "must ") {
				text += " It " + rule.GetMessage() + "."
			}
		}
	}
	return plainWords.Replace(text)
}

// comments has each field's by "Message.field". The sources are as `buf format` leaves them.
var comments = sync.OnceValue(func() map[string]string {
	declaration := regexp.MustCompile(`(?m)^message (\w+)|((?:^ +//.*\n)+) +[\w.<>, ]+ (\w+) = \d+`)
	found := map[string]string{}
	names, _ := fs.Glob(api.Sources, "*/*/*.proto")
	for _, name := range names {
		source, _ := api.Sources.ReadFile(name)
		var message string
		for _, match := range declaration.FindAllStringSubmatch(string(source), -1) {
			if match[1] != "" {
				message = match[1]
				continue
			}
			words := slices.DeleteFunc(strings.Fields(match[2]), func(word string) bool { return word == "//" })
			found[message+"."+match[3]] = strings.Join(words, " ")
		}
	}
	return found
})
