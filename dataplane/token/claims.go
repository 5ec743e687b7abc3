package token

import (
	"slices"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/waybill-gateway/waybill/internal/chain"
)

// claims is the payload of every kind of token.
type claims struct {
	Issuer    string          `json:"iss"`
	Subject   string          `json:"sub"`
	Audience  jwt.Audience    `json:"aud"`
	IssuedAt  int64           `json:"iat"`
	Expiry    int64           `json:"exp"`
	ID        string          `json:"jti"`
	SubjectID subjectID       `json:"sub_id,omitzero"`
	Act       *act            `json:"act,omitempty"`
	MayAct    *chain.Identity `json:"may_act,omitempty"`
	State     state           `json:"waybill,omitzero"`
}

// subjectID is an RFC 9493 subject identifier.
type subjectID struct {
	Format string `json:"format"`
	chain.Identity
}

// act nests as in RFC 8693 section 4.1: the newest actor is outermost.
type act struct {
	chain.Identity
	Act *act `json:"act,omitempty"`
}

// state is the rest of a chain, which a token carries because no replica keeps it.
type state struct {
	Chain   string   `json:"chain"`
	Began   int64    `json:"began"`
	End     int64    `json:"end"`
	Version int64    `json:"version"`
	Via     []string `json:"via,omitempty"`
	Parent  string   `json:"parent,omitempty"`
	Subject vouched  `json:"subject"`
	Actor   vouched  `json:"actor,omitzero"`
	// Bridge and Agent are the target of the hop that a subject token came with.
	Bridge string `json:"bridge,omitempty"`
	Agent  string `json:"agent,omitempty"`
}

type vouched struct {
	Provider string         `json:"provider"`
	Created  int64          `json:"created"`
	Claims   map[string]any `json:"claims,omitempty"`
}

// linkClaims names everyone in a chain, in a token that does not outlive it.
func linkClaims(c chain.Chain, now, expiry time.Time, audience ...string) claims {
	body := claims{
		Subject:   c.Subject.Subject,
		SubjectID: subjectID{Format: "iss_sub", Identity: c.Subject.Identity},
		Audience:  audience,
		IssuedAt:  now.Unix(),
		Expiry:    c.EndBy(expiry).End.Unix(),
	}
	for _, actor := range c.Actors {
		body.Act = &act{Identity: actor, Act: body.Act}
	}
	return body
}

func stateOf(c chain.Chain) state {
	vouch := func(p chain.Principal) vouched {
		return vouched{Provider: p.Provider, Created: p.ProviderCreated, Claims: p.Claims}
	}
	s := state{Chain: c.ID, Began: c.Began.Unix(), End: c.End.Unix(), Version: c.Version, Via: c.Via, Parent: c.Parent, Subject: vouch(c.Subject)}
	if len(c.Actors) > 0 {
		s.Actor = vouch(c.Actor)
	}
	return s
}

// chain returns the chain in a token. Its two ends have yet to be readmitted.
func (c claims) chain() chain.Chain {
	principal := func(identity chain.Identity, v vouched) chain.Principal {
		return chain.Principal{Identity: identity, Provider: v.Provider, ProviderCreated: v.Created, Claims: v.Claims}
	}
	subject := principal(c.SubjectID.Identity, c.State.Subject)
	carried := chain.Chain{
		ID:      c.State.Chain,
		Parent:  c.State.Parent,
		Version: c.State.Version,
		Via:     c.State.Via,
		Began:   time.Unix(c.State.Began, 0),
		End:     time.Unix(c.State.End, 0),
		Subject: subject,
		Actor:   subject,
	}
	if c.Act != nil {
		carried.Actor = principal(c.Act.Identity, c.State.Actor)
	}
	for link := c.Act; link != nil; link = link.Act {
		carried.Actors = append(carried.Actors, link.Identity)
	}
	slices.Reverse(carried.Actors)
	return carried
}
