package controlplane_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/test/must"
)

func TestRevocationsForReuseAreBoundedAndSweptOnceTheirChainsAreOver(t *testing.T) {
	t.Parallel()
	h, ctx := start(t), t.Context()
	reuse := func() (revocations int) {
		signIn := h.allow(h.version())
		h.commit(submission(signIn))
		family := &waybillv1.TokenFamily{Id: signIn.GetChainId(), Sealed: "sealed", ExpireTime: timestamppb.New(h.now().Add(time.Hour))}
		must.Get(h.replica.PutTokenFamily(ctx, &waybillv1.PutTokenFamilyRequest{Family: family}))
		must.Get(h.replica.RevokeTokenFamily(ctx, &waybillv1.RevokeTokenFamilyRequest{Id: family.GetId()}))
		return len(must.Get(h.resources.ListResources(ctx, &waybillv1.ListResourcesRequest{Kind: "Revocation"})).GetResources())
	}
	for i := range 32 {
		if got := reuse(); got != min(i+1, 30) {
			t.Fatalf("%d reuses made %d revocations", i+1, got)
		}
	}
	h.ahead.Store(int64(3 * time.Hour))
	if got := reuse(); got != 1 {
		t.Errorf("%d revocations are left", got)
	}
}
