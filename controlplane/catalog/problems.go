package catalog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/resource"
)

// A Fault is why a change was refused.
type Fault int

// The faults.
const (
	// Invalid: the resources are wrong, alone or together.
	Invalid Fault = iota
	// Stale: a resource is no longer at the version that the caller expected.
	Stale
	// InUse: what was to be deleted is needed.
	InUse
)

// A refusal lists maxProblems at most, and its text words the first few.
const (
	maxProblems = 100
	maxWorded   = 3
)

// A RefusedError is a change that was not made.
type RefusedError struct {
	Fault    Fault
	Problems []*waybillv1.Problem
	count    int
}

func (e *RefusedError) Error() string {
	var parts []string
	for _, problem := range e.Problems[:min(maxWorded, len(e.Problems))] {
		where := "a resource"
		if key := resource.KeyOf(problem.GetRef()); key.Kind != "" {
			where = key.String()
		}
		if problem.GetField() != "" {
			where += ": " + problem.GetField()
		}
		parts = append(parts, where+": "+problem.GetMessage())
	}
	if more := e.count - len(parts); more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(parts, "; ")
}

// refuse orders problems as the request was ordered, with those in other resources last.
func refuse(fault Fault, problems []*waybillv1.Problem) error {
	position := func(problem *waybillv1.Problem) uint32 {
		if problem.Index == nil {
			return 1 << 31
		}
		return uint32(problem.GetIndex())
	}
	slices.SortStableFunc(problems, func(a, b *waybillv1.Problem) int {
		return cmp.Or(cmp.Compare(position(a), position(b)), resource.KeyOf(a.GetRef()).Compare(resource.KeyOf(b.GetRef())))
	})
	return &RefusedError{Fault: fault, Problems: problems[:min(maxProblems, len(problems))], count: len(problems)}
}

func refuseField(fault Fault, key resource.Key, field, message string) error {
	return refuse(fault, []*waybillv1.Problem{{Ref: key.Proto(), Field: field, Message: message}})
}

func notFound(key resource.Key) error {
	return fmt.Errorf("%v %w", key, ErrNotFound)
}

func (p *plan) problem(key resource.Key, field, message string) *waybillv1.Problem {
	problem := &waybillv1.Problem{Ref: key.Proto(), Field: field, Message: message}
	if position, ok := p.positions[key]; ok {
		problem.Index = new(int32(position))
	}
	return problem
}

// expect notes a resource that is not at the version that the caller gave, if any.
func (p *plan) expect(key resource.Key, version int64) {
	switch current := resource.Version(p.before.resources[key].GetResource()); {
	case version == 0 || version == current:
	case current == 0:
		p.stale = append(p.stale, p.problem(key, "version", fmt.Sprintf("is %d, but the resource does not exist; leave it out to create one", version)))
	default:
		p.stale = append(p.stale, p.problem(key, "version", fmt.Sprintf("is %d, but the resource is at version %d", version, current)))
	}
}

// check returns why the plan cannot be carried out, or nil.
func (p *plan) check(fault Fault) error {
	p.checkTogether()
	switch {
	case len(p.problems) > 0:
		return refuse(fault, p.problems)
	case len(p.stale) > 0:
		return refuse(Stale, p.stale)
	}
	return nil
}
