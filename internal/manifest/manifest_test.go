package manifest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/structpb"
	"pgregory.net/rapid"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/manifest"
	"github.com/waybill-gateway/waybill/internal/termtext"
	"github.com/waybill-gateway/waybill/test/must"
)

const clean = `kind: Policy
name: p
subject: {any: true}
actor: {any: true}
skills: ["007", "1.10", "2024-01-02", "no"]
`

const cleanJSON = `{"kind": "Policy", "name": "p", "subject": {"any": true}, "actor": {"any": true},
	"skills": ["007", 1.10, "2024-01-02", "n\u006f"]}`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	anyone := &waybillv1.PrincipalMatcher{Any: true}
	want := []*waybillv1.Resource{{Kind: &waybillv1.Resource_Policy{Policy: &waybillv1.Policy{
		Name: "p", Subject: anyone, Actor: anyone, Skills: []string{"007", "1.10", "2024-01-02", "no"},
	}}}}
	for name, text := range map[string]string{
		"clean.yaml":    clean,
		"bom.yaml":      "\ufeff" + clean,
		"joined.yaml":   "\ufeff# one file\n---\n\ufeff# another\n" + clean,
		"utf16.yaml":    utf16,
		"crlf.yaml":     strings.ReplaceAll(clean, "\n", "\r\n"),
		"empty.yaml":    "# top\n---\n---\n# none\n---\n" + clean + "---\n",
		"unquoted.yaml": strings.ReplaceAll(clean, `"`, ""),
		"yes.yaml":      strings.ReplaceAll(clean, "true", "yes"),
		"anchor.yaml":   strings.Replace(clean, "{any: true}\nactor: {any: true}", "&all {any: true}\nactor: *all", 1),
		"merge.yaml":    strings.Replace(clean, "kind: Policy", "<<: [{kind: Policy, name: overridden}, {kind: Bridge}]", 1),
		"one.json":      "\ufeff" + cleanJSON,
		"list.json":     "[" + cleanJSON + "]",
		"json.yaml":     cleanJSON,
		"pipe":          cleanJSON,
	} {
		documents, err := manifest.Parse(name, []byte(text))
		if diff := cmp.Diff(want, manifest.Resources(documents), protocmp.Transform()); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestErrorsNameFileLineAndField(t *testing.T) {
	const policy = "kind: Policy\nname: p\n"
	for _, c := range []struct{ text, want string }{
		{policy + "skills:\neffect: allow", "f.yaml:3: skills: has no value"},
		{policy + "skills: []", "f.yaml:3: skills: is empty"},
		{policy + "skills: [a, ~]", "f.yaml:3: skills[1]: has no value"},
		{policy + "skills: a", "f.yaml:3: skills: must be a list, not a single value"},
		{policy + "when: null", "f.yaml:3: when: has no value"},
		{policy + "subject:\n  claims: {}", "f.yaml:4: subject.claims: is empty"},
		{policy + "subject:\n  claims: {team: }", `f.yaml:4: subject.claims["team"]: has no value`},
		{policy + "subject:\n  group: [a]", "f.yaml:4: subject.group: unknown field; PrincipalMatcher has any,"},
		{policy + "subject: {any: maybe}", `f.yaml:3: subject.any: must be true or false, not "maybe"`},
		{policy + "subject: {any: <<}", `f.yaml:3: subject.any: must be true or false, not "<<"`},
		{policy + "subject: {any: 'null'}", `f.yaml:3: subject.any: must be true or false, not "null"`},
		{policy + "subject: {any: ''}", `f.yaml:3: subject.any: must be true or false, not ""`},
		{policy + "name: q", "f.yaml:3: name: is already set on line 2"},
		{policy + "delegateFor: 1h\ndelegate_for: 2h", "f.yaml:4: delegateFor: cannot be set together with delegateFor on line 3"},
		{policy + "when: ! arguments.force", `f.yaml:3: when: YAML reads "!" as a tag`},
		{policy + "when: &w ! arguments.force", `f.yaml:3: when: YAML reads "!" as a tag`},
		{policy + "when: !has(arguments.force)", `f.yaml:3: when: YAML reads "!has(arguments.force)" as a tag`},
		{policy + "when: &w # why\n  ! arguments.force", `f.yaml:3: when: YAML reads "!" as a tag`},
		{policy + "when: && arguments.force", `f.yaml:3: when: YAML reads "&&" as an anchor`},
		{policy + "resources:\n- &q=annual report", `f.yaml:4: resources[0]: YAML reads "&q=annual" as an anchor`},
		{policy + "subject: &all {any: true}\n---\n" + policy + "subject: *all", "f.yaml:7: not valid YAML: unknown anchor 'all' referenced; an anchor holds only until the next ---"},
		{policy + "skills: [*]", `f.yaml:3: not valid YAML: put quotes around a value that starts with "*"`},
		{policy + "skills: [*_incident]", "f.yaml:3: not valid YAML: unknown anchor"},
		{policy + "subject:\n\tany: true", "f.yaml:4: not valid YAML"},
		{policy + "skills: [“close”]", `f.yaml:3: skills[0]: "“close”" has a curly quote`},
		{policy + "skills: [a,\u00a0b]", `f.yaml:3: skills[1]: "\u00a0b" has a curly quote or an invisible character`},
		{policy + "subject: {groups: [on\u00a0call]}", `f.yaml:3: subject.groups[0]: "on\u00a0call" has a curly quote or an invisible character`},
		{policy + "subject:\n  claims: {“team”: a}", `f.yaml:4: subject.claims["“team”"]: "“team”" has a curly quote`},
		{"kind: IdentityProvider\njwks: {keys: [{kid: 010}]}", "f.yaml:2: jwks.keys[0].kid: 010 would not be kept as written"},
		{"{\"kind\": \"Policy\",\n// mine\n}", "f.json:2: not valid JSON: invalid character '/' at start of value; JSON has no comments"},
		{"{\"kind\": \"Policy\",\n}", "f.json:1: not valid JSON: invalid character ',' at start of value; no comma may follow"},
		{policy + "subject:\n\u00a0\u00a0any: true", `f.yaml:4: "\u00a0\u00a0any" has a curly quote or an invisible character`},
		{"kind:\u00a0Policy\nname: p", "line 1 has a no-break space"},
		{policy + "when: caf\xe9", `f.yaml:3: "\xe9" is not text`},
		{policy + "---\nname: q", "f.yaml:4: kind: is required"},
		{"kind: policy", `f.yaml:1: kind: unknown kind "policy": the kinds are Gateway,`},
		{"kind: Gateway\nmaxActors: 1.5", "f.yaml:2: maxActors: must be a whole number"},
		{"kind: McpServer\ncredential:\n  aws: {}\n  gcp: {}", "f.yaml:4: credential.gcp: cannot be set together with aws on line 3"},
		{"hello", "f.yaml:1: must be a mapping"},
		{"# nothing", "f.yaml: holds no resources"},
		{"&a {<<: *a}", "an alias contains itself"},
		{policy + "skills: []\nactions: []", "remove it\nf.yaml:4: actions: is empty"},
		{strings.Repeat("---\nname: p\n", 100), "too many errors"},
		{strings.Repeat("#", 17<<20), "more than 16 MiB"},
		{"{\"kind\": \"Policy\",\n\"name\": \"a\",\n\"name\": \"b\"}", "f.json:3: name: is already set on line 2"},
		{"{\"kind\": \"Policy\",\n\"skills\": null}", "f.json:2: skills: has no value"},
		{"{\"kind\": \"Policy\",\n\"name\": \"a\" \"b\"}", "f.json:2: not valid JSON"},
		{"{\"kind\": \"Policy\"}\n{\"kind\": \"Policy\",", "f.json:2: not valid JSON"},
	} {
		name := "f.yaml"
		if strings.HasPrefix(c.want, "f.json") {
			name = "f.json"
		}
		documents, err := manifest.Parse(name, []byte(c.text))
		if err == nil || !strings.Contains(err.Error(), c.want) || documents != nil {
			t.Errorf("%.80q: got %v, want %s", c.text, err, c.want)
		}
	}
}

func TestAliasExpansionIsBounded(t *testing.T) {
	text := "kind: IdentityProvider\njwks:\n  a0: &a0 [x, x]\n"
	for i := 1; i < 40; i++ {
		text += fmt.Sprintf("  a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	if _, err := manifest.Parse("f.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), "expand to more than") {
		t.Fatal(err)
	}
}

func TestLineOfAField(t *testing.T) {
	documents, err := manifest.Parse("f.yaml", []byte("# ops\nkind: Bridge\nagents:\n- name: a\n- name: b\n  card_url: x\n"))
	if err != nil {
		t.Fatal(err)
	}
	for field, want := range map[string]int{"": 2, "gateway": 2, "agents": 3, "agents[1].cardUrl": 6, "agents[1].facts.skill": 5} {
		if got := documents[0].Line(field); got != want {
			t.Errorf("%q is on line %d, want %d", field, got, want)
		}
	}
}

func TestWorkIsLinear(t *testing.T) {
	allocations := func(policies int) float64 {
		text := []byte(strings.Repeat(clean+"---\n", policies))
		return testing.AllocsPerRun(1, func() {
			if documents, err := manifest.Parse("f.yaml", text); len(documents) != policies {
				t.Fatal(len(documents), err)
			}
		}) / float64(policies)
	}
	if few, many := allocations(100), allocations(10_000); many > 1.2*few {
		t.Errorf("%.0f allocations for each of 10,000 policies, %.0f for each of 100", many, few)
	}
}

func TestLoadReadsAConfigMapOnce(t *testing.T) {
	dir := t.TempDir()
	must.Succeed(t, os.MkdirAll(filepath.Join(dir, "..2027_01_02", "more"), 0o700))
	must.Succeed(t, os.Symlink("..2027_01_02", filepath.Join(dir, "..data")))
	for name, text := range map[string]string{"a.yaml": clean, "more/b.JSON": cleanJSON, "c.yml": "# none", "README.md": "text", "resource.schema.json": "{}"} {
		must.Succeed(t, os.WriteFile(filepath.Join(dir, "..data", name), []byte(text), 0o600))
		top, _, _ := strings.Cut(name, "/")
		must.Succeed(t, os.Symlink(filepath.Join("..data", top), filepath.Join(dir, top)))
	}
	documents, err := manifest.Load(dir)
	must.Succeed(t, err)
	if len(documents) != 2 || documents[1].File != filepath.Join(dir, "more", "b.JSON") {
		t.Fatalf("got %v", documents)
	}

	must.Succeed(t, os.Symlink(".", filepath.Join(dir, "loop")))
	if _, err := manifest.Load(dir); err == nil || !strings.Contains(err.Error(), "links to a folder that holds it") {
		t.Fatal(err)
	}
}

func TestAValueThatLooksLikeTheMergeKeyIsText(t *testing.T) {
	cases := must.Get(manifest.ReadCases("f.yaml", strings.NewReader("expect: deny\narguments: {operator: <<}")))
	if got := cases[0].Call.GetArguments().AsMap()["operator"]; got != "<<" {
		t.Errorf("got %v", got)
	}
}

func TestALongValueIsWrittenOnOneLine(t *testing.T) {
	text := "kind: Policy\nskills: [" + strings.Repeat("close, ", 30) + "open]\nwhen: " + strings.Repeat("arguments.force && ", 10) + "true\n"
	if got := must.Get(manifest.YAML(must.Get(manifest.Parse("f.yaml", []byte(text)))[0].Resource)); string(got) != text {
		t.Errorf("got\n%s", got)
	}
}

func TestWhatIsWrittenReadsBack(t *testing.T) {
	pieces := []string{"a", " ", "\n", "\t", "\r", "*", "!", "<<", "#", ":", "- ", "'", `"`, "null", "~", "1", ".", "true", "---", "\x1b", "\u0085", "\u202e", "\u2028", "\ufeff", "é", "“", "\u00a0", "😀", "\U000e0041"}
	text := rapid.Custom(func(t *rapid.T) string {
		return strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 5).Draw(t, "pieces"), "")
	})
	for seed := range 1000 {
		a, b := text.Example(2*seed), text.Example(2*seed+1)
		keys, _ := structpb.NewStruct(map[string]any{"keys": []any{map[string]any{a: b, "n": 1.5, "none": nil, "list": []any{}}}})
		want := &waybillv1.Resource{Kind: &waybillv1.Resource_IdentityProvider{IdentityProvider: &waybillv1.IdentityProvider{
			Version: 7, Ca: a, Subjects: []string{a, b}, RequiredClaims: map[string]string{a: b}, Jwks: keys, JwksUrl: &b,
		}}}
		for name, encode := range map[string]func(*waybillv1.Resource) ([]byte, error){"f.yaml": manifest.YAML, "f.json": manifest.JSON} {
			data, err := encode(want)
			if err != nil || termtext.Lines(string(data)) != string(data) {
				t.Fatalf("%v\n%q", err, data)
			}
			if got, err := manifest.Parse(name, data); err != nil || !proto.Equal(got[0].Resource, want) {
				t.Fatalf("%q and %q: %v\n%s", a, b, err, data)
			}
		}
	}
}
