package main

import (
	"errors"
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
			if err == nil {
				err = settle(command.Flags(), flag)
			}
		})
		return err
	}
}

// settle reads a flag's variable if the flag is not given, and refuses an empty value.
// That is what a script passes for a variable it has not set, and going on with the
// default could act as admin.token, or print a token that was meant for a file.
func settle(flags *pflag.FlagSet, flag *pflag.Flag) error {
	source := "--" + flag.Name
	for _, variable := range flag.Annotations[variableKey] {
		// An empty variable counts as unset, but must not turn PostgreSQL into a new SQLite log.
		if value, set := os.LookupEnv(variable); !flag.Changed && (value != "" || set && flag.Name == "database") {
			source = variable
			if err := flags.Set(flag.Name, value); err != nil {
				return fmt.Errorf("%s: %w", source, errors.Unwrap(err)) // pflag's wrapping repeats the value
			}
		}
	}
	if flag.Changed && flag.Value.String() == "" {
		return fmt.Errorf("%s must not be empty", source)
	}
	return nil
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
