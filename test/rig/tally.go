package rig

import (
	"context"

	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// Tallied adds up the log's tallies. A replica logs its last one when it stops.
func (r *Rig) Tallied() map[receipt.Reason]int64 {
	r.t.Helper()
	log := waybillv1connect.NewLogServiceClient(apiclient.At(r.Admin, r.ControllerURL))
	sums := map[receipt.Reason]int64{}
	for part, err := range apiclient.Messages(log.ReadLog(context.Background(), &waybillv1.ReadLogRequest{})) {
		r.must(err)
		for _, stored := range part.GetEntries() {
			entry := new(waybillv1.Entry)
			r.must(proto.Unmarshal(stored.GetEntry(), entry))
			for reason, count := range entry.GetTally().GetRefusals() {
				sums[receipt.Reason(reason)] += count
			}
		}
	}
	return sums
}
