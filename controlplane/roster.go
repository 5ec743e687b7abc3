package controlplane

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// rosterMemory is how long a replica that went away without a word is still listed.
const rosterMemory = time.Minute

// A roster knows the replicas of this controller, and what each has confirmed.
type roster struct {
	now func() time.Time

	mu      sync.Mutex
	members map[instance]*member
	// changed is closed, and replaced, at each confirmation.
	changed chan struct{}
}

// An instance is one run of a replica. Names need not differ.
type instance struct{ gateway, id string }

type member struct {
	name      string
	seen      time.Time
	confirmed int64
	left      bool
}

func newRoster(now func() time.Time) *roster {
	return &roster{now: now, members: map[instance]*member{}, changed: make(chan struct{})}
}

// see notes that a replica is connected.
func (r *roster) see(who instance, name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.members[who] == nil {
		r.forget()
		r.members[who] = &member{name: name}
	}
	r.members[who].seen = r.now()
}

func (r *roster) forget() {
	now := r.now()
	maps.DeleteFunc(r.members, func(_ instance, m *member) bool { return now.Sub(m.seen) > rosterMemory })
}

func (r *roster) confirm(who instance, version int64, leaving bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m := r.members[who]; m != nil {
		m.confirmed, m.left = version, m.left || leaving
		close(r.changed)
		r.changed = make(chan struct{})
	}
}

// await lists the replicas once all have confirmed a version, or ctx has ended.
func (r *roster) await(ctx context.Context, version int64) []*waybillv1.ReplicaConfirmation {
	for {
		replicas, changed := r.list(version)
		if ctx.Err() != nil || !slices.ContainsFunc(replicas, func(c *waybillv1.ReplicaConfirmation) bool { return !c.GetConfirmed() }) {
			return replicas
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (r *roster) list(version int64) (replicas []*waybillv1.ReplicaConfirmation, changed <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.forget()
	for who, m := range r.members {
		if !m.left {
			replicas = append(replicas, &waybillv1.ReplicaConfirmation{
				Gateway: who.gateway, Replica: m.name, Confirmed: m.confirmed >= version, LastContactTime: timestamppb.New(m.seen),
			})
		}
	}
	slices.SortFunc(replicas, func(a, b *waybillv1.ReplicaConfirmation) int {
		return cmp.Or(cmp.Compare(a.GetGateway(), b.GetGateway()), cmp.Compare(a.GetReplica(), b.GetReplica()))
	})
	return replicas, r.changed
}
