package controlplane

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	// rosterMemory is how long a replica that went away without a word is still listed.
	rosterMemory = time.Minute
	// inTouchFor is how long after its last contact a replica counts as connected.
	inTouchFor = 10 * time.Second
	// contactInterval is how often contacts are stored.
	contactInterval = 2 * time.Second
	// confirmationPoll is how often one who awaits confirmations looks for them.
	confirmationPoll = 20 * time.Millisecond
	// confirmationPause is the least time between two writes of confirmations.
	confirmationPause = 50 * time.Millisecond
)

// A roster knows the replicas of every controller, and what each has confirmed. News
// gathers in memory and is stored all at once, so that the writes it takes from the
// log do not grow with the number of replicas.
type roster struct {
	db  *store.DB
	now func() time.Time

	// mu covers news, which is by the replica's id.
	mu   sync.Mutex
	news map[instance]store.Replica
	// urgent is signalled by news that someone may be waiting for.
	urgent chan struct{}
	// storing is held from taking news until it is stored.
	storing sync.Mutex
}

// An instance is one run of a replica of one gateway.
type instance [32]byte

func instanceOf(ctx context.Context, id string) instance {
	return receipt.HashParts("replica", gatewayOf(ctx), id)
}

func newRoster(db *store.DB, now func() time.Time) *roster {
	return &roster{db: db, now: now, news: map[instance]store.Replica{}, urgent: make(chan struct{}, 1)}
}

// join lists a replica before it gets a snapshot, so that no revocation overlooks it.
// It returns a function that notes each contact. A roster that cannot be written
// keeps the news, and does not keep the replica out.
func (r *roster) join(ctx context.Context, request *waybillv1.WatchSnapshotsRequest) (see func(), err error) {
	about, err := proto.Marshal(&waybillv1.Replica{
		Gateway: gatewayOf(ctx), Name: fmt.Sprintf("%.100s", request.GetReplica()), Release: fmt.Sprintf("%.100s", request.GetRelease()),
	})
	if err != nil {
		return nil, err
	}
	who := instanceOf(ctx, request.GetInstance())
	see = func() { r.note(who, store.Replica{About: about, Seen: r.now().UnixNano()}) }
	see()
	_ = r.flush(ctx)
	return see, nil
}

func (r *roster) confirm(ctx context.Context, request *waybillv1.ConfirmRequest) {
	news := store.Replica{Confirmed: request.GetVersion(), Seen: r.now().UnixNano()}
	if request.GetLeaving() {
		news.Stopped = news.Seen
	}
	r.note(instanceOf(ctx, request.GetInstance()), news)
	if request.GetLeaving() {
		// Once it has stopped, no revocation at any controller should wait for it.
		_ = r.flush(ctx)
	}
	select {
	case r.urgent <- struct{}{}:
	default:
	}
}

func (r *roster) note(who instance, news store.Replica) {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.news[who]
	if news.About != nil {
		known.About = news.About
	}
	known.ID, known.Confirmed = who[:], max(known.Confirmed, news.Confirmed)
	known.Seen, known.Stopped = max(known.Seen, news.Seen), max(known.Stopped, news.Stopped)
	r.news[who] = known
}

// keep stores news until ctx ends. The log reports a store that cannot be written.
func (r *roster) keep(ctx context.Context) {
	ticker := time.NewTicker(contactInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-r.urgent:
		}
		_ = r.flush(ctx)
		time.Sleep(confirmationPause)
	}
}

// flush stores the news, or keeps it for the next time.
func (r *roster) flush(ctx context.Context) error {
	r.storing.Lock()
	defer r.storing.Unlock()
	r.mu.Lock()
	news := r.news
	r.news = map[instance]store.Replica{}
	r.mu.Unlock()
	if len(news) == 0 {
		return nil
	}
	err := r.db.Write(ctx, func(tx store.Tx) error {
		for _, replica := range news {
			if err := tx.MergeReplica(ctx, replica); err != nil {
				return err
			}
		}
		return tx.DeleteReplicas(ctx, r.now().Add(-rosterMemory).UnixNano())
	})
	if err != nil {
		for who, replica := range news {
			r.note(who, replica)
		}
	}
	return err
}

// list returns the replicas by gateway and name.
func (r *roster) list(ctx context.Context) ([]*waybillv1.Replica, error) {
	now := r.now()
	rows, err := r.db.Replicas(ctx, now.Add(-rosterMemory).UnixNano())
	if err != nil {
		return nil, err
	}
	replicas := make([]*waybillv1.Replica, len(rows))
	for i, row := range rows {
		replica, seen := new(waybillv1.Replica), time.Unix(0, row.Seen)
		if err := proto.Unmarshal(row.About, replica); err != nil {
			return nil, err
		}
		replica.PolicyVersion, replica.LastContactTime, replica.InTouch = row.Confirmed, timestamppb.New(seen), now.Sub(seen) < inTouchFor
		replicas[i] = replica
	}
	slices.SortFunc(replicas, func(a, b *waybillv1.Replica) int {
		return cmp.Or(cmp.Compare(a.GetGateway(), b.GetGateway()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return replicas, nil
}

// await lists the replicas once all have confirmed a version, or ctx has ended.
func (r *roster) await(ctx context.Context, version int64) ([]*waybillv1.ReplicaConfirmation, error) {
	lasting := context.WithoutCancel(ctx)
	_ = r.flush(lasting)
	for {
		replicas, err := r.list(lasting)
		if err != nil {
			return nil, fmt.Errorf("the change is in force, but its confirmations cannot be read: %w", err)
		}
		confirmations, all := make([]*waybillv1.ReplicaConfirmation, len(replicas)), true
		for i, replica := range replicas {
			confirmations[i] = &waybillv1.ReplicaConfirmation{
				Gateway: replica.GetGateway(), Replica: replica.GetName(), Confirmed: replica.GetPolicyVersion() >= version, LastContactTime: replica.GetLastContactTime(),
			}
			all = all && confirmations[i].GetConfirmed()
		}
		if all || ctx.Err() != nil {
			return confirmations, nil
		}
		select {
		case <-time.After(confirmationPoll):
		case <-ctx.Done():
		}
	}
}
