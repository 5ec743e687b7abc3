package gate

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"time"

	"github.com/waybill-gateway/waybill/internal/codeflow"
	"github.com/waybill-gateway/waybill/internal/quota"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	// renewalLease outlasts a provider's grant, keys and UserInfo. Past it, the
	// replica that began a renewal is taken to have died.
	renewalLease = 4 * codeflow.Timeout
	renewalPoll  = 50 * time.Millisecond
)

// A renewal is one refresh of a sign-in. Stock clients refresh once for each call
// that gets a 401, so the requests that arrive while one is under way share it. They
// get the same next token, so a family never forks, and the provider is asked once.
type renewal struct {
	// Salt and the spent token together make the next, so no token is stored.
	Salt string
	// Until is when its lease ends, and zero once it is done.
	Until time.Time
}

func (n renewal) successor(spent string) string {
	sum := receipt.HashParts("next refresh token", spent, n.Salt)
	return stem(spent) + "." + base64.RawURLEncoding.EncodeToString(sum[:])
}

// isRenewing reports whether the presented token is being spent at this moment.
func (r *redemption) isRenewing() bool {
	n := r.signIn.Renewal
	return !n.Until.IsZero() && r.isNewest(n.successor(r.presented))
}

// renew spends a refresh token, or joins the request that is spending it.
func (r *redemption) renew(ctx context.Context, d *docket) error {
	if refusal := quota.AwaitProvider(ctx, r.signIn.Chain.Subject.Issuer); refusal != nil {
		return refusal
	}
	good, last := r.presented, r.signIn.Renewal
	if r.isRenewing() {
		if d.now.Before(last.Until) {
			return r.join(ctx)
		}
		good = last.successor(r.presented) // which nobody was given
	}
	r.signIn.Renewal = renewal{Salt: rand.Text(), Until: d.now.Add(renewalLease)}
	r.next = r.signIn.Renewal.successor(r.presented)
	switch first, err := r.put(ctx, good, r.next); {
	case err != nil:
		return err
	case !first:
		return r.join(ctx)
	}
	return r.askProvider(ctx, d)
}

// askProvider brings the person up to date, or ends the family if their provider no
// longer vouches for them. After a failure that may pass, the ticket is good again.
func (r *redemption) askProvider(ctx context.Context, d *docket) error {
	s := r.signIn
	// The provider may replace its token, so its answer is awaited even if the client leaves.
	person, failure := d.snapshot.Login.Refresh(context.WithoutCancel(ctx), s.Chain.Subject, s.ProviderToken, d.now)
	s.ProviderToken, s.Renewal.Until = cmp.Or(person.RefreshToken, s.ProviderToken), time.Time{}
	good := r.presented
	switch {
	case failure == nil && ctx.Err() == nil:
		s.Chain.Subject, s.MayAct, good = person.Principal, person.MayAct, r.next
	case failure == nil:
		failure = receipt.Refuse(receipt.CallerLeft, "the client hung up, so its refresh token is not spent")
	case receipt.AsRefusal(failure, receipt.InternalError).Reason != receipt.ProviderUnavailable:
		return r.end(ctx, failure)
	}
	stands, err := r.put(ctx, r.next, good)
	if err == nil && !stands {
		return errSignInEnded
	}
	return cmp.Or(failure, err)
}

// join waits for another request's renewal, and takes its outcome.
func (r *redemption) join(ctx context.Context) error {
	errUnfinished := receipt.Refuse(receipt.ProviderUnavailable, "another request with this refresh token has not renewed it; try again")
	ctx, cancel := context.WithTimeout(ctx, codeflow.Timeout)
	defer cancel()
	for r.joined = true; ; {
		if err := r.load(ctx, r.signIn.Chain.ID); err != nil {
			return err
		}
		switch r.next = r.signIn.Renewal.successor(r.presented); {
		case len(r.goodHash) == 0:
			return errSignInEnded
		case r.isNewest(r.presented):
			return errUnfinished
		case !r.isNewest(r.next):
			return r.reused(ctx)
		case !r.isRenewing():
			return nil
		}
		select {
		case <-ctx.Done():
			return errUnfinished
		case <-time.After(renewalPoll):
		}
	}
}
