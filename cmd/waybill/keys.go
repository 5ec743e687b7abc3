package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/waybill-gateway/waybill/controlplane/catalog"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

func newKeysCommand() *cobra.Command {
	command := group("keys", "List and rotate the keys that sign a gateway's tokens", newKeysListCommand(), newKeysRotateCommand())
	command.Example = `  waybill keys list
  waybill keys rotate`
	return command
}

// gatewayNameFlag adds a --gateway that takes a name. WAYBILL_GATEWAY holds a URL.
func gatewayNameFlag(command *cobra.Command, name *string, fallback, usage string) {
	command.Flags().StringVar(name, "gateway", fallback, usage)
	_ = command.Flags().SetAnnotation("gateway", variableKey, []string{"WAYBILL_GATEWAY_NAME"})
}

func newKeysListCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "list",
		Short:   "List the published keys, and when each is due to move on",
		Example: `  waybill keys list --gateway default -o json`,
		Args:    argumentCount(0, 0),
	}
	request := new(waybillv1.ListKeysRequest)
	admin, format := addAdminFlags(command), addListFormat(command)
	gatewayNameFlag(command, &request.Gateway, "", "only the keys of the Gateway with this `NAME`")

	command.RunE = func(command *cobra.Command, _ []string) error {
		client, err := dial(admin, waybillv1connect.NewKeyServiceClient)
		if err != nil {
			return err
		}
		response, err := client.ListKeys(command.Context(), request)
		if err != nil {
			return err
		}
		if *format == formatJSON {
			return printJSONLines(command.OutOrStdout(), response.GetKeys())
		}
		return printKeys(command.OutOrStdout(), response.GetKeys())
	}
	return command
}

func newKeysRotateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rotate",
		Short: "Sign with the next key",
		Long: `Have a gateway sign with its next key, which is already published. No call fails:
the old key stays published for as long as anything that it signed can be used.
The schedule does the same every 30 days, or as the Gateway's keyRotation says.

--emergency is for a key that has leaked. It withdraws every key that has signed,
at once: every token, chain and MCP session of the gateway ends, and its calls in
flight are cut. If a replica leaked the key, first revoke that replica's token.`,
		Example: `  waybill keys rotate
  waybill keys rotate --gateway eu --emergency`,
		Args: argumentCount(0, 0),
	}
	request := new(waybillv1.RotateKeysRequest)
	admin, format := addAdminFlags(command), addListFormat(command)
	gatewayNameFlag(command, &request.Gateway, catalog.DefaultGateway, "the Gateway's `NAME`")
	command.Flags().BoolVar(&request.Emergency, "emergency", false, "withdraw the old keys now, and end all that they signed")

	command.RunE = func(command *cobra.Command, _ []string) error {
		client, err := dial(admin, waybillv1connect.NewKeyServiceClient)
		if err != nil {
			return err
		}
		response, err := client.RotateKeys(command.Context(), request)
		if err != nil {
			return err
		}
		if *format == formatJSON {
			err = printJSONLine(command.OutOrStdout(), response)
		} else {
			err = printRotated(command, response, request.GetEmergency())
		}
		if err == nil && !allConfirmed(response.GetReplicas()) {
			return errors.New("the keys are withdrawn, but not every replica confirmed: none can allow a new call, but those may still publish the old keys and run earlier calls")
		}
		return err
	}
	return command
}

func printRotated(command *cobra.Command, response *waybillv1.RotateKeysResponse, emergency bool) error {
	out := command.OutOrStdout()
	if err := printKeys(out, response.GetKeys()); err != nil {
		return err
	}
	if err := printChange(command, "", response.GetVersion()); err != nil || !emergency {
		return err
	}
	fmt.Fprintln(out)
	return printConfirmations(out, response.GetReplicas())
}

func printKeys(out io.Writer, keys []*waybillv1.KeyInfo) error {
	table := termtext.NewTable(out, "GATEWAY", "ID", "STATE", "SINCE", "UNTIL")
	for _, key := range keys {
		until := "a rotation by command"
		if key.GetEndTime() != nil {
			until = timeCell(key.GetEndTime())
		}
		table.Row(key.GetGateway(), key.GetId(), key.GetState(), timeCell(key.GetStartTime()), until)
	}
	return table.Flush()
}
