package main

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/resource"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

func newChangesCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "changes",
		Short:   "List what admins did, newest first",
		Long:    `List what admins and approvers did, newest first, with who did it and the policy version that it began.`,
		Example: `  waybill receipts changes --since 7d`,
		Args:    argumentCount(0, 0),
	}
	admin, format, request := addAdminFlags(command), addListFormat(command), new(waybillv1.ListChangesRequest)
	addTimeRange(command, &request.Since, &request.Until)
	limit := command.Flags().Uint("limit", 50, "list at most `N` changes, or 0 for all")

	command.RunE = func(command *cobra.Command, _ []string) error {
		client, err := dial(admin, waybillv1connect.NewLogServiceClient)
		if err != nil {
			return err
		}
		printPage := listPrinter(command.OutOrStdout(), *format, []string{"TIME", "ENTRY", "AUTHOR", "VERSION", "WHAT"}, addChangeRows)
		return eachPage(*limit, func(size int32, token string) (int, string, error) {
			request.PageSize, request.PageToken = size, token
			page, err := client.ListChanges(command.Context(), request)
			if err != nil {
				return 0, "", err
			}
			return len(page.GetEntries()), page.GetNextPageToken(), printPage(page.GetEntries())
		})
	}
	return command
}

func addChangeRows(table *termtext.Table, entry *waybillv1.Entry) {
	row := func(author, version, what string) {
		table.Row(timeCell(entry.GetCommitTime()), strconv.FormatInt(entry.GetIndex(), 10), author, version, what)
	}
	switch record := entry.GetRecord().(type) {
	case *waybillv1.Entry_Change:
		for _, changed := range record.Change.GetResources() {
			row(record.Change.GetAuthor(), strconv.FormatInt(record.Change.GetVersion(), 10), fmt.Sprint(changed.GetAction(), " ", resource.KeyOf(changed.GetRef())))
		}
	case *waybillv1.Entry_RefusedCall:
		what := fmt.Sprintf("was refused %s: %s", record.RefusedCall.GetProcedure(), record.RefusedCall.GetDetail())
		if unlogged := record.RefusedCall.GetUnlogged(); unlogged > 0 {
			what += fmt.Sprintf(" (and %d more refusals)", unlogged)
		}
		row(record.RefusedCall.GetAuthor(), "", what)
	case *waybillv1.Entry_Answer:
		a := record.Answer
		what := fmt.Sprintf("%s request %s: %s -> %s", a.GetAction(), a.GetRequestId(), receipt.ChainText(a.GetChain()), receipt.TargetText(a.GetTarget()))
		if a.GetResource() != "" {
			what += fmt.Sprintf(", resource %q", a.GetResource())
		}
		if a.GetComment() != "" {
			what += fmt.Sprintf(", saying %q", a.GetComment())
		}
		row(a.GetAuthor(), "", what)
	case *waybillv1.Entry_AccountEvent:
		what := record.AccountEvent.GetAction()
		if to := record.AccountEvent.GetTo(); to != "" {
			what += " to " + to
		}
		row(record.AccountEvent.GetAuthor(), "", what)
	case *waybillv1.Entry_Pruning:
		row(record.Pruning.GetAuthor(), "", fmt.Sprintf("pruned before entry %d (%s)", record.Pruning.GetBeforeIndex(), timeCell(record.Pruning.GetBeforeTime())))
	}
}
