package main

import (
	"io"
	"slices"

	"github.com/spf13/cobra"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/revocation"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

func newRevocationsCommand() *cobra.Command {
	command := group("revocations", "List and lift revocations", newRevocationsListCommand(), newRevocationsLiftCommand())
	command.Example = `  waybill revocations list`
	return command
}

func newRevocationsListCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "list",
		Short:   "List the revocations in force, oldest first",
		Example: `  waybill revocations list --all`,
		Args:    argumentCount(0, 0),
	}
	admin, format := addAdminFlags(command), addListFormat(command)
	all := command.Flags().Bool("all", false, "list lifted ones too")

	command.RunE = func(command *cobra.Command, _ []string) error {
		client, err := dial(admin, waybillv1connect.NewResourceServiceClient)
		if err != nil {
			return err
		}
		resources, err := listResources(command.Context(), client, "Revocation", 0)
		if err != nil {
			return err
		}
		var listed []*waybillv1.Revocation
		for _, r := range resources {
			if *all || !r.GetRevocation().GetLifted() {
				listed = append(listed, r.GetRevocation())
			}
		}
		slices.SortStableFunc(listed, func(a, b *waybillv1.Revocation) int { return int(a.GetVersion() - b.GetVersion()) })
		if *format == formatTable {
			return printRevocations(command.OutOrStdout(), listed)
		}
		return printJSONLines(command.OutOrStdout(), listed)
	}
	return command
}

func newRevocationsLiftCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "lift NAME...",
		Short: "Lift revocations, for new chains only",
		Long: `Lift revocations. Chains that begin from now on may involve what they stopped.
Older chains never can.`,
		Example: `  waybill revocations lift principal-3f2a9c41d07be85a6c10 --reason "laptop wiped"`,
		Args:    argumentCount(1, maxPageSize),
	}
	admin := addAdminFlags(command)
	reason := command.Flags().String("reason", "", "`TEXT` that says why, for the record")

	command.RunE = func(command *cobra.Command, names []string) error {
		client, err := dial(admin, waybillv1connect.NewRevocationServiceClient)
		if err != nil {
			return err
		}
		response, err := client.LiftRevocations(command.Context(), &waybillv1.LiftRevocationsRequest{Names: names, Reason: *reason})
		if err != nil {
			return err
		}
		if err := printRevocations(command.OutOrStdout(), response.GetRevocations()); err != nil {
			return err
		}
		return printChange(command, "", response.GetVersion())
	}
	return command
}

func printRevocations(out io.Writer, revocations []*waybillv1.Revocation) error {
	table := termtext.NewTable(out, "NAME", "WHAT", "STATE", "SINCE", "BY", "REASON")
	for _, r := range revocations {
		table.Row(r.GetName(), revocation.Text(r), revocationState(r), timeCell(r.GetTime()), r.GetAuthor(), r.GetReason())
	}
	return table.Flush()
}

func revocationState(r *waybillv1.Revocation) string {
	if r.GetLifted() {
		return "lifted"
	}
	return "revoked"
}
