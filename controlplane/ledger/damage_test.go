package ledger_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/controlplane/ledger"
	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/evidence"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
)

// sql runs statements behind the ledger's back, where no trigger stops them.
func (f *fixture) sql(statements string, args ...any) {
	driver, source, unguard := "pgx", f.location, `SET session_replication_role = replica`
	if !store.IsPostgres(f.location) {
		driver, source, unguard = "sqlite", f.location+"?_pragma=busy_timeout(30000)", ""
		for _, trigger := range []string{"entries_no_update", "entries_no_delete", "entries_no_replace", "commits_no_update", "changes_no_update", "changes_no_delete"} {
			unguard += "DROP TRIGGER IF EXISTS " + trigger + ";"
		}
	}
	db := must.Get(sql.Open(driver, source))
	defer db.Close()
	db.SetMaxOpenConns(1)
	must.Get(db.Exec(unguard))
	must.Get(db.Exec(statements, args...))
}

// verify does what `waybill receipts verify` does.
func (f *fixture) verify() error {
	head := f.head()
	_, err := evidence.VerifyLocal(f.t.Context(), func(ctx context.Context, send func(*waybillv1.ReadLogResponse) error) error {
		return f.ExportChecked(ctx, head, ledger.Run{Stop: head.Size}, send)
	}, evidence.Options{})
	return err
}

func (f *fixture) prune() { must.Get(f.Prune(f.t.Context(), "admin", timestamppb.New(f.now()), true)) }

// awaitSweep prunes nothing, and so only finishes the work that follows a start.
func (f *fixture) awaitSweep() {
	_, _ = f.Prune(f.t.Context(), "admin", new(timestamppb.Timestamp), true)
}

func (f *fixture) rebuildIndex() {
	f.Close()
	f.sql(`DELETE FROM segments; DELETE FROM postings`)
	f.reopen()
}

func (f *fixture) finds(filter *waybillv1.ReceiptFilter) bool {
	for _, err := range f.Receipts(f.t.Context(), f.head(), filter, ledger.Run{Stop: f.head().Size}, ledger.OldestFirst) {
		return err == nil
	}
	return false
}

func TestAnHonestLogVerifiesAtEverySize(t *testing.T) {
	f := open(t)
	steps := []func(){func() { must.Do(f.amend()) }, f.reopen, f.prune, f.rebuildIndex}
	for step := 0; f.head().Size < 130; step++ {
		if f.submit(submission(f.allow())); step%9 == 0 {
			steps[step%len(steps)]()
		}
		if err := f.verify(); err != nil {
			t.Fatalf("at size %d: %v", f.head().Size, err)
		}
	}
}

func TestAReceiptThatWasAwayWhileItWasIndexedFailsVerification(t *testing.T) {
	for name, statement := range map[string]string{
		"deleted":            `DELETE FROM entries WHERE position = 0`,
		"altered":            `UPDATE entries SET tag = 0 WHERE position = 0`,
		"without attributes": `UPDATE entries SET attributes = NULL WHERE position = 0`,
	} {
		t.Run(name, func(t *testing.T) {
			f := open(t)
			r, attributes := f.allow(), must.Get(proto.Marshal(&waybillv1.Attributes{Observed: []string{"trial"}}))
			r.PoliciesOmitted, r.AttributesHash = 1, receipt.Hash(string(attributes))
			sent, filter := submission(r), &waybillv1.ReceiptFilter{Observed: "trial"}
			sent.Attributes = attributes
			f.submit(sent)

			f.sql(`CREATE TABLE aside AS SELECT * FROM entries; ` + statement)
			f.reopen()
			f.sql(`DELETE FROM entries; INSERT INTO entries SELECT * FROM aside`)
			for stage, between := range []func(){func() {}, f.fill, f.reopen} {
				if between(); !f.finds(filter) && f.verify() == nil {
					t.Errorf("stage %d: the receipt is hidden, and the log verifies", stage)
				}
			}
			if f.rebuildIndex(); !f.finds(filter) || f.verify() != nil {
				t.Errorf("with the index rebuilt, verifying gives %v", f.verify())
			}
		})
	}
}

func TestOnlyALoggedPruningExcusesAnything(t *testing.T) {
	f := open(t)
	f.submit(submission(f.allow()))
	f.prune()
	r := f.allow()
	f.submit(submission(r))
	f.fill()

	f.sql(`UPDATE changes SET pruned_before = 100; DELETE FROM postings`)
	if _, err := f.Receipt(t.Context(), f.head(), r.GetId()); errors.Is(err, ledger.ErrNotFound) || f.verify() == nil {
		t.Errorf("without its search keys the receipt gives %v, and verifying %v", err, f.verify())
	}
	f.rebuildIndex()
	f.awaitSweep()
	if _, err := f.Receipt(t.Context(), f.head(), r.GetId()); err != nil {
		t.Errorf("after a start, the receipt gives %v", err)
	}
}

func TestVerificationCoversTheTablesThatTheLogIsReadBy(t *testing.T) {
	for name, statement := range map[string]string{
		"a pruned commit's time":      `UPDATE commits SET time = 9000000000000000000 WHERE size = 2`,
		"a node of the tree":          `UPDATE commits SET hashes = (SELECT forged FROM aside) WHERE size = 2`,
		"the last commit's version":   `UPDATE commits SET version = 1 WHERE size = 11`,
		"every version since":         `UPDATE commits SET version = 1 WHERE version = 2`,
		"a version that is yet to be": `UPDATE commits SET version = 3 WHERE size = 11`,
		"a change's version":          `UPDATE changes SET version = NULL WHERE version = 1`,
		"the size of the log":         `UPDATE commits SET size = 400 WHERE size = 11`,
	} {
		t.Run(name, func(t *testing.T) {
			f := open(t)
			for range 7 {
				f.submit(submission(f.allow()))
			}
			f.prune()
			must.Do(errors.Join(f.amend(), f.amend()))
			f.submit(mint("dana", "task"))
			must.Do(f.verify())

			hashes := must.Get(f.db.CommitOf(t.Context(), 1)).Hashes
			hashes[len(hashes)-1]++
			f.sql(`CREATE TABLE aside (forged bytea)`)
			f.sql(`INSERT INTO aside VALUES ($1)`, hashes)
			f.sql(statement)
			if f.reopen(); f.verify() == nil {
				t.Error("the log verifies")
			}
			if f.awaitSweep(); must.Get(f.db.SegmentsStop(t.Context())) > 0 {
				t.Error("entries that never were have been indexed")
			}
		})
	}
}

func TestARebuiltIndexIsNotAllHeldInMemory(t *testing.T) {
	f := open(t)
	var batch []*waybillv1.Submission
	for n := range 300 {
		batch = append(batch, mint("dana", fmt.Sprint(n)))
	}
	f.submit(batch...)
	f.rebuildIndex()
	if stored := must.Get(f.db.SegmentsStop(t.Context())); stored < 200 || f.holder("dana", "7") != own {
		t.Errorf("at the start, only %d entries' keys had been stored", stored)
	}
}
