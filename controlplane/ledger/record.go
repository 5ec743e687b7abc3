package ledger

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/waybill-gateway/waybill/controlplane/approval"
	"github.com/waybill-gateway/waybill/controlplane/index"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// A record is something to log, with all worked out that needs no turn.
type record struct {
	kind       receipt.Record
	id         string
	body       []byte
	attributes []byte
	keys       index.Keys

	// receipt is nil for other kinds, which never expire or go stale.
	receipt    *waybillv1.Receipt
	freeAtSize int64
	// approvals is what the record does to access requests and grants, if anything.
	approvals *approval.Effect

	// The writer's answer. A position and a time come with COMMITTED.
	status    waybillv1.CommitStatus
	position  int64
	committed time.Time
}

// read checks a submission from a replica of gateway, and fills in r.
func (r *record) read(gateway string, submission *waybillv1.Submission) (err error) {
	var entry waybillv1.Entry
	var common interface {
		GetId() string
		GetGateway() string
	}
	// A record that is sent again must come out as the same bytes.
	stable := proto.MarshalOptions{Deterministic: true}
	switch submitted := submission.GetRecord().(type) {
	case *waybillv1.Submission_Receipt:
		r.kind, r.body, r.receipt = receipt.ReceiptRecord, submitted.Receipt, new(waybillv1.Receipt)
		r.attributes, r.freeAtSize = submission.GetAttributes(), submission.GetFreeAtSize()
		common, entry.Record = r.receipt, &waybillv1.Entry_Receipt{Receipt: r.receipt}
		if err = proto.Unmarshal(r.body, r.receipt); err == nil {
			err = checkReceipt(r.receipt, r.attributes)
		}
	case *waybillv1.Submission_Result:
		r.kind, common, entry.Record = receipt.ResultRecord, submitted.Result, &waybillv1.Entry_Result{Result: submitted.Result}
		r.body, err = stable.Marshal(submitted.Result)
	case *waybillv1.Submission_Tally:
		r.kind, common, entry.Record = receipt.TallyRecord, submitted.Tally, &waybillv1.Entry_Tally{Tally: submitted.Tally}
		r.body, err = stable.Marshal(submitted.Tally)
	default:
		err = errors.New("it holds no record")
	}
	if err != nil {
		return err
	}
	if r.id = common.GetId(); !receipt.IsID(r.id) {
		return errors.New("its id is not a UUID in lower case")
	}
	if common.GetGateway() != gateway {
		return fmt.Errorf("it names the gateway %.63q", common.GetGateway())
	}
	r.keys = index.KeysOf(&entry, r.attributes)
	r.approvals, err = approval.EffectOf(&entry, submission.GetRequests())
	return err
}

func holdsHashOf(r *waybillv1.Receipt, attributes []byte) bool {
	if len(attributes) == 0 {
		return len(r.GetAttributesHash()) == 0
	}
	sum := sha256.Sum256(attributes)
	return bytes.Equal(r.GetAttributesHash(), sum[:])
}

func checkReceipt(r *waybillv1.Receipt, attributes []byte) error {
	switch {
	case r.GetOutcome() != receipt.Allow && r.GetOutcome() != receipt.Deny:
		return errors.New("its outcome is neither allow nor deny")
	case !r.GetTime().IsValid() || !r.GetExpireTime().IsValid():
		return errors.New("it lacks a time or an expire time")
	case !holdsHashOf(r, attributes):
		return errors.New("its attributes do not match their hash")
	}
	return nil
}
