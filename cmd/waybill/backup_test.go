package main

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/waybill-gateway/waybill/controlplane"
	"github.com/waybill-gateway/waybill/controlplane/store"
	"github.com/waybill-gateway/waybill/internal/listener"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/postgres"
	"github.com/waybill-gateway/waybill/test/rig"
)

// succeeds runs a command line, and returns its standard output.
func succeeds(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	if run(t.Context(), args, strings.NewReader(stdin), &stdout, &stderr) != 0 {
		t.Fatalf("waybill %s: %s", args, stderr.String())
	}
	return stdout.String()
}

func fails(t *testing.T, want string, args ...string) {
	t.Helper()
	var stdout, stderr strings.Builder
	if run(t.Context(), args, strings.NewReader(""), &stdout, &stderr) != 1 || !strings.Contains(stderr.String(), want) {
		t.Fatalf("waybill %s did not fail with %q: %s%s", args, want, stdout.String(), stderr.String())
	}
}

// at adds to a command line the way to a rig's controller.
func at(r *rig.Rig, args ...string) []string {
	return append(args, "--controller", r.ControllerURL, "--data-dir", r.DataDir)
}

// on adds to a command line a PostgreSQL URL, or nothing for SQLite's "".
func on(database string, args ...string) []string {
	if database == "" {
		return args
	}
	return append(args, "--database", database)
}

// startController runs one until the test ends, and returns the flags that reach it.
func startController(t *testing.T, config controlplane.Config) []string {
	t.Helper()
	config.Logger = slog.New(slog.DiscardHandler)
	controller, err := controlplane.Open(t.Context(), config)
	must.Succeed(t, err)
	port, err := listener.Listen(listener.Config{Address: "127.0.0.1:0"})
	must.Succeed(t, err)
	var serving sync.WaitGroup
	serving.Go(func() { _ = port.Serve(t.Context(), controller, config.Logger) })
	t.Cleanup(func() { serving.Wait(); must.Succeed(t, controller.Close()) })
	return []string{"--controller", port.URL(), "--data-dir", config.DataDir}
}

func refusesToStart(t *testing.T, dataDir, want string) {
	t.Helper()
	if _, err := controlplane.Open(t.Context(), controlplane.Config{DataDir: dataDir}); err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("a start on %s: %v", dataDir, err)
	}
}

func versionIn(t *testing.T, output string) int64 {
	version, err := strconv.ParseInt(regexp.MustCompile(`policy version (\d+)`).FindStringSubmatch(output)[1], 10, 64)
	must.Succeed(t, err)
	return version
}

func read(t *testing.T, path ...string) string {
	data, err := os.ReadFile(filepath.Join(path...))
	must.Succeed(t, err)
	return string(data)
}

func status(t *testing.T, url, token string) int {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	must.Succeed(t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	reply, err := http.DefaultClient.Do(request)
	must.Succeed(t, errors.Join(err, reply.Body.Close()))
	return reply.StatusCode
}

func TestRestoreUnderRunningReplicas(t *testing.T) {
	t.Parallel()
	r, aside := rig.New(t), t.TempDir()
	backup, key := filepath.Join(aside, "backup.db"), filepath.Join(r.DataDir, controlplane.KeyFile)
	oldToken, oldKeys := r.PersonToken("dana"), succeeds(t, "", at(r, "keys", "list")...)
	succeeds(t, "", at(r, "replica-tokens", "create", "leaked")...)
	succeeds(t, "", at(r, "receipts", "verify", "--save-checkpoint", aside+"/before")...)

	calling, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	for range 4 {
		form := rig.Form(r.PersonJWT("dana"), "")
		callers.Go(func() {
			for calling.Err() == nil {
				if reply := r.Exchange(form); reply.Status != http.StatusOK {
					t.Errorf("a call during the backup: %+v", reply)
				}
			}
		})
	}
	rig.Eventually(t, "calls to flow", func() bool { return len(r.Decisions()) > 20 })
	backedUp := versionIn(t, succeeds(t, "", on(r.Database, "backup", "--out", backup, "--data-dir", r.DataDir)...))
	stop()
	callers.Wait()
	made := read(t, backup)
	if strings.Contains(made, strings.TrimSpace(read(t, key))) {
		t.Error("the backup holds the encryption key")
	}
	fails(t, "never overwritten", on(r.Database, "backup", "--out", backup, "--data-dir", r.DataDir)...)
	fails(t, "another controller", "restore", "--from", backup, "--data-dir", r.DataDir)

	lost := versionIn(t, succeeds(t, "", at(r, "replica-tokens", "revoke", "leaked")...))
	r.PersonToken("eli")
	r.StopController()
	r.StartController()
	r.PersonToken("eli")
	succeeds(t, "", at(r, "receipts", "verify", "--save-checkpoint", aside+"/lost")...)
	r.StopController()
	fails(t, "never overwritten", "restore", "--from", backup, "--data-dir", r.DataDir)
	if strings.Contains(r.Logs(), "FORKED") {
		t.Fatal("a restart raised the alarm")
	}

	must.Succeed(t, os.Rename(r.DataDir, aside+"/old"))
	key, r.Database = aside+"/old/"+controlplane.KeyFile, postgres.Chosen(t)
	restored := versionIn(t, succeeds(t, "", on(r.Database, "restore", "--from", backup, "--data-dir", r.DataDir, "--key-file", key, "--checkpoint", aside+"/before")...))
	again := versionIn(t, succeeds(t, made, "restore", "--from", "-", "--data-dir", t.TempDir(), "--key-file", key))
	if lost <= backedUp || restored < lost+1e9 || again <= restored || read(t, backup) != made {
		t.Errorf("backed up version %d, lost %d, restored to %d and then %d; or the backup has changed", backedUp, lost, restored, again)
	}
	must.Succeed(t, os.Rename(key, filepath.Join(r.DataDir, controlplane.KeyFile)))
	r.StartController()

	r.PersonToken("eli")
	if got := r.LastReceipt().GetPolicyVersion(); got != restored {
		t.Errorf("a call was decided at version %d, not %d", got, restored)
	}
	rig.Eventually(t, "the replica's alarm", func() bool { return strings.Contains(r.Logs(), "THE LOG HAS FORKED") })
	if got := status(t, r.URL+"/mcp/any", oldToken); got != http.StatusUnauthorized {
		t.Errorf("a gateway token from before gets %d", got)
	}
	for _, id := range regexp.MustCompile(`(?m)^default +(\S+)`).FindAllStringSubmatch(succeeds(t, "", at(r, "keys", "list")...), -1) {
		if strings.Contains(oldKeys, id[1]) {
			t.Errorf("the key %s came back", id[1])
		}
	}
	if tokens := succeeds(t, "", at(r, "replica-tokens", "list")...); strings.Contains(tokens, "leaked") {
		t.Errorf("a revoked token came back:\n%s", tokens)
	}
	fails(t, "refused the token", at(r, "get", "all", "--token-file", aside+"/old/admin.token")...)
	fails(t, "a restore skipped it", at(r, "get", "all", "--version", strconv.FormatInt(lost, 10))...)
	if changes := succeeds(t, "", at(r, "receipts", "changes")...); !strings.Contains(changes, "restored Backup") {
		t.Errorf("the restore is not among the changes:\n%s", changes)
	}
	r.SetSecret("after", "the restore")
	succeeds(t, "", at(r, "receipts", "verify", "--checkpoint", aside+"/before")...)
	fails(t, "", at(r, "receipts", "verify", "--checkpoint", aside+"/lost")...)
	succeeds(t, "", at(r, "receipts", "export", "--out", aside+"/bundle")...)
	must.Succeed(t, os.WriteFile(aside+"/log.key", []byte(succeeds(t, "", at(r, "receipts", "key")...)), 0o600))
	succeeds(t, "", "receipts", "verify", "--bundle", aside+"/bundle", "--key", aside+"/log.key")
}

func TestRunningReplicasServeNothingUntilALostRevocationIsMadeAgain(t *testing.T) {
	t.Parallel()
	r, old := rig.New(t), filepath.Join(t.TempDir(), "old")
	backup := succeeds(t, "", on(r.Database, "backup", "--out", "-", "--data-dir", r.DataDir)...)
	revoke := at(r, "revoke", "--provider", "corp", "--subject", "dana", "--reason", "stolen")
	succeeds(t, "", revoke...)
	r.StopController()
	must.Succeed(t, os.Rename(r.DataDir, old))
	key := filepath.Join(old, controlplane.KeyFile)
	r.Database = postgres.Chosen(t)
	succeeds(t, backup, on(r.Database, "restore", "--from", "-", "--data-dir", r.DataDir, "--key-file", key)...)
	must.Succeed(t, os.Rename(key, filepath.Join(r.DataDir, controlplane.KeyFile)))
	r.StartController()

	exchange := func(person string) int { return r.Exchange(rig.Form(r.PersonJWT(person), "")).Status }
	rig.Eventually(t, "the replica to name it", func() bool { return strings.Contains(r.Logs(), `revoke these again: \"dana\"`) })
	if got := exchange("dana"); got != http.StatusServiceUnavailable {
		t.Errorf("the revoked person gets %d", got)
	}
	succeeds(t, "", append(revoke, "--wait", rig.Patience.String())...)
	rig.Eventually(t, "calls to flow", func() bool { return exchange("eli") == http.StatusOK })
	if exchange("dana"); r.LastReceipt().GetReason() != "revoked" {
		t.Errorf("the revoked person's receipt is %v", r.LastReceipt())
	}
}

func TestOnlyASoundBackupIsRestored(t *testing.T) {
	t.Parallel()
	r, aside, target := rig.New(t), t.TempDir(), t.TempDir()
	r.PersonToken("dana")
	whole := succeeds(t, "", on(r.Database, "backup", "--out", "-", "--data-dir", r.DataDir)...)
	key := filepath.Join(r.DataDir, controlplane.KeyFile)
	file := func(name, text string) string {
		must.Succeed(t, os.WriteFile(filepath.Join(aside, name), []byte(text), 0o600))
		return filepath.Join(aside, name)
	}
	good := file(controlplane.DatabaseFile, whole)
	misfiled := file("misfiled", whole)
	db := must.Get(sql.Open("sqlite", misfiled))
	must.Get(db.Exec(`UPDATE owners SET data = x'00'`))
	must.Do(db.Close())
	for want, args := range map[string][]string{
		"the table owners": {"--from", misfiled},
		"cut short":        {"--from", file("half", whole[:len(whole)/2])},
		"no backup":        {"--from", file("empty", "")},
		"does not verify":  {"--from", file("altered", strings.ReplaceAll(whole, "dana", "dina"))},
		"does not decrypt": {"--from", good, "--key-file", file("key", strings.Repeat("0", 64))},
		"no such file":     {"--from", good, "--key-file", aside + "/missing"},
		"give a new one":   {"--from", good, "--first-admin-token-file", filepath.Join(r.DataDir, controlplane.AdminTokenFile)},
		"26 random":        {"--from", good, "--first-admin-token-file", file("weak", "waybill_weak")},
	} {
		fails(t, want, append([]string{"restore", "--data-dir", target, "--key-file", key}, args...)...)
		if left, _ := filepath.Glob(target + "/*"); len(left) != 1 {
			t.Fatalf("%s: left more than the lock: %v", want, left)
		}
	}
	refusesToStart(t, aside, "waybill restore")
	fails(t, "no such file", "backup", "--out", target+"/out", "--data-dir", target)
	if _, err := os.Stat(target + "/out"); err == nil {
		t.Error("a failed backup left a file")
	}
}

func TestRestoreEndsWhatMayHaveBeenSpent(t *testing.T) {
	t.Parallel()
	r, aside := rig.New(t), t.TempDir()
	succeeds(t, "", on(r.Database, "backup", "--out", aside+"/backup", "--data-dir", r.DataDir)...)
	db, err := store.OpenBackup(t.Context(), aside+"/backup")
	must.Succeed(t, err)
	grant := store.Request{ID: "grant", Caller: []byte{1}, Binding: []byte{1}, State: "approved", Expires: 1 << 62, Body: []byte{}}
	must.Succeed(t, errors.Join(db.Write(t.Context(), func(tx store.Tx) error { return tx.PutRequest(t.Context(), grant) }), db.Close()))
	succeeds(t, "", "restore", "--from", aside+"/backup", "--data-dir", aside, "--key-file", filepath.Join(r.DataDir, controlplane.KeyFile))
	db, err = store.Open(t.Context(), filepath.Join(aside, controlplane.DatabaseFile))
	must.Succeed(t, err)
	defer db.Close()
	if _, err := db.Request(t.Context(), grant.ID); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("the grant came back: %v", err)
	}
}

func TestMoveToPostgres(t *testing.T) {
	t.Parallel()
	database, other := postgres.URL(t), postgres.URL(t)
	r, aside := rig.New(t), t.TempDir()
	if r.Database != "" {
		t.Skip("the rig is on PostgreSQL already")
	}
	startController(t, controlplane.Config{DataDir: t.TempDir(), Database: other})
	token, old := r.PersonToken("dana"), filepath.Join(r.DataDir, controlplane.DatabaseFile)
	succeeds(t, "", at(r, "receipts", "verify", "--save-checkpoint", aside+"/before")...)
	fails(t, "another controller", "move", "--data-dir", r.DataDir, "--database", database)
	r.StopController()
	fails(t, "nothing was moved", "move", "--data-dir", r.DataDir, "--database", other)
	r.StartController()
	r.StopController()

	succeeds(t, "", "move", "--data-dir", r.DataDir, "--database", database)
	refusesToStart(t, r.DataDir, "moved to PostgreSQL")
	fails(t, "moved to PostgreSQL", "move", "--data-dir", r.DataDir, "--database", postgres.URL(t))
	fails(t, "moved to PostgreSQL", "backup", "--data-dir", r.DataDir, "--out", aside+"/stale")

	// As if it had been killed just after the copy.
	db, err := store.OpenAsIs(t.Context(), old, store.Backup)
	must.Succeed(t, err)
	must.Succeed(t, errors.Join(db.SetMark(t.Context(), store.Moving), db.Close()))
	refusesToStart(t, r.DataDir, "cut short")
	succeeds(t, "", "move", "--data-dir", r.DataDir, "--database", database)

	r.Database = database
	r.StartController()
	if r.PersonToken("eli"); status(t, r.URL+"/mcp/any", token) == http.StatusUnauthorized {
		t.Error("the move ended a token")
	}
	succeeds(t, "", at(r, "receipts", "verify", "--checkpoint", aside+"/before")...)

	// A backup of one store restores to the other, and over neither.
	key := filepath.Join(r.DataDir, controlplane.KeyFile)
	succeeds(t, "", "backup", "--database", database, "--out", aside+"/backup")
	fails(t, "never overwritten", "restore", "--from", aside+"/backup", "--data-dir", t.TempDir(), "--key-file", key, "--database", database)
	for _, to := range []string{"", postgres.URL(t)} {
		config := controlplane.Config{DataDir: t.TempDir(), Database: to, KeyFile: key}
		succeeds(t, "", on(to, "restore", "--from", aside+"/backup", "--data-dir", config.DataDir, "--key-file", key)...)
		if listed := succeeds(t, "", append([]string{"receipts", "list"}, startController(t, config)...)...); !strings.Contains(listed, "eli") {
			t.Errorf("the receipts restored to %q are:\n%s", to, listed)
		}
	}
	if strings.Contains(r.Logs(), "FORKED") {
		t.Error("the move raised the alarm")
	}
}
