package accounts_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/waybill-gateway/waybill/controlplane/signin"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/postgres"
	"github.com/waybill-gateway/waybill/test/rig"
)

func TestTwoControllersShareSignInsAndRefreshes(t *testing.T) {
	v := newVendor(t, rig.Options{Database: postgres.URL(t), Peer: true})
	controllers := []waybillv1connect.ReplicaServiceClient{v.asReplica(v.ControllerURL), v.asReplica(v.Peer.URL)}

	// The sign-in begins at one, comes back to the other, and is redeemed at the first.
	l, b := v.newLogin(), newBrowser("dana")
	callback := strings.Replace(b.next(b.next(l.location(loopback))), v.ControllerURL, v.Peer.URL, 1)
	_, code, _ := strings.Cut(v.link(b.open(callback), "Continue"), "&code=")
	token := must.Get(l.redeem(code))
	l.client.TokenURL = v.Peer.URL + signin.TokenPath
	_, err := l.redeem(code)
	v.contains(fmt.Sprint("the code at the other controller: ", err), "invalid_grant")
	must.Get(waybillv1connect.NewAccessServiceClient(apiclient.At(v.SignedIn(token), v.Peer.URL)).SignOut(t.Context(), &waybillv1.SignOutRequest{}))
	v.equal("the token after signing out at the other", v.standing(token), "unauthenticated")

	gatewayToken := v.connect("dana")
	for round := range int64(3) {
		gatewayToken = v.expire()
		var calls sync.WaitGroup
		for i := range 12 {
			calls.Go(func() {
				lent, err := controllers[i%2].BorrowToken(t.Context(),
					&waybillv1.BorrowTokenRequest{Server: "notes", Issuer: v.People.URL(), Subject: "dana"})
				if account, _ := v.provider.Holder(lent.GetAccessToken()); account != "dana" {
					t.Errorf("controller %d lent no good token: %v %s", i%2, err, lent.GetTrouble())
				}
			})
		}
		calls.Wait()
		v.equal("refreshes", v.refreshes.Load(), round+1)
	}

	// The replicas use the peer, and the deletion goes to the other.
	v.everywhere(gatewayToken, "account dana")
	must.Get(v.as(v.Admin).DeleteConnection(t.Context(), &waybillv1.DeleteConnectionRequest{Server: "notes", Person: "corp/dana"}))
	v.everywhere(gatewayToken, "connection_required")
}

func TestASlowProviderIsNotTakenForASilentController(t *testing.T) {
	v := newVendor(t, rig.Options{Database: postgres.URL(t), Peer: true})
	v.connect("dana")
	token := v.expire()
	v.gate.Lock()
	reply := v.call(token)
	v.gate.Unlock()
	v.contains(reply, "has not renewed the person's token in time")
	v.equal("the receipt", v.LastReceipt().GetReason(), "credential_unavailable")
}
