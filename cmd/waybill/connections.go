package main

import (
	"github.com/spf13/cobra"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

func newConnectionsCommand() *cobra.Command {
	command := group("connections", "List and delete people's accounts at MCP servers", newConnectionsListCommand(), newConnectionsDeleteCommand())
	command.Example = `  waybill connections list`
	return command
}

func newConnectionsListCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "list [SERVER]",
		Short: "List connections: everyone's for an admin or auditor, and otherwise your own",
		Example: `  waybill connections list
  waybill connections list tickets --person corp/dana`,
		Args: argumentCount(0, 1),
	}
	admin, format, request := addAdminFlags(command), addListFormat(command), new(waybillv1.ListConnectionsRequest)
	command.Flags().StringVar(&request.Person, "person", "", "list only those of this `PROVIDER/SUBJECT`")

	command.RunE = func(command *cobra.Command, args []string) error {
		client, err := dial(admin, waybillv1connect.NewConnectionServiceClient)
		if err != nil {
			return err
		}
		if len(args) > 0 {
			request.Server = args[0]
		}
		printPage := listPrinter(command.OutOrStdout(), *format, []string{"SERVER", "PERSON", "CONNECTED", "REFRESHED"}, func(table *termtext.Table, c *waybillv1.Connection) {
			table.Row(c.GetServer(), c.GetPerson(), timeCell(c.GetCreateTime()), timeCell(c.GetRefreshTime()))
		})
		return eachPage(0, func(size int32, token string) (int, string, error) {
			request.PageSize, request.PageToken = size, token
			page, err := client.ListConnections(command.Context(), request)
			if err != nil {
				return 0, "", err
			}
			return len(page.GetConnections()), page.GetNextPageToken(), printPage(page.GetConnections())
		})
	}
	return command
}

func newConnectionsDeleteCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "delete SERVER",
		Short: "Delete your connection to a server, or as an admin someone else's",
		Long: `Delete a connection. No call is sent with its tokens afterwards, and the person's
next call is given a link to connect again.`,
		Example: `  waybill connections delete tickets
  waybill connections delete tickets --person corp/dana`,
		Args: argumentCount(1, 1),
	}
	admin := addAdminFlags(command)
	person := command.Flags().String("person", "", "the `PROVIDER/SUBJECT` whose it is, if not yours")

	command.RunE = func(command *cobra.Command, args []string) error {
		client, err := dial(admin, waybillv1connect.NewConnectionServiceClient)
		if err != nil {
			return err
		}
		response, err := client.DeleteConnection(command.Context(), &waybillv1.DeleteConnectionRequest{Server: args[0], Person: *person})
		if err != nil {
			return err
		}
		return printChange(command, "connection to "+args[0]+" deleted", response.GetVersion())
	}
	return command
}
