package ledger_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/controlplane/ledger"
	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
)

// A call is what a naive search knows of one receipt.
type call struct {
	*waybillv1.Receipt
	committed  time.Time
	mintedTask string
}

func (c call) meets(f *waybillv1.ReceiptFilter) bool {
	is := func(want string, values ...string) bool { return want == "" || slices.Contains(values, want) }
	target := []string{c.Target.Bridge, c.Target.Name, c.Target.Bridge + "/" + c.Target.Name}
	involved := slices.Clone(target)
	for _, principal := range c.Chain {
		involved = append(involved, principal.Subject, principal.Display)
	}
	return is(f.Resource, c.Resource) && is(f.Subject, c.Subject.Subject, c.Subject.Display) && is(f.Actor, c.Actor.Subject, c.Actor.Display) &&
		is(f.Involving, involved...) && is(f.Target, target...) && is(f.Skill, c.Skill) && is(f.Outcome, c.Outcome) && is(f.Reason, c.Reason) &&
		is(f.Task, c.TaskId, c.mintedTask) && is(f.Message, c.MessageId) && is(f.Chain, c.ChainId) &&
		(f.Since == nil || !c.committed.Before(f.Since.AsTime())) && (f.Until == nil || c.committed.Before(f.Until.AsTime()))
}

func TestSearchAgreesWithAScan(t *testing.T) {
	f := open(t)
	random := rand.New(rand.NewPCG(3, 4))
	pick := func(values ...string) string { return values[random.IntN(len(values))] }
	word := func() string { return pick("a", "b", "a/b", "%", "*", "a\x00", "") }
	name := func() string { return pick("a", "b") }
	var calls []call
	for len(calls) < 400 {
		var batch []*waybillv1.Submission
		first := len(calls)
		for range 1 + random.IntN(20) {
			c := call{Receipt: f.allow(), mintedTask: word()}
			for range 1 + random.IntN(3) {
				c.Chain = append(c.Chain, &waybillv1.Principal{Subject: word(), Display: word()})
			}
			c.Subject, c.Actor, c.Target = c.Chain[0], c.Chain[len(c.Chain)-1], &waybillv1.Target{Bridge: name(), Name: name()}
			c.Resource, c.Skill, c.TaskId, c.MessageId, c.ChainId, c.Reason = word(), word(), word(), word(), word(), word()
			c.Outcome = pick(receipt.Allow, receipt.Deny)
			result := &waybillv1.Result{Id: receipt.NewID(), ReceiptId: c.Id, Gateway: "default", TaskId: c.mintedTask}
			calls, batch = append(calls, c), append(batch, submission(c.Receipt), &waybillv1.Submission{Record: &waybillv1.Submission_Result{Result: result}})
		}
		for i, committed := first, f.submit(batch...)[0].GetCommitTime().AsTime(); i < len(calls); i++ {
			calls[i].committed = committed
		}
	}

	compare := func(stage string) {
		for range 60 {
			filter := new(waybillv1.ReceiptFilter)
			fields := []*string{&filter.Resource, &filter.Subject, &filter.Actor, &filter.Involving, &filter.Target, &filter.Skill, &filter.Task, &filter.Message, &filter.Chain, &filter.Reason}
			for range random.IntN(4) {
				*fields[random.IntN(len(fields))] = word()
			}
			filter.Outcome = pick("", receipt.Allow, receipt.Deny)
			for _, bound := range []**timestamppb.Timestamp{&filter.Since, &filter.Until} {
				if random.IntN(4) == 0 {
					*bound = timestamppb.New(calls[random.IntN(len(calls))].committed.Add(time.Duration(random.IntN(3) - 1)))
				}
			}
			var got, want []string
			for _, c := range calls {
				if c.meets(filter) {
					want = append(want, c.Id)
				}
			}
			order, run := ledger.Order(random.IntN(2) == 0), must.Get(f.Between(t.Context(), f.head(), filter.Since, filter.Until))
			for entry, err := range f.Receipts(t.Context(), f.head(), filter, run, order) {
				got = append(got, must.Get(entry, err).GetReceipt().GetId())
			}
			if order == ledger.NewestFirst {
				slices.Reverse(got)
			}
			if !slices.Equal(got, want) {
				t.Fatalf("%s: %v finds %d receipts, and a scan %d", stage, filter, len(got), len(want))
			}
		}
	}
	compare("while segments are stored")
	f.fill()
	f.reopen()
	compare("from segments")
	cut := calls[len(calls)/2].committed
	must.Get(f.Prune(t.Context(), "admin", timestamppb.New(cut), true))
	calls = slices.DeleteFunc(calls, func(c call) bool { return c.committed.Before(cut) })
	compare("after pruning")
}

// A crash may come between any two of the transactions that store a segment or prune.
func TestWorkBehindTheCommitSurvivesACrash(t *testing.T) {
	for crashAt := int32(1); crashAt < 24; crashAt += 2 {
		t.Run(fmt.Sprint(crashAt), func(t *testing.T) {
			f := open(t)
			old, recent := f.allow(), f.allow()
			f.submit(submission(old), mint("dana", "task"))
			must.Do(f.amend())
			cut := timestamppb.New(f.now())
			recent.PolicyVersion++
			f.submit(submission(recent))

			var writes atomic.Int32
			crash := func(write func() error) error {
				if writes.Add(1) >= crashAt {
					return errors.New("crashed")
				}
				return write()
			}
			f.fault.Store(&crash)
			_, _ = f.Prune(t.Context(), "admin", cut, true)
			f.Close()
			f.fault.Store(nil)
			f.reopen()

			_, err := f.Receipt(t.Context(), f.head(), old.GetId())
			if logged := f.head().PrunedBefore > 0; logged != errors.Is(err, ledger.ErrNotFound) {
				t.Errorf("the pruning is logged: %v; the old receipt gives %v", logged, err)
			}
			must.Get(f.Prune(t.Context(), "admin", cut, true))
			must.Get(f.Receipt(t.Context(), f.head(), recent.GetId()))
			if _, err := f.db.Entry(t.Context(), 0); !errors.Is(err, store.ErrNotFound) || f.holder("dana", "task") != own || f.head().Size != 5 {
				t.Errorf("the old row gives %v, the task is %v, and the size %d", err, f.holder("dana", "task"), f.head().Size)
			}
		})
	}
}
