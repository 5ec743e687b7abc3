package approval

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// maxAwaited is how many retries a grant awaits at once.
const maxAwaited = 64

// inForce are the states in which a request answers for its binding, strongest first.
var inForce = []string{receipt.RequestApproved, receipt.RequestOpen, receipt.RequestDenied}

// A Book is the requests at one instant, with the changes of a commit that is
// being put together. Only the log's writer may change one.
type Book struct {
	reader  *store.Reader
	now     time.Time
	changed map[string]*waybillv1.AccessRequest
	opened  []*waybillv1.AccessRequest
}

// NewBook returns what reader holds at now.
func NewBook(reader *store.Reader, now time.Time) *Book { return &Book{reader: reader, now: now} }

// Write stores the changes.
func (b *Book) Write(ctx context.Context, tx store.Tx) error {
	for _, r := range b.changed {
		if err := put(ctx, tx, r); err != nil {
			return err
		}
	}
	return nil
}

func (b *Book) change(r *waybillv1.AccessRequest) {
	if b.changed == nil {
		b.changed = map[string]*waybillv1.AccessRequest{}
	}
	b.changed[r.GetId()] = r
}

// find returns a copy of a request of any gateway, or nil.
func (b *Book) find(ctx context.Context, id string) (r *waybillv1.AccessRequest, err error) {
	if r = proto.CloneOf(b.changed[id]); r == nil {
		r, err = Get(ctx, b.reader, b.now, id)
	}
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	return r, err
}

// get is find for one gateway's requests.
func (b *Book) get(ctx context.Context, gateway, id string) (*waybillv1.AccessRequest, error) {
	r, err := b.find(ctx, id)
	if r.GetGateway() != gateway {
		return nil, err
	}
	return r, err
}

// standing returns the request that answers for a binding, or nil. A grant that
// awaits retry comes before any other, even with no use left.
func (b *Book) standing(ctx context.Context, binding, retry []byte) (strongest *waybillv1.AccessRequest, err error) {
	rows, err := b.reader.RequestsBound(ctx, binding, b.now.UnixNano())
	if err != nil {
		return nil, err
	}
	rank := len(inForce)
	consider := func(r *waybillv1.AccessRequest) {
		at := slices.Index(inForce, r.GetState())
		switch {
		case !bytes.Equal(r.GetBinding(), binding):
		case isGrant(r) && receipt.AwaitedRetry(r, retry) >= 0:
			strongest, rank = r, -1
		case at >= 0 && at < rank:
			strongest, rank = r, at
		}
	}
	for _, row := range rows {
		r, err := decode(row, b.now)
		if err != nil {
			return nil, err
		}
		if b.changed[row.ID] == nil {
			consider(r)
		}
	}
	for _, r := range b.changed {
		consider(r)
	}
	return strongest, nil
}

// room returns how many more requests a caller may open.
func (b *Book) room(ctx context.Context, who caller) (int, error) {
	open, err := b.reader.CountRequests(ctx, who[:], receipt.RequestOpen, b.now.UnixNano())
	all, allErr := b.reader.CountAllRequests(ctx, receipt.RequestOpen, b.now.UnixNano())
	for _, r := range b.opened {
		if callerOf(r.GetGateway(), r.GetChain()) == who {
			open++
		}
	}
	return min(MaxOpen-open, MaxOpenInAll-all-len(b.opened)), cmp.Or(err, allErr)
}

// LookUp answers a replica of gateway.
func (b *Book) LookUp(ctx context.Context, gateway string, asked *waybillv1.LookUpRequestsRequest) (*waybillv1.LookUpRequestsResponse, error) {
	who := callerOf(gateway, asked.GetChain())
	room, err := b.room(ctx, who)
	response := &waybillv1.LookUpRequestsResponse{Room: int32(room)}
	add := func(r *waybillv1.AccessRequest, failure error) {
		if err = cmp.Or(err, failure); r != nil && callerOf(r.GetGateway(), r.GetChain()) == who {
			r.Shown, response.Requests = nil, append(response.Requests, r)
		}
	}
	for _, binding := range asked.GetBindings() {
		add(b.standing(ctx, binding, asked.GetRetry()))
	}
	for _, id := range asked.GetIds() {
		add(b.get(ctx, gateway, id))
	}
	return response, err
}

// An Effect is what one record of a replica's does to requests and grants.
type Effect struct {
	receipt  *waybillv1.Receipt
	requests []*waybillv1.AccessRequest
	result   *waybillv1.Result
}

// EffectOf returns the effect of a record and the requests submitted with it, or
// nil if they have none.
func EffectOf(entry *waybillv1.Entry, requests []*waybillv1.AccessRequest) (*Effect, error) {
	r := entry.GetReceipt()
	for _, request := range requests {
		if r.GetOutcome() != receipt.Deny || !slices.Contains(r.GetRequestIds(), request.GetId()) || !receipt.IsID(request.GetId()) {
			return nil, fmt.Errorf("request %.36q is not one that its receipt was denied for", request.GetId())
		}
		// PostgreSQL cannot index a long one, which would fail every gateway's records with it.
		if len(request.GetBinding()) > sha256.Size {
			return nil, fmt.Errorf("the binding of request %s is longer than a hash", request.GetId())
		}
	}
	spends := r.GetOutcome() == receipt.Allow && len(r.GetGrants()) > 0
	if !spends && len(requests) == 0 && len(entry.GetResult().GetRetryGrants()) == 0 {
		return nil, nil
	}
	return &Effect{receipt: r, requests: requests, result: entry.GetResult()}, nil
}

// Take makes all of an effect's changes, or none if what it counted on has changed.
func (b *Book) Take(ctx context.Context, e *Effect) (bool, error) {
	switch {
	case e.result != nil:
		return true, b.await(ctx, e.result)
	case len(e.requests) > 0:
		return b.open(ctx, e.receipt, e.requests)
	default:
		return b.spend(ctx, e.receipt)
	}
}

func (b *Book) spend(ctx context.Context, r *waybillv1.Receipt) (bool, error) {
	var spent []*waybillv1.AccessRequest
	for _, use := range r.GetGrants() {
		grant, err := b.get(ctx, r.GetGateway(), use.GetId())
		if !isGrant(grant) {
			return false, err
		}
		switch at := receipt.AwaitedRetry(grant, use.GetRetry()); {
		case at >= 0:
			grant.AwaitedRetries = slices.Delete(grant.AwaitedRetries, at, at+1)
		case len(use.GetRetry()) > 0:
			return false, nil
		case use.GetInherited():
			continue
		case grant.GetState() == receipt.RequestSpent:
			return false, nil
		default:
			if grant.UsesLeft--; grant.GetUsesLeft() == 0 {
				grant.State = receipt.RequestSpent
			}
		}
		spent = append(spent, grant)
	}
	for _, grant := range spent {
		b.change(grant)
	}
	return true, nil
}

// await has grants expect the retry that a result asks for. A caller may never send
// it, so a grant forgets the oldest of too many.
func (b *Book) await(ctx context.Context, result *waybillv1.Result) error {
	for _, id := range result.GetRetryGrants() {
		grant, err := b.get(ctx, result.GetGateway(), id)
		if err != nil {
			return err
		}
		if isGrant(grant) && grant.GetRetries() < MaxRetries*int64(UsesOf(grant)-grant.GetUsesLeft()) {
			grant.AwaitedRetries = append(grant.AwaitedRetries, result.GetRetry())
			grant.AwaitedRetries = grant.AwaitedRetries[max(0, len(grant.AwaitedRetries)-maxAwaited):]
			grant.Retries++
			b.change(grant)
		}
	}
	return nil
}

// open opens each request that has a binding. One without only gives an open request its reason.
func (b *Book) open(ctx context.Context, r *waybillv1.Receipt, requests []*waybillv1.AccessRequest) (bool, error) {
	var fresh, explained []*waybillv1.AccessRequest
	for _, request := range requests {
		known, err := b.get(ctx, r.GetGateway(), request.GetId())
		if err != nil {
			return false, err
		}
		if len(request.GetBinding()) == 0 {
			if known.GetState() == receipt.RequestOpen && known.GetReason() == "" {
				known.Reason, explained = request.GetReason(), append(explained, known)
			}
			continue
		}
		if other, err := b.standing(ctx, request.GetBinding(), nil); other != nil || err != nil {
			return false, err
		}
		// The id may be that of another gateway's request, which this one would replace.
		if taken, err := b.find(ctx, request.GetId()); taken != nil || err != nil {
			return false, err
		}
		request.State, request.Approver, request.UsesLeft = receipt.RequestOpen, nil, 0
		request.Gateway, request.Chain, request.ChainId, request.ReceiptId = r.GetGateway(), r.GetChain(), r.GetChainId(), r.GetId()
		request.CreateTime, request.ExpireTime = timestamppb.New(b.now), timestamppb.New(b.now.Add(OpenFor))
		fresh = append(fresh, request)
	}
	if room, err := b.room(ctx, callerOf(r.GetGateway(), r.GetChain())); len(fresh) > max(room, 0) || err != nil {
		return false, err
	}
	b.opened = append(b.opened, fresh...)
	for _, request := range slices.Concat(fresh, explained) {
		b.change(request)
	}
	return true, nil
}

// Answer applies an answer by approver, and returns the request as it then is.
func (b *Book) Answer(ctx context.Context, answer *waybillv1.Answer, approver *waybillv1.Principal) (*waybillv1.AccessRequest, error) {
	r, err := Get(ctx, b.reader, b.now, answer.GetRequestId())
	if err != nil {
		return nil, err
	}
	var lasts time.Duration
	switch action := answer.GetAction(); {
	case action == Deleted && isGrant(r):
		r.State = receipt.RequestVoid
	case action == Deleted || r.GetState() != receipt.RequestOpen:
		return nil, fmt.Errorf("%w: it is %s", ErrWrongState, r.GetState())
	case action == receipt.RequestApproved:
		r.State, r.Approver, r.UsesLeft = action, approver, UsesOf(r)
		if lasts, err = time.ParseDuration(cmp.Or(r.GetReview().GetDuration(), DefaultDuration)); err != nil {
			return nil, err
		}
	default:
		r.State, r.Approver, lasts = receipt.RequestDenied, approver, DeniedFor
	}
	r.ExpireTime = timestamppb.New(b.now.Add(lasts))
	b.change(r)
	return r, nil
}

// isGrant reports whether r was approved and has not ended, whether or not it has a use left.
func isGrant(r *waybillv1.AccessRequest) bool {
	return r.GetState() == receipt.RequestApproved || r.GetState() == receipt.RequestSpent
}

// UsesOf returns how many calls a request is for.
func UsesOf(r *waybillv1.AccessRequest) int32 { return max(r.GetReview().GetUses(), 1) }
