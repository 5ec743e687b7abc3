package main

import (
	"net/http"
	"time"

	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// A tolerance says how a call may fail in a scenario.
type tolerance func(*call) bool

func noFailure(*call) bool  { return false }
func anyFailure(*call) bool { return true }
func only503(k *call) bool  { return k.status == http.StatusServiceUnavailable }

// A history is what the audit needs of the log.
type history struct {
	// receipts are by the digest of their request, and results by their receipt's id.
	receipts map[string][]*waybillv1.Receipt
	results  map[string]string
	// stale are the receipts of another version than the last change before them.
	stale []*waybillv1.Receipt
}

func (c *cluster) readLog() history {
	h := history{receipts: map[string][]*waybillv1.Receipt{}, results: map[string]string{}}
	log := waybillv1connect.NewLogServiceClient(apiclient.At(c.admin, c.controllers[0].url))
	var version int64
	for part, err := range apiclient.Messages(log.ReadLog(c.ctx, &waybillv1.ReadLogRequest{})) {
		c.must(err)
		for _, stored := range part.GetEntries() {
			var entry waybillv1.Entry
			c.must(proto.Unmarshal(stored.GetEntry(), &entry))
			switch r := entry.GetReceipt(); {
			case entry.GetChange() != nil:
				version = entry.GetChange().GetVersion()
			case entry.GetResult() != nil:
				h.results[entry.GetResult().GetReceiptId()] = entry.GetResult().GetStatus()
			case r != nil:
				h.receipts[r.GetRequestDigest()] = append(h.receipts[r.GetRequestDigest()], r)
				if r.GetPolicyVersion() != version {
					h.stale = append(h.stale, r)
				}
			}
		}
	}
	return h
}

// audit ends the load, and compares what callers got, what the upstream saw and what the log says.
func (c *cluster) audit(tolerated tolerance) {
	c.stopLoad()
	arrived := c.upstream.seenSoFar()
	h := c.readLog()
	broken := map[string][]*call{}
	const (
		ranTwice   = "ran twice"
		refusedRan = "ran though refused"
		unrecorded = "ran without exactly one receipt that allows it"
		outdated   = "were decided on a version older than an apply that had returned"
	)
	var expected, unavailable, seen int
	var slowest time.Duration
	for _, k := range c.calls {
		check := func(fault string, found bool) {
			if found {
				broken[fault] = append(broken[fault], k)
			}
		}
		carried, logged := arrived[k.id], h.receipts[k.digest]
		if k.asExpected() {
			expected++
		} else if only503(k) {
			unavailable++
		}
		slowest = max(slowest, k.took)
		check("failed", !k.asExpected() && !tolerated(k))
		check("have several receipts", len(logged) > 1)
		check(outdated, len(logged) > 0 && logged[0].GetPolicyVersion() < k.version)
		if len(carried) == 0 {
			check("were answered but did not run", k.answer == finished)
			check("were denied without a receipt", k.answer == string(receipt.NoMatchingPolicy) && len(logged) == 0)
			continue
		}
		seen++
		check(ranTwice, len(carried) > 1)
		check(refusedRan, only503(k) || k.status == http.StatusTooManyRequests)
		check(unrecorded, len(logged) != 1 || logged[0].GetId() != carried[0] || logged[0].GetOutcome() != receipt.Allow)
		check("ran though the log says that they were not sent", h.results[carried[0]] == receipt.StatusNotSent)
	}
	for fault, calls := range broken {
		c.claim(false, "%d calls %s, such as %s", len(calls), fault, calls[0])
	}
	c.claim(len(h.stale) == 0, "%d receipts follow a later change in the log", len(h.stale))
	c.claim(seen > 0 && seen == len(arrived), "the upstream saw %d calls, of which callers made %d", len(arrived), seen)
	c.verify()
	c.report.add(callsTable, c.name, c.store, len(c.calls), expected, unavailable, len(c.calls)-expected-unavailable,
		seen, seen-len(broken[unrecorded]), len(broken[ranTwice]), len(broken[refusedRan]), len(broken[outdated])+len(h.stale), slowest)
}
