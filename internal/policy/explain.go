package policy

import "slices"

// An Explanation is a decision and how each policy bore on it.
type Explanation struct {
	Decision
	// Findings cover every policy that has a say in the question: denies, reviews,
	// then allows, each by name.
	Findings []Finding
	// Nearest is the allow that came closest, if there is one and none applied.
	Nearest *Finding
}

// A Finding is how one policy fits a call.
type Finding struct {
	Policy, Effect string
	Applied        bool
	// Failed and Unknown name fields as in YAML, such as "subject.groups".
	// A `when` is evaluated only if no other field failed.
	Failed, Unknown []string
}

var fieldPaths = [...]string{
	fieldBridge: "target.bridge", fieldServer: "target.server", fieldAccessType: "target.accessType", fieldNames: "target.names",
	fieldSubjectKind: "subject.principalKind", fieldSubjectProvider: "subject.provider", fieldSubjectSubjects: "subject.subjects",
	fieldSubjectGroups: "subject.groups", fieldSubjectClaims: "subject.claims.",
	fieldActorKind: "actor.principalKind", fieldActorProvider: "actor.provider", fieldActorSubjects: "actor.subjects",
	fieldActorClients: "actor.clients", fieldActorGroups: "actor.groups", fieldActorClaims: "actor.claims.",
	fieldSkills: "skills", fieldActions: "actions", fieldResources: "resources",
}

// Explain answers Decide, Admit or Reach for a call, and says why. It visits every
// policy, so it is not for a replica's own decisions.
func (s *Set) Explain(call *Call, q Question) Explanation {
	e := Explanation{Decision: s.Ask(call, q)}
	nearest := 0
	for _, p := range s.policies {
		if !q.heeds(p) {
			continue
		}
		finding, distance := p.explain(call, q)
		finding.Applied = slices.Contains(e.Policies, p.verdict) || slices.Contains(e.Policies, p.unknownVerdict)
		e.Findings = append(e.Findings, finding)
		if p.effect == allow && (e.Nearest == nil || distance < nearest) {
			e.Nearest, nearest = &finding, distance
		}
	}
	if nearest == 0 {
		e.Nearest = nil
	}
	return e
}

// explain also returns how far the policy is from matching. A wrong target counts
// for more than a wrong principal, and that for more than a wrong scope.
func (p *Policy) explain(call *Call, q Question) (finding Finding, distance int) {
	if q == Reach && call.Target.AccessType == AccessServer {
		q = reachServer
	}
	finding = Finding{Policy: p.name, Effect: p.verdict.GetVerdict()}
	note := func(path string, t truth, weight int) {
		switch t {
		case no:
			finding.Failed = append(finding.Failed, path)
			distance += weight
		case unknown:
			finding.Unknown = append(finding.Unknown, path)
			distance++
		}
	}
	for _, c := range p.clauses {
		if q.asks(c.field) {
			note(fieldPaths[c.field]+c.claim, c.test(call), c.field.weight())
		}
	}
	if q.asksWhen(p.when) && finding.Failed == nil {
		note("when", p.testWhen(call), fieldSkills.weight())
	}
	return finding, distance
}

func (f field) weight() int {
	switch {
	case f >= fieldSkills:
		return 10
	case f >= fieldSubjectKind && f <= fieldActorClaims:
		return 100
	default:
		return 1000
	}
}
