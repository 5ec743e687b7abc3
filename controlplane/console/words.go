package console

import (
	"cmp"
	"encoding/json"
	"html/template"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/controlplane/activity"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/narrate"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

func templateFunctions() template.FuncMap {
	return template.FuncMap{
		"link": link, "static": staticLink,
		"name": principalText, "target": func(t *waybillv1.Target) string { return termtext.Line(targetText(t)) },
		"targetKind": targetKind, "matcher": matcherText, "vouched": vouchedText,
		"policies": narrate.Policies, "status": narrate.Status, "upkeep": activity.IsUpkeep,
		"number": number, "count": count, "time": timeText, "stamp": stamp, "tone": tone, "line": termtext.Line,
		"pair": func(name string, value any) pair { return pair{name, value} },
	}
}

// A pair is a value with its label.
type pair struct {
	Name  string
	Value any
}

func principalText(p *waybillv1.Principal) string {
	if p == nil {
		return "Unauthenticated"
	}
	return termtext.Line(narrate.Name(p))
}

// targetText words a target as a filter takes it, as in "ops/triage".
func targetText(t *waybillv1.Target) string {
	if t.GetAccessType() == policy.AccessToken {
		return "" // It may name the agent that was delegated to, but that is not what is called.
	}
	return strings.TrimSpace(strings.TrimPrefix(receipt.TargetText(t), t.GetAccessType()))
}

func targetKind(t *waybillv1.Target) string {
	return cmp.Or(map[string]string{policy.AccessServer: "MCP server", policy.AccessToken: "token endpoint"}[t.GetAccessType()], t.GetAccessType())
}

func matcherText(m *waybillv1.PrincipalMatcher) string {
	switch {
	case m.GetAny():
		return "anyone"
	case len(m.GetClients()) > 0:
		return "client " + strings.Join(m.GetClients(), " or ")
	case m.GetPrincipalKind() != "":
		return "any " + m.GetPrincipalKind()
	}
	parts := []string{strings.Join(m.GetSubjects(), " or ")}
	if groups := m.GetGroups(); len(groups) > 0 {
		parts = append(parts, "group "+strings.Join(groups, " or "))
	}
	for _, claim := range slices.Sorted(maps.Keys(m.GetClaims())) {
		parts = append(parts, claim+" = "+m.GetClaims()[claim])
	}
	return joined(", ", parts...) + " at " + m.GetProvider()
}

func targetMatcherText(m *waybillv1.TargetMatcher) string {
	place, names := cmp.Or(m.GetBridge(), m.GetServer(), "*"), m.GetNames()
	if len(names) == 0 {
		names = []string{"*"}
	}
	return m.GetAccessType() + " " + place + "/" + strings.Join(names, " or "+place+"/")
}

// vouchedText words what a provider said of a principal.
func vouchedText(a *waybillv1.PrincipalAttributes) string {
	if a == nil {
		return ""
	}
	var claims strings.Builder
	encoder := json.NewEncoder(&claims)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(a.GetClaims().AsMap())
	return a.GetProvider() + " vouched for " + strings.TrimSpace(claims.String())
}

// tone returns the class that colours an outcome, a status or a state.
func tone(word string) string {
	switch word {
	case receipt.Allow, receipt.StatusOK, receipt.RequestApproved, "match":
		return "good"
	case receipt.Deny, receipt.StatusError, receipt.StatusInterrupted, receipt.StatusNotSent, receipt.RequestDenied:
		return "bad"
	case "review", receipt.RequestOpen, receipt.StatusUnknown:
		return "wait"
	}
	return "plain"
}

func number(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

// count words a number of things, as in "2 calls".
func count(n int64, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return number(n) + " " + thing
}

func timeText(at *timestamppb.Timestamp) string { return at.AsTime().Format(time.DateTime) }

// spanText words a length of time in its largest whole unit.
func spanText(span time.Duration) string {
	for _, unit := range []struct {
		length time.Duration
		name   string
	}{{24 * time.Hour, "day"}, {time.Hour, "hour"}, {time.Minute, "minute"}, {time.Second, "second"}} {
		if span >= unit.length {
			return count(int64(span/unit.length), unit.name)
		}
	}
	return "under a second"
}

// stamp words a time exactly, as a filter takes it.
func stamp(at *timestamppb.Timestamp) string {
	if at == nil {
		return ""
	}
	return at.AsTime().Format(time.RFC3339Nano)
}

// joined joins the parts that are not empty.
func joined(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}
