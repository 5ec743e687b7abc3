package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	people, teams    = 2000, 100
	receiptsPerChain = 4
	receiptsPerBatch = 128
	// batchesInFlight keeps the controller busy while the next batch is made.
	batchesInFlight = 4

	peopleIssuer, agentIssuer = "https://login.example.com", "https://oidc.cluster.example.com"
	agent                     = "system:serviceaccount:agents:triage"
)

// resources returns a configuration that allows all the traffic, by a policy for each team.
func resources() string {
	var text strings.Builder
	fmt.Fprintf(&text, `
- {kind: IdentityProvider, name: corp, issuer: %q, audiences: [waybill], subjects: ["*"], principalKind: person, groupsClaim: groups}
- {kind: IdentityProvider, name: cluster, issuer: %q, audiences: [waybill], subjects: ["*"], principalKind: agent}
- kind: Bridge
  name: ops
  gateway: default
  agentHost: https://agents.example.com
  agents: [{name: incident, facts: {skill: "message.data[0].skill", resource: "message.data[0].id"}}]
`, peopleIssuer, agentIssuer)
	for team := range teams {
		fmt.Fprintf(&text, `- {kind: Policy, name: team-%d, subject: {provider: corp, groups: [team-%[1]d]}, actor: {provider: cluster, subjects: [%q]},
   target: {accessType: agent, bridge: ops, names: [incident]}, resources: ["incident/*"], effect: allow}
`, team, agent)
	}
	return text.String()
}

// traffic makes delegated messages with every field that a replica would fill in.
// Each has a resource of its own, and the first of each chain starts a task.
type traffic struct {
	version int64
	made    int
	// samples are spread evenly over the log, to be looked up.
	samples []*waybillv1.Receipt

	chainID    string
	attributes []byte
}

func (t *traffic) batch(size int) *waybillv1.CommitRequest {
	request := new(waybillv1.CommitRequest)
	for range size {
		r := t.receipt()
		encoded, _ := proto.Marshal(r)
		result := &waybillv1.Result{Id: receipt.NewID(), ReceiptId: r.GetId(), Gateway: r.GetGateway(), Status: receipt.StatusOK, HttpStatus: 200}
		if t.made%receiptsPerChain == 0 {
			result.TaskId, result.ContextId, result.TaskState = receipt.NewID(), receipt.NewID(), "completed"
			result.Owns = &waybillv1.Ownership{
				Owner: receipt.Hash(r.GetSubject().GetSubject())[:16],
				Keys:  [][]byte{receipt.Hash(result.GetTaskId())[:16], receipt.Hash(result.GetContextId())[:16]},
			}
		}
		request.Submissions = append(request.Submissions,
			&waybillv1.Submission{Record: &waybillv1.Submission_Receipt{Receipt: encoded}, Attributes: t.attributes},
			&waybillv1.Submission{Record: &waybillv1.Submission_Result{Result: result}})
		if t.made%9973 == 0 {
			t.samples = append(t.samples, r)
		}
		t.made++
	}
	return request
}

func (t *traffic) receipt() *waybillv1.Receipt {
	person, now := t.made/receiptsPerChain%people, time.Now()
	subject := &waybillv1.Principal{Issuer: peopleIssuer, Subject: "user-" + strconv.Itoa(person)}
	actor, team := &waybillv1.Principal{Issuer: agentIssuer, Subject: agent}, "team-"+strconv.Itoa(person%teams)
	if t.made%receiptsPerChain == 0 {
		t.chainID = receipt.NewID()
		t.attributes, _ = proto.Marshal(&waybillv1.Attributes{
			Salt: receipt.Hash(t.chainID)[:16], ChainBeginTime: timestamppb.New(now.Truncate(time.Second)),
			Subject: t.vouched("corp", map[string]any{"sub": subject.GetSubject(), "groups": []any{"staff", team}}),
			Actor:   t.vouched("cluster", map[string]any{"sub": agent}),
		})
	}
	id := receipt.NewID()
	return &waybillv1.Receipt{
		Id: id, ParentId: t.chainID, ChainId: t.chainID, Gateway: "default", Replica: "replica-1", PolicyVersion: t.version,
		Time: timestamppb.New(now), ExpireTime: timestamppb.New(now.Add(receipt.Lifetime)), ChainEndTime: timestamppb.New(now.Add(time.Hour)),
		Subject: subject, Actor: actor, Chain: []*waybillv1.Principal{subject, actor}, AttributesHash: receipt.Hash(string(t.attributes)),
		Target: &waybillv1.Target{AccessType: "agent", Bridge: "ops", Name: "incident"}, Operation: "SendMessage", MessageId: receipt.NewID(),
		Skill: "read-incident", Resource: "incident/" + strconv.Itoa(t.made), FactsSource: receipt.FromFacts, Basis: receipt.BasisFull,
		Outcome: receipt.Allow, Reason: string(receipt.Allowed), Policies: []*waybillv1.PolicyVerdict{{Name: team, Verdict: receipt.Allow}},
		RequestDigest: receipt.Digest([]byte(id)), DispatchDigest: receipt.Digest([]byte(id[1:])), CredentialHash: receipt.Digest([]byte(t.chainID)),
		Dispatch: &waybillv1.Dispatch{Audience: "https://agents.example.com/incident", Method: "POST", Path: "/incident", SessionTokenHash: receipt.Hash(t.chainID)},
	}
}

func (t *traffic) vouched(provider string, claims map[string]any) *waybillv1.PrincipalAttributes {
	kept, _ := structpb.NewStruct(claims)
	return &waybillv1.PrincipalAttributes{Provider: provider, ProviderCreated: t.version, Claims: kept}
}

// fill commits receipts until the log holds size of them.
func (b *bench) fill(ctx context.Context, size int) error {
	group, ctx := errgroup.WithContext(ctx)
	stream, err := b.replica.Commit(ctx)
	if err != nil {
		return err
	}
	sent := make(chan struct{}, batchesInFlight)
	group.Go(func() error {
		defer close(sent)
		for b.made < size {
			if err := stream.Send(b.batch(min(receiptsPerBatch, size-b.made))); err != nil {
				return err
			}
			select {
			case sent <- struct{}{}:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
	group.Go(func() error {
		for range sent {
			if err := committed(stream.Receive()); err != nil {
				return err
			}
		}
		return stream.Close()
	})
	return group.Wait()
}

// measureFill fills the log up to a size, and times the last million receipts or fewer.
func (b *bench) measureFill(ctx context.Context, size int) error {
	if err := b.fill(ctx, size-1_000_000); err != nil {
		return err
	}
	began, before := time.Now(), b.made
	err := b.fill(ctx, size)
	fmt.Printf("Filled from %d at %.0f receipts a second.\n", before, float64(b.made-before)/time.Since(began).Seconds())
	return err
}

func committed(response *waybillv1.CommitResponse, err error) error {
	for _, acknowledgement := range response.GetAcknowledgements() {
		if acknowledgement.GetStatus() != waybillv1.CommitStatus_COMMIT_STATUS_COMMITTED {
			return fmt.Errorf("a submission got %s", acknowledgement.GetStatus())
		}
	}
	return err
}
