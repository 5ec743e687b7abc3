package policy

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/pattern"
)

// A truth is a value of three-valued logic, ordered so that min is "and".
type truth uint8

const (
	no truth = iota
	unknown
	yes
)

// A field is a part of a policy that holds patterns. The index branches on them
// in this order, and every Question asks about a leading run of them.
type field uint8

const (
	fieldBridge field = iota
	fieldServer
	fieldSubjectKind
	fieldSubjectClients // only for Matches, which tests any principal as a subject
	fieldSubjectProvider
	fieldSubjectSubjects
	fieldSubjectGroups
	fieldSubjectClaims
	fieldActorKind
	fieldActorClients
	fieldActorProvider
	fieldActorSubjects
	fieldActorGroups
	fieldActorClaims
	fieldAccessType
	fieldNames
	fieldSkills
	fieldActions
	fieldResources
)

// toActor leads from a field of the subject to the same field of the actor.
const toActor = fieldActorKind - fieldSubjectKind

// clientKind is what a principalKind is compared with for a Client. Any program on a
// person's device can pose as one, so what is allowed to every agent is not allowed
// to it, though what is denied to every agent is denied to it.
const clientKind = "client"

// An attribute is what a field's patterns are matched against.
type attribute struct {
	field field
	claim string // which one, for the claims fields
}

func (a attribute) before(b attribute) bool {
	return a.field < b.field || a.field == b.field && a.claim < b.claim
}

// values appends the attribute's values in a call to buffer, and reports whether
// they are known. The result must not be changed.
func (a attribute) values(call *Call, buffer []string) (values []string, known bool) {
	principal := call.Subject
	if a.field >= fieldActorKind {
		principal = call.Actor
	}
	switch a.field {
	case fieldBridge:
		return append(buffer, call.Target.Bridge), true
	case fieldServer:
		return append(buffer, call.Target.Server), true
	case fieldAccessType:
		return append(buffer, call.Target.AccessType), true
	case fieldNames:
		return append(buffer, call.Target.Name), true
	case fieldSubjectKind, fieldActorKind:
		if principal.IsClient() {
			return append(buffer, clientKind), true
		}
		return append(buffer, principal.Kind), principal.Kind != ""
	case fieldSubjectClients, fieldActorClients:
		if !principal.IsClient() {
			return nil, true
		}
		return append(buffer, principal.Subject), true
	case fieldSubjectProvider, fieldActorProvider:
		return append(buffer, principal.Provider), principal.Provider != ""
	case fieldSubjectSubjects, fieldActorSubjects:
		return append(buffer, principal.Subject), true
	case fieldSubjectGroups, fieldActorGroups:
		return principal.Groups, principal.Groups != nil
	case fieldSubjectClaims, fieldActorClaims:
		return claimValues(principal.Claims[a.claim], buffer)
	case fieldSkills:
		return append(buffer, call.Facts.Skill), call.Facts.Skill != ""
	case fieldActions:
		return append(buffer, call.Facts.Action), call.Facts.Action != ""
	case fieldResources:
		return append(buffer, call.Facts.Resource), call.Facts.Resource != ""
	default:
		return nil, false
	}
}

// claimValues appends the text of a claim, or of each item if it is a list. A
// claim that is missing, or holds anything but strings, numbers and booleans,
// is unknown.
func claimValues(claim any, buffer []string) (values []string, known bool) {
	items, isList := claim.([]any)
	if !isList {
		items = []any{claim}
	}
	for _, item := range items {
		switch item := item.(type) {
		case string:
			buffer = append(buffer, item)
		case bool:
			buffer = append(buffer, strconv.FormatBool(item))
		case float64:
			buffer = append(buffer, strconv.FormatFloat(item, 'f', -1, 64))
		default:
			return nil, false
		}
	}
	return buffer, true
}

// A clause holds when one of its patterns matches one of its attribute's values.
type clause struct {
	attribute
	patterns []string
	literal  bool // the patterns are plain names, in which `*` is not special
}

func (c *clause) test(call *Call) truth {
	var buffer [4]string
	values, known := c.values(call, buffer[:0])
	if !known {
		return unknown
	}
	if call.Partial.has(c.field) {
		return c.testBeginning(values[0])
	}
	for _, value := range values {
		if c.literal && slices.Contains(c.patterns, value) || !c.literal && pattern.MatchAny(c.patterns, value) {
			return yes
		}
	}
	return no
}

// testBeginning tests a value of which only the beginning is given.
func (c *clause) testBeginning(beginning string) truth {
	best := no
	for _, p := range c.patterns {
		switch literal, _, wild := strings.Cut(p, "*"); {
		case strings.HasSuffix(p, "*") && pattern.Match(p, beginning):
			return yes
		case strings.HasPrefix(literal, beginning), wild && strings.HasPrefix(beginning, literal):
			best = unknown
		}
	}
	return best
}

// A clauseList collects the clauses of the fields that are set.
type clauseList []clause

func (l *clauseList) addName(f field, name string) {
	*l = append(*l, clause{field: f, patterns: []string{name}, literal: true})
}

func (l *clauseList) addPatterns(a attribute, patterns ...string) {
	if len(patterns) > 0 {
		*l = append(*l, clause{attribute: a, patterns: patterns})
	}
}

// addPrincipal adds a matcher for the subject, or with the offset toActor for
// the actor. An empty matcher names no provider, and so matches nobody.
func (l *clauseList) addPrincipal(offset field, matcher *waybillv1.PrincipalMatcher) {
	if kind := matcher.GetPrincipalKind(); kind != "" {
		l.addName(offset+fieldSubjectKind, kind)
	} else if clients := matcher.GetClients(); len(clients) > 0 {
		l.addPatterns(attribute{field: offset + fieldSubjectClients}, clients...)
	} else if !matcher.GetAny() {
		l.addName(offset+fieldSubjectProvider, matcher.GetProvider())
	}
	l.addPatterns(attribute{field: offset + fieldSubjectSubjects}, matcher.GetSubjects()...)
	l.addPatterns(attribute{field: offset + fieldSubjectGroups}, matcher.GetGroups()...)
	for _, claim := range slices.Sorted(maps.Keys(matcher.GetClaims())) {
		l.addPatterns(attribute{offset + fieldSubjectClaims, claim}, matcher.GetClaims()[claim])
	}
}

// policyClauses returns a policy's clauses in the order of their attributes.
func policyClauses(spec *waybillv1.Policy) []clause {
	var list clauseList
	target := spec.GetTarget()
	if bridge := target.GetBridge(); bridge != "" {
		list.addName(fieldBridge, bridge)
	}
	if server := target.GetServer(); server != "" {
		list.addName(fieldServer, server)
	}
	list.addPrincipal(0, spec.GetSubject())
	if effects[spec.GetEffect()] != allow && spec.GetActor().GetPrincipalKind() == chain.Agent {
		list.addPatterns(attribute{field: fieldActorKind}, chain.Agent, clientKind)
	} else {
		list.addPrincipal(toActor, spec.GetActor())
	}
	list.addName(fieldAccessType, target.GetAccessType())
	names, resources := target.GetNames(), spec.GetResources()
	if effects[spec.GetEffect()] != allow {
		if resources = withNormalized(resources); target.GetAccessType() == AccessResource {
			names = withNormalized(names)
		}
	}
	list.addPatterns(attribute{field: fieldNames}, names...)
	list.addPatterns(attribute{field: fieldSkills}, spec.GetSkills()...)
	list.addPatterns(attribute{field: fieldActions}, spec.GetActions()...)
	list.addPatterns(attribute{field: fieldResources}, resources...)
	return list
}

// withNormalized adds the normal form of each pattern that has another. A deny is
// also asked about a resource's normal form, which "a%20b" as written would miss.
func withNormalized(patterns []string) []string {
	all := slices.Clip(patterns)
	for _, written := range patterns {
		if normal, err := pattern.Normalize(written); err == nil && normal != written {
			all = append(all, normal)
		}
	}
	return all
}

// Matches reports whether a principal is known to match. A nil one does not.
func Matches(matcher *waybillv1.PrincipalMatcher, principal *chain.Principal) bool {
	var list clauseList
	list.addPrincipal(0, matcher)
	call := Call{Subject: principal}
	return principal != nil && !slices.ContainsFunc(list, func(c clause) bool { return c.test(&call) != yes })
}

// MatchesClaim reports whether a claim, as decoded JSON, is known to match a
// pattern in the way that it would in a policy.
func MatchesClaim(want string, claim any) bool {
	values, _ := claimValues(claim, nil)
	return slices.ContainsFunc(values, func(value string) bool { return pattern.Match(want, value) })
}
