package main

import (
	"bufio"
	"errors"
	"io"

	"github.com/spf13/cobra"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/narrate"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

func newReceiptsListCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "list",
		Short: "List decisions, newest first",
		Long: `List the decisions that meet every filter given, newest first. Filters compare
exactly: no character is a pattern. STATUS is what became of an allowed call, and
"unknown" if no result was recorded.

With -o json, each line is a receipt with its index, commitTime, status and result.

--follow prints decisions oldest first as they are committed, and waits out a
controller that is away. It starts at the cursor, or --since, or else now. It
connects again after 30 s of silence, or after --timeout if you set a longer one.`,
		Example: `  waybill receipts list --resource incident/4711 --outcome allow
  waybill receipts list --involving dana --since 24h --limit 0
  waybill receipts list --follow --cursor-file siem.cursor -o json`,
		Args: argumentCount(0, 0),
	}
	admin, format, filter := addAdminFlags(command), addListFormat(command), addFilterFlags(command)
	limit := command.Flags().Uint("limit", 50, "list at most `N` decisions, or 0 for all")
	following := addFollowFlags(command)
	command.MarkFlagsMutuallyExclusive("follow", "limit")

	command.RunE = func(command *cobra.Command, _ []string) error {
		client, err := dial(admin, waybillv1connect.NewReceiptServiceClient)
		if err != nil {
			return err
		}
		printPage := decisionPrinter(command.OutOrStdout(), *format)
		if following.on {
			if admin.timeout < followSilence || !command.Flag("timeout").Changed {
				admin.timeout = followSilence
			}
			return following.follow(command, client, filter, printPage)
		} else if following.cursor != "" || following.cursorFile != "" {
			return errors.New("a cursor is for --follow")
		}
		return eachPage(*limit, func(size int32, token string) (int, string, error) {
			page, err := client.ListReceipts(command.Context(), &waybillv1.ListReceiptsRequest{PageSize: size, PageToken: token, Filter: filter})
			if err != nil {
				return 0, "", err
			}
			return len(page.GetDecisions()), page.GetNextPageToken(), printPage(page.GetDecisions())
		})
	}
	return command
}

// decisionPrinter returns a function that prints a page as soon as it comes.
func decisionPrinter(out io.Writer, format string) func([]*waybillv1.Decision) error {
	if format == formatJSON {
		lines := bufio.NewWriter(out)
		return func(decisions []*waybillv1.Decision) error {
			for _, decision := range decisions {
				r := decision.GetReceipt()
				decision.Receipt = nil
				if err := printJSONLine(lines, r, decision); err != nil {
					return err
				}
			}
			return lines.Flush()
		}
	}
	headings := []string{"TIME", "OUTCOME", "REASON", "CHAIN", "TARGET", "OPERATION", "RESOURCE", "POLICY", "STATUS", "ID"}
	return listPrinter(out, format, headings, func(table *termtext.Table, decision *waybillv1.Decision) {
		r := decision.GetReceipt()
		table.Row(timeCell(r.GetTime()), r.GetOutcome(), r.GetReason(), receipt.ChainText(r.GetChain()),
			receipt.TargetText(r.GetTarget()), r.GetOperation(), r.GetResource(), narrate.Policies(r), narrate.Status(decision), r.GetId())
	})
}
