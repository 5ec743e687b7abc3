package ledger_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/note"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/controlplane/ledger"
	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/postgres"
)

const (
	committed = waybillv1.CommitStatus_COMMIT_STATUS_COMMITTED
	contested = waybillv1.CommitStatus_COMMIT_STATUS_CONTESTED
	nobody    = waybillv1.Holder_HOLDER_NOBODY
	own       = waybillv1.Holder_HOLDER_CALLER
	other     = waybillv1.Holder_HOLDER_OTHER
)

// A fixture is a ledger on a real store, with small segments, a clock that ticks a
// millisecond each time it is read, and writes that can be made to fail.
type fixture struct {
	*ledger.Ledger
	store.Writer
	t        *testing.T
	location string
	db       *store.DB
	key      ledger.Key
	clock    *atomic.Int64
	// fault, if set, stands in for every write.
	fault atomic.Pointer[func(write func() error) error]
}

func open(t *testing.T) *fixture {
	t.Parallel()
	return openAt(t, cmp.Or(postgres.Chosen(t), filepath.Join(t.TempDir(), "db")))
}

func openAt(t *testing.T, location string) *fixture {
	first := &fixture{t: t, location: location, key: must.Get(ledger.ParseKey(must.Get(ledger.NewKey()))), clock: new(atomic.Int64)}
	first.clock.Store(time.Now().UnixNano())
	return first.peer()
}

// peer returns another controller's ledger on the same store.
func (f *fixture) peer() *fixture {
	peer := &fixture{t: f.t, location: f.location, db: must.Get(store.Open(f.t.Context(), f.location)), key: f.key, clock: f.clock}
	peer.Writer = peer.db
	peer.reopen()
	f.t.Cleanup(func() {
		peer.Close()
		must.Do(peer.db.Close())
	})
	return peer
}

// reopen forgets all that is in memory, as a crash would. Close writes nothing.
func (f *fixture) reopen() {
	if f.Ledger != nil {
		f.Close()
	}
	f.Ledger = must.Get(ledger.Open(f.t.Context(), ledger.Config{
		Reader: f.db.Reader, Writer: f, Key: f.key, Logger: slog.New(slog.DiscardHandler), Now: f.now, SegmentSize: 50,
	}))
}

func (f *fixture) now() time.Time { return time.Unix(0, f.clock.Add(int64(time.Millisecond))) }

func (f *fixture) Write(ctx context.Context, change func(store.Tx) error) error {
	write := func() error { return f.db.Write(ctx, change) }
	if fault := f.fault.Load(); fault != nil {
		return (*fault)(write)
	}
	return write()
}

func (f *fixture) head() *ledger.Head { return must.Get(f.Head(f.t.Context())) }

func (f *fixture) allow() *waybillv1.Receipt {
	return &waybillv1.Receipt{
		Id: receipt.NewID(), Gateway: "default", PolicyVersion: f.head().Version, Outcome: receipt.Allow,
		Time: timestamppb.New(f.now()), ExpireTime: timestamppb.New(f.now().Add(receipt.Lifetime)),
	}
}

func submission(r *waybillv1.Receipt) *waybillv1.Submission {
	return &waybillv1.Submission{Record: &waybillv1.Submission_Receipt{Receipt: must.Get(proto.Marshal(r))}}
}

func owns(owner, id string) *waybillv1.Ownership {
	return &waybillv1.Ownership{Owner: []byte(owner), Keys: [][]byte{[]byte(id)}}
}

// invent returns a receipt that claims an id, found free when the log had a size.
func (f *fixture) invent(owner, id string, freeAt int64) *waybillv1.Submission {
	r := f.allow()
	r.Owns = owns(owner, id)
	invented := submission(r)
	invented.FreeAtSize = freeAt
	return invented
}

func mint(owner, id string) *waybillv1.Submission {
	return &waybillv1.Submission{Record: &waybillv1.Submission_Result{Result: &waybillv1.Result{Id: receipt.NewID(), Gateway: "default", Owns: owns(owner, id)}}}
}

func (f *fixture) holder(owner, id string) waybillv1.Holder {
	return must.Get(f.Holders(f.t.Context(), "default", owns(owner, id))).GetHolders()[0]
}

// submit checks the proof of every receipt that is committed, as a guard would.
func (f *fixture) submit(submissions ...*waybillv1.Submission) []*waybillv1.Acknowledgement {
	response := must.Get(f.Submit(f.t.Context(), "default", submissions))
	for i, ack := range response.GetAcknowledgements() {
		if body := submissions[i].GetReceipt(); body != nil && ack.GetStatus() == committed {
			leaf := receipt.AppendEntry(nil, ack.GetIndex(), ack.GetCommitTime().AsTime(), receipt.ReceiptRecord, body)
			must.Get(receipt.VerifyProof(&waybillv1.Proof{Entry: leaf, Path: ack.GetPath(), Checkpoint: response.GetCheckpoint()}, must.Get(note.NewVerifier(f.Key()))))
		}
	}
	return response.GetAcknowledgements()
}

// fill logs enough to push all that came before out of memory and into segments.
func (f *fixture) fill() {
	var filler []*waybillv1.Submission
	for range 110 {
		filler = append(filler, mint("filler", receipt.NewID()))
	}
	stored := f.head().Size
	f.submit(filler...)
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if segments := must.Get(f.db.Segments(f.t.Context())); len(segments) > 0 && segments[len(segments)-1].Stop >= stored+50 {
			return
		}
	}
	f.t.Fatal("no segment was stored")
}

func (f *fixture) amend() error {
	return f.Amend(f.t.Context(), &waybillv1.Change{Version: f.head().Version + 1}, func(store.Tx) error { return nil })
}

func TestSendingAgainIsHarmless(t *testing.T) {
	f := open(t)
	sent, minted := submission(f.allow()), mint("dana", "task")
	tally := &waybillv1.Submission{Record: &waybillv1.Submission_Tally{Tally: &waybillv1.Tally{
		Id: receipt.NewID(), Gateway: "default", Refusals: map[string]int64{"a": 1, "b": 2, "c": 3, "d": 4},
	}}}
	f.submit(sent, minted, sent, tally, minted)
	if size := f.head().Size; size != 3 {
		t.Fatalf("the log has %d entries", size)
	}
	for _, between := range []func(){func() {}, func() { must.Do(f.amend()) }, f.fill, f.reopen} {
		between()
		size := f.head().Size
		again := f.submit(sent, minted, tally, submission(f.allow()))
		if again[0].GetStatus() != committed || again[0].GetIndex() != 0 || again[1].GetStatus() != committed || again[2].GetStatus() != committed || f.head().Size != size+1 {
			t.Errorf("the log grew from %d to %d: %v", size, f.head().Size, again)
		}
	}
}

func TestMemoryAgreesWithTheStoreAfterAFailedCommit(t *testing.T) {
	for name, stored := range map[string]bool{"lost": false, "stored yet reported as failed": true} {
		t.Run(name, func(t *testing.T) {
			f := open(t)
			f.submit(submission(f.allow()))
			fault := func(write func() error) error {
				if stored {
					must.Do(write())
				}
				return errors.New("I/O error")
			}
			f.fault.Store(&fault)
			sent, waiting := f.invent("dana", "context", 1), f.head()
			if _, err := f.Submit(t.Context(), "default", []*waybillv1.Submission{sent}); !errors.Is(err, ledger.ErrUnavailable) {
				t.Fatalf("Submit gave %v", err)
			}
			if got := f.holder("dana", "context"); (got == own) != stored {
				t.Errorf("the context is %v", got)
			}
			if err := f.amend(); !errors.Is(err, ledger.ErrUnavailable) || (f.head().Version == 1) != stored {
				t.Fatalf("Amend gave %v, and the version is %d", err, f.head().Version)
			}
			if stored {
				<-waiting.Amended()
			}
			f.fault.Store(nil)
			if ack := f.submit(sent, submission(f.allow()))[0]; ack.GetStatus() != committed || ack.GetIndex() != 1 {
				t.Errorf("sent again: %v", ack)
			}
			before := f.head()
			if f.reopen(); f.head().Checkpoint != before.Checkpoint || f.head().Version != before.Version {
				t.Errorf("memory had %v, and the store %v", before, f.head())
			}
		})
	}
}

func TestAnIDHasOneOwnerOrNone(t *testing.T) {
	f := open(t)
	acks := f.submit(f.invent("dana", "a", 0), f.invent("eve", "a", 0), f.invent("dana", "a", 0), mint("dana", "b"), f.invent("eve", "b", 0))
	if got := fmt.Sprint(acks[1].GetStatus(), acks[2].GetStatus(), acks[4].GetStatus()); got != fmt.Sprint(contested, committed, contested) {
		t.Errorf("in one batch: %s", got)
	}
	f.submit(mint("dana", "shared"), mint("dana", "later"))
	f.submit(mint("eve", "shared"))
	for stage, between := range []func(){func() {}, f.reopen, f.prune, f.reopen, f.fill, f.reopen} {
		between()
		got := fmt.Sprint(f.holder("dana", "a"), f.holder("eve", "a"), f.holder("dana", "b"), f.holder("dana", "shared"), f.holder("eve", "shared"), f.holder("dana", "c"))
		if got != fmt.Sprint(own, other, own, other, other, nobody) {
			t.Errorf("stage %d: %s", stage, got)
		}
		for _, freeAt := range []int64{0, 1 << 40} {
			if status := f.submit(f.invent("eve", "a", freeAt))[0].GetStatus(); status != contested {
				t.Errorf("stage %d, free at %d: %v", stage, freeAt, status)
			}
		}
	}
	if f.submit(mint("eve", "later")); f.holder("dana", "later") != other || f.holder("eve", "later") != other {
		t.Error("an id that was stored for one owner and then given to another is somebody's")
	}
}

func TestRacingWritersKeepOneOrder(t *testing.T) { race(t, open(t)) }

// race has writers on each of some ledgers contend for ids, while the first is amended.
func race(t *testing.T, ledgers ...*fixture) {
	f := ledgers[0]
	var wins [40]atomic.Int32
	var writers sync.WaitGroup
	for writer := range 6 {
		writers.Go(func() {
			f := ledgers[writer%len(ledgers)]
			for id := range wins {
				status := waybillv1.CommitStatus_COMMIT_STATUS_STALE
				for status == waybillv1.CommitStatus_COMMIT_STATUS_STALE {
					status = f.submit(f.invent(fmt.Sprint(writer), fmt.Sprint(id), 0), submission(f.allow()))[0].GetStatus()
				}
				if status == committed {
					wins[id].Add(1)
				}
			}
		})
	}
	writers.Go(func() {
		for range 20 {
			must.Do(f.amend())
			f.clock.Add(-int64(time.Second))
		}
	})
	writers.Wait()
	for id := range wins {
		if wins[id].Load() != 1 {
			t.Errorf("%d writers got id %d", wins[id].Load(), id)
		}
	}
	var version int64
	var last time.Time
	for _, row := range must.Get(f.db.Entries(t.Context(), 0, f.head().Size)) {
		entry := new(waybillv1.Entry)
		must.Do(proto.Unmarshal(row.Leaf, entry))
		version = max(version, entry.GetChange().GetVersion())
		if r := entry.GetReceipt(); r != nil && r.GetPolicyVersion() != version || entry.GetCommitTime().AsTime().Before(last) {
			t.Fatalf("under version %d, after %v: %v", version, last, entry)
		}
		last = entry.GetCommitTime().AsTime()
	}
}
