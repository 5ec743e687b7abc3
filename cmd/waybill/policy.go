package main

import (
	"cmp"
	"fmt"
	"io"
	"strconv"

	"github.com/spf13/cobra"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/manifest"
	"github.com/waybill-gateway/waybill/internal/narrate"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

func newPolicyCommand() *cobra.Command {
	command := group("policy", "Try a change before making it", newReplayCommand())
	command.Example = `  waybill policy replay -f resources/ --since 7d`
	return command
}

func newReplayCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "replay -f PATH",
		Short: "Find the recorded calls that a change would flip",
		Long: `Decide recorded calls twice, by the live resources and as if the files had been
applied, and list those that differ. Nothing is changed.

A call is "unknown" where the answer depends on what receipts do not keep: its
arguments, its message or a URI's query.`,
		Example: `  waybill policy replay -f policy.yaml --since 7d
  waybill policy replay -f resources/ --prune --since 30d --target tickets`,
		Args: argumentCount(0, 0),
	}
	var paths []string
	admin, format := addAdminFlags(command), addListFormat(command)
	request := &waybillv1.ReplayReceiptsRequest{Proposal: new(waybillv1.Proposal), Filter: addFilterFlags(command)}
	command.Flags().StringArrayVarP(&paths, "filename", "f", nil, "the `PATH` of a file or folder, or - for standard input; may be repeated")
	command.Flags().BoolVar(&request.Proposal.Prune, "prune", false, "as if every other resource were deleted")
	_ = command.MarkFlagRequired("filename")

	command.RunE = func(command *cobra.Command, _ []string) error {
		documents, err := loadDocuments(command, paths)
		if err != nil {
			return err
		}
		client, err := dial(admin, waybillv1connect.NewPolicyServiceClient)
		if err != nil {
			return err
		}
		request.Proposal.Resources = manifest.Resources(documents)
		var report *waybillv1.ReplayReceiptsResponse
		progress := newProgress(command.ErrOrStderr())
		for report, err = range apiclient.Messages(client.ReplayReceipts(command.Context(), request)) {
			progress.draw(fmt.Sprintf("%d calls replayed, %d flipped", report.GetReplayed(), report.GetFlipped()))
		}
		if progress.erase(); err != nil {
			return cmp.Or(locateProblems(err, documents), err)
		}
		if *format == formatJSON {
			return printJSONLine(command.OutOrStdout(), report)
		}
		return printReplay(command.OutOrStdout(), report)
	}
	return command
}

func printReplay(out io.Writer, report *waybillv1.ReplayReceiptsResponse) error {
	if len(report.GetGroups()) > 0 {
		table := termtext.NewTable(out, "NOW", "PROPOSED", "CALLS", "SUBJECT", "ACTOR", "TARGET", "NEWEST")
		for _, g := range report.GetGroups() {
			table.Row(g.GetBefore(), g.GetAfter(), strconv.FormatInt(g.GetCalls(), 10), narrate.Name(g.GetSubject()), narrate.Name(g.GetActor()),
				receipt.TargetText(g.GetTarget()), g.GetExampleReceiptId())
		}
		if err := table.Flush(); err != nil {
			return err
		}
		if report.GetUngrouped() > 0 {
			fmt.Fprintf(out, "and %d calls in further groups; narrow the replay to see them\n", report.GetUngrouped())
		}
		fmt.Fprintln(out)
	}
	_, err := fmt.Fprintf(out, "%d calls replayed: %d would flip, %d cannot be told. Left out: %d token exchanges and calls that asked no policy.\n",
		report.GetReplayed(), report.GetFlipped(), report.GetUntold(), report.GetSkipped())
	return err
}
