package manifest_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/testing/protocmp"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/manifest"
)

func TestACaseKeepsWhatWasWritten(t *testing.T) {
	const text = "\ufeff---\r\n---\r\n- name: 1.10\r\n  expect: deny\r\n  time: 2026-03-01\r\n" +
		"  subject: &s {subject: 007, groups: [true]}\r\n  actor: {<<: *s, groups: []}\r\n  arguments: {day: 2026-03-01, 7: 1.5, none: null}\r\n"
	want := manifest.Case{Place: "c.yaml:3", Name: "1.10", Expect: "deny", Call: new(waybillv1.DescribedCall)}
	if err := protojson.Unmarshal([]byte(`{"time": "2026-03-01T00:00:00Z", "subject": {"subject": "007", "groups": ["true"]},
		"actor": {"subject": "007"}, "arguments": {"day": "2026-03-01", "7": 1.5, "none": null}}`), want.Call); err != nil {
		t.Fatal(err)
	}
	got, err := manifest.ReadCases("c.yaml", strings.NewReader(text))
	if diff := cmp.Diff([]manifest.Case{want}, got, protocmp.Transform()); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestAnErrorInACaseNamesItsLineAndField(t *testing.T) {
	for field, want := range map[string]string{
		"subject: {group: [a]}":             "c.yaml:2: subject.group: unknown field",
		"subject: {groups: [“a”]}":          `c.yaml:2: subject.groups[0]: "“a”" has a curly quote`,
		"arguments: {env: “prod”}":          `c.yaml:2: arguments.env: "“prod”" has a curly quote`,
		"arguments: {zip: 01234}":           "c.yaml:2: arguments.zip: 01234 would not be kept as written",
		"arguments: {id: 9007199254740993}": "c.yaml:2: arguments.id: 9007199254740993 would not be kept as written",
		"resource: ! a":                     `c.yaml:2: resource: YAML reads "!" as a tag`,
		"time: 01/03/2026":                  "c.yaml:2: time: must be a date",
		"\n- expect: Allow":                 `c.yaml:3: expect: must be allow or deny, not "Allow"`,
	} {
		if _, err := manifest.ReadCases("c.yaml", strings.NewReader("- expect: deny\n  "+field)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", field, err, want)
		}
	}
}
