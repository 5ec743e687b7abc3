package policy

import (
	"cel.dev/cel-go/common/types"
)

// FactRules work out a call's facts by the operator's expressions.
type FactRules struct {
	skill, action, resource *expression // nil where there is none
	sources                 [3]string
}

// A FactError is a fault in the expression for one fact.
type FactError struct {
	// Fact is "skill", "action" or "resource".
	Fact string
	Err  error
}

func (e *FactError) Error() string { return e.Fact + ": " + e.Err.Error() }
func (e *FactError) Unwrap() error { return e.Err }

// CompileFacts compiles the expressions for calls of one access type. An empty
// one is left out. The error is a *FactError.
func CompileFacts(accessType, skill, action, resource string) (*FactRules, error) {
	rules := &FactRules{sources: [3]string{skill, action, resource}}
	for _, fact := range []struct {
		name, source string
		compiled     **expression
	}{
		{"skill", skill, &rules.skill},
		{"action", action, &rules.action},
		{"resource", resource, &rules.resource},
	} {
		if fact.source == "" {
			continue
		}
		var err error
		if *fact.compiled, err = factDialects[accessType].compile(fact.source); err != nil {
			return nil, &FactError{Fact: fact.name, Err: err}
		}
	}
	return rules, nil
}

// Evaluate returns the call's facts, with each one that has an expression
// replaced by its result, or unknown if it fails. Nil rules have no expressions.
func (r *FactRules) Evaluate(call *Call) Facts {
	if r == nil {
		return call.Facts
	}
	return Facts{
		Skill:    evaluateFact(r.skill, call, call.Facts.Skill),
		Action:   evaluateFact(r.action, call, call.Facts.Action),
		Resource: evaluateFact(r.resource, call, call.Facts.Resource),
	}
}

// Failed returns those of facts that have an expression and no value.
func (r *FactRules) Failed(facts Facts) (failed Partial) {
	if r == nil {
		return 0
	}
	if r.skill != nil && facts.Skill == "" {
		failed |= PartialSkill
	}
	if r.action != nil && facts.Action == "" {
		failed |= PartialAction
	}
	if r.resource != nil && facts.Resource == "" {
		failed |= PartialResource
	}
	return failed
}

// Equal reports whether two rules, either of which may be nil, have the same text.
func (r *FactRules) Equal(other *FactRules) bool {
	return r == other || r != nil && other != nil && r.sources == other.sources
}

func evaluateFact(e *expression, call *Call, given string) string {
	if e == nil {
		return given
	}
	text, _ := e.evaluate(call).(types.String)
	return string(text)
}
