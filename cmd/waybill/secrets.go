package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

func newSecretsCommand() *cobra.Command {
	command := group("secrets", "Keep the values that resources refer to by name",
		newSecretsSetCommand(), newSecretsListCommand(), newSecretsDeleteCommand())
	command.Example = `  waybill secrets set tickets-key --from-file key.txt
  waybill secrets list`
	return command
}

func newSecretsSetCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "set NAME",
		Short: "Create or replace a secret",
		Long: `Create or replace a secret. Its value is one line from standard input or a
file, and never an argument, which other users and the shell's history could
read. No command shows it again.`,
		Example: `  waybill secrets set tickets-key                       # asks, without echo
  waybill secrets set tickets-key --from-file key.txt
  printenv TICKETS_KEY | waybill secrets set tickets-key`,
		Args: argumentCount(1, 1),
	}
	admin := addAdminFlags(command)
	path := command.Flags().String("from-file", "-", "the `FILE` that holds the value, or - for standard input")

	command.RunE = func(command *cobra.Command, args []string) error {
		client, err := dial(admin, waybillv1connect.NewSecretServiceClient)
		if err != nil {
			return err
		}
		value, err := readSecret(command, *path)
		if err != nil {
			return err
		}
		response, err := client.SetSecret(command.Context(), &waybillv1.SetSecretRequest{Name: args[0], Value: value})
		if err != nil {
			return err
		}
		return printChange(command, fmt.Sprintf("Secret %q set", args[0]), response.GetVersion())
	}
	return command
}

func readSecret(command *cobra.Command, path string) (string, error) {
	in, ok := command.InOrStdin().(*os.File)
	if path != "-" || !ok || !term.IsTerminal(int(in.Fd())) {
		return readCredential(command, "from-file", path)
	}
	// In raw mode nothing is echoed, and Ctrl-C ends the read.
	state, err := term.MakeRaw(int(in.Fd()))
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(int(in.Fd()), state) }()
	value, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{in, command.ErrOrStderr()}, "").ReadPassword("Value: ")
	if errors.Is(err, io.EOF) {
		return "", errors.New("no value was entered")
	}
	return value, err
}

func newSecretsListCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "list",
		Short:   "List the secrets' names",
		Example: `  waybill secrets list -o json`,
		Args:    argumentCount(0, 0),
	}
	admin, format := addAdminFlags(command), addListFormat(command)

	command.RunE = func(command *cobra.Command, _ []string) error {
		client, err := dial(admin, waybillv1connect.NewSecretServiceClient)
		if err != nil {
			return err
		}
		response, err := client.ListSecrets(command.Context(), &waybillv1.ListSecretsRequest{})
		if err != nil {
			return err
		}
		if *format == formatJSON {
			return printJSONLines(command.OutOrStdout(), response.GetSecrets())
		}
		table := termtext.NewTable(command.OutOrStdout(), "NAME", "UPDATED")
		for _, secret := range response.GetSecrets() {
			table.Row(secret.GetName(), timeCell(secret.GetUpdateTime()))
		}
		return table.Flush()
	}
	return command
}

func newSecretsDeleteCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "delete NAME",
		Short:   "Delete a secret that no resource refers to",
		Example: `  waybill secrets delete tickets-key`,
		Args:    argumentCount(1, 1),
	}
	admin := addAdminFlags(command)

	command.RunE = func(command *cobra.Command, args []string) error {
		client, err := dial(admin, waybillv1connect.NewSecretServiceClient)
		if err != nil {
			return err
		}
		response, err := client.DeleteSecret(command.Context(), &waybillv1.DeleteSecretRequest{Name: args[0]})
		if err != nil {
			return err
		}
		return printChange(command, fmt.Sprintf("Secret %q deleted", args[0]), response.GetVersion())
	}
	return command
}
