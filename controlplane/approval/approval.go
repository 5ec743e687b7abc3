// Package approval keeps access requests, and the grants that they become.
//
// They are rows beside the log, because they hold values that the log must not. A row
// changes only in the transaction that logs the cause, by the log's one writer: a
// receipt opens a request or spends a grant, an answer approves or denies, and a
// change to the configuration voids.
package approval

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	// MaxOpen is how many requests one subject and actor may have open at a gateway.
	MaxOpen = 20
	// MaxOpenInAll is how many may be open for all callers and gateways together.
	MaxOpenInAll = 10_000
	// MaxRetries is how many times, for each of a grant's uses, a server may have a call repeated.
	MaxRetries = 10
	// OpenFor is how long a request waits for an answer.
	OpenFor = time.Hour
	// DeniedFor is how long a denial keeps retries from asking again.
	DeniedFor = 10 * time.Minute
	// KeptFor is how long after it expires a request can still be read.
	KeptFor = 7 * 24 * time.Hour

	// DefaultDuration is how long a grant lasts unless its review says otherwise.
	DefaultDuration = "1h"
	// afterEveryID sorts after any UUID.
	afterEveryID = "g"
)

// Deleted is the action of an Answer that ends a grant. The others are the states that they lead to.
const Deleted = "deleted"

var (
	// ErrNotFound is returned for an id that no request has.
	ErrNotFound = errors.New("no such request or grant")
	// ErrWrongState is wrapped by the error for an answer that comes too early or too late.
	ErrWrongState = errors.New("the request cannot take this answer")
)

// decode returns a row's request as it is at now.
func decode(row store.Request, now time.Time) (*waybillv1.AccessRequest, error) {
	r := new(waybillv1.AccessRequest)
	if err := proto.Unmarshal(row.Body, r); err != nil {
		return nil, fmt.Errorf("read request %s: %w", row.ID, err)
	}
	if !now.Before(r.GetExpireTime().AsTime()) && r.GetState() != receipt.RequestDenied && r.GetState() != receipt.RequestVoid {
		r.State = receipt.RequestExpired
	}
	return r, nil
}

func put(ctx context.Context, tx store.Tx, r *waybillv1.AccessRequest) error {
	body, err := proto.Marshal(r)
	if err != nil {
		return err
	}
	caller := callerOf(r.GetGateway(), r.GetChain())
	return tx.PutRequest(ctx, store.Request{
		ID: r.GetId(), Gateway: r.GetGateway(), Caller: caller[:], Binding: r.GetBinding(), State: r.GetState(), Expires: r.GetExpireTime().AsTime().UnixNano(), Body: body,
	})
}

// A caller stands for the two ends of a chain at one gateway.
type caller [sha256.Size]byte

func callerOf(gateway string, chain []*waybillv1.Principal) caller {
	var subject, actor *waybillv1.Principal
	if len(chain) > 0 {
		subject, actor = chain[0], chain[len(chain)-1]
	}
	return receipt.HashParts("caller", gateway, subject.GetIssuer(), subject.GetSubject(), actor.GetIssuer(), actor.GetSubject())
}

// Get returns the request that has an id.
func Get(ctx context.Context, reader *store.Reader, now time.Time, id string) (*waybillv1.AccessRequest, error) {
	row, err := reader.Request(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, ErrNotFound
	} else if err != nil {
		return nil, err
	}
	return decode(row, now)
}

// List visits the requests in a state, or in any if that is empty, newest first,
// until visit returns false. It starts after the id after, unless that is empty.
func List(ctx context.Context, reader *store.Reader, now time.Time, state, after string, visit func(*waybillv1.AccessRequest) bool) error {
	var expiresAfter int64
	if state == receipt.RequestOpen || state == receipt.RequestApproved {
		expiresAfter = now.UnixNano()
	}
	return each(ctx, reader, now, expiresAfter, cmp.Or(after, afterEveryID), func(r *waybillv1.AccessRequest) bool {
		return state != "" && r.GetState() != state || visit(r)
	})
}

func each(ctx context.Context, reader *store.Reader, now time.Time, expiresAfter int64, beforeID string, visit func(*waybillv1.AccessRequest) bool) error {
	var damage error
	err := reader.Requests(ctx, expiresAfter, beforeID, func(row store.Request) bool {
		var r *waybillv1.AccessRequest
		r, damage = decode(row, now)
		return damage == nil && visit(r)
	})
	return cmp.Or(err, damage)
}

// Void ends for good every request and grant in force that ended picks.
func Void(ctx context.Context, tx store.Tx, now time.Time, ended func(*waybillv1.AccessRequest) bool) error {
	var voided []*waybillv1.AccessRequest
	err := each(ctx, tx.Reader, now, now.UnixNano(), afterEveryID, func(r *waybillv1.AccessRequest) bool {
		if r.GetState() != receipt.RequestDenied && ended(r) {
			voided = append(voided, r)
		}
		return true
	})
	for _, r := range voided {
		r.State, r.ExpireTime = receipt.RequestVoid, timestamppb.New(now)
		err = cmp.Or(err, put(ctx, tx, r))
	}
	return err
}
