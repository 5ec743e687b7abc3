package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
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

// tokenPath returns the file with the token, if that may be sent to the controllers. It prefers
// a sign-in to admin.token, even one that has ended, so that no one becomes admin.token unawares.
func (f *controllerFlags) tokenPath() (string, error) {
	_, loginErr := os.Stat(f.loginFile())
	switch {
	case f.isExposed():
		return "", needsTLS("controller", "controller-behind-tls")
	case f.tokenFile != "":
		return f.tokenFile, nil
	case f.dataDir == "":
		return "", errors.New("set --token-file")
	case f.tokenName == controlplane.AdminTokenFile && loginErr == nil:
		return f.loginFile(), nil
	case f.dataDir == defaultDataDir() && slices.ContainsFunc(f.urls.list, isElsewhere):
		return "", fmt.Errorf("this machine's own %s is not sent to another machine unasked: set --token-file", f.tokenName)
	}
	return filepath.Join(f.dataDir, f.tokenName), nil
}

// credentials returns the token's file, which exists, and the certificates to trust.
func (f *controllerFlags) credentials() (tokenFile, ca string, err error) {
	if tokenFile, err = f.tokenPath(); err != nil {
		return "", "", err
	}
	if _, err := os.Stat(tokenFile); err != nil && f.tokenFile != "" {
		return "", "", err
	} else if err != nil {
		first := "`waybill serve`"
		if f.tokenName == controlplane.AdminTokenFile {
			first += " or `waybill login`"
		}
		return "", "", fmt.Errorf("no token: %w; run %s first, or set --token-file", err, first)
	}
	ca, err = readCA(f.caFile)
	return tokenFile, ca, err
}

func (f *controllerFlags) httpClient() (*http.Client, error) {
	tokenFile, ca, err := f.credentials()
	if err != nil {
		return nil, err
	}
	return apiclient.New(tokenFile, ca)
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
	requirePositive(command.Flags(), "timeout")
	return f
}

// dial returns a client of one service, given its generated constructor.
func dial[Client any](f *adminFlags, newClient func(*connect.Client) Client) (none Client, _ error) {
	client, err := f.httpClient()
	if err != nil {
		return none, err
	}
	return newClient(apiclient.At(client, f.url(), f.intercept)), nil
}
