package controlplane

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-gateway/waybill/controlplane/ledger"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/revocation"
)

const (
	defaultConfirmWait = 5 * time.Second
	// maxSightings is how many receipts are read to see whether a revocation names anything.
	maxSightings = 100
)

type revocationService struct{ *Controller }

func (s revocationService) Revoke(ctx context.Context, request *waybillv1.RevokeRequest) (*waybillv1.RevokeResponse, error) {
	revocations, version, err := s.catalog.Revoke(ctx, author(ctx), request)
	if err != nil {
		return nil, err
	}
	wait := defaultConfirmWait
	if request.GetWait() != nil {
		wait = request.GetWait().AsDuration()
	}
	response := &waybillv1.RevokeResponse{Version: version, Revocations: revocations}
	if response.Replicas, err = s.confirmations(ctx, version, wait); err != nil {
		return nil, err
	}

	// A slip of the keyboard must not pass for safety.
	if request.GetAgent() != "" && len(revocations) == 1 {
		response.Warnings = append(response.Warnings, "the bridge pins no actorIdentity, so the agent can still begin chains of its own; revoke its subject too")
	}
	for _, r := range revocations {
		if s.unseen(ctx, r) {
			response.Warnings = append(response.Warnings, fmt.Sprintf("no receipt was found for %s; check the spelling", revocation.Text(r)))
		}
	}
	return response, nil
}

// confirmations waits a while for the replicas to confirm a version, and says which have.
func (c *Controller) confirmations(ctx context.Context, version int64, wait time.Duration) ([]*waybillv1.ReplicaConfirmation, error) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	defer context.AfterFunc(c.draining, cancel)()
	return c.roster.await(ctx, version)
}

// unseen reports whether a search of the log finds nothing that r would have stopped.
func (s revocationService) unseen(ctx context.Context, r *waybillv1.Revocation) bool {
	head, err := s.log.Head(ctx)
	if err != nil {
		return false
	}
	// The search also finds display names, and the same subject at other issuers.
	who, read := r.GetPrincipal(), 0
	named := func(link *waybillv1.Principal) bool {
		return link.GetIssuer() == who.GetIssuer() && link.GetSubject() == who.GetSubject()
	}
	filter := &waybillv1.ReceiptFilter{Involving: who.GetSubject(), Chain: r.GetChain(), Target: r.GetAgent()}
	for entry, err := range s.log.Receipts(ctx, head, filter, ledger.Run{Start: head.PrunedBefore, Stop: head.Size}, ledger.NewestFirst) {
		if err != nil || who == nil || slices.ContainsFunc(entry.GetReceipt().GetChain(), named) {
			return false
		}
		if read++; read == maxSightings {
			break
		}
	}
	return true
}

func (s revocationService) LiftRevocations(ctx context.Context, request *waybillv1.LiftRevocationsRequest) (*waybillv1.LiftRevocationsResponse, error) {
	revocations, version, err := s.catalog.Lift(ctx, author(ctx), request)
	return &waybillv1.LiftRevocationsResponse{Version: version, Revocations: revocations}, err
}
