package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// variableKey is the annotation that holds a flag's environment variable. A flag
// sets it only if the usual name, WAYBILL_ and its own, would mean something else.
const variableKey = "environment-variable"

// bindEnvironment gives every flag below root an environment variable, which is
// named in its help and read when the flag is not given.
func bindEnvironment(root *cobra.Command) {
	nameVariables(root)
	root.PersistentPreRunE = func(command *cobra.Command, _ []string) (err error) {
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			for _, variable := range flag.Annotations[variableKey] {
				if value := os.Getenv(variable); value != "" && !flag.Changed && err == nil {
					if err = command.Flags().Set(flag.Name, value); err != nil {
						err = fmt.Errorf("%s: %w", variable, err)
					}
				}
			}
		})
		return err
	}
}

func nameVariables(command *cobra.Command) {
	flags := command.Flags()
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Annotations[variableKey] == nil {
			_ = flags.SetAnnotation(flag.Name, variableKey, []string{"WAYBILL_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))})
		}
		flag.Usage += " [$" + flag.Annotations[variableKey][0] + "]"
	})
	for _, child := range command.Commands() {
		nameVariables(child)
	}
}
