package main

import (
	"github.com/spf13/cobra"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
)

func newAdminTokenCommand() *cobra.Command {
	command := group("admin-token", "Manage the token for set-up and emergencies", newAdminTokenRotateCommand())
	command.Example = `  waybill admin-token rotate`
	return command
}

func newAdminTokenRotateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rotate",
		Short: "Replace admin.token",
		Long: `Replace admin.token. The old token stops working at once. The new one is written
to the controller's data folder and is sent nowhere, so a copy on another
machine must be made again from there.`,
		Example: `  waybill admin-token rotate`,
		Args:    argumentCount(0, 0),
	}
	admin := addAdminFlags(command)

	command.RunE = func(command *cobra.Command, _ []string) error {
		client, err := dial(admin, waybillv1connect.NewAccessServiceClient)
		if err != nil {
			return err
		}
		response, err := client.RotateAdminToken(command.Context(), &waybillv1.RotateAdminTokenRequest{})
		if err != nil {
			return err
		}
		return printChange(command, "admin.token replaced in the controller's data folder", response.GetVersion())
	}
	return command
}
