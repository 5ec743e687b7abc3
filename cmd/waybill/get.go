package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/manifest"
	"github.com/waybill-gateway/waybill/internal/resource"
	"github.com/waybill-gateway/waybill/internal/revocation"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

func newGetCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "get KIND [NAME]",
		Short: "List resources, or print one",
		Long: `List the resources of a kind, or of all but Revocation, or print one as YAML.
The kinds are ` + strings.Join(resource.Kinds(), ", ") + `.
The kind "grants" lists the access requests that are approved and still of use.
The kind "replicas" lists those that any controller heard from in the last minute.

YAML and JSON can be applied again. They hold the version that last changed the
resource, so apply refuses them if it has changed since; --export leaves that out.`,
		Example: `  waybill get policies
  waybill get bridge ops
  waybill get grants
  waybill get replicas
  waybill get policy readers --version 12 --export | waybill apply -f -
  waybill get all -o yaml --export > backup.yaml`,
		Args:              argumentCount(1, 2),
		ValidArgsFunction: completeKind("all", "grants", "replicas"),
	}
	var (
		output  string
		version int64
		export  bool
	)
	flags, admin := command.Flags(), addAdminFlags(command)
	choiceFlag(command, &output, "output", "o", "the `FORMAT`, if not a table for a list and YAML for one", formatTable, formatYAML, formatJSON)
	flags.BoolVar(&export, "export", false, "leave out versions, so that the output applies to any controller at any time")
	flags.Int64Var(&version, "version", 0, "show resources as they were at policy version `N`")
	_ = flags.SetAnnotation("version", variableKey, []string{"WAYBILL_POLICY_VERSION"})

	command.RunE = func(command *cobra.Command, args []string) (err error) {
		if isGrantKind(args[0]) {
			return getGrants(command, admin, args[1:], output)
		}
		if isReplicaKind(args[0]) {
			return getReplicas(command, admin, args[1:], output)
		}
		var kind string
		if args[0] != "all" {
			if kind, err = parseKind(args[0]); err != nil {
				return err
			}
		} else if len(args) == 2 {
			return errors.New(`a name needs a kind in place of "all"`)
		}
		client, err := dial(admin, waybillv1connect.NewResourceServiceClient)
		if err != nil {
			return err
		}
		var resources []*waybillv1.Resource
		if len(args) == 2 {
			response, err := client.GetResource(command.Context(), &waybillv1.GetResourceRequest{Kind: kind, Name: args[1], Version: version})
			if err != nil {
				return err
			}
			resources, output = append(resources, response.GetResource()), cmp.Or(output, formatYAML)
		} else if resources, err = listResources(command.Context(), client, kind, version); err != nil {
			return err
		}
		if kind == "" {
			// What is printed must be fit to apply.
			resources = slices.DeleteFunc(resources, func(r *waybillv1.Resource) bool { return r.GetRevocation() != nil })
		}
		if cmp.Or(output, formatTable) == formatTable {
			return printResourceTable(command.OutOrStdout(), resources)
		}
		return printResources(command.OutOrStdout(), resources, output, export)
	}
	return command
}

// listResources returns every page of a listing. The empty kind is all kinds.
func listResources(ctx context.Context, client waybillv1connect.ResourceServiceClient, kind string, version int64) ([]*waybillv1.Resource, error) {
	var resources []*waybillv1.Resource
	request := &waybillv1.ListResourcesRequest{Kind: kind, Version: version, PageSize: maxPageSize}
	for {
		page, err := client.ListResources(ctx, request)
		if err != nil {
			return nil, err
		}
		resources = append(resources, page.GetResources()...)
		if request.PageToken = page.GetNextPageToken(); request.PageToken == "" {
			return resources, nil
		}
	}
}

func printResources(out io.Writer, resources []*waybillv1.Resource, format string, export bool) error {
	encode, separator := manifest.JSON, ""
	if format == formatYAML {
		// Every document starts with one, so that outputs can be joined.
		encode, separator = manifest.YAML, "---\n"
	}
	for _, r := range resources {
		if export {
			r = resource.WithVersion(r, 0)
		}
		text, err := encode(r)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(out, "%s%s", separator, text); err != nil {
			return err
		}
	}
	return nil
}

func printResourceTable(out io.Writer, resources []*waybillv1.Resource) error {
	table := termtext.NewTable(out, "KIND", "NAME", "VERSION", "SUMMARY")
	for _, r := range resources {
		key := resource.Ref(r)
		table.Row(key.Kind, key.Name, strconv.FormatInt(resource.Version(r), 10), summary(r))
	}
	return table.Flush()
}

func summary(r *waybillv1.Resource) string {
	switch spec := resource.Spec(r).(type) {
	case *waybillv1.IdentityProvider:
		return spec.GetPrincipalKind() + " " + spec.GetIssuer()
	case *waybillv1.Bridge:
		var places []string
		if spec.AgentHost != nil {
			places = append(places, spec.GetAgentHost())
		}
		for _, agent := range spec.GetAgents() {
			places = append(places, agent.GetName())
		}
		return strings.Join(places, ", ")
	case *waybillv1.Policy:
		target := spec.GetTarget()
		return fmt.Sprintf("%s %s %s/%s", strings.TrimSpace(spec.GetMode()+" "+spec.GetEffect()), target.GetAccessType(),
			cmp.Or(target.GetBridge(), target.GetServer(), "*"), cmp.Or(strings.Join(target.GetNames(), ","), "*"))
	case *waybillv1.Revocation:
		return revocationState(spec) + " " + revocation.Text(spec)
	case *waybillv1.Client:
		return cmp.Or(spec.GetMetadataUrl(), strings.Join(spec.GetRedirectUris(), ", "))
	case *waybillv1.RoleBinding:
		return spec.GetRole() + " from " + spec.GetSubject().GetProvider()
	case interface{ GetUrl() string }:
		return spec.GetUrl()
	}
	return ""
}
