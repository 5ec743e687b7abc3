package keys

import (
	"encoding/binary"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/rig"
)

// asLaterRelease has a controller send a field that no replica knows with some
// policies: one that restricts with "new-rule", and an advisory one with "new-note".
func asLaterRelease(controller http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == api.ReplicaServiceWatchSnapshotsProcedure {
			w = &laterRelease{ResponseWriter: w}
		}
		controller.ServeHTTP(w, r)
	})
}

// A laterRelease rewrites the frames of a Connect stream: a flag, a length, a message.
type laterRelease struct {
	http.ResponseWriter
	frame []byte
}

func (l *laterRelease) Write(data []byte) (int, error) {
	if l.frame = append(l.frame, data...); len(l.frame) < 5 || len(l.frame) < 5+int(binary.BigEndian.Uint32(l.frame[1:])) {
		return len(data), nil
	}
	flag, message := l.frame[0], l.frame[5:]
	if l.frame = nil; flag == 0 {
		update := new(waybillv1.WatchSnapshotsResponse)
		must.Do(proto.Unmarshal(message, update))
		for _, item := range update.GetResources() {
			policy := item.GetResource().GetPolicy()
			if number, added := map[string]protowire.Number{"new-rule": 99, "new-note": 1099}[policy.GetName()]; added {
				policy.ProtoReflect().SetUnknown(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), "weekdays"))
			}
		}
		message = must.Get(proto.Marshal(update))
	}
	_, err := l.ResponseWriter.Write(slices.Concat(binary.BigEndian.AppendUint32([]byte{flag}, uint32(len(message))), message))
	return len(data), err
}

func (l *laterRelease) Flush()                      { l.ResponseWriter.(http.Flusher).Flush() }
func (l *laterRelease) Unwrap() http.ResponseWriter { return l.ResponseWriter }

func TestAReplicaBehindRefusesOnlyWhatItCannotEnforce(t *testing.T) {
	options := rig.Options{WrapController: asLaterRelease}
	options.Replica.Wait = rig.Patience / 10
	w := newWorld(t, options)
	const policy = `{kind: Policy, name: %s, effect: allow, subject: {any: true}, actor: {any: true}, target: {accessType: agent, bridge: ops, names: ["*"]}}`
	dana, only := w.PersonToken("dana"), replica{url: w.URL}
	w.Apply(policy, "new-note")
	last := w.send(dana)

	w.Apply(policy, "new-rule")
	const why = "Policy new-rule: Policy has a field 99, which this release does not know; upgrade the replica"
	w.awaitReadiness(only, http.StatusServiceUnavailable, "cannot enforce policy version")
	refused := w.message(w.URL, dana, "SendMessage")
	if body := read(refused); refused.StatusCode != http.StatusServiceUnavailable || w.last.Load() != last || !strings.Contains(w.Logs(), why) {
		t.Errorf("a call got %d %s", refused.StatusCode, body)
	}

	w.Delete("Policy", "new-rule")
	w.awaitReadiness(only, http.StatusOK, "ok")
	w.expect(receipt.Allowed, w.message(w.URL, dana, "SendMessage"))
}
