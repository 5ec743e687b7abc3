package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"

	"github.com/waybill-gateway/waybill/controlplane"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/trust"
)

// controllerFlags say how to reach a controller.
type controllerFlags struct {
	urls controllerURLs
	// url returns the one of them that a command calls.
	url                        func() string
	tokenFile, dataDir, caFile string
	behindTLS                  bool
	// tokenName is the file in dataDir that stands in for tokenFile.
	tokenName string
}

func (f *controllerFlags) add(command *cobra.Command, tokenName string) {
	f.tokenName = tokenName
	flags := command.Flags()
	f.urls.list, f.url = []string{"http://" + defaultControllerAddress}, sync.OnceValue(f.urls.reachable)
	flags.Var(&f.urls, "controller", "the controller's `URL`; for several on one database, repeat it or use commas")
	flags.BoolVar(&f.behindTLS, "controller-behind-tls", false, "a mesh encrypts the connection, so --controller may be plain HTTP beyond loopback")
	flags.StringVar(&f.tokenFile, "token-file", "", "the `FILE` with the token for the controller, if not "+tokenName+" in --data-dir")
	flags.StringVar(&f.dataDir, "data-dir", defaultDataDir(), "the data `DIR` of a controller on this machine")
	flags.StringVar(&f.caFile, "ca-file", "", "a PEM `FILE` of certificates to trust in place of the system's")
}

// tokenPath returns the file with the token, if that may be sent to the controllers.
func (f *controllerFlags) tokenPath() (string, error) {
	switch {
	case f.isExposed():
		return "", needsTLS("controller", "controller-behind-tls")
	case f.tokenFile != "":
		return f.tokenFile, nil
	case f.dataDir == "":
		return "", errors.New("set --token-file")
	case f.dataDir == defaultDataDir() && slices.ContainsFunc(f.urls.list, isElsewhere):
		return "", fmt.Errorf("this machine's own %s is not sent to another machine unasked: set --token-file", f.tokenName)
	}
	return filepath.Join(f.dataDir, f.tokenName), nil
}

// isExposed reports whether tokens, and a replica's keys, would travel in the clear.
func (f *controllerFlags) isExposed() bool {
	return !f.behindTLS && slices.ContainsFunc(f.urls.list, func(controller string) bool { return !trust.IsPrivate(controller) })
}

func needsTLS(urlFlag, meshFlag string) error {
	return fmt.Errorf("--%s must be https or a loopback address; or set --%s if a mesh encrypts the connection", urlFlag, meshFlag)
}

func isElsewhere(controller string) bool {
	parsed, err := url.Parse(controller)
	return err != nil || !trust.IsLoopback(parsed.Hostname())
}

// adminFlags are the flags of every command that calls the admin API.
type adminFlags struct {
	controllerFlags
	timeout time.Duration
}

func addAdminFlags(command *cobra.Command) *adminFlags {
	f := &adminFlags{}
	f.add(command, controlplane.AdminTokenFile)
	command.Flag("token-file").Usage = "the `FILE` with a token or a JWT for the controller, if not your sign-in or else admin.token in --data-dir"
	command.Flags().DurationVar(&f.timeout, "timeout", 2*time.Minute, "how long to wait for each answer")
	return f
}

// dial returns a client of one service, given its generated constructor.
func dial[Client any](f *adminFlags, newClient func(connect.HTTPClient, string, ...connect.ClientOption) Client) (Client, error) {
	client, err := f.httpClient()
	return newClient(client, f.url(), connect.WithInterceptors(connect.UnaryInterceptorFunc(f.intercept))), err
}

func (f *adminFlags) httpClient() (*http.Client, error) {
	tokenFile, err := f.tokenPath()
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(tokenFile); err != nil && f.tokenFile == "" {
		return nil, fmt.Errorf("no admin token: %w; run `waybill serve` or `waybill login` first, or set --token-file", err)
	} else if err != nil {
		return nil, credentialFileError("token-file", err)
	}
	ca, err := readCA(f.caFile)
	if err != nil {
		return nil, err
	}
	return apiclient.New(tokenFile, ca)
}

// intercept bounds a call, and advises on its error.
func (f *adminFlags) intercept(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		ctx, cancel := context.WithTimeout(ctx, f.timeout)
		defer cancel()
		response, err := next(ctx, request)
		return response, f.advise(err)
	}
}

// advise adds to an error from a call or a stream what to do about it.
func (f *adminFlags) advise(err error) error {
	_, fromCall := errors.AsType[*connect.Error](err)
	switch code := connect.CodeOf(err); {
	case !fromCall:
	case code == connect.CodeUnauthenticated || code == connect.CodePermissionDenied:
		tokenFile, _ := f.tokenPath()
		return fmt.Errorf("the controller at %s refused the token in %s: %w", f.url(), tokenFile, err)
	case !connect.IsWireError(err) && code != connect.CodeCanceled:
		return fmt.Errorf("no answer from a controller at %s (see --controller): %w", f.url(), err)
	}
	return err
}
