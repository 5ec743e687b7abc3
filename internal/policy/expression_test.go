package policy_test

import (
	"errors"
	"strings"
	"testing"

	pb "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/test/must"
)

var anyone = &pb.PrincipalMatcher{Any: true}

func denyWhen(when string) *pb.Policy {
	return &pb.Policy{Name: "p", Effect: "deny", Subject: anyone, Actor: anyone, Target: &pb.TargetMatcher{AccessType: "tool"}, When: &when}
}

func TestConditions(t *testing.T) {
	const holds, fails, unknown = "p", "", "p?"
	long := `{"l":[` + strings.Repeat("1,", 3000) + `1]}`
	vast := `{"a":{"l":[[` + strings.Repeat("1,", 1<<17) + `2],3],"m":[4]},"id":1}`
	for _, c := range []struct{ when, arguments, want, ambiguous string }{
		{"arguments.id == 1 && arguments.a.m == [4]", vast, holds, ""},
		{"3 in arguments.a.l", vast, unknown, ""},
		{"arguments.a in [{'l': 1, 'm': [4]}]", vast, unknown, ""},
		{"arguments.n == 9007199254740992", `{"n":9007199254740993}`, fails, ""},
		{"string(arguments.n) == '9007199254740993'", `{"n":9007199254740993.0}`, holds, ""},
		{"string(arguments.n) == '18446744073709551615'", `{"n":18446744073709551615}`, holds, ""},
		{"arguments.n % 10 == 1 && arguments.n > 0.5", `{"n":4.711e3}`, holds, ""},
		{"9007199254740993 in arguments.l", `{"l":[9007199254740993.` + strings.Repeat("0", 64) + `]}`, unknown, ""},
		{"arguments.n", `{"n":1}`, unknown, ""},
		{"arguments.n == 1", `{"n":1,"n":2}`, unknown, ""},
		{"has(arguments.n) || 'n' in arguments", `{}`, fails, ""},
		{"has(arguments.n)", "", unknown, ""},
		{"arguments.?n.orValue('A').lowerAscii() == 'a'", `{}`, holds, ""},
		{"arguments == {'a': [null, true]} && arguments.all(k, k == 'a')", `{"a":[null,true]}`, holds, ""},
		{"has(arguments.id)", `{"ID":1}`, unknown, "id"},
		{"'taskId' in arguments.a[0]", `{"a":[{"taskId":1,"tas\u212a_id":2}]}`, unknown, "taskId"},
		{"arguments.all(k, arguments[k] == 1)", `{"secret":1,"SECRET":1}`, unknown, "(computed)"},
		{"arguments.id == 1", `{"id":1,"x":1,"X":1}`, holds, ""},
		{"'a' in subject.groups", "", unknown, ""},
		{"has(subject.claims.team)", "", unknown, ""},
		{"'team' in actor.claims", "", unknown, ""},
		{"subject.claims.?team.orValue('') == 'x'", "", unknown, ""},
		{"has(subject.claims.org.team)", "", unknown, ""},
		{"subject.claims.level + 1 == 4 && actor.claims['org'].unit == 'ops'", "", holds, ""},
		{"skill == 'x'", "", unknown, ""},
		{"skill == 'x' && name == 'y'", "", fails, ""},
		{"now.getFullYear() == 2001 && subject.subject == 'dana'", "", holds, ""},
		{"arguments.l.all(a, a == 1)", long, holds, ""},
		{"arguments.l.all(a, arguments.l.all(b, a == b))", long, unknown, ""},
		{"arguments.l.all(a, a in arguments.l)", long, unknown, ""},
	} {
		call := newCall(c.arguments)
		if got := applied(newSet(denyWhen(c.when)).Ask(call, policy.Decide)); got != c.want || call.Ambiguous() != c.ambiguous {
			t.Errorf("%s: applied %q, ambiguous %q", c.when, got, call.Ambiguous())
		}
	}
}

func TestCompileErrors(t *testing.T) {
	for when, want := range map[string]string{
		"name":                            "must give a bool",
		"message.text == ''":              "the variables here are",
		"subject.grups == []":             "subject.groups",
		"has(subject.groups)":             "undeclared",
		"size(subject.claims) == 0":       "one claim at a time",
		"name.matches('(')":               "matches",
		"arguments.l.distinct() == []":    "quadratic",
		"arguments.a.hasAny(arguments.b)": "quadratic",
	} {
		if _, err := policy.Compile(denyWhen(when)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", when, err, want)
		}
	}
}

func TestFacts(t *testing.T) {
	call, reads := newCall(""), 0
	call.Facts = policy.Facts{Skill: "get", Action: "claimed"}
	call.Input = func(string) []byte { reads++; return []byte(`{"id":4711}`) }
	got := must.Get(policy.CompileFacts("tool", "", "arguments.id", "skill + '/' + string(arguments.id)")).Evaluate(call)
	if got != (policy.Facts{Skill: "get", Resource: "get/4711"}) || reads != 1 {
		t.Errorf("got %+v after %d reads", got, reads)
	}
	_, err := policy.CompileFacts("agent", "message.text", "1", "")
	if fault, ok := errors.AsType[*policy.FactError](err); !ok || fault.Fact != "action" {
		t.Errorf("got %v, want a fault in action", err)
	}
}
