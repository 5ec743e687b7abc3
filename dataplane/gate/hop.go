package gate

import (
	"context"
	"slices"
	"time"

	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	"github.com/waybill-gateway/waybill/dataplane/token"
	"github.com/waybill-gateway/waybill/dataplane/upstream"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/revocation"
)

// A Hop is one request as a binding read it. Nothing in it depends on the
// configuration, which may change while it is being decided.
type Hop struct {
	Caller    *Caller
	Target    policy.Target
	Operation string
	// Body is the request as it was received.
	Body []byte
	// Unreadable is why the binding refuses the request, if it does. The hop is
	// then denied, with a receipt that holds as much as was read.
	Unreadable error

	TaskID, ContextID, MessageID string
	// Owned must all be the caller's. Claimed must each be the caller's or no
	// one's, and are the caller's from the receipt on.
	Owned, Claimed []Handle

	// ReachOnly marks an operation that reach alone admits.
	ReachOnly bool
	// Stream marks an operation that may stay open, and idle, for hours.
	Stream bool
	// FeedsTask marks input for a task that a tool began. Once the task is known to be
	// the caller's, the hop is decided again, in full, as a call to that tool.
	FeedsTask bool
	// Facts are those that the protocol itself names, such as a tool's name.
	Facts policy.Facts
	// Input gives expressions the request's variables.
	Input policy.Input
	// Retry is set for a call that a server can ask to have repeated.
	Retry Retry

	// Forward builds the upstream request once policy allows the hop. It runs before
	// the receipt is committed, and again if the hop must be decided again. An error
	// denies the hop. Without Forward, the hop is a decision that sends nothing.
	Forward func(context.Context, *Allowance) (*upstream.Request, error)
}

// A Retry tells whether a call repeats one that was Unfinished, and with what state
// of the server's. It is asked only about a call that a review holds.
type Retry interface {
	RequestState() (state string, repeats bool)
}

// An Allowance is a hop that policy allows and that is not yet recorded.
type Allowance struct {
	Snapshot *snapshot.Snapshot
	Route    *snapshot.Route

	docket      *docket
	target      policy.Target
	delegateFor time.Duration
}

// SubjectToken returns the token with which mayAct, and no one else, can carry the
// chain on from this hop. It must leave the gateway only in the forwarded request.
func (a *Allowance) SubjectToken(mayAct chain.Identity) (string, error) {
	if err := a.Route.CheckActor(mayAct); err != nil {
		return "", err
	}
	d := a.docket
	delegated := d.party.chain.EndBy(d.now.Add(a.delegateFor))
	delegated.Parent = d.receipt.GetId()
	delegated.Via = append(slices.Clip(delegated.Via), revocation.AgentPath(a.target.Bridge, a.target.Name))
	signed, err := a.Snapshot.Tokens.SignSubject(token.Delegation{Chain: delegated, MayAct: mayAct, Bridge: a.target.Bridge, Agent: a.target.Name}, d.now)
	return signed.Token, err
}
