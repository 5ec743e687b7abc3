package main

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

func newRevokeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "revoke",
		Short: "Stop a person, an agent, a client or a chain everywhere, at once",
		Long: `Stop a person, an agent, a client or a chain on every gateway. No call that
involves it is allowed from then on, and those in flight are cut.

It prints which replicas confirmed the cut, and fails if any did not. The
revocation is in force even so, and running it again asks the replicas again.`,
		Example: `  waybill revoke --provider corp --subject dana --reason "laptop stolen"
  waybill revoke --bridge ops --agent triage --reason "prompt injection"
  waybill revoke --client desktop --reason "bad release"
  waybill revoke --chain 019b7e2c-5f1a-7c3e-9d40-2b8a6f0e1c57 --reason "runaway loop"`,
		Args: argumentCount(0, 0),
	}
	request := new(waybillv1.RevokeRequest)
	flags, admin, format := command.Flags(), addAdminFlags(command), addListFormat(command)
	flags.StringVar(&request.Provider, "provider", "", "the `NAME` of the IdentityProvider that vouches for --subject")
	flags.StringArrayVar(&request.Subjects, "subject", nil, "the exact `SUBJECT` of a person or an agent; may be repeated")
	flags.StringVar(&request.Client, "client", "", "the `NAME` of a Client, for everyone who signs in from it")
	flags.StringVar(&request.Chain, "chain", "", "a chain's `ID`, as in its receipts")
	flags.StringVar(&request.Bridge, "bridge", "", "the `NAME` of the Bridge that --agent is behind")
	flags.StringVar(&request.Agent, "agent", "", "an agent's `NAME`")
	flags.StringVar(&request.Reason, "reason", "", "`TEXT` that says why, for the record (required)")
	wait := flags.Duration("wait", 5*time.Second, "how long to wait for the replicas to confirm")

	command.RunE = func(command *cobra.Command, _ []string) error {
		client, err := dial(admin, waybillv1connect.NewRevocationServiceClient)
		if err != nil {
			return err
		}
		request.Wait = durationpb.New(*wait)
		response, err := client.Revoke(command.Context(), request)
		if err != nil {
			return err
		}
		if *format == formatJSON {
			err = printJSONLine(command.OutOrStdout(), response)
		} else {
			err = printRevoked(command, response)
		}
		if err != nil {
			return err
		}
		for _, warning := range response.GetWarnings() {
			fmt.Fprintln(command.ErrOrStderr(), "warning:", termtext.Line(warning))
		}
		if !allConfirmed(response.GetReplicas()) {
			return fmt.Errorf("not every replica confirmed in %s: none can allow a new call, but those may still be running earlier ones", *wait)
		}
		return nil
	}
	return command
}

func printRevoked(command *cobra.Command, response *waybillv1.RevokeResponse) error {
	if err := printRevocations(command.OutOrStdout(), response.GetRevocations()); err != nil {
		return err
	}
	if err := printChange(command, "", response.GetVersion()); err != nil {
		return err
	}
	return printConfirmations(command.OutOrStdout(), response.GetReplicas())
}

func allConfirmed(replicas []*waybillv1.ReplicaConfirmation) bool {
	return !slices.ContainsFunc(replicas, func(r *waybillv1.ReplicaConfirmation) bool { return !r.GetConfirmed() })
}

func printConfirmations(out io.Writer, replicas []*waybillv1.ReplicaConfirmation) error {
	if len(replicas) == 0 {
		_, err := fmt.Fprintln(out, "no replica is connected")
		return err
	}
	table := termtext.NewTable(out, "GATEWAY", "REPLICA", "CONFIRMED", "LAST CONTACT")
	for _, replica := range replicas {
		confirmed := "NO"
		if replica.GetConfirmed() {
			confirmed = "yes"
		}
		table.Row(replica.GetGateway(), replica.GetReplica(), confirmed, timeCell(replica.GetLastContactTime()))
	}
	return table.Flush()
}
