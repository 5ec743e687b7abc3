package rig

import (
	"context"

	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// Tallied adds up the log's tallies. A replica logs its last one when it stops.
func (r *Rig) Tallied() map[receipt.Reason]int64 {
	r.t.Helper()
	stream, err := waybillv1connect.NewLogServiceClient(r.Admin, r.ControllerURL).ReadLog(context.Background(), &waybillv1.ReadLogRequest{})
	r.must(err)
	sums := map[receipt.Reason]int64{}
	for stream.Receive() {
		for _, stored := range stream.Msg().GetEntries() {
			entry := new(waybillv1.Entry)
			r.must(proto.Unmarshal(stored.GetEntry(), entry))
			for reason, count := range entry.GetTally().GetRefusals() {
				sums[receipt.Reason(reason)] += count
			}
		}
	}
	r.must(stream.Err())
	return sums
}
