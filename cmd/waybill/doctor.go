package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/waybill-gateway/waybill/controlplane"
	"github.com/waybill-gateway/waybill/dataplane/doctor"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

func newDoctorCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check what a replica depends on, from where it runs",
		Long: `Check, with a replica's token and from its network, each controller, each
provider's keys, each listed agent's card, each MCP server and the clocks. It
prints the audience that each upstream must expect, and warns of one that answers
with no token. It runs no skill or tool.

It exits with 1 if a check failed, or with --strict if one gave a warning.`,
		Example: `  waybill doctor
  waybill doctor --controller https://controller.internal:8420 --token-file replica.token -o json`,
		Args: argumentCount(0, 0),
	}
	var controller controllerFlags
	controller.add(command, controlplane.ReplicaTokenFile)
	format := addTextFormat(command)
	timeout := command.Flags().Duration("timeout", 10*time.Second, "how long to give each controller and upstream")
	requirePositive(command.Flags(), "timeout")
	strict := command.Flags().Bool("strict", false, "fail on a warning too")

	command.RunE = func(command *cobra.Command, _ []string) error {
		client, err := controller.httpClient()
		if err != nil {
			return err
		}
		findings := doctor.Examine(command.Context(), doctor.Config{Controllers: controller.urls.list, Client: client, Timeout: *timeout})
		if err := command.Context().Err(); err != nil {
			return err
		}
		count := map[doctor.Status]int{}
		for _, finding := range findings {
			count[finding.Status]++
			if err := printFinding(command.OutOrStdout(), finding, *format); err != nil {
				return err
			}
		}
		if count[doctor.Failed] > 0 || *strict && count[doctor.Warning] > 0 {
			return fmt.Errorf("of %d checks, %d failed and %d gave a warning", len(findings), count[doctor.Failed], count[doctor.Warning])
		}
		return nil
	}
	return command
}

func printFinding(out io.Writer, f doctor.Finding, format string) error {
	if format == formatJSON {
		line, err := json.Marshal(f)
		if err == nil {
			_, err = out.Write(append(termtext.JSON(line), '\n'))
		}
		return err
	}
	lines := []string{fmt.Sprintf("%-8s %s %s", f.Status, f.Kind, f.Name)}
	if f.Audience != "" {
		lines = append(lines, "audience: "+f.Audience)
	}
	lines = append(lines, f.Notes...)
	for i, line := range lines {
		lines[i] = termtext.Line(line)
	}
	_, err := fmt.Fprintln(out, strings.Join(lines, "\n           "))
	return err
}
