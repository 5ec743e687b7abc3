// Package chain holds the delegation chain: who began a piece of work, and the
// agents that have carried it since.
package chain

import (
	"slices"
	"time"
)

// The kinds of principal.
const (
	Person = "person"
	Agent  = "agent"
)

// A Client is an agent whose issuer is ClientIssuer, whose subject is its name, and
// whose provider is ClientPrefix and its name. No IdentityProvider can have either.
const (
	ClientIssuer = "waybill:client"
	ClientPrefix = "client:"
)

// An Identity names a principal. Neither half means anything without the other.
type Identity struct {
	Issuer  string `json:"iss"`
	Subject string `json:"sub"`
}

// IsClient reports whether an identity is a Client's.
func (i Identity) IsClient() bool { return i.Issuer == ClientIssuer }

// A Principal is an identity and what a provider vouched for.
type Principal struct {
	Identity

	// Provider admitted the principal. ProviderCreated is the policy version that
	// created it, because a re-created provider is a new one.
	Provider        string
	ProviderCreated int64
	// Claims are those kept from the principal's JWT, as decoded JSON.
	Claims map[string]any

	// The rest never travels in a token. It is worked out from Claims by the
	// provider's current settings, so that a change to them binds at once.
	Kind    string
	Display string
	// Groups is nil when they are unknown, and empty when there are none.
	Groups []string
}

// A Chain leads from a subject through any number of actors. It is a value:
// methods return a changed copy.
type Chain struct {
	ID string
	// Parent is the receipt of the hop that last delegated, if any has.
	Parent     string
	Began, End time.Time
	// Version is the policy version at which it began.
	Version int64

	// Subject and Actor are the two ends, which is all that policies see.
	// With no actors, Actor is Subject.
	Subject, Actor Principal
	// Actors runs from the oldest to the current one.
	Actors []Identity
	// Via holds the agents that it was delegated to, by bridge and name, oldest first.
	Via []string
}

// Begin returns a chain of subject alone. Tokens count in seconds, so it does too.
func Begin(id string, subject Principal, now time.Time, lifetime time.Duration) Chain {
	now = now.Truncate(time.Second)
	return Chain{ID: id, Began: now, End: now.Add(lifetime), Subject: subject, Actor: subject}
}

// Extend returns the chain with actor as its newest link. It copies the links,
// because hops that fan out from one parent must not share them.
func (c Chain) Extend(actor Principal) Chain {
	c.Actor = actor
	c.Actors = slices.Concat(c.Actors, []Identity{actor.Identity})
	return c
}

// EndBy returns the chain ending no later than end. Nothing lengthens a chain.
func (c Chain) EndBy(end time.Time) Chain {
	if end.Before(c.End) {
		c.End = end
	}
	return c
}
