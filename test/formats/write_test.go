package formats

import (
	"bytes"
	"cmp"
	"database/sql"
	"encoding/json"
	"flag"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/controlplane"
	"github.com/waybill-gateway/waybill/controlplane/ledger"
	"github.com/waybill-gateway/waybill/controlplane/store"
	"github.com/waybill-gateway/waybill/controlplane/vault"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/evidence"
	"github.com/waybill-gateway/waybill/test/rig"
)

var keep = flag.String("keep", "", "a new `folder` in which to keep the sample that this version writes")

// segmentSize is small, so that a small log has a stored index.
const segmentSize = 16

// passingTables have rows only while a disk is full or a replica is starved.
var passingTables = []string{"probe", "respites"}

// This fails when a new table, entry or kind is missing from the history.
func TestThisVersionWritesAWholeSample(t *testing.T) {
	t.Parallel()
	s := writeSample(t, cmp.Or(*keep, filepath.Join(t.TempDir(), "sample")))
	db := openSQLite(t, filepath.Join(s.copyData(t), controlplane.DatabaseFile))
	for _, table := range column(t, db, `SELECT name FROM sqlite_schema WHERE type = 'table'`) {
		if !slices.Contains(passingTables, table) && len(column(t, db, `SELECT 1 FROM `+table)) == 0 {
			t.Errorf("the table %s has no row", table)
		}
	}
	everyKind(t, new(waybillv1.Entry), column(t, db, `SELECT entry FROM entries`))
	everyKind(t, new(waybillv1.Resource), column(t, db, `SELECT body FROM resources WHERE body IS NOT NULL`))
	start(t, s, controlplane.Config{DataDir: s.copyData(t)}, s.Written).carryOn()
}

// everyKind checks that each member of a message's oneof is among some stored messages.
func everyKind(t *testing.T, message proto.Message, stored []string) {
	oneof, seen := message.ProtoReflect().Descriptor().Oneofs().Get(0), map[protoreflect.FieldDescriptor]bool{}
	for _, text := range stored {
		check(t, proto.Unmarshal([]byte(text), message))
		seen[message.ProtoReflect().WhichOneof(oneof)] = true
	}
	for i := range oneof.Fields().Len() {
		if kind := oneof.Fields().Get(i); !seen[kind] {
			t.Errorf("the sample has no %s", kind.FullName())
		}
	}
}

func writeSample(t *testing.T, dir string) sample {
	h := liveHistory(t)
	check(t, os.Mkdir(dir, 0o750))
	check(t, os.Mkdir(filepath.Join(dir, dataFolder), 0o750))
	h.recordAnswers()
	h.Confirmed = map[string]int64{}
	h.export(dir, partBundle, &waybillv1.ReadLogRequest{Since: timestamppb.New(h.pruned)})
	whole := h.export(dir, wholeBundle, new(waybillv1.ReadLogRequest))
	h.LogKey, h.Checkpoint, h.Entries, h.Receipts = whole.Key, whole.Checkpoint, whole.Size, whole.Receipts
	h.StopController()
	h.Written = h.Now().UTC()

	h.storeIndex()
	must(controlplane.Backup(t.Context(), controlplane.Config{DataDir: h.DataDir}, filepath.Join(dir, backupFile)))
	copyFiles(t, filepath.Join(dir, dataFolder), h.DataDir)
	check(t, os.WriteFile(filepath.Join(dir, factsFile), append(must(json.MarshalIndent(h.facts, "", " ")), '\n'), 0o600))
	return sample{dir, h.facts}
}

func (h *history) recordAnswers() {
	record := func(token, method string, request map[string]any) {
		response := ask(h.t, h.ControllerURL, token, method, request)
		// These two are of the moment, and are not stored.
		delete(response, "loan")
		delete(response, "logSize")
		if len(response) == 0 {
			h.t.Fatalf("%s %v found nothing", method, request)
		}
		h.Answers = append(h.Answers, answer{method, token, request, response})
	}
	admin := readToken(h.DataDir, controlplane.AdminTokenFile)
	for _, method := range []string{
		"ResourceService/ListResources", "SecretService/ListSecrets", "KeyService/ListKeys", "ReplicaTokenService/ListReplicaTokens",
		"LogService/ListChanges", "ReceiptService/ListReceipts", "ApprovalService/ListAccessRequests", "ConnectionService/ListConnections",
	} {
		record(admin, method, map[string]any{})
	}
	for _, filter := range []map[string]any{{"resource": "incident/4711", "outcome": "allow"}, {"involving": "triage"}, {"task": "task-1"}} {
		record(admin, "ReceiptService/ListReceipts", map[string]any{"filter": filter})
	}
	record(admin, "ReceiptService/GetReceipt", map[string]any{"id": h.traced})
	record(admin, "ReceiptService/TraceReceipt", map[string]any{"id": h.traced})
	record(h.session, "AccessService/GetCaller", map[string]any{})
	replica := readToken(h.DataDir, controlplane.ReplicaTokenFile)
	record(replica, "ReplicaService/LookUpOwners", map[string]any{"ownerships": []any{map[string]any{"owner": h.owned.GetOwner(), "keys": h.owned.GetKeys()}}})
	record(replica, "ReplicaService/BorrowToken", map[string]any{"server": "notes", "issuer": h.People.URL(), "subject": "dana"})
}

func (h *history) export(dir, name string, run *waybillv1.ReadLogRequest) *evidence.Report {
	var bundle bytes.Buffer
	exported := must(evidence.Export(h.t.Context(), waybillv1connect.NewLogServiceClient(apiclient.At(h.Admin, h.ControllerURL)), run, &bundle, evidence.Options{Saved: []string{h.Earlier}}))
	check(h.t, os.WriteFile(filepath.Join(dir, name), bundle.Bytes(), 0o600))
	h.Confirmed[name] = must(evidence.VerifyBundle(h.t.Context(), &bundle, evidence.Options{Key: exported.Key})).Decisions.Confirmed
	return exported
}

// storeIndex has the stopped controller's ledger store segments, as it would for a long log.
func (h *history) storeIndex() {
	ctx := h.t.Context()
	db := must(store.Open(ctx, filepath.Join(h.DataDir, controlplane.DatabaseFile)))
	keys := must(vault.Load(filepath.Join(h.DataDir, controlplane.KeyFile)))
	key := must(ledger.ParseKey(string(must(keys.Open(must(db.Sealed(ctx, "log key"))[0])))))
	log := must(ledger.Open(ctx, ledger.Config{Reader: db.Reader, Writer: db, Key: key, Logger: slog.Default(), Now: time.Now, SegmentSize: segmentSize}))
	rig.Eventually(h.t, "the segments", func() bool { return must(db.SegmentsStop(ctx)) > h.Entries-segmentSize })
	log.Close()
	check(h.t, db.Close())
}

func openSQLite(t *testing.T, path string) *sql.DB {
	db := must(sql.Open("sqlite", path))
	t.Cleanup(func() { check(t, db.Close()) })
	return db
}

func column(t *testing.T, db *sql.DB, query string) (values []string) {
	rows, err := db.QueryContext(t.Context(), query)
	check(t, err)
	defer rows.Close()
	for rows.Next() {
		var value string
		check(t, rows.Scan(&value))
		values = append(values, value)
	}
	check(t, rows.Err())
	return values
}
