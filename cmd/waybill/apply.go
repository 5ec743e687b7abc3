package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/spf13/cobra"

	"github.com/waybill-gateway/waybill/controlplane/catalog"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/manifest"
	"github.com/waybill-gateway/waybill/internal/resource"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

var errNothingApplied = errors.New("nothing was applied")

func newApplyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "apply -f PATH",
		Short: "Create or replace resources from files",
		Long: `Create or replace the resources in YAML or JSON files: all of them, or none.
When the command returns, every replica decides by them.

A folder is read with those below it, less names that start with a dot.`,
		Example: `  waybill apply -f policy.yaml
  waybill apply -f resources/ --prune --dry-run
  waybill get policy readers | sed s/interns/staff/ | waybill apply -f -`,
		Args: argumentCount(0, 0),
	}
	var paths []string
	request := &waybillv1.ApplyResourcesRequest{}
	flags, admin := command.Flags(), addAdminFlags(command)
	flags.StringArrayVarP(&paths, "filename", "f", nil, "the `PATH` of a file or folder, or - for standard input; may be repeated")
	flags.BoolVar(&request.DryRun, "dry-run", false, "check the resources and print the difference, but change nothing")
	flags.BoolVar(&request.Prune, "prune", false, "delete every other resource, except the Gateway \"default\"")
	_ = command.MarkFlagRequired("filename")

	command.RunE = func(command *cobra.Command, _ []string) error {
		documents, err := loadDocuments(command, paths)
		if err != nil {
			return errors.Join(errNothingApplied, err)
		}
		client, err := dial(admin, waybillv1connect.NewResourceServiceClient)
		if err != nil {
			return err
		}
		request.Resources = manifest.Resources(documents)
		response, err := client.ApplyResources(command.Context(), request)
		if problems := locateProblems(err, documents); problems != nil {
			return errors.Join(errNothingApplied, problems)
		} else if err != nil {
			return err
		}
		return printApplied(command.OutOrStdout(), response, request.DryRun)
	}
	return command
}

// loadDocuments reads the resources that -f flags name.
func loadDocuments(command *cobra.Command, paths []string) ([]manifest.Document, error) {
	var all []manifest.Document
	var failures []error
	for _, path := range paths {
		documents, err := loadPath(command, path)
		all, failures = append(all, documents...), append(failures, err)
	}
	return all, errors.Join(failures...)
}

func loadPath(command *cobra.Command, path string) ([]manifest.Document, error) {
	if path != "-" {
		return manifest.Load(path)
	}
	stdin, err := openInput(command, path)
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	return manifest.Read("stdin", stdin)
}

// locateProblems returns the problems that a controller's error lists, each at
// its place in the documents sent, or nil if it lists none.
func locateProblems(err error, documents []manifest.Document) error {
	problems := apiclient.Problems(err)
	if refusal, ok := errors.AsType[*catalog.RefusedError](err); ok {
		problems = refusal.Problems
	}
	var located []error
	for _, problem := range problems {
		if i := int(problem.GetIndex()); problem.Index != nil && i >= 0 && i < len(documents) {
			located = append(located, documents[i].Locate(problem))
		} else {
			stored := "the stored " + resource.KeyOf(problem.GetRef()).String()
			located = append(located, &manifest.Error{File: stored, Field: problem.GetField(), Message: problem.GetMessage()})
		}
	}
	return errors.Join(located...)
}

func printApplied(out io.Writer, response *waybillv1.ApplyResourcesResponse, dryRun bool) error {
	var text strings.Builder
	for _, difference := range response.GetDifferences() {
		fmt.Fprintln(&text, resource.KeyOf(difference.GetRef()), termtext.Line(difference.GetAction()))
		diff, err := diffText(difference)
		if err != nil {
			return err
		}
		text.WriteString(diff)
	}
	if dryRun {
		text.WriteString("dry run: nothing was changed\n")
	} else {
		fmt.Fprintf(&text, "policy version %d is in force\n", response.GetVersion())
	}
	_, err := io.WriteString(out, text.String())
	return err
}

// diffText returns a unified diff, or "" if the difference holds no resources.
func diffText(difference *waybillv1.Difference) (string, error) {
	var sides [2][]byte
	for i, side := range []*waybillv1.Resource{difference.GetBefore(), difference.GetAfter()} {
		if resource.Spec(side) == nil {
			continue
		}
		var err error
		if sides[i], err = manifest.YAML(resource.WithVersion(side, 0)); err != nil {
			return "", err
		}
	}
	return udiff.Unified("stored", "applied", string(sides[0]), string(sides[1])), nil
}
