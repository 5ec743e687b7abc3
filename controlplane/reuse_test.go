package controlplane_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/test/must"
)

// signedIn returns the chain of a new sign-in, which ends in an hour.
func (h *harness) signedIn() string {
	signIn := h.allow(h.version())
	h.commit(submission(signIn))
	family := &waybillv1.TokenFamily{Id: signIn.GetChainId(), Sealed: "sealed", ExpireTime: timestamppb.New(h.now().Add(time.Hour))}
	must.Get(h.replica.PutTokenFamily(h.Context(), &waybillv1.PutTokenFamilyRequest{Family: family}))
	return family.GetId()
}

// reuse reports a sign-in as used twice, and returns all revocations.
func (h *harness) reuse(chain string) []*waybillv1.Resource {
	must.Get(h.replica.RevokeTokenFamily(h.Context(), &waybillv1.RevokeTokenFamilyRequest{Id: chain}))
	return must.Get(h.resources.ListResources(h.Context(), &waybillv1.ListResourcesRequest{Kind: "Revocation"})).GetResources()
}

func TestRevocationsForReuseAreBoundedAndSweptOnceTheirChainsAreOver(t *testing.T) {
	t.Parallel()
	h := start(t)
	for i := range 32 {
		if got := len(h.reuse(h.signedIn())); got != min(i+1, 30) {
			t.Fatalf("%d reuses made %d revocations", i+1, got)
		}
	}
	h.ahead.Store(int64(3 * time.Hour))
	if got := len(h.reuse(h.signedIn())); got != 1 {
		t.Errorf("%d revocations are left", got)
	}
}

func TestAReuseNeverMakesAnAdminsRevocationExpire(t *testing.T) {
	t.Parallel()
	h := start(t)
	admin := api.NewRevocationServiceClient(apiclient.At(h.admin, h.url))
	revoke := func(chain string) string {
		request := &waybillv1.RevokeRequest{Chain: chain, Reason: "stolen", Wait: durationpb.New(time.Millisecond)}
		return must.Get(admin.Revoke(t.Context(), request)).GetRevocations()[0].GetName()
	}
	reusedFirst, liftedFirst := h.signedIn(), h.signedIn()
	h.reuse(reusedFirst)
	revoke(reusedFirst)
	must.Get(admin.LiftRevocations(t.Context(), &waybillv1.LiftRevocationsRequest{Names: []string{revoke(liftedFirst)}, Reason: "found"}))
	h.reuse(liftedFirst)

	h.ahead.Store(int64(3 * time.Hour))
	if got := h.reuse(h.signedIn()); len(got) != 3 {
		t.Errorf("the sweep left %v", got)
	}
}
