package main

import (
	"bufio"
	"io"

	"github.com/spf13/cobra"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

func newReceiptsListCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "list",
		Short: "List decisions, newest first",
		Long: `List decisions, newest first. STATUS is what became of an allowed call, and
"unknown" if no result was recorded.

With -o json, each line is a receipt with its index, commitTime, status and result.`,
		Example: `  waybill receipts list
  waybill receipts list --limit 0 -o json | jq 'select(.outcome == "deny")'`,
		Args: argumentCount(0, 0),
	}
	admin, format := addAdminFlags(command), addListFormat(command)
	limit := command.Flags().Uint("limit", 50, "list at most `N` decisions, or 0 for all")

	command.RunE = func(command *cobra.Command, _ []string) error {
		client, err := dial(admin, waybillv1connect.NewReceiptServiceClient)
		if err != nil {
			return err
		}
		printPage := decisionPrinter(command.OutOrStdout(), *format)
		request := &waybillv1.ListReceiptsRequest{PageSize: maxPageSize}
		for listed := uint(0); *limit == 0 || listed < *limit; {
			if *limit > 0 {
				request.PageSize = int32(min(*limit-listed, maxPageSize))
			}
			page, err := client.ListReceipts(command.Context(), request)
			if err != nil {
				return err
			}
			listed, request.PageToken = listed+uint(len(page.GetDecisions())), page.GetNextPageToken()
			if err := printPage(page.GetDecisions()); err != nil || request.PageToken == "" {
				return err
			}
		}
		return nil
	}
	return command
}

// decisionPrinter returns a function that prints a page as soon as it comes.
func decisionPrinter(out io.Writer, format string) func([]*waybillv1.Decision) error {
	if format == formatJSON {
		lines := bufio.NewWriter(out)
		return func(decisions []*waybillv1.Decision) error {
			for _, decision := range decisions {
				rest := &waybillv1.Decision{Index: decision.GetIndex(), CommitTime: decision.GetCommitTime(), Status: decision.GetStatus(), Result: decision.GetResult()}
				if err := printJSONLine(lines, decision.GetReceipt(), rest); err != nil {
					return err
				}
			}
			return lines.Flush()
		}
	}
	table := termtext.NewTable(out, "TIME", "OUTCOME", "REASON", "CHAIN", "TARGET", "OPERATION", "RESOURCE", "STATUS", "ID")
	return func(decisions []*waybillv1.Decision) error {
		for _, decision := range decisions {
			r := decision.GetReceipt()
			table.Row(timeCell(r.GetTime()), r.GetOutcome(), r.GetReason(), receipt.ChainText(r.GetChain()),
				receipt.TargetText(r.GetTarget()), r.GetOperation(), r.GetResource(), decision.GetStatus(), r.GetId())
		}
		return table.Flush()
	}
}
