package ledger_test

import (
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/controlplane/ledger"
	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/postgres"
)

// openTwo returns the ledgers of two controllers that share a database.
func openTwo(t *testing.T) (a, b *fixture) {
	t.Parallel()
	a = openAt(t, postgres.URL(t))
	return a, a.peer()
}

func TestRacingControllersKeepOneOrder(t *testing.T) {
	a, b := openTwo(t)
	race(t, a, b)
	if a.head().Checkpoint != b.head().Checkpoint {
		t.Errorf("two heads: %v and %v", a.head(), b.head())
	}
}

func TestWhatOneControllerCommitsBindsTheOther(t *testing.T) {
	a, b := openTwo(t)
	sent, old := a.invent("dana", "context", 0), submission(b.allow())
	a.submit(sent)
	if b.holder("dana", "context") != own || b.submit(b.invent("eve", "context", 0))[0].GetStatus() != contested {
		t.Error("the other controller does not know the owner")
	}
	must.Do(a.amend())
	if acks := b.submit(sent, old); acks[0].GetStatus() != committed || acks[1].GetStatus() != waybillv1.CommitStatus_COMMIT_STATUS_STALE || b.head().Size != 2 {
		t.Errorf("a resent and an outdated receipt got %v, and left %d entries", acks, b.head().Size)
	}
	if err := b.Amend(t.Context(), &waybillv1.Change{Version: 1}, func(store.Tx) error { return nil }); !errors.Is(err, ledger.ErrAmended) {
		t.Errorf("a change that was overtaken gave %v", err)
	}
}

func TestWaitersAreWokenEvenWithoutNotifications(t *testing.T) {
	a, b := openTwo(t)
	for range 2 {
		waiting := b.head()
		must.Do(a.amend())
		<-waiting.Grown()
		<-waiting.Amended()
		a.sql(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'SET %LISTEN%'`)
	}
}

func TestOwnersOutlastAPruningThatAControllerMissed(t *testing.T) {
	a, b := openTwo(t)
	b.Close() // It no longer follows by itself.
	a.submit(mint("dana", "pruned"), submission(a.allow()))
	must.Get(a.Prune(t.Context(), "admin", timestamppb.New(a.now()), true))
	for stage, between := range []func(){func() {}, b.reopen, b.fill, a.fill, b.reopen} {
		between()
		if b.holder("dana", "pruned") != own || b.submit(b.invent("eve", "pruned", 0))[0].GetStatus() != contested || b.head().PrunedBefore != 2 {
			t.Errorf("stage %d: the id is %v", stage, b.holder("dana", "pruned"))
		}
	}
}

func TestAControllerSignsNothingOnADatabaseThatWentBack(t *testing.T) {
	a, _ := openTwo(t)
	a.submit(submission(a.allow()))
	next := submission(a.allow())
	a.submit(submission(a.allow()))
	a.sql(`DELETE FROM entries WHERE position = 1; DELETE FROM commits WHERE size = 2`)
	for restarted := a.peer(); restarted.head().Size < 4; restarted.submit(submission(restarted.allow())) {
		if _, err := a.Submit(t.Context(), "default", []*waybillv1.Submission{next}); !errors.Is(err, ledger.ErrDamaged) {
			t.Errorf("at size %d: %v", restarted.head().Size, err)
		}
	}
}

func TestAResentRecordIsNotAcknowledgedWhileTheStandbyIsAway(t *testing.T) {
	t.Parallel()
	server := postgres.Own(t)
	f := openAt(t, must.Get(server.NewDatabase(t.Context())))
	sent := submission(f.allow())
	f.submit(sent)
	f.sql(`ALTER SYSTEM SET synchronous_standby_names = 'absent'`)
	must.Do(server.Restart())

	answered := make(chan error, 1)
	go func() {
		_, err := f.Submit(t.Context(), "default", []*waybillv1.Submission{sent})
		answered <- err
	}()
	watcher := must.Get(pgx.Connect(t.Context(), f.location))
	defer watcher.Close(t.Context())
	for must.Get(watcher.Exec(t.Context(), `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'`)).RowsAffected() == 0 && len(answered) == 0 {
		time.Sleep(10 * time.Millisecond)
	}
	if err := <-answered; !errors.Is(err, ledger.ErrUnavailable) {
		t.Errorf("Submit gave %v", err)
	}
}
