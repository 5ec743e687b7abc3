package main

import "github.com/spf13/cobra"

func newReceiptsCommand() *cobra.Command {
	command := group("receipts", "Read the log of decisions", newReceiptsListCommand())
	command.Example = `  waybill receipts list`
	return command
}
