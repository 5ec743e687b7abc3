package gate

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// A party is a chain as one snapshot sees it, with all that receipts say of it
// worked out once. It never changes.
type party struct {
	chain chain.Chain
	// refusal is why the snapshot does not accept the chain, if it does not.
	refusal error
	// revoked is why its revocations bar the chain, if they do.
	revoked error

	links          []*waybillv1.Principal
	end            *timestamppb.Timestamp
	attributes     []byte
	attributesHash []byte
	// owner stands for the two ends, and path for every link.
	owner []byte
	path  [sha256.Size]byte
}

func newParty(current *snapshot.Snapshot, c chain.Chain) (*party, error) {
	p := new(party)
	p.chain, p.refusal = current.Readmit(c)
	c, p.revoked = p.chain, current.Revocations.CheckChain(&p.chain)
	p.end = timestamppb.New(c.End)

	names := []string{c.Subject.Issuer, c.Subject.Subject}
	p.links = []*waybillv1.Principal{{Issuer: c.Subject.Issuer, Subject: c.Subject.Subject, Display: c.Subject.Display}}
	for _, actor := range c.Actors {
		names = append(names, actor.Issuer, actor.Subject)
		p.links = append(p.links, &waybillv1.Principal{Issuer: actor.Issuer, Subject: actor.Subject})
	}
	p.links[len(p.links)-1].Display = c.Actor.Display
	p.path = receipt.HashParts("path", names...)
	p.owner = shortHash("owner", c.Subject.Issuer, c.Subject.Subject, c.Actor.Issuer, c.Actor.Subject)

	attributes := &waybillv1.Attributes{Salt: make([]byte, 16), ChainBeginTime: timestamppb.New(c.Began), ChainVersion: c.Version, Via: c.Via}
	_, _ = rand.Read(attributes.Salt)
	var err error
	if attributes.Subject, err = attributesOf(c.Subject); err == nil && len(c.Actors) > 0 {
		attributes.Actor, err = attributesOf(c.Actor)
	}
	if err == nil {
		p.attributes, err = proto.Marshal(attributes)
	}
	p.attributesHash = receipt.Hash(string(p.attributes))
	return p, err
}

func attributesOf(principal chain.Principal) (*waybillv1.PrincipalAttributes, error) {
	claims, err := structpb.NewStruct(principal.Claims)
	return &waybillv1.PrincipalAttributes{Provider: principal.Provider, ProviderCreated: principal.ProviderCreated, Claims: claims}, err
}

func shortHash(purpose string, parts ...string) []byte {
	sum := receipt.HashParts(purpose, parts...)
	return sum[:16]
}

// check refuses a chain that has ended, or that its snapshot does not accept.
func (p *party) check(now time.Time) error {
	if !now.Before(p.chain.End) {
		return receipt.Refuse(receipt.ChainEnded, "the chain ended at %s; begin a new one", p.chain.End.UTC().Format(time.RFC3339))
	}
	return p.refusal
}

// sign puts the party's name to a receipt.
func (p *party) sign(r *waybillv1.Receipt) {
	r.ChainId, r.ParentId, r.ChainEndTime = p.chain.ID, p.chain.Parent, p.end
	r.Subject, r.Actor, r.Chain = p.links[0], p.links[len(p.links)-1], p.links
	r.AttributesHash = p.attributesHash
}

// calling returns the question of whether this party may call target.
func (p *party) calling(target policy.Target, now time.Time) *policy.Call {
	return &policy.Call{Subject: &p.chain.Subject, Actor: &p.chain.Actor, Target: target, Time: now}
}

// admit names c as who calls, and checks it.
func (d *docket) admit(c chain.Chain) error {
	party, err := newParty(d.snapshot, c)
	if err != nil {
		return err
	}
	d.party = party
	return cmp.Or(party.check(d.now), party.revoked)
}

// route returns the way to target, unless a revocation bars the party from it.
func (d *docket) route(target policy.Target) (*snapshot.Route, error) {
	if err := d.snapshot.Revocations.CheckTarget(target, d.party.chain.Version); err != nil {
		return nil, err
	}
	return d.snapshot.Route(target)
}
