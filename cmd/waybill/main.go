// Waybill is a gateway that authorizes, records and proves calls between AI
// agents (A2A) and from agents to tools (MCP).
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	// The first signal asks for a clean stop, and a second ends the process.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// run runs one command line and returns its exit status.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	if command, err := root.ExecuteContextC(ctx); err != nil {
		if errors.Is(err, context.Canceled) && ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		fmt.Fprintln(stderr, "waybill:", withoutFalsePaths(command, errorText(err)))
		return 1
	}
	return 0
}

func newRootCommand() *cobra.Command {
	root := group("waybill", "Authorize, record and prove calls between AI agents and to their tools",
		newVersionCommand(), newCompletionCommand())
	addSection(root, "Run", newDemoCommand(), newServeCommand(), newControllerCommand(), newDataplaneCommand())
	addSection(root, "Sign in", newLoginCommand(), newLogoutCommand(), newConsoleCommand(), newTokenCommand())
	addSection(root, "Configure",
		newApplyCommand(), newGetCommand(), newDeleteCommand(), newSecretsCommand(), newCheckCommand(), newPolicyCommand())
	addSection(root, "Audit and respond",
		newReceiptsCommand(), newRequestsCommand(), newRevokeCommand(), newRevocationsCommand(), newConnectionsCommand())
	addSection(root, "Operate",
		newDoctorCommand(), newKeysCommand(), newReplicaTokensCommand(), newAdminTokenCommand(),
		newBackupCommand(), newRestoreCommand(), newMoveCommand())
	root.Long = `Waybill is a gateway for calls between AI agents (A2A) and from agents to tools
(MCP). It decides each call by who began the chain and who calls now, and
commits a receipt before the call goes on.

Every flag can also be set by the environment variable shown beside it.`
	root.Example = `  waybill demo                  # see it work
  waybill serve                 # run a gateway on this machine
  waybill apply -f resources/   # say who may call what
  waybill receipts list         # see what was decided`
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(flagError)
	root.Version = versionLine()
	root.SetVersionTemplate("{{.Version}}\n")
	bindEnvironment(root)
	completePaths(root)
	return root
}

// addSection adds commands that the help lists under one title.
func addSection(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, command := range commands {
		command.GroupID = title
	}
	root.AddCommand(commands...)
}

// group returns a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{
		Use: name, Short: short, Args: cobra.ArbitraryArgs, SuggestionsMinimumDistance: 2,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return command.Help()
			}
			if near := command.SuggestionsFor(args[0]); len(near) > 0 {
				return fmt.Errorf("unknown command %q; did you mean %q?", args[0], near[0])
			}
			return usageError(command, fmt.Errorf("unknown command %q", args[0]))
		},
	}
	command.AddCommand(commands...)
	return command
}
