package controlplane_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/waybill-gateway/waybill/controlplane"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/postgres"
)

func tryOpen(t *testing.T, config controlplane.Config) error {
	config.Logger = slog.New(slog.DiscardHandler)
	c, err := controlplane.Open(t.Context(), config)
	if err != nil {
		return err
	}
	return c.Close()
}

func TestOfControllersThatStartTogetherOneSetsUp(t *testing.T) {
	t.Parallel()
	database, root := postgres.URL(t), t.TempDir()
	var starts sync.WaitGroup
	for _, name := range []string{"a", "b", "c"} {
		starts.Go(func() {
			if err := tryOpen(t, controlplane.Config{DataDir: filepath.Join(root, name), Database: database, KeyFile: filepath.Join(root, "key"), GatewayURL: "https://gateway.example.com"}); err != nil {
				t.Error(err)
			}
		})
	}
	starts.Wait()
	tokens := must.Get(filepath.Glob(filepath.Join(root, "*", controlplane.AdminTokenFile)))
	if len(tokens) != 1 {
		t.Fatalf("the admin tokens are %v", tokens)
	}
	h := &harness{TB: t, dir: filepath.Dir(tokens[0]), database: database}
	must.Do(os.Rename(filepath.Join(root, "key"), filepath.Join(h.dir, controlplane.KeyFile)))
	if h.open(); h.version() != 1 {
		t.Errorf("the version is %d", h.version())
	}
}

func TestAFirstStartThatFailedCanBeTriedAgain(t *testing.T) {
	t.Parallel()
	h := &harness{TB: t, dir: t.TempDir(), database: postgres.URL(t)}
	if tryOpen(t, controlplane.Config{DataDir: h.dir, Database: h.database, KeyFile: filepath.Join(h.dir, "absent", "key")}) == nil {
		t.Fatal("it started with nowhere to keep its key")
	}
	if h.open(); h.version() != 1 {
		t.Errorf("the version is %d", h.version())
	}
}

func TestAStartThatWouldGoWrongSaysWhyAndNoPassword(t *testing.T) {
	t.Parallel()
	shared, alone := startOn(t, postgres.URL(t)), startOn(t, "")
	shared.stop()
	alone.stop()
	_, host, _ := strings.Cut(shared.database, "@")
	for _, test := range []struct{ dir, database, key, want string }{
		{t.TempDir(), shared.database, "", "--key-file must hold"},
		{t.TempDir(), shared.database, filepath.Join(alone.dir, controlplane.KeyFile), "does not decrypt"},
		{shared.dir, "", "", "set --database"},
		{alone.dir, postgres.URL(t), "", "holds a log"},
		{shared.dir, postgres.URL(t), "", "held a log"},
		{t.TempDir(), "postgres://waybill:hunter2@" + host, "", "password authentication failed"},
		{t.TempDir(), "postgres://waybill:1/hunter2@" + host, "", "percent-encode"},
		{t.TempDir(), "postgres://waybill:hunter2%zz@" + host, "", "not valid"},
		{t.TempDir(), shared.database + "&password=hunter2&sslmode=odd&connect_timeout=odd", "", "not valid"},
		{t.TempDir(), "password=hunter2", "", "postgres://"},
	} {
		err := tryOpen(t, controlplane.Config{DataDir: test.dir, Database: test.database, KeyFile: test.key})
		if err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}
}
