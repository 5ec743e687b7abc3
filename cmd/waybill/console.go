package main

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/listener"
	"github.com/waybill-gateway/waybill/internal/termtext"
	"github.com/waybill-gateway/waybill/internal/trust"
)

func newConsoleCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "console",
		Short: "Print a link that opens the web console, signed in",
		Long: `Print a link that opens the web console, signed in with the token that this
command uses. It works once, within 10 minutes, and does not hold the token.`,
		Example: `  waybill console
  waybill console --token-file me.jwt`,
		Args: argumentCount(0, 0),
	}
	admin := addAdminFlags(command)

	command.RunE = func(command *cobra.Command, _ []string) error {
		client, err := dial(admin, waybillv1connect.NewConsoleServiceClient)
		if err != nil {
			return err
		}
		link, err := client.CreateConsoleLink(command.Context(), new(waybillv1.CreateConsoleLinkRequest))
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(command.OutOrStdout(), termtext.Line(admin.url()+link.GetPath()))
		return err
	}
	return command
}

// consoleURL returns where browsers reach a controller: what --console-url says, or
// else its listener if that is for this machine alone. Any other address may be a guess.
func consoleURL(given string, flags *listenFlags, port *listener.Listener) string {
	if address, err := url.Parse(port.URL()); given == "" && err == nil && trust.IsLoopback(address.Hostname()) && !flags.BehindTLS {
		return port.URL()
	}
	return strings.TrimSuffix(given, "/console")
}
