package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/cobra"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/durable"
	"github.com/waybill-gateway/waybill/internal/evidence"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

func newVerifyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "verify",
		Short: "Check the log or a bundle, and name the first bad entry",
		Long: `Check every entry of the log, or of a bundle, against the signed checkpoints, and
name the first bad one. A bundle needs no controller, and its calls are also decided
again by the resources in it.

A log that was cut short, or rewritten by someone who has its key, agrees with its
own checkpoints. Only one that you saved earlier shows that.`,
		Example: `  waybill receipts verify --save-checkpoint last.checkpoint
  waybill receipts verify --checkpoint last.checkpoint --save-checkpoint last.checkpoint
  waybill receipts verify --bundle march.tar --key log.key`,
		Args: argumentCount(0, 0),
	}
	var bundle, savePath string
	admin, trust := addAdminFlags(command), addTrustFlags(command)
	command.Flags().StringVar(&bundle, "bundle", "", "verify this exported `FILE`, or - for standard input, in place of the live log")
	savedFileFlag(command, &savePath, "save-checkpoint", "if all is well, save the checkpoint that was verified in `FILE`")

	command.RunE = func(command *cobra.Command, _ []string) error {
		if bundle != "" && trust.keyFile == "" {
			return errors.New("a bundle cannot vouch for itself: give --key, a file saved from `waybill receipts key`")
		}
		report, err := trust.verify(command, func(options evidence.Options) (*evidence.Report, error) {
			if bundle != "" {
				file, err := openInput(command, bundle)
				if err != nil {
					return nil, err
				}
				defer file.Close()
				return evidence.VerifyBundle(command.Context(), file, options)
			}
			client, err := dial(admin, waybillv1connect.NewLogServiceClient)
			if err != nil {
				return nil, err
			}
			return evidence.VerifyLog(command.Context(), client, options)
		})
		if err != nil {
			return err
		}
		if d := report.Decisions; d != nil && d.Contradicted > 0 {
			return errors.Join(d.FirstContradiction, fmt.Errorf("the log is intact, but %d of its %d decisions do not follow from its policies", d.Contradicted, report.Receipts))
		}
		if savePath != "" {
			if err := durable.WriteLine(savePath, strings.TrimSuffix(report.Checkpoint, "\n")); err != nil {
				return err
			}
		}
		return trust.print(command.OutOrStdout(), "verified", report)
	}
	return command
}

func newExportCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "export --out FILE",
		Short: "Write the log, or a stretch of it, as a bundle for an auditor",
		Long: `Write a run of the log as an uncompressed tar of JSON Lines, with the proofs and the
resources that verifying it takes. The run is verified on the way. With --checkpoint,
the bundle can be held to that checkpoint even if it lies outside the run.`,
		Example: `  waybill receipts export --out log.tar
  waybill receipts export --since 2026-03-01 --until 2026-04-01 --out march.tar`,
		Args: argumentCount(0, 0),
	}
	var path string
	admin, trust, request := addAdminFlags(command), addTrustFlags(command), new(waybillv1.ReadLogRequest)
	command.Flags().StringVar(&path, "out", "", "the `FILE` to write, which must not exist, or - for standard output")
	addTimeRange(command, &request.Since, &request.Until)
	_ = command.MarkFlagRequired("out")

	command.RunE = func(command *cobra.Command, _ []string) error {
		write, summary := durable.Replace, command.OutOrStdout()
		if path == "-" {
			write = func(_ string, export func(io.Writer) error) error { return export(command.OutOrStdout()) }
			summary = command.ErrOrStderr()
		} else if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%s exists, and may be the only copy of what it holds: remove it, or choose another name", path)
		}
		client, err := dial(admin, waybillv1connect.NewLogServiceClient)
		if err != nil {
			return err
		}
		report, err := trust.verify(command, func(options evidence.Options) (report *evidence.Report, err error) {
			err = write(path, func(out io.Writer) (err error) {
				report, err = evidence.Export(command.Context(), client, request, out, options)
				return err
			})
			return report, err
		})
		if err != nil {
			return errors.Join(errors.New("no bundle was exported"), err)
		}
		return trust.print(summary, "exported", report)
	}
	return command
}

// trustFlags name what the user holds the log to.
type trustFlags struct {
	keyFile         string
	checkpointFiles []string
}

func addTrustFlags(command *cobra.Command) *trustFlags {
	f := new(trustFlags)
	command.Flags().StringVar(&f.keyFile, "key", "", "the `FILE` with the log's public key")
	command.Flags().StringArrayVar(&f.checkpointFiles, "checkpoint", nil, "a `FILE` with a checkpoint saved earlier, which the log must extend; may be repeated")
	return f
}

// A verifier keeps little and makes much garbage. So it collects seldom, until its
// heap nears a limit that leaves the whole process well under 200 MB.
const (
	verifyGCPercent = 400
	verifyHeapBytes = 112 << 20
)

// verify reads the files, and runs a verification under a progress bar.
func (f *trustFlags) verify(command *cobra.Command, run func(evidence.Options) (*evidence.Report, error)) (_ *evidence.Report, err error) {
	progress := newProgress(command.ErrOrStderr())
	defer progress.erase()
	options := evidence.Options{Progress: progress.bar}
	if f.keyFile != "" {
		if options.Key, err = readCredential(command, "key", f.keyFile); err != nil {
			return nil, err
		}
	}
	for _, path := range f.checkpointFiles {
		text, err := readCredential(command, "checkpoint", path)
		if err != nil {
			return nil, err
		}
		options.Saved = append(options.Saved, strings.ReplaceAll(text, "\r\n", "\n")+"\n")
	}
	defer debug.SetGCPercent(debug.SetGCPercent(verifyGCPercent))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(verifyHeapBytes))
	return run(options)
}

func (f *trustFlags) print(out io.Writer, verb string, r *evidence.Report) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%s %d entries (%d to %d) of a log of %d\n", verb, r.Stop-r.Start, r.Start, r.Stop-1, r.Size)
	if !r.First.IsZero() {
		fmt.Fprintf(&text, "  committed  %s to %s\n", r.First.Format(time.RFC3339), r.Last.Format(time.RFC3339))
	}
	fmt.Fprintf(&text, "  holding    %d receipts and %d admin changes; %d entries are pruned\n", r.Receipts, r.Changes, r.Pruned)
	fmt.Fprintf(&text, "  signed by  %s\n", r.Key)
	for _, path := range f.checkpointFiles {
		fmt.Fprintf(&text, "  extends    %s\n", path)
	}
	if d := r.Decisions; d != nil {
		fmt.Fprintf(&text, "  decided    %d again with the same answer; %d need arguments that are not kept; %d asked no policy\n", d.Confirmed, d.Untold, d.NotAsked)
	}
	_, err := io.WriteString(out, termtext.Lines(text.String()))
	return err
}
