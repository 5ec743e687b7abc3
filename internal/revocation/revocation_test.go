package revocation_test

import (
	"fmt"
	"testing"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/revocation"
)

func principal(issuer, subject string) *waybillv1.Revocation {
	return &waybillv1.Revocation{Version: 7, Revoked: &waybillv1.Revocation_Principal{Principal: &waybillv1.Principal{Issuer: issuer, Subject: subject}}}
}

func TestALiftedRevocationBarsExactlyWhatBeganBefore(t *testing.T) {
	for lifted, want := range map[bool]string{false: "[revoked revoked revoked]", true: "[chain_ended allowed allowed]"} {
		r := principal("corp", "dana")
		r.Lifted = lifted
		set := revocation.NewSet([]*waybillv1.Revocation{r})
		var got []receipt.Reason
		for _, began := range []int64{6, 7, revocation.Now} {
			got = append(got, receipt.AsRefusal(set.CheckPrincipal(chain.Identity{Issuer: "corp", Subject: "dana"}, began), receipt.Allowed).Reason)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("lifted %v: got %v, want %s", lifted, got, want)
		}
	}
}

func TestNamesDoNotRunTogether(t *testing.T) {
	if revocation.Name(principal("ab", "c")) == revocation.Name(principal("a", "bc")) {
		t.Error("two principals share a revocation")
	}
}

// A hop checks only its target: its chain is checked once for each token and snapshot.
func BenchmarkCheckTarget(b *testing.B) {
	for _, size := range []int{0, 10_000} {
		var revocations []*waybillv1.Revocation
		for i := range size {
			revocations = append(revocations, principal("corp", fmt.Sprint("person-", i)))
		}
		set, target := revocation.NewSet(revocations), policy.Target{AccessType: policy.AccessAgent, Bridge: "ops", Name: "incident"}
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := set.CheckTarget(target, 1); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
