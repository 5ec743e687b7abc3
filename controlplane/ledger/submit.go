package ledger

import (
	"bytes"
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/controlplane/approval"
	"github.com/waybill-gateway/waybill/controlplane/index"
	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	committed = waybillv1.CommitStatus_COMMIT_STATUS_COMMITTED
	stale     = waybillv1.CommitStatus_COMMIT_STATUS_STALE
	contested = waybillv1.CommitStatus_COMMIT_STATUS_CONTESTED
	expired   = waybillv1.CommitStatus_COMMIT_STATUS_EXPIRED
	invalid   = waybillv1.CommitStatus_COMMIT_STATUS_INVALID
)

// A batch is one replica's submissions. The writer owns it until done is closed.
type batch struct {
	records []record
	done    chan struct{}
	draft   *draft
	err     error
}

// Submit logs what a replica of gateway submits, and returns once all that it
// accepts is durable. After an error, submitting the same again is harmless.
func (l *Ledger) Submit(ctx context.Context, gateway string, submissions []*waybillv1.Submission) (*waybillv1.CommitResponse, error) {
	b := &batch{records: make([]record, len(submissions)), done: make(chan struct{})}
	for i, submission := range submissions {
		if err := b.records[i].read(gateway, submission); err != nil {
			b.records[i].status = invalid
			l.logger.Warn("refusing a replica's record", "gateway", gateway, "receipt", receipt.IDIn(submission), "error", err)
		}
	}

	l.waitingMu.Lock()
	l.waiting = append(l.waiting, b)
	l.waitingMu.Unlock()
	select {
	case <-b.done:
	case l.turn <- struct{}{}:
		// Whoever gets the turn commits for everyone, so its leaving must not stop that.
		l.commitWaiting(context.WithoutCancel(ctx))
	}
	if b.err != nil {
		return nil, b.err
	}
	return l.acknowledge(ctx, b)
}

// commitWaiting commits every waiting batch and gives up the turn.
func (l *Ledger) commitWaiting(ctx context.Context) {
	defer func() { <-l.turn }()
	l.waitingMu.Lock()
	batches := l.waiting
	l.waiting = nil
	l.waitingMu.Unlock()
	if len(batches) == 0 {
		return // The last writer took them all.
	}

	d, err := l.commitBatches(ctx, batches)
	for _, b := range batches {
		b.draft, b.err = d, err
		close(b.done)
	}
}

func (l *Ledger) commitBatches(ctx context.Context, batches []*batch) (*draft, error) {
	count := 0
	for _, b := range batches {
		count += len(b.records)
	}
	return l.commit(ctx, count, func(d *draft) (err error) {
		a := admission{Ledger: l, draft: d, now: l.now(), ids: make(map[string]*record, count), owners: make(map[index.Key]index.Owner, count)}
		a.book = approval.NewBook(d.reader, d.time)
		for _, b := range batches {
			for i := range b.records {
				if r := &b.records[i]; r.status != invalid {
					if r.status, err = a.admit(ctx, r); err != nil {
						return err
					}
				}
			}
		}
		d.alongside = func(tx store.Tx) error { return a.book.Write(ctx, tx) }
		return nil
	})
}

// An admission decides what goes into one draft. It remembers what the index
// will know only after the commit.
type admission struct {
	*Ledger
	draft  *draft
	now    time.Time
	ids    map[string]*record
	owners map[index.Key]index.Owner
	book   *approval.Book
}

// admit adds a record to the draft, or says why not.
func (a *admission) admit(ctx context.Context, r *record) (waybillv1.CommitStatus, error) {
	if status, err := a.repeats(ctx, r); status != 0 || err != nil {
		return status, err
	}
	if r.receipt != nil {
		if a.now.After(r.receipt.GetExpireTime().AsTime()) {
			return expired, nil
		}
		if r.receipt.GetPolicyVersion() != a.draft.version {
			return stale, nil
		}
		if taken, err := a.taken(ctx, r); taken || err != nil {
			return contested, err
		}
	}
	if r.approvals != nil {
		if taken, err := a.book.Take(ctx, r.approvals); !taken || err != nil {
			return contested, err
		}
	}
	r.position, r.committed = a.add(a.draft, r), a.draft.time
	a.ids[r.id] = r
	for _, claim := range r.keys.Claims {
		a.owners[claim.Key] = a.owners[claim.Key].Join(claim.Owner)
	}
	return committed, nil
}

// repeats answers for a record whose id is already logged, and is 0 for any other.
func (a *admission) repeats(ctx context.Context, r *record) (waybillv1.CommitStatus, error) {
	var leaf []byte
	if first, ok := a.ids[r.id]; ok {
		r.position, r.committed = first.position, first.committed
		leaf = a.draft.entries[first.position-a.draft.head.Size].Leaf
	} else if a.index.MayHold(r.id) {
		first, err := a.byID(ctx, a.draft.head, r.id)
		if first == nil {
			return 0, err
		}
		r.position, r.committed, leaf = first.GetIndex(), first.GetCommitTime().AsTime(), first.leaf
		a.draft.vouches = true
	} else {
		return 0, nil
	}
	if !bytes.Equal(leaf, receipt.AppendEntry(nil, r.position, r.committed, r.kind, r.body)) {
		a.logger.Warn("refusing a replica's record", "id", r.id, "error", "another record has its id")
		return invalid, nil
	}
	return committed, nil
}

// taken reports whether an id that a receipt claims has gone to another owner.
func (a *admission) taken(ctx context.Context, r *record) (bool, error) {
	since := r.freeAtSize
	if since > a.draft.head.Size {
		since = 0 // it was found free in a log that has since been restored
	}
	for _, claim := range r.keys.Claims {
		owner, err := a.index.Owner(ctx, claim.Key, since)
		if err != nil || owner.Join(a.owners[claim.Key]).Join(claim.Owner) != claim.Owner {
			return true, err
		}
	}
	return false, nil
}

func (l *Ledger) acknowledge(ctx context.Context, b *batch) (*waybillv1.CommitResponse, error) {
	head, fresh := b.draft.head, timestamppb.New(b.draft.time)
	acknowledgements := make([]waybillv1.Acknowledgement, len(b.records))
	response := &waybillv1.CommitResponse{
		Acknowledgements: make([]*waybillv1.Acknowledgement, len(b.records)),
		Checkpoint:       head.Checkpoint,
		PolicyVersion:    head.Version,
	}
	for i := range b.records {
		r, ack := &b.records[i], &acknowledgements[i]
		response.Acknowledgements[i], ack.Status = ack, r.status
		if r.status != committed || r.receipt == nil {
			continue
		}
		if ack.Index = r.position; r.position >= head.Size-int64(len(b.draft.entries)) {
			ack.CommitTime, ack.Path = fresh, b.draft.growth.Path(r.position)
			continue
		}
		var err error
		ack.CommitTime = timestamppb.New(r.committed)
		if ack.Path, err = l.path(ctx, head.Size, r.position); err != nil {
			return nil, err
		}
	}
	return response, nil
}
