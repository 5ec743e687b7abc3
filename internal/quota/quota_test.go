package quota_test

import (
	"context"
	"testing"
	"time"

	"github.com/waybill-gateway/waybill/internal/memory"
	"github.com/waybill-gateway/waybill/internal/quota"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const maxBody = 16 << 20

func enter(q *quota.Quota, caller int, bytes int64, stream bool) (*quota.Ticket, *receipt.Refusal) {
	ticket := new(quota.Ticket)
	refusal := q.Enter(ticket, quota.Caller{1, byte(caller)}, bytes, time.Now)
	if refusal == nil {
		if refusal = ticket.Aim("https://agent.example", stream); refusal != nil {
			ticket.Leave()
		}
	}
	return ticket, refusal
}

func TestTheDefaultsAreGenerous(t *testing.T) {
	for limit, streamers := range map[int64]int{memory.Assumed: 1, 460 << 20: 200} {
		q := quota.New(quota.Limits{Memory: limit}, maxBody)
		for i := range 5000 {
			if _, refusal := enter(q, i%streamers, 0, true); refusal != nil {
				t.Fatalf("with %d bytes, stream %d: %v", limit, i, refusal)
			}
		}
		for i := range 1024 {
			if _, refusal := enter(q, i%200, 0, false); refusal != nil {
				t.Fatalf("with %d bytes, call %d: %v", limit, i, refusal)
			}
		}
	}
}

func TestACallerAtItsLimitLeavesRoomAtItsUpstream(t *testing.T) {
	for _, stream := range []bool{false, true} {
		q := quota.New(quota.Limits{Memory: 460 << 20}, maxBody)
		for _, bytes := range []int64{maxBody, 1 << 20, 0} {
			var refusal *receipt.Refusal
			for refusal == nil {
				_, refusal = enter(q, 1, bytes, stream)
			}
			if refusal.Reason != receipt.RateLimited {
				t.Errorf("the hog got %v", refusal)
			}
		}
		if _, refusal := enter(q, 2, maxBody, stream); refusal != nil {
			t.Errorf("the next caller got %v", refusal)
		}
	}
}

func TestOneReplyAtATimeOverdraws(t *testing.T) {
	q := quota.New(quota.Limits{Memory: 64 << 20}, maxBody)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	var tickets [4]*quota.Ticket
	for i := range tickets {
		tickets[i], _ = enter(q, 1, 0, false)
		if err := tickets[i].GrowReply(ended, maxBody); (err != nil) != (i == 3) {
			t.Fatalf("reply %d: %v", i, err)
		}
	}
	go tickets[2].Leave()
	if err := tickets[3].GrowReply(t.Context(), maxBody); err != nil {
		t.Fatal(err)
	}
}

func TestAUsualCallAllocatesNothing(t *testing.T) {
	q, ticket := quota.New(quota.Limits{CallerRate: 1e9}, maxBody), new(quota.Ticket)
	if allocations := testing.AllocsPerRun(100, func() {
		if q.Enter(ticket, quota.Caller{1}, 0, time.Now) != nil || ticket.Aim("https://agent.example", false) != nil {
			t.Error("refused")
		}
		ticket.Leave()
	}); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}
