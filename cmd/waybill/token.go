package main

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/waybill-gateway/waybill/internal/termtext"
	"github.com/waybill-gateway/waybill/internal/trust"
	waybill "github.com/waybill-gateway/waybill/sdk/go"
)

func newTokenCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "token",
		Short: "Print a gateway token",
		Long: `Trade a trusted provider's JWT for a gateway token, the only bearer token that
the gateway takes.

An agent's JWT alone begins a chain as that agent, and a person's JWT alone
begins one as that person. Both make the agent act for the person. An agent's
JWT with a subject token that the agent received extends that chain.`,
		Example: `  waybill token --assertion-file /var/run/secrets/tokens/waybill
  waybill token --subject-token-file person.jwt --gateway https://gateway.example.com
  waybill token --subject-token-file received.jwt --assertion-file agent.jwt`,
		Args: argumentCount(0, 0),
	}
	var client waybill.TokenClient
	flags := command.Flags()
	urlFlag(flags, &client.GatewayURL, "gateway", "http://"+defaultGatewayAddress, "the gateway's `URL`")
	flags.BoolVar(&client.BehindTLS, "behind-tls", false, "a mesh encrypts the connection, so --gateway may be plain HTTP beyond loopback")
	flags.String("assertion-file", "", "the `FILE` with an agent's own JWT, or - for standard input")
	flags.String("subject-token-file", "", "the `FILE` with a person's JWT or a received subject token, or - for standard input")
	caFile := flags.String("ca-file", "", "a PEM `FILE` of certificates to trust in place of the system's")
	timeout := flags.Duration("timeout", time.Minute, "how long to wait for the answer")
	requirePositive(flags, "timeout")

	command.RunE = func(command *cobra.Command, _ []string) error {
		grant, err := readGrant(command)
		if err != nil {
			return err
		}
		ca, err := readCA(*caFile)
		if err != nil {
			return err
		}
		transport := http.DefaultTransport.(*http.Transport).Clone()
		if transport.TLSClientConfig, err = trust.TLSConfig(ca); err != nil {
			return err
		}
		client.HTTPClient = &http.Client{Transport: transport, Timeout: *timeout}
		token, err := client.Exchange(command.Context(), grant)
		if errors.Is(err, waybill.ErrNeedsTLS) {
			return needsTLS("gateway", "behind-tls")
		} else if err != nil {
			return err
		}
		_, err = fmt.Fprintln(command.OutOrStdout(), termtext.Line(token.AccessToken))
		return err
	}
	return command
}

func readGrant(command *cobra.Command) (waybill.Grant, error) {
	var grant waybill.Grant
	for name, token := range map[string]*string{"assertion-file": &grant.Assertion, "subject-token-file": &grant.SubjectToken} {
		if flag := command.Flag(name); flag.Changed {
			text, err := readCredential(command, name, flag.Value.String())
			if err != nil {
				return grant, err
			}
			*token = strings.TrimSpace(text)
		}
	}
	if grant == (waybill.Grant{}) {
		return grant, usageError(command, errors.New("give --assertion-file, --subject-token-file or both"))
	}
	return grant, nil
}
