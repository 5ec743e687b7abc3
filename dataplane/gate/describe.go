package gate

import (
	"cmp"
	"encoding/hex"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/waybill-gateway/waybill/dataplane/token"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	// Limits on the text that a caller can put in a receipt.
	maxNameBytes     = 256
	maxResourceBytes = 1024
	// maxListedPolicies keeps a receipt's size from growing with the policies.
	maxListedPolicies = 8
)

// describe writes into the receipt what a hop says of itself. It writes all that
// it can even when it refuses, since the denial needs a receipt too.
func (d *docket) describe(hop *Hop) error {
	r := d.receipt
	return cmp.Or(
		d.describeTarget(hop.Target),
		note(&r.Operation, "operation", hop.Operation, maxNameBytes),
		note(&r.TaskId, "task id", hop.TaskID, maxNameBytes),
		note(&r.ContextId, "context id", hop.ContextID, maxNameBytes),
		note(&r.MessageId, "message id", hop.MessageID, maxNameBytes),
	)
}

func (d *docket) describeTarget(target policy.Target) error {
	t := &waybillv1.Target{AccessType: target.AccessType}
	d.receipt.Target = t
	name, limit := target.Name, maxNameBytes
	if target.AccessType == policy.AccessResource {
		name, limit = d.conceal(name), maxResourceBytes
	}
	return cmp.Or(
		note(&t.Bridge, "bridge", target.Bridge, maxNameBytes),
		note(&t.Server, "server", target.Server, maxNameBytes),
		note(&t.Name, "name", name, limit),
	)
}

func (d *docket) describeFacts(facts policy.Facts) error {
	r := d.receipt
	return cmp.Or(
		note(&r.Skill, "skill", facts.Skill, maxNameBytes),
		note(&r.Action, "action", facts.Action, maxNameBytes),
		note(&r.Resource, "resource", d.conceal(facts.Resource), maxResourceBytes),
	)
}

func (d *docket) describePolicies(decision policy.Decision) {
	d.verdicts = decision.Policies
	d.listPolicies(min(len(d.verdicts), maxListedPolicies))
}

func (d *docket) listPolicies(listed int) {
	d.receipt.Policies, d.receipt.PoliciesOmitted = d.verdicts[:listed], int32(len(d.verdicts)-listed)
}

// encode encodes the receipt, and finds the attributes that go beside it.
//
// Adding a policy must not push a call over the size of a proof, so the list is cut
// to fit. Those that only observe come last, and are then named in the attributes.
func (d *docket) encode() (err error) {
	for {
		if d.party != nil {
			d.party.sign(d.receipt)
			if err := d.attachAttributes(); err != nil {
				return err
			}
		}
		d.encoded, err = proto.Marshal(d.receipt)
		d.fitsProof = receipt.FitsProof(d.encoded)
		last := len(d.receipt.GetPolicies()) - 1
		if err != nil || d.fitsProof || last < 0 || !d.canOmit(last) {
			return err
		}
		d.listPolicies(last)
	}
}

// canOmit reports whether a policy need not be listed: it only observes, or the
// receipt is for a proof and lists an allow before it.
func (d *docket) canOmit(i int) bool {
	return d.verdicts[i].GetObserved() || d.needsProof() && i > 0 && d.verdicts[i-1].GetVerdict() == receipt.Allow
}

func (d *docket) needsProof() bool { return d.receipt.GetDispatch().GetSessionTokenHash() != nil }

func (d *docket) attachAttributes() (err error) {
	var observed []string
	for _, verdict := range d.verdicts[len(d.receipt.GetPolicies()):] {
		if verdict.GetObserved() {
			observed = append(observed, verdict.GetName())
		}
	}
	if d.attributes = d.party.attributes; observed != nil || len(d.conditions) > 0 {
		// One encoded message after another reads as the two merged.
		d.attributes, err = proto.MarshalOptions{Deterministic: true}.MarshalAppend(slices.Clip(d.attributes), &waybillv1.Attributes{Observed: observed, Conditions: d.conditions})
		d.receipt.AttributesHash = receipt.Hash(string(d.attributes))
	}
	return err
}

// note sets a field to a caller's text. Text that a receipt cannot hold exactly
// is refused, and the field gets what can be kept of it.
func note(field *string, what, text string, limit int) (err error) {
	switch {
	case len(text) > limit:
		err = receipt.Refuse(receipt.MalformedRequest, "the %s is over %d bytes", what, limit)
	case !utf8.ValidString(text):
		err = receipt.Refuse(receipt.MalformedRequest, "the %s is not UTF-8", what)
	case token.Marked(text):
		err = receipt.Refuse(receipt.MalformedRequest, "the %s holds a token", what)
	}
	if err != nil {
		text = strings.ToValidUTF8(withoutTokens(text[:min(len(text), limit)]), "?")
	}
	*field = text
	return err
}

func withoutTokens(text string) string {
	if !token.Marked(text) {
		return text
	}
	scrubbed := []byte(text)
	token.Scrub(scrubbed)
	return string(scrubbed)
}

// A URI may follow other text, as in "jdbc:postgresql://" or a fact's own prefix.
var (
	uriPassword = regexp.MustCompile(`//[^/?#:]*:[^/?#]*@`)
	uriScheme   = regexp.MustCompile(`^\s*[A-Za-z][A-Za-z0-9+.-]*:|://`)
)

// conceal replaces a URI's password and query, which may be credentials, with a
// keyed hash: equal URIs stay equal, and a weak password cannot be guessed from it.
func (d *docket) conceal(resource string) string {
	if !strings.ContainsAny(resource, "@?") {
		return resource
	}
	location, query, _ := strings.Cut(resource, "?")
	if !uriScheme.MatchString(location) {
		return resource
	}
	concealed := uriPassword.ReplaceAllStringFunc(location, func(userinfo string) string {
		user, password, _ := strings.Cut(strings.TrimSuffix(userinfo, "@"), ":")
		return user + ":" + d.concealSecret(password) + "@"
	})
	if query != "" {
		concealed += "?" + d.concealSecret(query)
	}
	return concealed
}

func (d *docket) concealSecret(secret string) string {
	return receipt.Concealed + hex.EncodeToString(d.snapshot.Tokens.MAC("conceal", secret)[:12])
}
