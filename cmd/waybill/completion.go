package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func newCompletionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "completion SHELL",
		Short: "Print a completion script for bash, zsh, fish or powershell",
		Long: `Print a script that completes commands, flags and kinds. Load it from your shell's
start-up file. For bash it needs the bash-completion package, and for zsh compinit.`,
		Example: `  source <(waybill completion bash)
  source <(waybill completion zsh)
  waybill completion fish | source`,
		Args:              argumentCount(1, 1),
		ValidArgsFunction: completeFirst("bash", "zsh", "fish", "powershell"),
		RunE: func(command *cobra.Command, args []string) error {
			switch root, out := command.Root(), command.OutOrStdout(); args[0] {
			case "bash":
				return root.GenBashCompletionV2(out, true)
			case "zsh":
				return root.GenZshCompletion(out)
			case "fish":
				return root.GenFishCompletion(out, true)
			case "powershell":
				return root.GenPowerShellCompletionWithDesc(out)
			}
			return usageError(command, fmt.Errorf("unknown shell %q", args[0]))
		},
	}
}

// completeFirst offers words for a command's first argument, and nothing after it.
func completeFirst(words ...string) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return words, cobra.ShellCompDirectiveNoFileComp
	}
}

// completePaths offers file names only for the flags whose help asks for one.
func completePaths(command *cobra.Command) {
	command.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if placeholder, _ := pflag.UnquoteUsage(flag); slices.Contains([]string{"FILE", "DIR", "PATH"}, placeholder) {
			_ = command.RegisterFlagCompletionFunc(flag.Name, cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault))
		}
	})
	for _, child := range command.Commands() {
		completePaths(child)
	}
}
