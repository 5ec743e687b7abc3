package main

import (
	"fmt"

	"github.com/spf13/cobra"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
)

func newPruneCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "prune --older-than AGE",
		Short: "Drop old receipts from the log",
		Long: `Drop the receipts, results and tallies older than an age, with their search keys.
Without --confirm it only says what it would drop.

Their hashes stay, so the log still verifies. Admin changes stay, tasks and
contexts keep their owners, and the pruning is itself logged.`,
		Example: `  waybill receipts export --until 400d --out archive.tar
  waybill receipts prune --older-than 400d --confirm`,
		Args: argumentCount(0, 0),
	}
	admin, request := addAdminFlags(command), new(waybillv1.PruneLogRequest)
	timeFlag(command, &request.Before, "older-than", "an `AGE` such as 400d, or a date or time")
	command.Flags().BoolVar(&request.Confirm, "confirm", false, "really drop them, for ever")
	_ = command.MarkFlagRequired("older-than")

	command.RunE = func(command *cobra.Command, _ []string) error {
		client, err := dial(admin, waybillv1connect.NewLogServiceClient)
		if err != nil {
			return err
		}
		pruned, err := client.PruneLog(command.Context(), request)
		if err != nil {
			return err
		}
		text := fmt.Sprintf("%d entries, committed from %s to %s", pruned.GetEntries(), timeCell(pruned.GetFirstTime()), timeCell(pruned.GetLastTime()))
		switch {
		case pruned.GetEntries() == 0:
			text = "nothing to drop from before " + timeCell(request.GetBefore())
		case request.GetConfirm():
			text = "dropped " + text
		default:
			text = "would drop " + text + "\nnothing was dropped: add --confirm to do it"
		}
		_, err = fmt.Fprintln(command.OutOrStdout(), text)
		return err
	}
	return command
}
