package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

func isReplicaKind(argument string) bool {
	return strings.EqualFold(argument, "replica") || strings.EqualFold(argument, "replicas")
}

func getReplicas(command *cobra.Command, admin *adminFlags, names []string, format string) error {
	if format == formatYAML || command.Flags().Changed("version") || command.Flags().Changed("export") {
		return errors.New("a replica is no resource: it has no YAML and no history, and cannot be applied")
	}
	client, err := dial(admin, waybillv1connect.NewRosterServiceClient)
	if err != nil {
		return err
	}
	roster, err := client.ListReplicas(command.Context(), &waybillv1.ListReplicasRequest{})
	if err != nil {
		return err
	}
	replicas := roster.GetReplicas()
	if len(names) > 0 {
		if replicas = slices.DeleteFunc(replicas, func(r *waybillv1.Replica) bool { return r.GetName() != names[0] }); len(replicas) == 0 {
			return fmt.Errorf("no replica named %q was heard from in the last minute", names[0])
		}
	}
	if format == formatJSON {
		return printJSONLines(command.OutOrStdout(), replicas)
	}
	table := termtext.NewTable(command.OutOrStdout(), "GATEWAY", "NAME", "VERSION", "SNAPSHOT", "STATE", "LAST CONTACT")
	for _, r := range replicas {
		state := "current"
		if !r.GetInTouch() {
			state = "out of touch"
		} else if r.GetPolicyVersion() < roster.GetPolicyVersion() {
			state = "behind"
		}
		table.Row(r.GetGateway(), r.GetName(), r.GetRelease(), strconv.FormatInt(r.GetPolicyVersion(), 10), state, timeCell(r.GetLastContactTime()))
	}
	return table.Flush()
}
