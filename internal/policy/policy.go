// Package policy decides calls. Replicas, explanations and replays all run this
// one evaluator.
//
// A policy is a list of clauses and an optional CEL condition, and each is true,
// false or unknown for a call. One that is false rules the policy out. Otherwise
// one that is unknown makes a deny or review apply and keeps an allow from
// applying, so what is unknown never widens access.
package policy

import (
	"cmp"
	"slices"
	"strings"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

const defaultDelegateFor = time.Hour

// An effect is what a policy does when it applies. The strongest comes first.
type effect uint8

const (
	deny effect = iota
	review
	allow
	// observe is that of a deny or review that is only being tried out.
	observe
)

var effects = map[string]effect{"deny": deny, "review": review, "allow": allow}

// A Policy is a compiled policy. It never changes, so sets can share it.
type Policy struct {
	name        string
	effect      effect
	clauses     []clause    // in the order of their attributes
	when        *expression // nil if there is none
	delegateFor time.Duration
	review      *Review // nil unless it is written as a review

	// Every decision shares these, so that it allocates no verdict.
	verdict, unknownVerdict *waybillv1.PolicyVerdict
}

// Compile compiles a policy that has passed the API's validation. The error is
// a *ShowError, or that of its `when`.
func Compile(spec *waybillv1.Policy) (*Policy, error) {
	p := &Policy{
		name:           spec.GetName(),
		effect:         effects[spec.GetEffect()],
		clauses:        policyClauses(spec),
		delegateFor:    defaultDelegateFor,
		verdict:        &waybillv1.PolicyVerdict{Name: spec.GetName(), Verdict: spec.GetEffect()},
		unknownVerdict: &waybillv1.PolicyVerdict{Name: spec.GetName(), Verdict: spec.GetEffect(), Unknown: true},
	}
	if spec.GetMode() == "observe" {
		p.effect, p.verdict.Observed, p.unknownVerdict.Observed = observe, true, true
	}
	if effects[spec.GetEffect()] == review {
		var err error
		if p.review, err = compileReview(spec); err != nil {
			return nil, err
		}
	}
	if span, err := time.ParseDuration(spec.GetDelegateFor()); err == nil {
		p.delegateFor = span
	}
	if source := spec.GetWhen(); source != "" {
		var err error
		if p.when, err = conditionDialects[spec.GetTarget().GetAccessType()].compile(source); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// comparePolicies gives the order in which decisions list policies.
func comparePolicies(a, b *Policy) int {
	if a.effect != b.effect {
		return cmp.Compare(a.effect, b.effect)
	}
	return strings.Compare(a.name, b.name)
}

// A Question is one of the things that a Set can be asked about a call.
type Question uint8

const (
	// Decide decides a call in full.
	Decide Question = iota
	// Admit decides a message to a guarded agent, whose facts come later. A scope,
	// and a `when` that reads a fact, wait for those: an allow that has one stands
	// in without it, and a deny or review that has one is left out.
	Admit
	// Reach decides whether an allow names the call's subject, actor and target,
	// whatever its scope or `when`, and no deny without either does. For AccessServer
	// it answers for the first thing on the server that is reached, if any is.
	Reach
	// reachServer looks for the allows that name anything on a server.
	reachServer
)

// asks reports whether the question looks at a field at all.
func (q Question) asks(f field) bool {
	switch q {
	case Decide:
		return true
	case reachServer:
		return f < fieldAccessType
	default:
		return f < fieldSkills
	}
}

// asksWhen reports whether the question evaluates a condition.
func (q Question) asksWhen(when *expression) bool {
	return when != nil && (q == Decide || q == Admit && !when.readsFacts)
}

// heeds reports whether a policy has a say in the question. An allow stands in
// for the parts of it that are not asked about. A deny or review with such parts
// waits for the full decision.
func (q Question) heeds(p *Policy) bool {
	if p.effect == allow {
		return true
	}
	if q == Reach && p.review != nil {
		return false
	}
	return (p.when == nil || q.asksWhen(p.when)) &&
		!slices.ContainsFunc(p.clauses, func(c clause) bool { return !q.asks(c.field) })
}

// A match is how a policy fits a call.
type match struct {
	truth truth
	// atBest is the truth if the input that the call lacks had turned out to be
	// in the caller's favour.
	atBest truth
}

// match tests the parts of the policy that the question asks about.
func (p *Policy) match(call *Call, q Question) match {
	if !q.heeds(p) {
		return match{}
	}
	m := match{yes, yes}
	for i := range p.clauses {
		if c := &p.clauses[i]; q.asks(c.field) {
			if m = p.and(m, c.test(call), call.Partial.has(c.field)); m.truth == no {
				return match{}
			}
		}
	}
	if !q.asksWhen(p.when) {
		return m
	}
	when := p.testWhen(call)
	return p.and(m, when, call.lackedInput)
}

// testWhen evaluates the condition. An ambiguous key has the call refused, but not
// on account of a policy that only observes.
func (p *Policy) testWhen(call *Call) truth {
	ambiguous := call.ambiguous
	holds := p.when.test(call)
	if p.effect == observe {
		call.ambiguous = ambiguous
	}
	return holds
}

// and adds one part's truth to a match. lacking says that the part read something
// that the call was given without.
func (p *Policy) and(m match, t truth, lacking bool) match {
	atBest := t
	if t == unknown && lacking {
		if atBest = no; p.effect == allow {
			atBest = yes
		}
	}
	return match{min(m.truth, t), min(m.atBest, atBest)}
}

// applies is the rule that unknown never widens access.
func (p *Policy) applies(t truth) bool {
	return t == yes || t == unknown && p.effect != allow
}
