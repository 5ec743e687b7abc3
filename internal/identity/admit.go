package identity

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/pattern"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// Both appear in every receipt, whose proof must fit in a header.
const (
	maxSubjectBytes = 256
	maxDisplayBytes = 64
)

// A provider is an IdentityProvider made ready for use.
type provider struct {
	*waybillv1.IdentityProvider
	created      int64
	source       *keySource
	subjectClaim string
	required     []string // the names of the required claims, sorted
	kept         []string // every claim that admit or a policy reads
}

func newProvider(from Provider, source *keySource) *provider {
	spec := from.Spec
	p := &provider{
		IdentityProvider: spec,
		created:          from.Created,
		source:           source,
		subjectClaim:     cmp.Or(spec.GetSubjectClaim(), "sub"),
		required:         slices.Sorted(maps.Keys(spec.GetRequiredClaims())),
	}
	p.kept = slices.Concat([]string{p.subjectClaim, spec.GetDisplayClaim(), spec.GetGroupsClaim()}, p.required, spec.GetKeepClaims())
	if spec.GetSpiffeTrustDomain() != "" {
		p.kept = append(p.kept, "sub")
	}
	if p.subjectClaim == "email" {
		p.kept = append(p.kept, "email_verified")
	}
	p.kept = slices.DeleteFunc(p.kept, func(name string) bool { return name == "" })
	return p
}

// admit makes a principal of a JWT's claims. The principal's own claims are enough
// to run it again, which is how a change to the provider binds older tokens.
func (p *provider) admit(all map[string]any) (chain.Principal, error) {
	claims := make(map[string]any, len(p.kept))
	// OpenID Connect Core section 5.6.2: these claims are held elsewhere, as Entra
	// does with a long list of groups. So they are unknown.
	elsewhere, _ := all["_claim_names"].(map[string]any)
	for _, name := range p.kept {
		if value := findClaim(all, name); value != nil && elsewhere[name] == nil {
			claims[name] = value
		}
	}

	subject, _ := claims[p.subjectClaim].(string)
	switch domain := p.GetSpiffeTrustDomain(); {
	case subject == "" || len(subject) > maxSubjectBytes || strings.ContainsFunc(subject, unicode.IsControl):
		return chain.Principal{}, p.refuse("needs the claim %q to be 1 to %d bytes of text", p.subjectClaim, maxSubjectBytes)
	case !pattern.MatchAny(p.GetSubjects(), subject):
		return chain.Principal{}, p.refuse("does not have %q among its subjects", subject)
	case domain != "" && trustDomain(claims) != domain:
		return chain.Principal{}, p.refuse("needs sub to be a SPIFFE ID in %s", domain)
	case p.subjectClaim == "email" && !policy.MatchesClaim("true", claims["email_verified"]):
		return chain.Principal{}, p.refuse("names its subjects by email, so email_verified must be true; if its issuer never sends that, choose another subjectClaim")
	}
	for _, name := range p.required {
		if !policy.MatchesClaim(p.GetRequiredClaims()[name], claims[name]) {
			return chain.Principal{}, p.refuse("requires the claim %q, which for %q is missing or does not match", name, subject)
		}
	}

	display, _ := claims[p.GetDisplayClaim()].(string)
	return chain.Principal{
		Issuer: p.GetIssuer(), Subject: subject,
		Provider:        p.GetName(),
		ProviderCreated: p.created,
		Claims:          claims,
		Kind:            p.GetPrincipalKind(),
		Display:         strings.ToValidUTF8(display[:min(len(display), maxDisplayBytes)], ""),
		Groups:          stringList(claims[p.GetGroupsClaim()]),
	}, nil
}

func (p *provider) refuse(format string, args ...any) *receipt.Refusal {
	return receipt.Refuse(receipt.ProviderMismatch, "provider %s "+format, append([]any{p.GetName()}, args...)...)
}

// findClaim returns the claim with exactly this name, or else the one that the
// name's dots lead to, as in "realm_access.roles". It is nil if there is none.
func findClaim(claims map[string]any, name string) any {
	if value, present := claims[name]; present {
		return value
	}
	for i := range len(name) {
		if name[i] != '.' {
			continue
		}
		if inner, ok := claims[name[:i]].(map[string]any); ok {
			if value := findClaim(inner, name[i+1:]); value != nil {
				return value
			}
		}
	}
	return nil
}

// stringList reads a claim that is a string or a list of strings. It returns nil
// for anything else, and never for an empty list.
func stringList(claim any) []string {
	items, isList := claim.([]any)
	if !isList {
		items = []any{claim}
	}
	list := make([]string, len(items))
	for i, item := range items {
		var ok bool
		if list[i], ok = item.(string); !ok {
			return nil
		}
	}
	return list
}

// trustDomain returns the trust domain of `sub`, or "" if it is no SPIFFE ID.
func trustDomain(claims map[string]any) string {
	subject, _ := claims["sub"].(string)
	rest, ok := strings.CutPrefix(subject, "spiffe://")
	if !ok {
		return ""
	}
	domain, _, _ := strings.Cut(rest, "/")
	return domain
}
