package policy

import (
	"slices"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// A Decision is a Set's answer about a call. The zero value denies.
type Decision struct {
	// Reason is receipt.Allowed, or why not.
	Reason receipt.Reason
	// Policies are all that applied: denies, reviews, allows, then those that only
	// observe, each by name.
	// The verdicts are shared and must not be changed.
	Policies []*waybillv1.PolicyVerdict
	// Reviews are those among them that hold the call back.
	Reviews []*Review
	// DelegateFor is the longest that any of the allows gives. It is zero unless
	// the call is allowed.
	DelegateFor time.Duration
	// NeedsInput is set when a variable that the call's Input lacks, or the rest of
	// a partial text, could have changed Reason. CouldAllow is set as well if that
	// could have turned a denial into an allow.
	NeedsInput, CouldAllow bool
}

// Allowed reports whether the call may go ahead.
func (d Decision) Allowed() bool { return d.Reason == receipt.Allowed }

// A Set is the policies in force. It never changes, and is safe for concurrent use.
type Set struct {
	policies []*Policy // in the order of comparePolicies
	index    *node
}

// NewSet indexes policies, so that a decision's cost depends on how many concern
// the call and not on how many there are.
func NewSet(policies []*Policy) *Set {
	policies = slices.Clone(policies)
	slices.SortFunc(policies, comparePolicies)
	return &Set{policies: policies, index: newIndex(policies)}
}

// Ask answers a question about a call.
func (s *Set) Ask(call *Call, q Question) Decision {
	if q == Reach && call.Target.AccessType == AccessServer {
		return s.reachServer(call)
	}
	var t tally
	for _, p := range s.candidates(make([]*Policy, 0, 16), call, q) {
		t.add(p, p.match(call, q), call.Granted)
	}
	return t.decision()
}

// AskEither is Ask for a call that an upstream may also read as other. Only the
// call itself can be allowed, and whatever restricts either reading applies.
func (s *Set) AskEither(call, other *Call, q Question) Decision {
	var t tally
	for _, p := range s.candidates(s.candidates(make([]*Policy, 0, 16), call, q), other, q) {
		m := p.match(call, q)
		if p.effect != allow {
			second := p.match(other, q)
			m = match{max(m.truth, second.truth), max(m.atBest, second.atBest)}
		}
		t.add(p, m, call.Granted)
	}
	return t.decision()
}

// InPlay names the policies that could bear on the call's outcome, in a decision's order.
func (s *Set) InPlay(call *Call, q Question) (names []string) {
	for _, p := range s.candidates(make([]*Policy, 0, 16), call, q) {
		if p.effect != observe && p.match(call, q).truth != no {
			names = append(names, p.name)
		}
	}
	return names
}

// candidates merges into a buffer the policies that the index offers for a call.
func (s *Set) candidates(buffer []*Policy, call *Call, q Question) []*Policy {
	s.index.search(call, q, func(policies []*Policy) bool {
		buffer = append(buffer, policies...)
		return true
	})
	slices.SortFunc(buffer, comparePolicies)
	return slices.Compact(buffer)
}

// A tally sums up how policies fit a call.
type tally struct {
	applied, atBest effectSet
	verdicts        []*waybillv1.PolicyVerdict
	reviews         []*Review
	longest         time.Duration
}

func (t *tally) add(p *Policy, m match, granted []string) {
	counts := p.effect != review || !slices.Contains(granted, p.name)
	if counts && p.applies(m.atBest) {
		t.atBest[p.effect] = true
	}
	if !p.applies(m.truth) {
		return
	}
	verdict := p.verdict
	if m.truth == unknown {
		verdict = p.unknownVerdict
	}
	t.verdicts = append(t.verdicts, verdict)
	if !counts {
		return
	}
	switch t.applied[p.effect] = true; p.effect {
	case review:
		t.reviews = append(t.reviews, p.review)
	case allow:
		t.longest = max(t.longest, p.delegateFor)
	}
}

func (t *tally) decision() Decision {
	d := Decision{Reason: t.applied.reason(), Policies: t.verdicts, Reviews: t.reviews}
	d.NeedsInput = d.Reason != t.atBest.reason()
	d.CouldAllow = d.NeedsInput && t.atBest.reason() == receipt.Allowed
	if d.Allowed() {
		d.DelegateFor = t.longest
	}
	return d
}

// An effectSet says which effects the policies that applied have.
type effectSet [observe + 1]bool

func (e effectSet) reason() receipt.Reason {
	switch {
	case e[deny]:
		return receipt.DeniedByPolicy
	case !e[allow]:
		return receipt.NoMatchingPolicy
	case e[review]:
		return receipt.ReviewRequired
	default:
		return receipt.Allowed
	}
}

// reachServer tries the name patterns of the allows as if they were names. That
// is exact: only a `*` in a deny can match a `*` in the name, so a deny matches
// a pattern's text just when it matches every name that the pattern does.
func (s *Set) reachServer(call *Call) Decision {
	decision := Decision{Reason: receipt.NoMatchingPolicy}
	probe := &Call{Subject: call.Subject, Actor: call.Actor, Target: call.Target}
	s.index.search(call, reachServer, func(policies []*Policy) bool {
		for _, p := range policies {
			if p.effect != allow || p.match(call, reachServer).truth != yes {
				continue
			}
			probe.Target.AccessType = p.patterns(fieldAccessType)[0]
			for _, probe.Target.Name = range p.patterns(fieldNames) {
				if decision = s.Ask(probe, Reach); decision.Allowed() {
					return false
				}
			}
		}
		return true
	})
	return decision
}

// patterns returns what the policy has in a field.
func (p *Policy) patterns(f field) []string {
	for _, c := range p.clauses {
		if c.field == f {
			return c.patterns
		}
	}
	return nil
}
