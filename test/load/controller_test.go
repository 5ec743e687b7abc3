package load

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/waybill-gateway/waybill/controlplane"
	"github.com/waybill-gateway/waybill/controlplane/approval"
	"github.com/waybill-gateway/waybill/dataplane"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// sql runs a statement behind the controller's back.
func (w *world) sql(statement string) {
	w.t.Helper()
	db, err := sql.Open("sqlite", "file:"+filepath.Join(w.DataDir, controlplane.DatabaseFile)+"?_pragma=busy_timeout(30000)")
	if err == nil {
		defer db.Close()
		_, err = db.Exec(statement)
	}
	if err != nil {
		w.t.Fatal(err)
	}
}

func TestADamagedLogFailsReadinessUntilItIsMended(t *testing.T) {
	t.Parallel()
	w := newWorld(t, dataplane.Config{})
	w.AwaitReadiness("ok")
	w.StopController()
	w.sql(`DROP TRIGGER entries_no_delete; CREATE TEMP TABLE stray AS SELECT * FROM entries LIMIT 1;
		UPDATE stray SET position = 1000000; INSERT INTO entries SELECT * FROM stray`)
	w.StartController()
	w.AwaitReadiness("does not match its last checkpoint")
	w.sql(`DELETE FROM entries WHERE position = 1000000`)
	w.AwaitReadiness("ok")
	w.served(w.call(w.PersonToken("dana"), "quick", echo))
}

func TestOneAdminsStreamsAreBoundedAndStopNoCall(t *testing.T) {
	t.Parallel()
	w := newWorld(t, dataplane.Config{})
	token := w.PersonToken("dana")
	for open := 0; ; open++ {
		stream, err := w.Log.FollowReceipts(t.Context(), &waybillv1.FollowReceiptsRequest{})
		if err != nil || open > 256 {
			t.Fatalf("with %d streams: %v", open, err)
		}
		if _, err = stream.Receive(); err == nil {
			continue
		}
		if connect.CodeOf(err) != connect.CodeResourceExhausted || open < 250 {
			t.Fatalf("stream %d: %v", open, err)
		}
		break
	}
	w.served(w.call(token, "quick", echo))
}

func TestOpenAccessRequestsAreBoundedInAll(t *testing.T) {
	t.Parallel()
	w := newWorld(t, dataplane.Config{})
	w.Apply(`{kind: Policy, name: look, effect: review, subject: {any: true}, actor: {any: true}, target: {accessType: tool, server: quick, names: [echo]},
		review: {approvers: {principalKind: person}}}`)
	w.sql(fmt.Sprintf(`WITH RECURSIVE n (i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
		INSERT INTO requests (id, gateway, caller, binding, state, expires, body) SELECT i, 'default', randomblob(8), randomblob(8), 'open', %d, x'' FROM n`,
		approval.MaxOpenInAll, time.Now().Add(time.Hour).UnixNano()))
	for _, c := range [][2]string{{"dana", "is open"}, {"erin", "too many open requests"}} {
		if got := w.call(w.PersonToken(c[0]), "quick", echo); !strings.Contains(got.body, c[1]) {
			t.Errorf("%s got %s", c[0], got.body)
		}
	}
}
