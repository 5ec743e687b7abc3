package policy_test

import (
	"fmt"
	"testing"

	pb "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/test/must"
)

// crowd returns n allows that differ in one field, and a call that one matches.
func crowd(n int, by string) ([]*policy.Policy, *policy.Call) {
	var policies []*policy.Policy
	for i := range n {
		own := func(field string) []string {
			return []string{map[bool]string{true: fmt.Sprint("x", i), false: "x7"}[field == by]}
		}
		policies = append(policies, must.Get(policy.Compile(&pb.Policy{Name: fmt.Sprint("p", i), Effect: "allow",
			Subject: &pb.PrincipalMatcher{Provider: new("corp"), Subjects: own("subject"), Groups: own("group")},
			Actor:   &pb.PrincipalMatcher{Provider: new("corp"), Subjects: own("actor")},
			Target:  &pb.TargetMatcher{AccessType: "tool", Server: new("tickets"), Names: own("target")}})))
	}
	call := newCall("")
	call.Subject.Subject, call.Subject.Groups, call.Target.Name = "x7", []string{"staff", "x7"}, "x7"
	return policies, call
}

func BenchmarkDecide(b *testing.B) {
	for _, by := range []string{"target", "subject", "group", "actor"} {
		for _, n := range []int{10, 10_000} {
			b.Run(fmt.Sprint(by, "/", n), func(b *testing.B) {
				policies, call := crowd(n, by)
				set := policy.NewSet(policies)
				for b.Loop() {
					set.Ask(call, policy.Decide)
				}
			})
		}
	}
}

func BenchmarkNewSet(b *testing.B) {
	policies, _ := crowd(10_000, "target")
	for b.Loop() {
		policy.NewSet(policies)
	}
}

func BenchmarkCondition(b *testing.B) {
	set, call := newSet(denyWhen("arguments.id > 0")), newCall(`{"id":4711,"note":"printer on fire"}`)
	for b.Loop() {
		fresh := *call
		set.Ask(&fresh, policy.Decide)
	}
}

func TestPlainDecisionAllocatesOnlyItsList(t *testing.T) {
	policies, call := crowd(1000, "group")
	set := policy.NewSet(policies)
	if n := testing.AllocsPerRun(100, func() { set.Ask(call, policy.Decide) }); n > 1 || !set.Ask(call, policy.Decide).Allowed() {
		t.Errorf("%v allocations for %v", n, set.Ask(call, policy.Decide))
	}
}
