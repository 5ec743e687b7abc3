package evidence_test

import (
	"bytes"
	"slices"
	"testing"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/evidence"
	"github.com/waybill-gateway/waybill/test/rig"
)

// Each process has a log and a key of its own, so an input is an edit and not a bundle.
func FuzzOnlyTheBundleAsExportedVerifies(f *testing.F) {
	gateway, exported := rig.New(f), new(bytes.Buffer)
	gateway.PersonToken("dana")
	log := waybillv1connect.NewLogServiceClient(apiclient.At(gateway.Admin, gateway.ControllerURL))
	report, err := evidence.Export(f.Context(), log, new(waybillv1.ReadLogRequest), exported, evidence.Options{})
	if err != nil {
		f.Fatal(err)
	}
	bundle := exported.Bytes()
	f.Add(uint16(0), uint16(0), []byte(nil))
	for at := 0; at < len(bundle); at += 700 {
		f.Add(uint16(at), uint16(1), []byte("1"))
	}
	f.Fuzz(func(t *testing.T, at, cut uint16, put []byte) {
		start := int(at) % (len(bundle) + 1)
		edited := slices.Concat(bundle[:start], put, bundle[min(start+int(cut), len(bundle)):])
		if _, err := evidence.VerifyBundle(t.Context(), bytes.NewReader(edited), evidence.Options{Key: report.Key}); (err == nil) != bytes.Equal(edited, bundle) {
			t.Fatalf("with %q for %d bytes after %q: %v", put, cut, bundle[max(0, start-60):start], err)
		}
	})
}
