package evidence

import (
	"runtime"
	"testing"
	"weak"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/replay"
	"github.com/waybill-gateway/waybill/test/must"
)

// One part of a run may hold hundreds of changes, each to thousands of policies.
func TestARetrialKeepsOneConfigurationAtATime(t *testing.T) {
	var trials retrial
	var h history
	var first weak.Pointer[replay.Config]
	call := &reading{entry: &waybillv1.Entry{Record: &waybillv1.Entry_Receipt{Receipt: &waybillv1.Receipt{Basis: receipt.BasisFull}}}}
	for h.version = range 3 {
		if must.Do(trials.add(call, nil, &h)); h.version == 0 {
			first = weak.Make(h.compiled)
		}
	}
	if runtime.GC(); first.Value() != nil {
		t.Error("the first configuration is still held")
	}
	if trials.decide(); trials.Contradicted != 3 {
		t.Errorf("three calls to no target gave %+v", trials.Decisions)
	}
}
