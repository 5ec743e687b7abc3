package policy

import "github.com/waybill-gateway/waybill/internal/chain"

// Settled holds what conditions came to on a call's input, by a hash of their text.
// It stands in for that input in a later decision about the same call.
type Settled map[string]bool

// Settle evaluates the conditions that read an admitted message, for its guard's
// questions, which come without it.
//
// They are shown only what cannot change meanwhile: no fact, time, group or claim.
// So one that comes out true or false would do so in every later decision.
func (s *Set) Settle(call *Call) (settled Settled) {
	var fixed *Call
	for _, p := range s.candidates(make([]*Policy, 0, 16), call, Admit) {
		if p.when == nil || !p.when.readsInput {
			continue
		}
		if fixed == nil {
			fixed, settled = call.unchanging(), Settled{}
		}
		fixed.ambiguous = ""
		if holds := p.when.test(fixed); holds != unknown && fixed.ambiguous == "" {
			settled[p.when.hash] = holds == yes
		}
	}
	return settled
}

func (c *Call) unchanging() *Call {
	return &Call{
		Subject: &chain.Principal{Identity: c.Subject.Identity, Provider: c.Subject.Provider},
		Actor:   &chain.Principal{Identity: c.Actor.Identity, Provider: c.Actor.Provider},
		Target:  c.Target, Operation: c.Operation, Input: c.Input,
	}
}
