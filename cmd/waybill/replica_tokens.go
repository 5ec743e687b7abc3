package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/waybill-gateway/waybill/controlplane/catalog"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/durable"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

func newReplicaTokensCommand() *cobra.Command {
	command := group("replica-tokens", "Keep the tokens that replicas present to a controller",
		newReplicaTokensCreateCommand(), newReplicaTokensListCommand(), newReplicaTokensRevokeCommand())
	command.Example = `  waybill replica-tokens create eu-1 --gateway eu --to-file eu-1.token
  waybill replica-tokens list`
	return command
}

func newReplicaTokensCreateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "create NAME",
		Short: "Make a token for a gateway's replicas",
		Long: `Make a token for a gateway's replicas. Whoever holds it gets that gateway's signing
key and secrets. It is shown only now, alone on standard output or in --to-file.`,
		Example: `  waybill replica-tokens create eu-1 --gateway eu --to-file eu-1.token
  waybill replica-tokens create k8s | kubectl create secret generic waybill --from-file=token=/dev/stdin`,
		Args: argumentCount(1, 1),
	}
	request := new(waybillv1.CreateReplicaTokenRequest)
	admin := addAdminFlags(command)
	gatewayNameFlag(command, &request.Gateway, catalog.DefaultGateway, "the Gateway's `NAME`")
	var path string
	savedFileFlag(command, &path, "to-file", "a `FILE` to replace with the token, which only its owner can read")

	command.RunE = func(command *cobra.Command, args []string) error {
		client, err := dial(admin, waybillv1connect.NewReplicaTokenServiceClient)
		if err != nil {
			return err
		}
		request.Name = args[0]
		response, err := client.CreateReplicaToken(command.Context(), request)
		if err != nil {
			return err
		}
		if path == "" {
			_, err = fmt.Fprintln(command.OutOrStdout(), termtext.Line(response.GetToken()))
		} else if err = durable.WriteLine(path, response.GetToken()); err == nil {
			return printChange(command, fmt.Sprintf("Replica token %q written to %s", args[0], termtext.Line(path)), response.GetVersion())
		}
		if err != nil {
			return fmt.Errorf("the token was made but is lost, so revoke %q and try again: %w", args[0], err)
		}
		return nil
	}
	return command
}

func newReplicaTokensListCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "list",
		Short:   "List the tokens that work, and who made them",
		Example: `  waybill replica-tokens list --gateway eu -o json`,
		Args:    argumentCount(0, 0),
	}
	request := new(waybillv1.ListReplicaTokensRequest)
	admin, format := addAdminFlags(command), addListFormat(command)
	gatewayNameFlag(command, &request.Gateway, "", "only the tokens of the Gateway with this `NAME`")

	command.RunE = func(command *cobra.Command, _ []string) error {
		client, err := dial(admin, waybillv1connect.NewReplicaTokenServiceClient)
		if err != nil {
			return err
		}
		response, err := client.ListReplicaTokens(command.Context(), request)
		if err != nil {
			return err
		}
		if *format == formatJSON {
			return printJSONLines(command.OutOrStdout(), response.GetTokens())
		}
		table := termtext.NewTable(command.OutOrStdout(), "GATEWAY", "NAME", "CREATED", "BY")
		for _, token := range response.GetTokens() {
			table.Row(token.GetGateway(), token.GetName(), timeCell(token.GetCreateTime()), token.GetAuthor())
		}
		return table.Flush()
	}
	return command
}

func newReplicaTokensRevokeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "revoke NAME",
		Short: "End a token, and cut off the replicas that use it",
		Long: `End a token. The replicas that use it can allow no call from then on, and fail
/readyz until their token file holds one that works.

If the token leaked, so did its gateway's signing key and secrets: go on with
"waybill keys rotate --emergency", and set the secrets anew.`,
		Example: `  waybill replica-tokens revoke eu-1`,
		Args:    argumentCount(1, 1),
	}
	admin := addAdminFlags(command)

	command.RunE = func(command *cobra.Command, args []string) error {
		client, err := dial(admin, waybillv1connect.NewReplicaTokenServiceClient)
		if err != nil {
			return err
		}
		response, err := client.RevokeReplicaToken(command.Context(), &waybillv1.RevokeReplicaTokenRequest{Name: args[0]})
		if err != nil {
			return err
		}
		return printChange(command, fmt.Sprintf("Replica token %q revoked", args[0]), response.GetVersion())
	}
	return command
}
