package manifest_test

import (
	"bytes"
	"errors"
	"testing"

	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/manifest"
)

func FuzzWhatIsReadIsWrittenBackAndAnErrorHasAPlace(f *testing.F) {
	f.Add([]byte("kind: Policy\nname: &n a\neffect: deny\nwhen: |\n  !x\nsubject: &s {claims: {a: *n}}\nactor:\n  <<: *s\nreview: {uses: 2}\n---\n"))
	f.Add([]byte("- kind: IdentityProvider\n  name: '007'\n  audiences: [a]\n  jwks: {keys: [{n: 1.5, e: null, d: 2024-01-02}]}\n"))
	f.Add([]byte(`{"kind":"Bridge","name":"b","agents":[{"name":"a\u00a0"}]}`))
	f.Add([]byte("- name: a\n  expect: allow\n  subject: {subject: dana, groups: [a]}\n  arguments: {id: 1}\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, casesErr := manifest.ReadCases("input", bytes.NewReader(data))
		documents, err := manifest.Parse("input", data)
		for _, err := range []error{err, casesErr} {
			if _, placed := errors.AsType[*manifest.Error](err); err != nil && !placed {
				t.Fatalf("%v has no place", err)
			}
		}
		for _, document := range documents {
			for _, write := range []func(*waybillv1.Resource) ([]byte, error){manifest.YAML, manifest.JSON} {
				text, err := write(document.Resource)
				if err != nil {
					t.Fatal(err)
				}
				if again, err := manifest.Parse("output", text); err != nil || !proto.Equal(again[0].Resource, document.Resource) {
					t.Fatalf("%v was written as %s: %v", document.Resource, text, err)
				}
			}
		}
	})
}
