package formats

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/waybill-gateway/waybill/controlplane"
	"github.com/waybill-gateway/waybill/controlplane/store"
	"github.com/waybill-gateway/waybill/internal/evidence"
	"github.com/waybill-gateway/waybill/test/postgres"
)

func TestAReleasedBundleVerifies(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample) {
		for _, name := range []string{wholeBundle, partBundle} {
			bundle := must(os.Open(filepath.Join(s.dir, name)))
			defer bundle.Close()
			report, err := evidence.VerifyBundle(t.Context(), bundle, s.trust())
			check(t, err)
			check(t, report.Decisions.FirstContradiction)
			if report.Size != s.Entries || report.Receipts != s.Receipts || report.Decisions.Confirmed != s.Confirmed[name] {
				t.Errorf("%s: got %+v with %+v", name, report, report.Decisions)
			}
		}
	})
}

func TestAReleasedDataFolderCarriesOn(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample) {
		start(t, s, controlplane.Config{DataDir: s.copyData(t)}, s.Written).carryOn()
	})
}

func TestAReleasedDataFolderStartsTenYearsLater(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample) {
		start(t, s, controlplane.Config{DataDir: s.copyData(t)}, s.Written.AddDate(10, 0, 0)).beginAfresh()
	})
}

func TestAReleasedDataFolderCarriesOnInPostgreSQL(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample) {
		config := controlplane.Config{DataDir: s.copyData(t), Database: postgres.URL(t)}
		migrate(t, config.DataDir)
		_, err := controlplane.Move(t.Context(), config, s.trust())
		check(t, err)
		start(t, s, config, s.Written).carryOn()
	})
}

func TestAReleasedBackupIsRestored(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample) {
		restore := func(t *testing.T, database string) {
			config := controlplane.Config{
				DataDir: t.TempDir(), Database: database, KeyFile: filepath.Join(s.copyData(t), controlplane.KeyFile), Now: func() time.Time { return s.Written },
			}
			backup := must(os.Open(filepath.Join(s.dir, backupFile)))
			defer backup.Close()
			_, _, err := controlplane.Restore(t.Context(), config, backup, "a test", s.trust())
			check(t, err)
			start(t, s, config, s.Written).beginAfresh()
		}
		t.Run("SQLite", func(t *testing.T) { restore(t, "") })
		t.Run("PostgreSQL", func(t *testing.T) { restore(t, postgres.URL(t)) })
	})
}

func TestAReleasedMigrationIsNeverEdited(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample) {
		const schema = `SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL ORDER BY name`
		upgraded, fresh := column(t, openSQLite(t, migrate(t, s.copyData(t))), schema), column(t, openSQLite(t, migrate(t, t.TempDir())), schema)
		for _, statement := range slices.Concat(upgraded, fresh) {
			if !slices.Contains(upgraded, statement) || !slices.Contains(fresh, statement) {
				t.Errorf("an upgraded database and a new one differ in this; change the schema in a new migration:\n%s", statement)
			}
		}
	})
}

// migrate brings a data folder's database up to this version, and returns its path.
func migrate(t *testing.T, dir string) string {
	path := filepath.Join(dir, controlplane.DatabaseFile)
	db, err := store.Open(t.Context(), path)
	check(t, err)
	check(t, db.Close())
	return path
}
