package policy_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/test/must"
)

func newSet(specs ...*pb.Policy) *policy.Set {
	var policies []*policy.Policy
	for _, spec := range specs {
		policies = append(policies, must.Get(policy.Compile(spec)))
	}
	return policy.NewSet(policies)
}

func newCall(arguments string) *policy.Call {
	dana := &chain.Principal{
		Issuer: "https://corp.example", Subject: "dana", Provider: "corp", Kind: chain.Person,
		Claims: map[string]any{"level": 3.0, "org": map[string]any{"unit": "ops"}},
	}
	call := &policy.Call{Subject: dana, Actor: dana, Time: time.Unix(1e9, 0),
		Target: policy.Target{AccessType: "tool", Server: "tickets", Name: "get_incident"}}
	if text := []byte(arguments); arguments != "" {
		call.Input = func(string) []byte { return text }
	}
	return call
}

func applied(d policy.Decision) string {
	var names []string
	for _, p := range d.Policies {
		names = append(names, p.GetName()+map[bool]string{true: "?"}[p.GetUnknown()])
	}
	return strings.Join(names, " ")
}

func TestCases(t *testing.T) {
	for _, path := range must.Get(filepath.Glob("testdata/*.yaml")) {
		var file struct{ Policies, Cases []json.RawMessage }
		var document any
		must.Do(yaml.Load(must.Get(os.ReadFile(path)), &document))
		must.Do(json.Unmarshal(must.Get(json.Marshal(document)), &file))
		specs := make([]*pb.Policy, len(file.Policies))
		for i, text := range file.Policies {
			specs[i] = new(pb.Policy)
			must.Do(protojson.Unmarshal(text, specs[i]))
		}
		for _, text := range file.Cases {
			c := struct {
				Name, Ask, Arguments, Reason, Applied, Nearest string
				NeedsInput                                     bool
				Groups                                         []string
				Target                                         policy.Target
				Facts                                          policy.Facts
			}{Groups: []string{"responders"}}
			must.Do(json.Unmarshal(text, &c))
			call := newCall(c.Arguments)
			call.Subject.Groups, call.Facts, call.Target = c.Groups, c.Facts, cmp.Or(c.Target, call.Target)
			got := newSet(specs...).Explain(call, map[string]policy.Question{"reach": policy.Reach, "admit": policy.Admit}[c.Ask])
			nearest := ""
			if n := got.Nearest; n != nil {
				nearest = fmt.Sprint(n.Policy, " ", n.Failed, n.Unknown)
			}
			if string(got.Reason) != c.Reason || applied(got.Decision) != c.Applied || got.NeedsInput != c.NeedsInput || nearest != c.Nearest {
				t.Errorf("%s: %s: got %v, nearest %q", path, c.Name, got.Decision, nearest)
			}
		}
	}
}
