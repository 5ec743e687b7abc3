package policy_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	pb "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/pattern"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
)

// words include an instance of each pattern that no narrower pattern matches.
var (
	patterns = []string{"a", "ab", "*", "a*", "*b", "a*a", "*a*"}
	words    = []string{"a", "ab", "z", "az", "zb", "aza", "zaz"}
)

type dice struct{ *rand.Rand }

func (d dice) one(from ...string) string { return from[d.IntN(len(from))] }

func (d dice) some(least, most int, from []string) (picked []string) {
	for range least + d.IntN(most-least+1) {
		picked = append(picked, d.one(from...))
	}
	return picked
}

func (d dice) matcher() *pb.PrincipalMatcher {
	provider := new(d.one("p", "q"))
	return []*pb.PrincipalMatcher{anyone, anyone, anyone, {PrincipalKind: new(d.one("person", "agent"))},
		{Provider: provider, Subjects: d.some(1, 12, patterns)},
		{Provider: provider, Groups: d.some(1, 12, patterns), Subjects: d.some(0, 1, patterns)},
		{Provider: provider, Claims: map[string]string{d.one("x", "y"): d.one(patterns...)}},
	}[d.IntN(7)]
}

func (d dice) policy(name string) *pb.Policy {
	p := &pb.Policy{Name: name, Effect: d.one("allow", "allow", "allow", "deny", "review"), Subject: d.matcher(), Actor: d.matcher(),
		Target: &pb.TargetMatcher{AccessType: d.one("tool", "tool", "prompt"), Server: new(d.one("s", "s", "t")), Names: d.some(1, 3, patterns)},
		Skills: d.some(-2, 2, patterns), Resources: d.some(-2, 1, patterns), DelegateFor: new(d.one("1m", "2h")),
		When: new(d.one("", "", "", "", "name == 'a'", "skill == 'a'", "arguments.x"))}
	if p.Effect != "allow" && d.IntN(3) == 0 {
		p.Target.Server, p.Target.Names = nil, nil
	}
	return p
}

func (d dice) principal() *chain.Principal {
	return &chain.Principal{Subject: d.one(words...), Provider: d.one("p", "q"), Kind: d.one("person", "agent"),
		Groups: [][]string{nil, {}, d.some(1, 3, words)}[d.IntN(3)], Claims: map[string]any{d.one("x", "y"): d.one(words...)}}
}

// naive tests every field of every policy, straight from the rules.
func naive(specs []*pb.Policy, call *policy.Call, q policy.Question) string {
	by, longest := map[string][]string{}, time.Duration(0)
	for _, p := range specs {
		failed, unknown := false, false
		test := func(patterns []string, values ...string) {
			switch {
			case len(patterns) == 0 || patterns[0] == "":
			case values == nil || slices.Contains(values, ""):
				unknown = true
			case !slices.ContainsFunc(values, func(v string) bool { return pattern.MatchAny(patterns, v) }):
				failed = true
			}
		}
		for i, m := range []*pb.PrincipalMatcher{p.Subject, p.Actor} {
			who := []*chain.Principal{call.Subject, call.Actor}[i]
			test([]string{m.GetPrincipalKind()}, who.Kind)
			test([]string{m.GetProvider()}, who.Provider)
			test(m.Subjects, who.Subject)
			test(m.Groups, who.Groups...)
			for name, want := range m.Claims {
				value, _ := who.Claims[name].(string)
				test([]string{want}, value)
			}
		}
		test([]string{p.Target.AccessType}, call.Target.AccessType)
		test([]string{p.Target.GetServer()}, call.Target.Server)
		test(p.Target.Names, call.Target.Name)
		when, deferred := p.GetWhen(), false
		if q == policy.Decide {
			test(p.Skills, call.Facts.Skill)
			test(p.Resources, call.Facts.Resource)
		} else {
			deferred = len(p.Skills)+len(p.Resources) > 0
		}
		if when != "" && (q == policy.Reach || q == policy.Admit && when == "skill == 'a'") {
			deferred = true
		} else if when != "" {
			test([]string{"a"}, map[string]string{"name == 'a'": call.Target.Name, "skill == 'a'": call.Facts.Skill}[when])
		}
		switch {
		case failed, p.Effect == "allow" && unknown, p.Effect != "allow" && deferred, p.Effect == "review" && q == policy.Reach:
			continue
		case p.Effect == "allow":
			longest = max(longest, must.Get(time.ParseDuration(p.GetDelegateFor())))
		}
		by[p.Effect] = append(by[p.Effect], p.Name+map[bool]string{true: "?"}[unknown])
	}
	reason := receipt.Allowed
	switch {
	case by["deny"] != nil:
		reason, longest = receipt.DeniedByPolicy, 0
	case by["allow"] == nil:
		reason = receipt.NoMatchingPolicy
	case by["review"] != nil:
		reason, longest = receipt.ReviewRequired, 0
	}
	return fmt.Sprintln(reason, longest, strings.Join(slices.Concat(by["deny"], by["review"], by["allow"]), " "))
}

func TestAgreesWithNaiveEvaluator(t *testing.T) {
	seen := map[receipt.Reason]bool{}
	for seed := range uint64(200) {
		d := dice{rand.New(rand.NewPCG(seed, 0))}
		specs := make([]*pb.Policy, d.IntN(40))
		for i := range specs {
			specs[i] = d.policy(fmt.Sprintf("p%02d", i))
		}
		set := newSet(specs...)
		for range 30 {
			call := &policy.Call{Subject: d.principal(), Actor: d.principal(), Facts: policy.Facts{Skill: d.one("", "a", "zb"), Resource: d.one("", "ab", "z")},
				Target: policy.Target{AccessType: "tool", Server: d.one("s", "t"), Name: d.one(words...)}}
			for _, q := range []policy.Question{policy.Decide, policy.Admit, policy.Reach} {
				got := set.Ask(call, q)
				seen[got.Reason] = true
				if got, want := fmt.Sprintln(got.Reason, got.DelegateFor, applied(got)), naive(specs, call, q); got != want {
					t.Fatalf("seed %d, question %d: got %swant %s", seed, q, got, want)
				}
			}
			reached := false
			for _, call.Target.AccessType = range []string{"tool", "prompt"} {
				for _, call.Target.Name = range words {
					reached = reached || strings.HasPrefix(naive(specs, call, policy.Reach), "allowed")
				}
			}
			call.Target.AccessType, call.Target.Name = policy.AccessServer, ""
			if set.Ask(call, policy.Reach).Allowed() != reached {
				t.Fatalf("seed %d: reach to the server should be %t", seed, reached)
			}
		}
	}
	if len(seen) != 4 {
		t.Errorf("the cases gave only %v", seen)
	}
}
