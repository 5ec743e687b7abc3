package rig

import (
	"context"
	"fmt"
	"testing"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/manifest"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// Apply applies resources written as YAML. With args, yaml is a format for them.
func (r *Rig) Apply(yaml string, args ...any) {
	r.t.Helper()
	if len(args) > 0 {
		yaml = fmt.Sprintf(yaml, args...)
	}
	documents, err := manifest.Parse("test.yaml", []byte(yaml))
	r.must(err)
	request := new(waybillv1.ApplyResourcesRequest)
	for _, document := range documents {
		request.Resources = append(request.Resources, document.Resource)
	}
	_, err = r.Resources.ApplyResources(context.Background(), request)
	r.must(err)
}

// Delete deletes a resource.
func (r *Rig) Delete(kind, name string) {
	r.t.Helper()
	_, err := r.Resources.DeleteResource(context.Background(), &waybillv1.DeleteResourceRequest{Kind: kind, Name: name})
	r.must(err)
}

// SetSecret stores a secret.
func (r *Rig) SetSecret(name, value string) {
	r.t.Helper()
	_, err := r.Secrets.SetSecret(context.Background(), &waybillv1.SetSecretRequest{Name: name, Value: value})
	r.must(err)
}

// Decisions returns every decision in the log, newest first.
func (r *Rig) Decisions() []*waybillv1.Decision {
	r.t.Helper()
	var decisions []*waybillv1.Decision
	for request := (&waybillv1.ListReceiptsRequest{PageSize: 1000}); ; {
		page, err := r.Log.ListReceipts(context.Background(), request)
		r.must(err)
		decisions = append(decisions, page.GetDecisions()...)
		if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
			return decisions
		}
	}
}

// LastReceipt returns the newest receipt.
func (r *Rig) LastReceipt() *waybillv1.Receipt {
	r.t.Helper()
	page, err := r.Log.ListReceipts(context.Background(), &waybillv1.ListReceiptsRequest{PageSize: 1})
	r.must(err)
	if len(page.GetDecisions()) == 0 {
		r.t.Fatal("the log has no receipt")
	}
	return page.GetDecisions()[0].GetReceipt()
}

// Decision returns a decision by its receipt's id.
func (r *Rig) Decision(id string) *waybillv1.Decision {
	r.t.Helper()
	found, err := r.Log.GetReceipt(context.Background(), &waybillv1.GetReceiptRequest{Id: id})
	r.must(err)
	return found.GetDecision()
}

// Result waits for an allowed call's last result, which may trail its reply.
func (r *Rig) Result(id string) *waybillv1.Result {
	r.t.Helper()
	var decision *waybillv1.Decision
	Eventually(r.t, "the result of "+id, func() bool {
		decision = r.Decision(id)
		return decision.GetResult() != nil && decision.GetStatus() != receipt.StatusOpen
	})
	return decision.GetResult()
}

// Eventually waits until done reports true.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
