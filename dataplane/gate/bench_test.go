package gate_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-gateway/waybill/controlplane"
	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/dataplane/link"
	"github.com/waybill-gateway/waybill/dataplane/upstream"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/rig"
)

const resources = `
{kind: Bridge, name: ops, gateway: default, agentHost: "http://127.0.0.1:1"}
---
{kind: Policy, name: all, effect: allow, subject: {any: true}, actor: {any: true}, target: {accessType: agent, bridge: ops, names: ["*"]}}
---
{kind: Policy, name: second-look, effect: review, subject: {any: true}, actor: {any: true}, target: {accessType: agent, names: ["held-*"]}, review: {approvers: {any: true}}}`

var body = bytes.Repeat([]byte("x"), 1024)

// A bench is a gate on a real controller, and one caller.
type bench struct {
	*gate.Gate
	header http.Header
}

func (g bench) hop(agent string) (*gate.Hop, error) {
	target := policy.Target{AccessType: policy.AccessAgent, Bridge: "ops", Name: agent}
	caller, err := g.Authenticate(g.header, target)
	return &gate.Hop{Caller: caller, Target: target, Operation: "SendMessage", Body: body, Forward: func(_ context.Context, a *gate.Allowance) (*upstream.Request, error) {
		return &upstream.Request{Method: http.MethodPost, URL: a.Route.URL, Body: body}, nil
	}}, err
}

// newBench makes so many other policies, and count live grants, all of them the
// caller's, and as many revocations.
func newBench(b *testing.B, policies, count int) bench {
	r, logger := rig.New(b), slog.New(slog.DiscardHandler)
	var others strings.Builder
	for i := range policies {
		subject, agent := fmt.Sprint("person-", i), "triage"
		if i%2 == 0 {
			subject, agent = "dana", fmt.Sprint("agent-", i)
		}
		fmt.Fprintf(&others, "\n---\n{kind: Policy, name: p%d, effect: allow, subject: {provider: corp, subjects: [%s]}, actor: {any: true}, target: {accessType: agent, bridge: ops, names: [%s]}}", i, subject, agent)
	}
	r.Apply("%s", resources+others.String())
	client, err := apiclient.New(filepath.Join(r.DataDir, controlplane.ReplicaTokenFile), "")
	if err != nil {
		b.Fatal(err)
	}
	l := link.Open(link.Config{URLs: []string{r.ControllerURL}, Client: client, Replica: "bench", Wait: rig.Patience, Logger: logger})
	b.Cleanup(l.Close)
	g := bench{gate.New(gate.Config{Link: l, Replica: "bench", Logger: logger, Now: r.Now}), http.Header{"Authorization": {"Bearer " + r.PersonToken("dana")}}}
	b.Cleanup(g.Close)

	subjects := make([]string, count)
	for i := range subjects {
		subjects[i] = fmt.Sprint("person-", i)
	}
	for some := range slices.Chunk(subjects, 1000) {
		r.Revoke(&waybillv1.RevokeRequest{Provider: "corp", Subjects: some})
	}
	lee := waybillv1connect.NewApprovalServiceClient(apiclient.At(r.SignedIn(r.AdminJWT("lee")), r.ControllerURL))
	var granting errgroup.Group
	granting.SetLimit(16)
	for i := range count {
		granting.Go(func() error {
			hop, err := g.hop(fmt.Sprint("held-", i))
			if err == nil {
				_, err = g.Admit(b.Context(), hop)
				id := receipt.AsRefusal(err, receipt.InternalError).RequestID
				_, err = lee.AnswerAccessRequest(b.Context(), &waybillv1.AnswerAccessRequestRequest{Id: id, Answer: receipt.RequestApproved})
			}
			return err
		})
	}
	if err := granting.Wait(); err != nil {
		b.Fatal(err)
	}
	return g
}

// BenchmarkGate times a hop through the gate, all but its commit, among 10 policies,
// among 10,000, and with 10,000 grants and revocations. They take short turns and
// report medians, so that a busy machine slows all alike.
func BenchmarkGate(b *testing.B) {
	const hopsPerTurn = 20
	gates := []bench{newBench(b, 10, 0), newBench(b, 10_000, 0), newBench(b, 10, 10_000)}
	var turns [3][]time.Duration
	for b.Loop() {
		for i, g := range gates {
			began := time.Now()
			for range hopsPerTurn {
				hop, err := g.hop("triage")
				if err != nil {
					b.Fatal(err)
				}
				if refusal := g.Decide(b.Context(), hop); refusal != nil {
					b.Fatal(refusal)
				}
			}
			turns[i] = append(turns[i], time.Since(began))
		}
	}
	median := func(turns []time.Duration) float64 {
		slices.Sort(turns)
		return float64(turns[len(turns)/2]) / hopsPerTurn
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(turns[0]), "ns/hop")
	b.ReportMetric(median(turns[1]), "ns/hop-with-policies")
	b.ReportMetric(median(turns[2]), "ns/hop-with-grants")
}
