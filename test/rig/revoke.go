package rig

import (
	"context"

	"google.golang.org/protobuf/types/known/durationpb"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
)

// Revoke revokes what request names. Unless it says otherwise, the replicas have Patience to confirm.
func (r *Rig) Revoke(request *waybillv1.RevokeRequest) *waybillv1.RevokeResponse {
	r.t.Helper()
	if request.Reason = "a drill"; request.GetWait() == nil {
		request.Wait = durationpb.New(Patience)
	}
	response, err := waybillv1connect.NewRevocationServiceClient(apiclient.At(r.Admin, r.ControllerURL)).Revoke(context.Background(), request)
	r.must(err)
	return response
}

// Lift lifts what Revoke made.
func (r *Rig) Lift(revoked *waybillv1.RevokeResponse) {
	r.t.Helper()
	request := new(waybillv1.LiftRevocationsRequest)
	for _, revocation := range revoked.GetRevocations() {
		request.Names = append(request.Names, revocation.GetName())
	}
	_, err := waybillv1connect.NewRevocationServiceClient(apiclient.At(r.Admin, r.ControllerURL)).LiftRevocations(context.Background(), request)
	r.must(err)
}
