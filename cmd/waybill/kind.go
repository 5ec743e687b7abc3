package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/waybill-gateway/waybill/internal/resource"
)

// parseKind returns the kind that an argument such as "McpServer", "mcp-servers"
// or "policies" stands for.
func parseKind(argument string) (string, error) {
	word := strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(argument))
	for _, kind := range resource.Kinds() {
		if one := strings.ToLower(kind); word == one || word == one+"s" || word == strings.TrimSuffix(one, "y")+"ies" {
			return kind, nil
		}
	}
	return "", fmt.Errorf("unknown kind %q: the kinds are %s", argument, strings.Join(resource.Kinds(), ", "))
}

func completeKind(_ *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var kinds []cobra.Completion
	if len(args) == 0 {
		for _, kind := range resource.Kinds() {
			kinds = append(kinds, strings.ToLower(kind))
		}
	}
	return kinds, cobra.ShellCompDirectiveNoFileComp
}
