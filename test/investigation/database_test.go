package investigation_test

import (
	"bytes"
	"database/sql"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/waybill-gateway/waybill/test/must"
)

func TestVerifyNamesTheFirstBadEntryInTheDatabase(t *testing.T) {
	// In each, @ is the index of a receipt in the middle of the log.
	for name, c := range map[string]struct{ statements, want string }{
		"edit":       {`UPDATE entries SET entry = CAST(replace(entry, 'dana', 'erin') AS BLOB) WHERE position >= @`, "has been altered"},
		"deletion":   {`DELETE FROM entries WHERE position = @`, "no pruning accounts for that"},
		"attributes": {`UPDATE entries SET attributes = CAST(replace(attributes, 'responders', 'bystanders') AS BLOB) WHERE position = @`, "groups and claims"},
		"insertion": {`UPDATE entries SET position = -position - 1 WHERE position >= @; UPDATE entries SET position = -position WHERE position < 0;
			INSERT INTO entries (position, entry, attributes, tag) SELECT @, entry, attributes, tag FROM entries WHERE position = @ - 2`, "out of place"},
		"swap": {`UPDATE entries SET position = -position WHERE position IN (@, @ + 2); UPDATE entries SET position = 2 * @ + 2 + position WHERE position < 0`, "out of place"},
		"cut tail": {`DELETE FROM entries WHERE position >= @; DELETE FROM commits WHERE size > @;
			DELETE FROM segments; DELETE FROM postings`, "the saved checkpoint is of"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.closeIncidents(3)
			index := fmt.Sprint(w.Decision(w.tool(w.dana, "close_incident", 4711)).GetIndex())
			w.closeIncidents(3)
			w.expect(0, "receipts verify --save-checkpoint saved", "8 receipts")
			saved := w.read("saved")

			w.exec(strings.ReplaceAll(c.statements, "@", index))
			w.expect(1, "receipts verify --checkpoint saved --save-checkpoint saved", "entry "+index+" is the first bad entry", c.want)
			w.expect(1, "receipts export --checkpoint saved --out log.tar", "entry "+index+" is the first bad entry")
			if left := must.Get(os.ReadDir(w.dir)); len(left) != 1 || w.read("saved") != saved {
				t.Errorf("a failure changed or left files: %v", left)
			}
		})
	}
}

func TestAnEditIsNamedEvenIfItsHashIsRecomputed(t *testing.T) {
	w := newWorld(t)
	index := w.Decision(w.tool(w.dana, "close_incident", 4711)).GetIndex()
	w.closeIncidents(3)
	w.tamper(func(db *sql.DB) {
		var entry, hashes []byte
		var size int64
		must.Do(db.QueryRow(`SELECT entry, hashes, size FROM entries, commits WHERE position = $1 AND size > $1 ORDER BY size`, index).Scan(&entry, &hashes, &size))
		forged := bytes.ReplaceAll(entry, []byte("dana"), []byte("erin"))
		was, is := tlog.RecordHash(entry), tlog.RecordHash(forged)
		must.Get(db.Exec(`UPDATE entries SET entry = $1 WHERE position = $2`, forged, index))
		must.Get(db.Exec(`UPDATE commits SET hashes = $1 WHERE size = $2`, bytes.ReplaceAll(hashes, was[:], is[:]), size))
	})
	w.expect(1, "receipts verify", fmt.Sprintf("entry %d is the first bad entry", index))
}

func TestARewrittenPolicyAndARowOutsideEveryCommitAreFound(t *testing.T) {
	w := newWorld(t)
	w.closeIncidents(1)
	w.exec(`INSERT INTO entries (position, entry, tag) VALUES (500, CAST('x' AS BLOB), 0)`)
	w.expect(1, "receipts verify", "entry 500 is the first bad entry")
	w.exec(`UPDATE resources SET body = CAST(replace(body, 'responders', 'bystanders') AS BLOB) WHERE name = 'close'`)
	w.expect(1, "receipts verify", `entry 2 is the first bad entry: the text of Policy "close"`)
}

func TestAForkIsPlacedBetweenSavedCheckpoints(t *testing.T) {
	w := newWorld(t)
	w.closeIncidents(2)
	w.write("before", w.expect(0, "receipts checkpoint"))
	index := w.Decision(w.tool(w.dana, "close_incident", 4711)).GetIndex()
	w.write("after", w.expect(0, "receipts checkpoint"))

	w.exec(fmt.Sprintf(`DELETE FROM entries WHERE position >= %d; DELETE FROM commits WHERE size > %[1]d`, index))
	w.RestartReplicas()
	w.closeIncidents(3)
	w.expect(0, "receipts verify --checkpoint before")
	forked := fmt.Sprintf("one of %d to %d: the log has forked", index, index+1)
	w.expect(1, "receipts verify --checkpoint before --checkpoint after", forked)

	w.write("log.key", w.expect(0, "receipts key"))
	w.expect(0, "receipts export --out log.tar")
	w.expect(1, "receipts verify --bundle log.tar --key log.key --checkpoint before --checkpoint after", forked)
}

func TestPruningKeepsTheLogVerifiableAndHidesNoChange(t *testing.T) {
	w := newWorld(t)
	old := w.tool(w.dana, "close_incident", 1)
	w.Apply(strings.Replace(policies, "< 100", "< 200", 1))
	w.write("saved", w.expect(0, "receipts checkpoint"))
	w.write("log.key", w.expect(0, "receipts key"))
	cutoff := time.Now().UTC().Format(time.RFC3339Nano)
	kept := w.tool(w.dana, "close_incident", 2)

	w.expect(0, "receipts prune --older-than 400d --confirm", "nothing to drop")
	w.expect(0, "receipts prune --older-than "+cutoff, "would drop 4 entries", "--confirm")
	w.expect(0, "receipts trace "+old)
	w.expect(0, "receipts prune --confirm --older-than "+cutoff, "dropped 4 entries")
	w.expect(1, "receipts trace "+old)
	w.expect(0, "receipts explain "+kept, "close 3 allow match")
	w.expect(0, "receipts changes", "admin.token - pruned before entry", `admin.token 4 updated Policy "refund"`)
	w.expect(0, "receipts verify --checkpoint saved", "4 entries are pruned")
	w.expect(0, "receipts export --out log.tar")
	w.expect(0, "receipts verify --bundle log.tar --key log.key --checkpoint saved", "4 entries are pruned", "decided 1 again")

	w.exec(`DELETE FROM entries WHERE position = (SELECT position FROM changes WHERE version = 4)`)
	w.expect(1, "receipts verify", "decided at policy version 4, but the changes before it lead to version 3")
}

func (w *world) pruneAll() {
	w.closeIncidents(1)
	w.expect(0, "receipts prune --confirm --older-than 0s", "dropped")
}

func TestNoAdminsEntryPassesForPruned(t *testing.T) {
	for name, which := range map[string]string{"the last change": "version = 4", "an old pruning": "pruned_before > 0"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.Delete("Policy", "wiki")
			w.pruneAll()
			w.pruneAll()
			w.expect(0, "receipts verify")
			w.exec(`DELETE FROM entries WHERE position = (SELECT min(position) FROM changes WHERE ` + which + `)`)
			w.expect(1, "receipts verify", "the first bad entry is one of 0 to", "pruning had to leave")
			w.pruneAll()
			w.expect(1, "receipts verify", "pruning had to leave")
		})
	}
}

func TestBackdatedCommitsAreNotPruned(t *testing.T) {
	w := newWorld(t)
	recent := w.tool(w.dana, "close_incident", 1)
	w.exec(`UPDATE commits SET time = 1`)
	w.expect(1, "receipts prune --confirm --older-than 400d", "run `waybill receipts verify`")
	w.expect(1, "receipts verify", "entry 0 is the first bad entry")
	w.expect(0, "receipts trace "+recent)
}

func TestPruningCoversUpNoLostChange(t *testing.T) {
	w := newWorld(t)
	w.Delete("Policy", "wiki")
	w.exec(`DELETE FROM changes WHERE version = 4`)
	w.expect(0, "receipts prune --confirm --older-than 0s", "dropped")
	w.expect(1, "receipts verify", "pruning had to leave")
}

func TestResourcesInForceMustBeAsTheChangesLeftThem(t *testing.T) {
	for name, c := range map[string]struct{ statements, resource string }{
		"a deletion slipped in": {`INSERT INTO resources VALUES ('Policy', 'refund', 4, 0, NULL)`, `Policy "refund"`},
		"a deletion taken out":  {`DELETE FROM resources WHERE version = 4`, `Policy "wiki"`},
		"a row renamed":         {`UPDATE resources SET name = 'other' WHERE name = 'refund'`, `Policy "refund"`},
		"a creation moved":      {`UPDATE resources SET created = 1 WHERE name = 'corp'`, `IdentityProvider "corp"`},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.Delete("Policy", "wiki")
			w.exec(c.statements)
			w.expect(1, "receipts verify", "does not have "+c.resource+" as this change left it")
		})
	}
}

func TestAnAlteredReceiptIsNeverShown(t *testing.T) {
	w := newWorld(t)
	id := w.tool(w.dana, "close_incident", 4711)
	db := w.unguarded()
	defer db.Close()
	must.Get(db.Exec(`UPDATE entries SET attributes = CAST(replace(attributes, 'responders', 'bystanders') AS BLOB)`))
	w.expect(1, "receipts explain "+id, "run `waybill receipts verify`")
	must.Get(db.Exec(`UPDATE entries SET entry = CAST(replace(entry, 'dana', 'erin') AS BLOB)`))
	for _, line := range []string{"list --resource incident/4711", "trace " + id, "explain " + id} {
		w.expect(1, "receipts "+line, "run `waybill receipts verify`")
	}
}

func TestDamageToTheIndexFailsVerifyButNoExport(t *testing.T) {
	for want, statement := range map[string]string{
		"leaves out entry":             `DELETE FROM changes WHERE version = 4`,
		"block 64 of the table owners": `DELETE FROM owners WHERE id = 64`,
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t)
			w.Delete("Policy", "wiki")
			w.exec(statement)
			w.expect(1, "receipts verify", "the log is intact", want)
			w.expect(0, "receipts export --out log.tar")
		})
	}
}
