package witness_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/test/postgres"
	"github.com/waybill-gateway/waybill/test/rig"
)

func TestFailoverRaisesNoAlarm(t *testing.T) {
	var audits atomic.Int64
	r := rig.New(t, rig.Options{Database: postgres.URL(t), Peer: true, WrapController: func(controller http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			controller.ServeHTTP(w, request)
			if request.URL.Path == waybillv1connect.ReplicaServiceProveExtensionProcedure {
				audits.Add(1)
			}
		})
	}})
	// Each new stream is audited at once, and each audit is judged before the next begins.
	for _, fault := range []func(){func() {}, func() { r.Peer.Stop() }, func() { r.StopController(); r.StartController() }, func() { r.StopController(); r.StartController() }} {
		before := audits.Load()
		fault()
		r.SetSecret("changed", "at the first controller")
		rig.Eventually(t, "an audit", func() bool { r.PersonToken("dana"); return audits.Load() > before })
	}
	if strings.Contains(r.Logs(), "FORKED") {
		t.Error("the replica raised the alarm")
	}
}
