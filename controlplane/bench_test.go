//go:build unix

package controlplane_test

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"strconv"
	"syscall"
	"testing"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
)

var logged = flag.Int("receipts", 100_000, "the number of calls that BenchmarkFullLog logs first")

// callsPerBatch is about what one replica gathers from 64 connections.
const callsPerBatch = 32

func cpuTime() time.Duration {
	var usage syscall.Rusage
	must.Do(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func key(kind string, n int) []byte {
	sum := sha256.Sum256(strconv.AppendInt([]byte(kind), int64(n), 10))
	return sum[:]
}

// batch returns calls from number first on: each a delegated message from one of
// 200 callers, with its own chain and resource, whose result mints a task and a context.
func (h *harness) batch(first int) *waybillv1.CommitRequest {
	request := new(waybillv1.CommitRequest)
	for n := first; n < first+callsPerBatch; n++ {
		call, digest := h.allow(1), receipt.Digest(key("body", n))
		call.Subject = &waybillv1.Principal{Issuer: "https://login.example.com", Subject: "user-" + strconv.Itoa(n%200)}
		call.Actor = &waybillv1.Principal{Issuer: "https://oidc.cluster.example.com", Subject: "system:serviceaccount:agents:triage"}
		call.Chain, call.Target = []*waybillv1.Principal{call.Subject, call.Actor}, &waybillv1.Target{AccessType: "agent", Bridge: "ops", Name: "incident"}
		call.Resource, call.MessageId, call.Replica = "incident/"+strconv.Itoa(n), receipt.NewID(), "replica-1"
		call.RequestDigest, call.DispatchDigest, call.CredentialHash = digest, digest, digest
		call.Policies = []*waybillv1.PolicyVerdict{{Name: "responders", Verdict: "allow"}}
		call.Dispatch = &waybillv1.Dispatch{Audience: "https://agents.internal/incident", Method: "POST", Path: "/incident", SessionTokenHash: key("session", n)}
		done := result(call, receipt.StatusOK)
		done.GetResult().TaskId, done.GetResult().ContextId = receipt.NewID(), receipt.NewID()
		done.GetResult().Owns = &waybillv1.Ownership{Owner: key("owner", n%200), Keys: [][]byte{key("task", n), key("context", n)}}
		request.Submissions = append(request.Submissions, submission(call, []byte("\x0a\x40"+digest[7:])...), done)
	}
	return request
}

// load commits calls, and returns the CPU time for each. That includes the client's
// side of the stream, but not the making of the receipts.
func (h *harness) load(first, calls int) time.Duration {
	const batchesAhead = 64
	stream := must.Get(h.replica.Commit(h.Context()))
	defer stream.Close()
	var spent time.Duration
	for n := first; n < first+calls; {
		var requests []*waybillv1.CommitRequest
		for ; len(requests) < batchesAhead && n < first+calls; n += callsPerBatch {
			requests = append(requests, h.batch(n))
		}
		began := cpuTime()
		for _, request := range requests {
			must.Do(stream.Send(request))
			if status := must.Get(stream.Receive()).GetAcknowledgements()[0].GetStatus(); status != waybillv1.CommitStatus_COMMIT_STATUS_COMMITTED {
				h.Fatal(status)
			}
		}
		spent += cpuTime() - began
	}
	return spent / time.Duration(calls)
}

// BenchmarkCall needs some 200,000 calls (-benchtime 200000x) to take in the indexing.
func BenchmarkCall(b *testing.B) {
	b.ReportMetric(float64(start(b).load(0, b.N)), "cpu-ns/op")
}

func BenchmarkFullLog(b *testing.B) {
	h := start(b)
	const steps = 10
	for step := range steps {
		b.Logf("up to %d calls: %v of CPU for each", (step+1)**logged/steps, h.load(step**logged/steps, *logged/steps))
	}
	run := func(name string, do func()) {
		b.Run(name, func(b *testing.B) {
			began := cpuTime()
			for b.Loop() {
				do()
			}
			b.ReportMetric(float64(cpuTime()-began)/float64(b.N), "cpu-ns/op")
		})
	}
	oldest := h.list(&waybillv1.ReceiptFilter{Resource: "incident/0"})[0].GetReceipt()
	for name, filter := range map[string]*waybillv1.ReceiptFilter{
		"resource":  {Resource: oldest.GetResource()},
		"chain":     {Chain: oldest.GetChainId()},
		"subject":   {Subject: "user-7"},
		"involving": {Involving: "nobody"},
		"disjoint":  {Target: "ops", Actor: oldest.GetActor().GetSubject(), Outcome: receipt.Deny},
	} {
		run(name, func() { h.list(filter) })
	}
	run("id", func() { must.Get(h.receipts.GetReceipt(b.Context(), &waybillv1.GetReceiptRequest{Id: oldest.GetId()})) })
	run("owner", func() { h.holder(h.replica, "nobody", receipt.NewID()) })
	run("read", func() {
		for _, err := range apiclient.Messages(h.log.ReadLog(b.Context(), &waybillv1.ReadLogRequest{})) {
			must.Do(err)
		}
	})
	run("restart", h.restart)
}

func BenchmarkApplyAmong10000Policies(b *testing.B) {
	h := start(b)
	texts := []string{corp, tickets}
	for n := range 10_000 {
		texts = append(texts, with(reading, "'reading'", fmt.Sprintf("'p%d'", n)))
	}
	began := cpuTime()
	h.apply(texts...)
	b.Logf("all at once: %v of CPU", cpuTime()-began)
	snapshots := must.Get(h.replica.WatchSnapshots(b.Context(), &waybillv1.WatchSnapshotsRequest{}))
	defer snapshots.Close()
	must.Get(snapshots.Receive())
	began = cpuTime()
	for n := 0; b.Loop(); n++ {
		next(snapshots, h.apply(with(reading, "get_*", fmt.Sprint("get_", n))))
	}
	b.ReportMetric(float64(cpuTime()-began)/float64(b.N), "cpu-ns/op")
}
