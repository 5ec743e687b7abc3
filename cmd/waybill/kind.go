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

// completeKind offers the kinds of resource, and the other words that a command takes for one.
func completeKind(others ...string) cobra.CompletionFunc {
	for _, kind := range resource.Kinds() {
		others = append(others, strings.ToLower(kind))
	}
	return completeFirst(others...)
}
