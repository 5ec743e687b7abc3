// Package revocation says what the kill switch has stopped.
//
// There is one rule: a revocation bars whatever began at a policy version before
// the one that lifted it. While it is in force, that is everything. Versions come
// from the log, so no clock has a say.
package revocation

import (
	"fmt"
	"math"
	"slices"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// Now stands for the version of something that begins now. Only a revocation that
// is in force bars it.
const Now = math.MaxInt64

// A key is what a revocation stops. Only a principal has an issuer.
type key struct{ kind, issuer, name string }

const (
	principalKind = "principal"
	chainKind     = "chain"
	agentKind     = "agent"
)

func keyOf(r *waybillv1.Revocation) key {
	switch revoked := r.GetRevoked().(type) {
	case *waybillv1.Revocation_Chain:
		return key{kind: chainKind, name: revoked.Chain}
	case *waybillv1.Revocation_Agent:
		return key{kind: agentKind, name: revoked.Agent}
	default:
		return key{principalKind, r.GetPrincipal().GetIssuer(), r.GetPrincipal().GetSubject()}
	}
}

// Name returns the one name of every revocation that stops what r does.
func Name(r *waybillv1.Revocation) string {
	k := keyOf(r)
	sum := receipt.HashParts(k.kind, k.issuer, k.name)
	return fmt.Sprintf("%s-%x", k.kind, sum[:10])
}

// Text words what r stops, for people.
func Text(r *waybillv1.Revocation) string {
	k := keyOf(r)
	if k.kind == principalKind {
		return fmt.Sprintf("%q of %s", k.name, k.issuer)
	}
	return k.kind + " " + k.name
}

// AgentPath names an agent behind a bridge, as revocations and chains do.
func AgentPath(bridge, agent string) string { return bridge + "/" + agent }

// A Set is the revocations of one policy version. It never changes, and a check
// costs the same however large it is. The zero value bars nothing. Every error from
// its methods is a *receipt.Refusal.
type Set struct{ byKey map[key]*waybillv1.Revocation }

// NewSet indexes revocations.
func NewSet(revocations []*waybillv1.Revocation) Set {
	s := Set{byKey: make(map[key]*waybillv1.Revocation, len(revocations))}
	for _, r := range revocations {
		s.byKey[keyOf(r)] = r
	}
	return s
}

// LostIn describes the admins' revocations in force that a later set neither has nor has
// lifted. Only a database that went back in time loses one.
func (s Set) LostIn(later Set) (lost []string) {
	for k, was := range s.byKey {
		now := later.byKey[k]
		if !was.GetLifted() && was.GetExpireTime() == nil && (now == nil || now.GetLifted() && now.GetVersion() < was.GetVersion()) {
			lost = append(lost, Text(was))
		}
	}
	slices.Sort(lost)
	return lost
}

// CheckPrincipal refuses a principal's part in something that began at a version.
func (s Set) CheckPrincipal(who chain.Identity, began int64) error {
	return s.check(key{principalKind, who.Issuer, who.Subject}, began)
}

// CheckTarget refuses a call to target from something that began at a version.
func (s Set) CheckTarget(target policy.Target, began int64) error {
	if target.AccessType != policy.AccessAgent {
		return nil
	}
	return s.check(key{kind: agentKind, name: AgentPath(target.Bridge, target.Name)}, began)
}

// CheckChain refuses a chain that is revoked itself, or at any place in it.
func (s Set) CheckChain(c *chain.Chain) error {
	keys := []key{{kind: chainKind, name: c.ID}, {principalKind, c.Subject.Issuer, c.Subject.Subject}}
	for _, actor := range c.Actors {
		keys = append(keys, key{principalKind, actor.Issuer, actor.Subject})
	}
	for _, agent := range c.Via {
		keys = append(keys, key{kind: agentKind, name: agent})
	}
	for _, k := range keys {
		if err := s.check(k, c.Version); err != nil {
			return err
		}
	}
	return nil
}

// CheckCall refuses a chain's call to target if either is revoked.
func (s Set) CheckCall(c *chain.Chain, target policy.Target) error {
	if err := s.CheckChain(c); err != nil {
		return err
	}
	return s.CheckTarget(target, c.Version)
}

func (s Set) check(k key, began int64) error {
	switch r := s.byKey[k]; {
	case r == nil:
		return nil
	case r.GetExpireTime() != nil:
		// This is a 401, on which a client has its person sign in again.
		return receipt.Refuse(receipt.ChainEnded, "a code or refresh token of this sign-in was used twice, so it is ended; sign in again")
	case !r.GetLifted():
		return receipt.Refuse(receipt.Revoked, "%s is revoked", Text(r))
	case began < r.GetVersion():
		// This is a 401, on which clients get a new token unasked.
		return receipt.Refuse(receipt.ChainEnded, "the chain began before the revocation of %s was lifted; begin a new one", Text(r))
	}
	return nil
}
