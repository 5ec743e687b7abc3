package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/waybill-gateway/waybill/controlplane/catalog"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/manifest"
	"github.com/waybill-gateway/waybill/internal/narrate"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/replay"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

func newCheckCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "check",
		Short: "Decide and explain a call that nobody made",
		Long: `Decide a described call with the replicas' own evaluator, and explain the answer.
It goes by the live resources, or with -f by those files alone and with no controller.
Nothing is logged.

It fails if the outcome is not the one expected. A file of cases is a list of:

  - name: responders may close
    subject: {provider: corp, subject: dana, groups: [responders]}
    actor: {provider: cluster, subject: incident}
    target: {accessType: tool, server: tickets, name: close_incident}
    arguments: {id: 4711}
    expect: allow`,
		Example: `  waybill check --subject corp/dana --group responders --target agent:ops/triage
  waybill check --subject cluster/nightly --actor cluster/incident \
    --target tool:tickets/close_incident --arguments '{"id": 4711}' --expect deny
  waybill check -f resources/ --cases cases.yaml`,
		Args: argumentCount(0, 0),
	}
	var paths []string
	var casesFile, expect string
	described := addCallFlags(command)
	choiceFlag(command, &expect, "expect", "", "fail unless this is the `OUTCOME`", receipt.Allow, receipt.Deny)
	command.Flags().StringVar(&casesFile, "cases", "", "a YAML `FILE` of calls and their expected outcomes, in place of one call")
	for _, flag := range append(described.names, "expect") {
		command.MarkFlagsMutuallyExclusive("cases", flag)
	}
	admin, format := addAdminFlags(command), addTextFormat(command)
	command.Flags().StringArrayVarP(&paths, "filename", "f", nil, "decide by the resources at this `PATH`; may be repeated")

	command.RunE = func(command *cobra.Command, _ []string) error {
		cases, err := loadCases(casesFile, described, expect)
		if err != nil {
			return err
		}
		var explanations []*waybillv1.Explanation
		if len(paths) > 0 {
			explanations, err = checkOffline(command, paths, cases)
		} else {
			explanations, err = checkLive(command, admin, cases)
		}
		if err != nil {
			return err
		}
		return printChecks(command, *format, cases, explanations)
	}
	return command
}

func loadCases(path string, described *callFlags, expect string) ([]manifest.Case, error) {
	if path == "" {
		call, err := described.described()
		return []manifest.Case{{Call: call, Expect: expect}}, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	cases, err := manifest.ReadCases(path, file)
	for _, one := range cases {
		catalog.CheckRules(one.Call, func(field, message string) {
			err = errors.Join(err, &manifest.Error{File: one.Place, Field: field, Message: message})
		})
	}
	return cases, err
}

func checkOffline(command *cobra.Command, paths []string, cases []manifest.Case) ([]*waybillv1.Explanation, error) {
	documents, err := loadDocuments(command, paths)
	if err != nil {
		return nil, err
	}
	resources, err := catalog.Check(manifest.Resources(documents))
	if err != nil {
		return nil, cmp.Or(locateProblems(err, documents), err)
	}
	config, err := replay.New(resources)
	if err != nil {
		return nil, err
	}
	explanations := make([]*waybillv1.Explanation, len(cases))
	for i, one := range cases {
		if explanations[i], err = config.Check(one.Call, time.Now()); err != nil && one.Place != "" {
			return nil, fmt.Errorf("%s: %w", one.Place, err)
		} else if err != nil {
			return nil, err
		}
	}
	return explanations, nil
}

func checkLive(command *cobra.Command, admin *adminFlags, cases []manifest.Case) (explanations []*waybillv1.Explanation, _ error) {
	client, err := dial(admin, waybillv1connect.NewPolicyServiceClient)
	if err != nil {
		return nil, err
	}
	for batch := range slices.Chunk(cases, maxPageSize) {
		request := new(waybillv1.CheckCallsRequest)
		for _, one := range batch {
			request.Calls = append(request.Calls, one.Call)
		}
		response, err := client.CheckCalls(command.Context(), request)
		if err != nil {
			return nil, err
		}
		explanations = append(explanations, response.GetExplanations()...)
	}
	if len(explanations) != len(cases) {
		return nil, errors.New("the controller did not answer for every call")
	}
	return explanations, nil
}

// printChecks explains a lone call, and of a file's cases those that failed.
func printChecks(command *cobra.Command, format string, cases []manifest.Case, explanations []*waybillv1.Explanation) (err error) {
	out, failed := command.OutOrStdout(), 0
	for i, one := range cases {
		e, title := explanations[i], termtext.Line(strings.TrimSpace(one.Place+" "+one.Name))
		passed := one.Expect == "" || one.Expect == e.GetOutcome()
		if !passed {
			failed++
		}
		switch {
		case format == formatJSON:
			err = printJSONLine(out, e)
		case one.Place == "":
			err = narrate.Check(out, e)
		case passed:
			_, err = fmt.Fprintln(out, "ok  ", title)
		default:
			fmt.Fprintf(out, "FAIL %s: expected %s, got ", title, one.Expect)
			err = narrate.Check(out, e)
			fmt.Fprintln(out)
		}
		if err != nil {
			return err
		}
	}
	switch {
	case failed == 0:
		return nil
	case cases[0].Place == "":
		return fmt.Errorf("expected %s, got %s", cases[0].Expect, explanations[0].GetOutcome())
	default:
		return fmt.Errorf("%d of %d cases failed", failed, len(cases))
	}
}
