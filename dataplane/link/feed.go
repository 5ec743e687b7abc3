package link

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/release"
)

// shortestSilence is the least that counts as silence, since a controller with
// nothing to say speaks only once a second.
const shortestSilence = 2500 * time.Millisecond

var errRevocationsLost = errors.New("the controller has lost revocations, as after a restore; the replica's log names them")

type feed struct {
	builder *snapshot.Builder
	latest  atomic.Pointer[edition]
	// heard is when a controller last confirmed the latest snapshot.
	heard atomic.Pointer[time.Time]
	// obstacle is what has kept it from a snapshot since, if that was not silence.
	obstacle atomic.Pointer[error]
	// logFault is the controller's last word on why it cannot record, or empty.
	logFault atomic.Pointer[string]
}

// An edition is a snapshot, or nil before the first, and word of the next one.
type edition struct {
	snapshot *snapshot.Snapshot
	replaced chan struct{}
}

func (f *feed) open(logger *slog.Logger) {
	f.builder = snapshot.NewBuilder(logger)
	f.latest.Store(&edition{replaced: make(chan struct{})})
	f.heard.Store(new(time.Time))
}

// Snapshot returns the newest snapshot, or nil before the first, and a channel
// that is closed when it is replaced.
func (l *Link) Snapshot() (*snapshot.Snapshot, <-chan struct{}) {
	latest := l.feed.latest.Load()
	return latest.snapshot, latest.replaced
}

// SnapshotAfter waits for a snapshot other than old, which may be nil.
func (l *Link) SnapshotAfter(old *snapshot.Snapshot, deadline time.Time) (*snapshot.Snapshot, error) {
	latest, replaced := l.Snapshot()
	if latest != old {
		return latest, nil
	}
	select {
	case <-replaced:
		latest, _ = l.Snapshot()
		return latest, nil
	case <-time.After(time.Until(deadline)):
		return nil, ErrUnavailable
	}
}

// InTouch reports whether a controller has been heard within the time that calls wait.
func (l *Link) InTouch() bool {
	return time.Since(*l.feed.heard.Load()) < max(l.config.Wait, shortestSilence)
}

// watch follows one stream of snapshots. One that does not compile ends the
// stream and leaves the last good one, on which the log accepts no receipt.
func (l *Link) watch(ctx context.Context, e *errand) error {
	request := &waybillv1.WatchSnapshotsRequest{Replica: l.config.Replica, Instance: l.instance, Release: release.Version()}
	first := true
	for update, err := range apiclient.Messages(l.controller.WatchSnapshots(ctx, request)) {
		// A stream that is cut for its token may be followed by one with the token that replaced it.
		if first && connect.CodeOf(err) == connect.CodeUnauthenticated {
			return l.stall(errTokenRefused, err)
		} else if err != nil {
			return err
		}
		e.rest()
		if fault := update.GetLogFault(); fault != "" && e.superseded() {
			// Readiness must follow the controller that records have moved to.
			return errors.New(fault)
		}
		l.feed.logFault.Store(new(update.GetLogFault()))
		if first || update.GetVersion() != l.feed.latest.Load().snapshot.Version {
			next, err := l.feed.builder.Apply(update, first)
			if err != nil {
				return l.stall(fmt.Errorf("cannot enforce policy version %d, which may need a later release; the replica's log says why", update.GetVersion()), err)
			}
			if held, _ := l.Snapshot(); first && held != nil {
				if lost := held.Revocations.LostIn(next.Revocations); len(lost) > 0 {
					return l.stall(errRevocationsLost, fmt.Errorf("revoke these again: %s", strings.Join(lost, ", ")))
				}
			}
			l.feed.obstacle.Store(nil)
			l.feed.heard.Store(new(time.Now()))
			close(l.feed.latest.Swap(&edition{snapshot: next, replaced: make(chan struct{})}).replaced)
		} else {
			l.feed.heard.Store(new(time.Now()))
		}
		e.answered()
		e.expect()
		first = false
	}
	return errors.New("the controller ended the stream")
}
