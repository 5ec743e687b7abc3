package catalog

import (
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

const (
	// maxReuses bounds one person's revoked sign-ins that have yet to end, since each is
	// logged for ever. Only someone who can sign in as that person can make more.
	maxReuses = 30
	// reuseMargin is how long such a revocation outlasts its chain, for clocks that differ.
	reuseMargin = time.Hour
)

// RevokeReused revokes the chain of a person's sign-in, whose code or refresh token was
// used twice, until the chain ends.
func (c *Catalog) RevokeReused(ctx context.Context, author string, person *waybillv1.Principal, chainID string, end time.Time) error {
	stamp := &waybillv1.Revocation{
		Author: author, ExpireTime: timestamppb.New(end.Add(reuseMargin)),
		Reason: fmt.Sprintf("a code or refresh token of %q of %s was used twice", person.GetSubject(), person.GetIssuer()),
	}
	_, _, err := c.flip(ctx, stamp, func(s *State) ([]*waybillv1.Revocation, error) {
		count := 0
		for _, item := range s.resources {
			switch r := item.GetResource().GetRevocation(); {
			case strings.EqualFold(r.GetChain(), chainID):
				return nil, nil // It bars the chain even if it is lifted, and may be an admin's, which must last.
			case r.GetReason() == stamp.GetReason() && !c.expired(r):
				count++
			}
		}
		if count >= maxReuses {
			return nil, nil
		}
		return s.toRevoke(&waybillv1.RevokeRequest{Chain: chainID})
	})
	return err
}

func (c *Catalog) expired(r *waybillv1.Revocation) bool {
	return r.GetExpireTime() != nil && c.now().After(r.GetExpireTime().AsTime())
}

// sweepRevocations has a plan delete those that have expired, and that it leaves as they were.
func (c *Catalog) sweepRevocations(p *plan) {
	for key, item := range p.before.resources {
		if c.expired(item.GetResource().GetRevocation()) && p.after.resources[key] == item {
			p.remove(key)
		}
	}
}
