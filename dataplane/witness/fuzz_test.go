package witness

import (
	"strconv"
	"strings"
	"testing"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

func FuzzOnlyTheLogsOwnPastExtendsToItsHead(f *testing.F) {
	w := &world{origin: "log"}
	w.grow(11)
	proved, _ := w.prove(f.Context(), &waybillv1.ProveExtensionRequest{Sizes: []int64{1, 6, 11}})
	head, proofs := proved.GetCheckpoint(), proved.GetProofs()
	f.Add(w.checkpoint(1), proofs[0])
	f.Add(w.checkpoint(6)+"\n— log c2ln\n", proofs[1])
	f.Add(head, proofs[2])
	f.Add("log\n9223372036854775807\n", proofs[1][1:])

	f.Fuzz(func(t *testing.T, checkpoint string, proof []byte) {
		// As a head it is the controller's to choose, and must only not crash the replica.
		if extends(checkpoint, head, proof); !extends(head, checkpoint, proof) {
			return
		}
		lines := strings.Split(checkpoint, "\n")
		size, err := strconv.ParseInt(lines[1], 10, 64)
		if err != nil || size > w.size || lines[0] != w.origin {
			t.Fatalf("the log extends %q", checkpoint)
		}
		_, got, _ := parse(checkpoint)
		if _, want, _ := parse(w.checkpoint(size)); got != want {
			t.Fatalf("the log extends %q", checkpoint)
		}
	})
}
