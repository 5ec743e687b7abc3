package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/narrate"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

func newReceiptsCommand() *cobra.Command {
	command := group("receipts", "Search, explain, export and verify the log",
		newReceiptsListCommand(), newChangesCommand(), newTraceCommand(), newExplainCommand(),
		newExportCommand(), newVerifyCommand(), newKeyCommand(), newCheckpointCommand(), newPruneCommand(),
	)
	command.Example = `  waybill receipts list --resource incident/4711
  waybill receipts trace ID
  waybill receipts verify`
	return command
}

func newTraceCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "trace ID",
		Short: "Show a receipt's whole chain as a tree of hops",
		Long: `Show the chain that a receipt belongs to, from whoever began it: every call and
token exchange, with its policies and its result.`,
		Example: `  waybill receipts trace ID`,
		Args:    argumentCount(1, 1),
	}
	admin, format := addAdminFlags(command), addTextFormat(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		client, err := dial(admin, waybillv1connect.NewReceiptServiceClient)
		if err != nil {
			return err
		}
		trace, err := client.TraceReceipt(command.Context(), &waybillv1.TraceReceiptRequest{Id: args[0]})
		if err != nil {
			return err
		}
		if *format == formatJSON {
			return printJSONLine(command.OutOrStdout(), trace)
		}
		return narrate.Trace(command.OutOrStdout(), trace, args[0])
	}
	return command
}

func newExplainCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "explain ID",
		Short: "Show what each policy made of a call",
		Long: `Show what each policy that names a call's target made of it, as the policies
were then. If none allowed it, show the nearest allow and the field that failed.`,
		Example: `  waybill receipts explain ID
  waybill get policy readers --version 12   # the text of one, as it was`,
		Args: argumentCount(1, 1),
	}
	admin, format := addAdminFlags(command), addTextFormat(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		client, err := dial(admin, waybillv1connect.NewPolicyServiceClient)
		if err != nil {
			return err
		}
		explained, err := client.ExplainReceipt(command.Context(), &waybillv1.ExplainReceiptRequest{Id: args[0]})
		if err != nil {
			return err
		}
		if *format == formatJSON {
			return printJSONLine(command.OutOrStdout(), explained)
		}
		return narrate.Receipt(command.OutOrStdout(), explained)
	}
	return command
}

func newKeyCommand() *cobra.Command {
	return headCommand(&cobra.Command{
		Use:     "key",
		Short:   "Print the log's public key",
		Example: `  waybill receipts key > log.key`,
	}, func(head *waybillv1.GetCheckpointResponse) string { return fmt.Sprintln(head.GetLogKey()) })
}

func newCheckpointCommand() *cobra.Command {
	return headCommand(&cobra.Command{
		Use:   "checkpoint",
		Short: "Print the log's newest signed checkpoint",
		Long: `Print the log's newest signed checkpoint. Keep it where the controller's admins
cannot change it: verify can then prove that nothing before it was cut or rewritten.`,
		Example: `  waybill receipts checkpoint > monday.checkpoint`,
	}, (*waybillv1.GetCheckpointResponse).GetCheckpoint)
}

// headCommand makes a command print something about the head of the log.
func headCommand(command *cobra.Command, text func(*waybillv1.GetCheckpointResponse) string) *cobra.Command {
	admin := addAdminFlags(command)
	command.Args = argumentCount(0, 0)
	command.RunE = func(command *cobra.Command, _ []string) error {
		client, err := dial(admin, waybillv1connect.NewReceiptServiceClient)
		if err != nil {
			return err
		}
		head, err := client.GetCheckpoint(command.Context(), new(waybillv1.GetCheckpointRequest))
		if err != nil {
			return err
		}
		_, err = io.WriteString(command.OutOrStdout(), termtext.Lines(text(head)))
		return err
	}
	return command
}
