package main

import (
	"fmt"

	"github.com/spf13/cobra"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
)

func newDeleteCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "delete KIND NAME",
		Short: "Delete a resource",
		Long: `Delete a resource that no other refers to. Its earlier versions are kept, and
get --version still shows them. The kind "grant" ends a grant at once.`,
		Example:           `  waybill delete policy readers`,
		Args:              argumentCount(2, 2),
		ValidArgsFunction: completeKind("grant"),
	}
	admin := addAdminFlags(command)

	command.RunE = func(command *cobra.Command, args []string) error {
		if isGrantKind(args[0]) {
			return deleteGrant(command, admin, args[1])
		}
		kind, err := parseKind(args[0])
		if err != nil {
			return err
		}
		client, err := dial(admin, waybillv1connect.NewResourceServiceClient)
		if err != nil {
			return err
		}
		response, err := client.DeleteResource(command.Context(), &waybillv1.DeleteResourceRequest{Kind: kind, Name: args[1]})
		if err != nil {
			return err
		}
		return printChange(command, fmt.Sprintf("%s %q deleted", kind, args[1]), response.GetVersion())
	}
	return command
}
