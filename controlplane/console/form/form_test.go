package form_test

import (
	"net/url"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/structpb"
	"pgregory.net/rapid"

	"github.com/waybill-gateway/waybill/controlplane/console/form"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

var texts = rapid.StringOfN(rapid.RuneFrom([]rune("ab \t\r\n\x00\u00a0\u202e\\n\"=é")), 0, 5, -1)

// fill sets some of a message's fields. It fails on a type that it has never met, as a form might.
func fill(t *rapid.T, message protoreflect.Message) {
	value := func(d protoreflect.FieldDescriptor, fresh func() protoreflect.Value) protoreflect.Value {
		switch d.Kind() {
		case protoreflect.StringKind:
			return protoreflect.ValueOfString(texts.Draw(t, "text"))
		case protoreflect.BoolKind:
			return protoreflect.ValueOfBool(true)
		case protoreflect.Int32Kind:
			return protoreflect.ValueOfInt32(rapid.Int32().Draw(t, "number"))
		case protoreflect.Int64Kind:
			return protoreflect.ValueOfInt64(rapid.Int64().Draw(t, "number"))
		}
		made := fresh()
		if object, ok := made.Message().Interface().(*structpb.Struct); ok {
			object.Fields = map[string]*structpb.Value{texts.Draw(t, "key"): structpb.NewStringValue(texts.Draw(t, "text"))}
		} else {
			fill(t, made.Message())
		}
		return made
	}
	for i := range message.Descriptor().Fields().Len() {
		d := message.Descriptor().Fields().Get(i)
		for range rapid.IntRange(0, 2).Draw(t, string(d.Name())) {
			switch {
			case d.IsMap():
				message.Mutable(d).Map().Set(protoreflect.ValueOfString("k"+texts.Draw(t, "key")).MapKey(), value(d.MapValue(), nil))
			case d.IsList():
				list := message.Mutable(d).List()
				// A blank row is dropped. The API refuses one in any case.
				if item := value(d, list.NewElement); d.Message() == nil || proto.Size(item.Message().Interface()) > 0 {
					list.Append(item)
				}
			default:
				message.Set(d, value(d, func() protoreflect.Value { return message.NewField(d) }))
			}
		}
	}
}

// posted returns what a browser sends for a form that nobody touched.
func posted(root *form.Field) url.Values {
	values := url.Values{}
	root.Any(func(f *form.Field) bool {
		values.Set(f.Name, strings.ReplaceAll(f.Text, "\n", "\r\n"))
		if f.Exact != "" {
			values.Set(f.Name+"!", f.Exact)
		}
		for _, row := range f.Fields {
			values.Add(f.Name+"[]", row.Row)
		}
		return false
	})
	return values
}

func TestEveryFieldOfEveryKindSurvivesItsForm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		kinds := new(waybillv1.Resource).ProtoReflect()
		for i := range kinds.Descriptor().Fields().Len() {
			kind := kinds.Descriptor().Fields().Get(i)
			if kind.Name() == "revocation" { // which nobody edits
				continue
			}
			blank := func() proto.Message { return kinds.NewField(kind).Message().Interface() }
			want, got := blank(), blank()
			fill(t, want.ProtoReflect())
			shown := form.Read(blank(), form.Values(want), form.Options{})
			if read := form.Read(got, posted(shown), form.Options{}); read.Invalid() || !proto.Equal(got, want) {
				t.Fatalf("%v came back as %v", want, got)
			}
			shown.Any(func(f *form.Field) bool {
				if f.Help == "" && f.Label != "" && f.Label != "Key" && f.Label != "Value" {
					t.Fatalf("%s has no help", f.Name)
				}
				return false
			})
		}
	})
}

func TestAnErrorLandsBesideItsField(t *testing.T) {
	for _, test := range []struct {
		into                 proto.Message
		query, path, message string
		wantName, want       string
	}{
		{new(waybillv1.Bridge), "", "gateway", "is wrong", "gateway", "is wrong"},
		{new(waybillv1.Bridge), "", "", "agentHost is required", "agentHost", "is required"},
		{new(waybillv1.Bridge), "", "unheardOf", "is wrong", "", "is wrong"},
		{new(waybillv1.Bridge), "pushUrls=a%0Ab", "pushUrls[1]", "is wrong", "pushUrls", "item 2: is wrong"},
		// Row 0 is blank and row 1 was removed, so the API's second agent is row 3.
		{new(waybillv1.Bridge), "agents[]=0&agents[]=2&agents[]=3&agents[2].name=a&agents[3].name=b", "agents[1].actorIdentity.iss", "is wrong", "agents[3].actorIdentity.iss", "is wrong"},
		{new(waybillv1.Policy), "review.uses=many", "", "", "review.uses", "must be a whole number"},
		{new(waybillv1.Policy), "subject.claims[]=0&subject.claims[]=1&subject.claims[0].key=a&subject.claims[1].key=a", "", "", "subject.claims[1].key", "is in two rows"},
		{new(waybillv1.IdentityProvider), "jwks={", "", "", "jwks", "must be a JSON object, with no key twice"},
		{new(waybillv1.McpServer), "credential.header.secret=a&credential.aws.region=b", "", "", "credential.aws", "cannot be set together with Header"},
	} {
		values, _ := url.ParseQuery(test.query)
		root := form.Read(test.into, values, form.Options{})
		if test.message != "" {
			root.Blame(test.path, test.message)
		}
		if !root.Any(func(f *form.Field) bool { return f.Name == test.wantName && strings.Join(f.Errors, "") == test.want }) {
			t.Errorf("%q is not beside %q", test.want, test.wantName)
		}
	}
}

func TestTwoQuotesSetAnOptionalStringToNothing(t *testing.T) {
	got := new(waybillv1.PersonalCredential)
	form.Read(got, url.Values{"resource": {`""`}, "clientId": {`""`}}, form.Options{})
	if want := (&waybillv1.PersonalCredential{Resource: new(""), ClientId: `""`}); !proto.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestEditingOneLineAltersNoOther(t *testing.T) {
	want := &waybillv1.Policy{Resources: []string{" padded", "two\nlines", `two\nlines`, "turned\u202e"}, When: new("true\n\t&& true")}
	values := form.Values(want)
	values.Set("resources", "first\r\n"+values.Get("resources"))
	values.Set("when", values.Get("when")+"\r\n&& false")
	want.Resources, want.When = append([]string{"first"}, want.GetResources()...), new(want.GetWhen()+"\n&& false")
	got := new(waybillv1.Policy)
	if form.Read(got, values, form.Options{}); !proto.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
