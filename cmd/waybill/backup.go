package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/waybill-gateway/waybill/controlplane"
	"github.com/waybill-gateway/waybill/controlplane/store"
	"github.com/waybill-gateway/waybill/internal/evidence"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

// addStorageFlags adds the flags of a command that works on a controller's database itself.
func addStorageFlags(command *cobra.Command, databaseUsage string) *controlplane.Config {
	config := new(controlplane.Config)
	command.Flags().StringVar(&config.DataDir, "data-dir", defaultDataDir(), "the controller's data `DIR`")
	command.Flags().StringVar(&config.Database, "database", "", databaseUsage)
	command.PreRunE = func(*cobra.Command, []string) error {
		if config.Database != "" && !store.IsPostgres(config.Database) {
			return errors.New("--database must start with postgres://")
		} else if config.DataDir == "" {
			return errNoDataDir
		}
		return nil
	}
	return config
}

func newBackupCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "backup --out FILE",
		Short: "Copy the whole database, while calls go on",
		Long: `Copy a deployment's database, as it is at one instant, to one SQLite file, whichever
store it is on. Run it where a controller runs, or wherever PostgreSQL can be reached.

The file appears only once it is whole. It does not hold the encryption key, without
which it cannot be restored: keep a copy of that apart.`,
		Example: `  waybill backup --out monday.db
  WAYBILL_DATABASE=postgres://waybill@db.internal/waybill waybill backup --out - | gzip > monday.db.gz`,
		Args: argumentCount(0, 0),
	}
	var path string
	config := addStorageFlags(command, "the PostgreSQL `URL`, if the deployment is not on SQLite in --data-dir")
	command.Flags().StringVar(&path, "out", "", "the `FILE` to write, which must not exist, or - for standard output by way of --data-dir")
	_ = command.MarkFlagRequired("out")

	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		var last store.Commit
		summary := command.OutOrStdout()
		if path == "-" {
			last, err = streamBackup(command.Context(), *config, summary)
			summary = command.ErrOrStderr()
		} else {
			last, err = controlplane.Backup(command.Context(), *config, path)
		}
		if err != nil {
			return fmt.Errorf("no backup was made: %w", err)
		}
		_, err = fmt.Fprintf(summary, "backed up a log of %d entries, as of %s and policy version %d\n",
			last.Size, time.Unix(0, last.Time).UTC().Format(time.RFC3339), last.Version)
		return err
	}
	return command
}

// streamBackup makes a backup in the data folder, which has room where a container's /tmp may not.
func streamBackup(ctx context.Context, config controlplane.Config, out io.Writer) (last store.Commit, err error) {
	if err := os.MkdirAll(config.DataDir, 0o700); err != nil {
		return last, err
	}
	folder, err := os.MkdirTemp(config.DataDir, ".partial-backup-")
	if err != nil {
		return last, err
	}
	defer os.RemoveAll(folder)
	path := filepath.Join(folder, "backup")
	if last, err = controlplane.Backup(ctx, config, path); err != nil {
		return last, err
	}
	file, err := os.Open(path)
	if err != nil {
		return last, err
	}
	defer file.Close()
	// A reader that goes away ends this process at once, so the file goes first where it can.
	_ = os.RemoveAll(folder)
	_, err = io.Copy(out, file)
	return last, err
}

func newRestoreCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "restore --from FILE",
		Short: "Make a deployment of a backup, and log that",
		Long: `Verify a backup's log, log that it is restored, and put it in a data folder that has
no database, or in an empty PostgreSQL database. Stop the old controllers for good first.

Whatever may have been ended since the backup is ended now: every token key, API
token, grant, sign-in and connection. The data folder gets a new admin.token and
replica.token. Changes and revocations made since are lost: make them again before
you give the replicas their new token.`,
		Example: `  waybill restore --from monday.db --data-dir /var/lib/waybill --key-file encryption.key
  gunzip < monday.db.gz | waybill restore --from - --database postgres://waybill@db.internal/restored`,
		Args: argumentCount(0, 0),
	}
	var path string
	config := addStorageFlags(command, "the `URL` of an empty PostgreSQL database to restore to, in place of SQLite in --data-dir")
	addKeyFileFlag(command, config)
	addFirstTokenFlags(command, config)
	command.Flags().StringVar(&path, "from", "", "the backup's `FILE`, or - for standard input")
	_ = command.MarkFlagRequired("from")
	trust := addTrustFlags(command)

	command.RunE = func(command *cobra.Command, _ []string) error {
		backup, err := openInput(command, path)
		if err != nil {
			return err
		}
		defer backup.Close()
		var version int64
		report, err := trust.verify(command, func(options evidence.Options) (report *evidence.Report, err error) {
			report, version, err = controlplane.Restore(command.Context(), *config, backup, localAuthor(), options)
			return report, err
		})
		if err != nil {
			return err
		}
		if err := trust.print(command.OutOrStdout(), "restored", report); err != nil {
			return err
		}
		return printChange(command, "every earlier token, grant, sign-in and connection has ended\n"+
			"make again the changes and revocations since the backup, and then give the replicas their new token", version)
	}
	return command
}

// localAuthor names, as well as it can, one whose right is their access to the database.
func localAuthor() string {
	name := fmt.Sprint(os.Getuid())
	if account, err := user.Current(); err == nil {
		name = cmp.Or(account.Username, name)
	}
	host, _ := os.Hostname()
	return termtext.Line("restore by " + name + " on " + host)
}

func newMoveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "move --database URL",
		Short: "Move a deployment from SQLite to PostgreSQL",
		Long: `Copy a stopped controller's SQLite database to an empty PostgreSQL database, and verify
the log there. Every token, key and checkpoint stays good. Then start controllers with
--database and the same encryption key.

The old file becomes a backup, on which no controller will start. If the move is cut
short, run it again.`,
		Example: `  waybill move --data-dir /var/lib/waybill --database postgres://waybill@db.internal/waybill`,
		Args:    argumentCount(0, 0),
	}
	config := addStorageFlags(command, "the `URL` of the empty PostgreSQL database")
	addKeyFileFlag(command, config)
	_ = command.MarkFlagRequired("database")
	trust := addTrustFlags(command)

	command.RunE = func(command *cobra.Command, _ []string) error {
		report, err := trust.verify(command, func(options evidence.Options) (*evidence.Report, error) {
			return controlplane.Move(command.Context(), *config, options)
		})
		if err != nil {
			return err
		}
		return trust.print(command.OutOrStdout(), "moved", report)
	}
	return command
}
