package receipt

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// IDIn returns, for a log line, the id of the receipt that a submission holds or is
// about. The submission need not be valid.
func IDIn(submission *waybillv1.Submission) string {
	r := &waybillv1.Receipt{Id: submission.GetResult().GetReceiptId()}
	_ = proto.UnmarshalOptions{Merge: true}.Unmarshal(submission.GetReceipt(), r)
	return fmt.Sprintf("%.36s", r.GetId())
}
