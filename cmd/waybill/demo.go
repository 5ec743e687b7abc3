package main

import (
	"github.com/spf13/cobra"

	"github.com/waybill-gateway/waybill/internal/demo"
)

func newDemoCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "demo",
		Short: "Play a short story through a real gateway, and print its receipts",
		Long: `Play a short story through a real gateway: a nightly agent and then a person ask
two agents to close an incident with an MCP tool, and a second person approves.
It runs on free loopback ports and in a temporary folder, and touches nothing else.`,
		Example: `  waybill demo
  waybill demo --keep`,
		Args: argumentCount(0, 0),
	}
	keep := command.Flags().Bool("keep", false, "leave it up afterwards, and print commands to try")

	command.RunE = func(command *cobra.Command, _ []string) error {
		logger := (&logFlags{level: "warn"}).logger(command)
		return demo.Run(command.Context(), demo.Config{Out: command.OutOrStdout(), Logger: logger, Keep: *keep})
	}
	return command
}
