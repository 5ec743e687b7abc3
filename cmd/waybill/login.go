package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"connectrpc.com/connect/v2"
	"github.com/spf13/cobra"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/durable"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

// loginFile returns where `waybill login` keeps its token. Each --controller has
// its own, so a token is sent only to where it came from.
func (f *controllerFlags) loginFile() string {
	return filepath.Join(f.dataDir, "logins", url.QueryEscape(f.urls.String())+".token")
}

// addLoginFlags adds the admin flags to a command whose token is always the sign-in's.
func addLoginFlags(command *cobra.Command) *adminFlags {
	admin := addAdminFlags(command)
	_ = command.Flags().MarkHidden("token-file")
	command.PreRunE = func(command *cobra.Command, _ []string) error {
		if admin.dataDir == "" {
			return errNoDataDir
		}
		if admin.tokenFile != "" {
			command.PrintErrln("note: while --token-file or WAYBILL_TOKEN_FILE is set, other commands use that token and not the sign-in")
		}
		admin.tokenFile = admin.loginFile()
		return nil
	}
	return admin
}

func newLoginCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "login",
		Short: "Sign in with a browser, to use the other commands as yourself",
		Long: `Sign in at an identity provider that has a login. For the next hour, commands
for the same --controller act as you, with the roles that you hold at the time.

The browser must reach this machine's loopback. Over SSH, forward a port and
name it with --port.`,
		Example: `  waybill login --controller https://waybill.example.com:8420
  waybill login --no-browser --port 8499   # after ssh -L 8499:127.0.0.1:8499`,
		Args: argumentCount(0, 0),
	}
	admin := addLoginFlags(command)
	noBrowser := command.Flags().Bool("no-browser", false, "only print the link")
	port := command.Flags().Uint16("port", 0, "the `PORT` on loopback at which to wait for the browser, or 0 for any")
	_ = command.Flags().SetAnnotation("port", variableKey, []string{"WAYBILL_LOGIN_PORT"})

	command.RunE = func(command *cobra.Command, _ []string) error {
		token, err := signIn(command.Context(), admin, *port, func(link, mark string) {
			command.PrintErrf("Sign in at\n\n  %s\n\nand continue only if the page shows the mark %s.\n", link, mark)
			if !*noBrowser {
				openBrowser(link)
			}
		})
		if err != nil {
			return err
		}
		// An earlier sign-in is ended if it can be, and otherwise soon expires.
		_ = signOut(command.Context(), admin)
		if err := os.MkdirAll(filepath.Dir(admin.tokenFile), 0o700); err != nil {
			return err
		}
		if err := durable.WriteLine(admin.tokenFile, token); err != nil {
			return err
		}
		client, err := dial(admin, waybillv1connect.NewAccessServiceClient)
		if err != nil {
			return err
		}
		you, err := client.GetCaller(command.Context(), &waybillv1.GetCallerRequest{})
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(command.OutOrStdout(), termtext.Line(fmt.Sprintf("signed in as %s (%s) until %s",
			you.GetAuthor(), cmp.Or(strings.Join(you.GetRoles(), ", "), "no role"), timeCell(you.GetExpireTime()))))
		return err
	}
	return command
}

func newLogoutCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "logout",
		Short:   "End the sign-in at the controller, and forget its token",
		Example: `  waybill logout`,
		Args:    argumentCount(0, 0),
	}
	admin := addLoginFlags(command)

	command.RunE = func(command *cobra.Command, _ []string) error {
		outcome := "signed out of "
		if _, err := os.Stat(admin.tokenFile); errors.Is(err, fs.ErrNotExist) {
			outcome = "not signed in to "
		} else if err := signOut(command.Context(), admin); err != nil {
			return err
		}
		_, err := fmt.Fprintln(command.OutOrStdout(), outcome+admin.url())
		return err
	}
	return command
}

// signOut forgets the token only once the controller is known not to take it.
func signOut(ctx context.Context, admin *adminFlags) error {
	client, err := dial(admin, waybillv1connect.NewAccessServiceClient)
	if err != nil {
		return err
	}
	_, err = client.SignOut(ctx, &waybillv1.SignOutRequest{})
	if code := connect.CodeOf(err); err != nil && code != connect.CodeUnauthenticated && code != connect.CodePermissionDenied {
		return err
	}
	return os.Remove(admin.tokenFile)
}
