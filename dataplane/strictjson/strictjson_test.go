package strictjson_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/waybill-gateway/waybill/dataplane/strictjson"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

func parse(t testing.TB, text string) *strictjson.Document {
	t.Helper()
	doc, err := strictjson.Parse([]byte(text), receipt.MalformedRequest)
	if err != nil {
		t.Fatalf("Parse(%s): %v", text, err)
	}
	return doc
}

func nested(depth int) string {
	return strings.Repeat("[", depth) + strings.Repeat("]", depth)
}

func TestParseRefusesWithoutQuoting(t *testing.T) {
	parse(t, nested(strictjson.MaxDepth))
	for text, want := range map[string]string{
		``:                                     "not valid JSON",
		`{"secret":1} {}`:                      "not valid JSON",
		`{"secret":secret}`:                    "not valid JSON",
		"{\"a\":\"secret\xff\"}":               "not valid JSON",
		`{"a":"secret\ud800"}`:                 "not valid JSON",
		"\uFEFF{}":                             "not valid JSON",
		`{"secret":1,"secret":2}`:              "duplicate key",
		`[{"a":{"secret":1,"\u0073ecret":2}}]`: "duplicate key",
		nested(strictjson.MaxDepth + 1):        "deeper than 128",
	} {
		_, err := strictjson.Parse([]byte(text), receipt.UpstreamInvalid)
		refusal := receipt.AsRefusal(err, "")
		if refusal.Reason != receipt.UpstreamInvalid || !strings.Contains(refusal.Detail, want) || strings.Contains(refusal.Detail, "secret") {
			t.Errorf("Parse(%.40q) = %v, want %q", text, err, want)
		}
	}
}

func TestGetTakesOneSpellingAndOneType(t *testing.T) {
	const refused = "refused"
	for text, want := range map[string]string{
		`{"taskIds":"a\"\\"}`:                         `a"\`,
		"\n" + `{ "\u0074askIds" : "\u0041" }` + "\n": "A",
		`{"taskIds":null}`:                            "",
		`{"taskId":"a","task-ids":"b"}`:               "",
		`null`:                                        "",
		`{"TaskIds":"a"}`:                             refused,
		`{"\u0054askIds":"a"}`:                        refused,
		`{"task_ids":"a"}`:                            refused,
		`{"taskIds":"a","TASKIDS":"b"}`:               refused,
		`{"taskIds":null,"_taskIds_":1}`:              refused,
		`{"tas\u212aIds":"a"}`:                        refused,
		"{\"taskId\u017f\":\"a\"}":                    refused,
		`{"taskIds":["a"]}`:                           refused,
		`["taskIds"]`:                                 refused,
	} {
		doc := parse(t, text)
		got := doc.Root().Get("taskIds").Text()
		if _, err := doc.Bytes(); err != nil {
			got = refused
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

// A generator writes JSON with the spacing, escapes and numbers that re-encoding would lose.
type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) space() string { return g.pick("", "", " ", "\n\t") }

func (g generator) items(depth int, keyed bool) (items []string) {
	for i := range g.IntN(5) {
		item := g.value(depth)
		if keyed {
			item = fmt.Sprintf(`"%s%d"%s:%s%s`, g.pick("k", `\u006b`), i, g.space(), g.space(), item)
		}
		items = append(items, item)
	}
	return items
}

func (g generator) join(items []string) string {
	return g.space() + strings.Join(items, g.space()+","+g.space()) + g.space()
}

func (g generator) value(depth int) string {
	switch kind := g.IntN(4); {
	case depth > 0 && kind == 0:
		return "{" + g.join(g.items(depth-1, true)) + "}"
	case depth > 0 && kind == 1:
		return "[" + g.join(g.items(depth-1, false)) + "]"
	default:
		return g.pick(`null`, `[]`, `{ }`, `1.50`, `-0`, `1E400`, `12345678901234567890`, `"\\"`, `"\",]}"`, `"\u00e9é<"`, `true`)
	}
}

func TestAnEditChangesOnlyItsOwnMember(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(1, 2))}
	for range 3000 {
		members, elements := g.items(2, true), g.items(2, false)
		before, between, after := `{"a" : `+g.value(2)+`, "object":{`, `},"array" :[`, `] ,"z":`+g.value(2)+"}\n"
		text := before + g.join(members) + between + g.join(elements) + after
		doc := parse(t, text)
		object, array := doc.Root().Get("object"), doc.Root().Get("array")

		var wantMembers, wantElements []string
		for i := range len(members) + 2 {
			name := fmt.Sprint("k", i)
			switch action := g.IntN(3); {
			case action == 0:
				object.Remove(name)
			case action == 1:
				object.Set(name, []byte(`"new"`))
				key := `"` + name + `":`
				if i < len(members) {
					key = strings.Replace(strings.TrimSuffix(members[i], string(object.Get(name).Raw())), `\u006b`, "k", 1)
				}
				wantMembers = append(wantMembers, key+`"new"`)
			case i < len(members):
				wantMembers = append(wantMembers, members[i])
			}
		}
		array.Filter(func(element strictjson.Value) bool {
			keep := g.IntN(2) == 0
			if keep {
				wantElements = append(wantElements, string(element.Raw()))
			} else if element.Kind() == strictjson.Object {
				element.Set("k0", []byte("0"))
			}
			return keep
		})
		if g.IntN(2) == 0 {
			array.Append([]byte("7"))
			wantElements = append(wantElements, "7")
		}

		got, err := doc.Bytes()
		if err != nil || !json.Valid(got) {
			t.Fatalf("%s\nbecame %s: %v", text, got, err)
		}
		// What is left when the expected bytes are struck out, in order, is punctuation.
		rest := string(got)
		for _, part := range append(append(append(append([]string{before}, wantMembers...), between), wantElements...), after) {
			var found bool
			if rest, found = strings.CutPrefix(strings.TrimLeft(rest, ", \n\t"), part); !found {
				t.Fatalf("%s\nbecame %s\nwhich lacks %s", text, got, part)
			}
		}
		if rest != "" {
			t.Fatalf("%s\nbecame %s", text, got)
		}
	}
}

func TestAHugeArrayTakesLittleMemory(t *testing.T) {
	data := []byte(`{"list":[` + strings.Repeat("0,", 1<<20) + `1],"id":"x"}`)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	doc, err := strictjson.Parse(data, receipt.MalformedRequest)
	if err != nil {
		t.Fatal(err)
	}
	doc.Root().Get("list").Filter(func(v strictjson.Value) bool { return v.Raw()[0] == '1' })
	got, _ := doc.Bytes()
	runtime.ReadMemStats(&after)
	if string(got) != `{"list":[1],"id":"x"}` {
		t.Errorf("got %.60s", got)
	}
	if used := after.TotalAlloc - before.TotalAlloc; used > 2*uint64(len(data)) {
		t.Errorf("allocated %d bytes for a text of %d", used, len(data))
	}
}

func rebuild(v strictjson.Value) any {
	switch v.Kind() {
	case strictjson.Object:
		object := map[string]any{}
		for name, member := range v.Members() {
			object[string(name)] = rebuild(member)
		}
		return object
	case strictjson.Array:
		array := []any{}
		for element := range v.Elements() {
			array = append(array, rebuild(element))
		}
		return array
	case strictjson.String:
		return v.Text()
	case strictjson.Bool:
		return v.Bool()
	case strictjson.Number:
		return json.Number(v.Raw())
	default:
		return nil
	}
}

func FuzzParseAgreesWithEncodingJSON(f *testing.F) {
	g := generator{rand.New(rand.NewPCG(3, 4))}
	for range 50 {
		f.Add([]byte(g.value(4)))
	}
	large := "[" + strings.Repeat(g.value(4)+",", 2000) + "0]"
	f.Add([]byte(`{"a":[` + large + `,{"b":` + large + `}],"c":` + large + `}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		doc, err := strictjson.Parse(data, receipt.MalformedRequest)
		if err != nil {
			return
		}
		var want any
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		if err := decoder.Decode(&want); err != nil {
			t.Fatal(err)
		}
		if got := rebuild(doc.Root()); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
