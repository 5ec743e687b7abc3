package controlplane_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/test/must"
)

func TestChangesAndASlowReplicaDoNotStarveEachOther(t *testing.T) {
	t.Parallel()
	h := start(t)
	var version atomic.Int64
	var done atomic.Bool
	var admin sync.WaitGroup
	defer admin.Wait()
	defer done.Store(true)
	version.Store(h.apply(corp, tickets))
	admin.Go(func() {
		for turn := 0; !done.Load(); turn++ {
			version.Store(h.apply(with(reading, "'effect'", fmt.Sprintf("'skills': ['s%d'], 'effect'", turn))))
		}
	})

	stream := must.Get(h.replica.Commit(t.Context()))
	defer stream.Close()
	commits := func(version int64) bool {
		_ = stream.Send(&waybillv1.CommitRequest{Submissions: []*waybillv1.Submission{submission(h.allow(version))}})
		return must.Get(stream.Receive()).GetAcknowledgements()[0].GetStatus() == waybillv1.CommitStatus_COMMIT_STATUS_COMMITTED
	}
	await := func(what string, done func() bool) {
		for deadline := time.Now().Add(30 * time.Second); !done(); {
			if time.Now().After(deadline) {
				t.Fatalf("gave up waiting for %s", what)
			}
		}
	}
	await("a receipt from a replica that is slower than the changes", func() bool {
		known := version.Load()
		time.Sleep(150 * time.Millisecond)
		return commits(known)
	})
	// A replica that never catches up only slows changes down.
	stuck, began := version.Load()-1, time.Now()
	await("changes to go on", func() bool {
		before := version.Load()
		time.Sleep(20 * time.Millisecond)
		return !commits(stuck) && time.Since(began) > time.Second && version.Load() > before
	})
}
