package controlplane_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
)

// snapshot returns the first update that a replica gets.
func (h *harness) snapshot(replica api.ReplicaServiceClient, instance string) *waybillv1.WatchSnapshotsResponse {
	stream := must.Get(replica.WatchSnapshots(h.Context(), &waybillv1.WatchSnapshotsRequest{Replica: instance, Instance: instance}))
	defer stream.Close()
	update, _ := next(stream, 1)
	return update
}

// opening returns a denial that opens an access request.
func opening(r *waybillv1.Receipt, id, binding string) *waybillv1.Submission {
	r.Outcome, r.RequestIds = receipt.Deny, []string{id}
	sent := submission(r)
	sent.Requests = []*waybillv1.AccessRequest{{Id: id, Binding: []byte(binding)}}
	return sent
}

const personal = `{'mcpServer': {'name': 'notes', 'gateway': 'default', 'url': 'VENDOR/mcp',
	'credential': {'personal': {'authorizationUrl': 'VENDOR/authorize', 'tokenUrl': 'VENDOR/token', 'clientId': 'notes'}}}}`

func TestNoReplicaProcedureReachesAnotherGateway(t *testing.T) {
	t.Parallel()
	h, ctx := start(t), t.Context()
	far := h.secondGateway()
	must.Get(h.secrets.SetSecret(ctx, &waybillv1.SetSecretRequest{Name: "key", Value: "marker-4711"}))
	version := h.apply(corp, ops, withSecret, reading)
	call, requestID := h.allow(version), receipt.NewID()
	began := result(call, receipt.StatusOK)
	began.GetResult().TaskId, began.GetResult().Owns = "task-1", owns("dana", "task-1")
	h.commit(submission(call, 10, 0), began, opening(h.allow(version), requestID, "binding"))
	family := &waybillv1.TokenFamily{Id: receipt.NewID(), TokenHash: []byte("hash"), Sealed: "sealed", ExpireTime: timestamppb.New(h.now().Add(time.Hour))}
	must.Get(h.replica.PutTokenFamily(ctx, &waybillv1.PutTokenFamilyRequest{Family: family}))
	var redeemed atomic.Int32
	vendor := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		redeemed.Add(1)
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"access_token": "danas", "token_type": "Bearer"}`)
	}))
	defer vendor.Close()
	h.apply(with(personal, "VENDOR", vendor.URL))
	connecting := func() *waybillv1.CreateConnectionRequest {
		return &waybillv1.CreateConnectionRequest{Server: "notes", Issuer: "https://login.example.com", Subject: "dana", Provider: "corp", Version: h.version(), Code: "code", Verifier: "verifier"}
	}
	if refusal := must.Get(h.replica.CreateConnection(ctx, connecting())); refusal.GetReason() != "" {
		t.Fatal(refusal)
	}
	wantOnlyNear := func(ask func(api.ReplicaServiceClient) error) {
		must.Do(ask(h.replica))
		h.wantCode(ask(far), connect.CodeNotFound, "")
	}

	checks := map[string]func(){
		"WatchSnapshots": func() {
			near, sent := h.snapshot(h.replica, "near").GetKeyring(), must.Get(proto.Marshal(h.snapshot(far, "far")))
			signing, next := near.GetTokenKeys()[0], near.GetTokenKeys()[1]
			for what, value := range map[string][]byte{
				"secret": []byte(near.GetSecrets()["key"]), "MAC key": near.GetMacKey(), "secret key": near.GetSecretKey(),
				"signing key": signing.GetPrivateKey(), "public key": signing.GetPublicKey(), "next key": next.GetPublicKey(),
				"URL": []byte("gateway.example.com"), "bridge": []byte("incident.internal"), "server": []byte("tickets"), "policy": []byte("reading"),
			} {
				if bytes.Contains(sent, value) {
					t.Errorf("a snapshot holds another gateway's %s", what)
				}
			}
			if next.GetPrivateKey() != nil {
				t.Error("a replica can sign with the next key")
			}
		},
		"Commit": func() {
			replacing := h.allow(h.version())
			replacing.Gateway = "far"
			for _, sent := range []*waybillv1.Submission{submission(h.allow(h.version())), result(call, receipt.StatusOK), opening(replacing, requestID, "other")} {
				if must.Get(commitAs(ctx, far, sent)).GetAcknowledgements()[0].GetStatus() == waybillv1.CommitStatus_COMMIT_STATUS_COMMITTED {
					t.Errorf("another gateway's replica logged %v", sent)
				}
			}
		},
		"Confirm": func() {
			h.snapshot(h.replica, "near")
			must.Get(far.Confirm(ctx, &waybillv1.ConfirmRequest{Instance: "near", Version: 1 << 40, Leaving: true}))
			revoked := must.Get(api.NewRevocationServiceClient(apiclient.At(h.admin, h.url)).Revoke(ctx, &waybillv1.RevokeRequest{Chain: receipt.NewID(), Reason: "a drill", Wait: durationpb.New(time.Millisecond)}))
			if first := revoked.GetReplicas()[0]; first.GetGateway() != "default" || first.GetConfirmed() {
				t.Errorf("another gateway's replica spoke for one of ours: %v", revoked.GetReplicas())
			}
		},
		"LookUpOwners": func() {
			if here, there := h.holder(h.replica, "dana", "task-1"), h.holder(far, "dana", "task-1"); here != own || there == own {
				t.Errorf("the task is %v here and %v there", here, there)
			}
		},
		"GetTaskOrigin": func() {
			wantOnlyNear(func(replica api.ReplicaServiceClient) error {
				_, err := replica.GetTaskOrigin(ctx, &waybillv1.GetTaskOriginRequest{TaskId: "task-1", Ownership: owns("dana", "task-1")})
				return err
			})
		},
		"GetAttributes": func() {
			wantOnlyNear(func(replica api.ReplicaServiceClient) error {
				_, err := replica.GetAttributes(ctx, &waybillv1.GetAttributesRequest{ReceiptId: call.GetId()})
				return err
			})
		},
		"LookUpRequests": func() {
			asked := &waybillv1.LookUpRequestsRequest{Chain: call.GetChain(), Ids: []string{requestID}, Bindings: [][]byte{[]byte("binding")}}
			if here, there := must.Get(h.replica.LookUpRequests(ctx, asked)).GetRequests(), must.Get(far.LookUpRequests(ctx, asked)).GetRequests(); len(here) != 2 || len(there) != 0 {
				t.Errorf("found %v here and %v there", here, there)
			}
		},
		"GetTokenFamily": func() {
			wantOnlyNear(func(replica api.ReplicaServiceClient) error {
				_, err := replica.GetTokenFamily(ctx, &waybillv1.GetTokenFamilyRequest{Id: family.GetId()})
				return err
			})
		},
		"PutTokenFamily": func() {
			must.Get(far.PutTokenFamily(ctx, &waybillv1.PutTokenFamilyRequest{Family: &waybillv1.TokenFamily{Id: family.GetId(), Sealed: "ended", ExpireTime: family.GetExpireTime()}}))
			if got := must.Get(h.replica.GetTokenFamily(ctx, &waybillv1.GetTokenFamilyRequest{Id: family.GetId()})).GetFamily(); !proto.Equal(got, family) {
				t.Errorf("another gateway's replica made a sign-in %v", got)
			}
		},
		"RevokeTokenFamily": func() {
			must.Get(far.PutTokenFamily(ctx, &waybillv1.PutTokenFamilyRequest{Family: &waybillv1.TokenFamily{Id: call.GetChainId(), Sealed: "forged", ExpireTime: family.GetExpireTime()}}))
			before := h.version()
			if must.Get(far.RevokeTokenFamily(ctx, &waybillv1.RevokeTokenFamilyRequest{Id: call.GetChainId()})); h.version() != before {
				t.Error("another gateway's replica revoked a chain")
			}
		},
		"CreateConnection": func() {
			_, err := far.CreateConnection(ctx, connecting())
			if h.wantCode(err, connect.CodeNotFound, ""); redeemed.Load() != 1 {
				t.Error("another gateway's replica had a code redeemed")
			}
		},
		"BorrowToken": func() {
			asked := &waybillv1.BorrowTokenRequest{Server: "notes", Issuer: "https://login.example.com", Subject: "dana"}
			if here, there := must.Get(h.replica.BorrowToken(ctx, asked)), must.Get(far.BorrowToken(ctx, asked)); here.GetAccessToken() != "danas" || proto.Size(there) != 0 {
				t.Errorf("borrowed %v here and %v there", here, there)
			}
		},
		// Gateways share the log, and this gives only its hashes.
		"ProveExtension": nil,
	}
	procedures := waybillv1.File_waybill_v1_replica_service_proto.Services().Get(0).Methods()
	for i := range procedures.Len() {
		if check, listed := checks[string(procedures.Get(i).Name())]; !listed {
			t.Errorf("%s has no check that it keeps to its gateway", procedures.Get(i).Name())
		} else if check != nil {
			check()
		}
	}
}
