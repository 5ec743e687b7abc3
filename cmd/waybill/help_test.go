package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

func everyCommand(command *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{command}
	for _, child := range command.Commands() {
		all = append(all, everyCommand(child)...)
	}
	return all
}

// invocations returns the arguments of each call of waybill in a shell script.
func invocations(script string) (all [][]string, err error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return nil, err
	}
	// What only the shell knows is taken to be a URL, which is also a file's name.
	const unknown = "https://example.com"
	config := &expand.Config{
		Env:       expand.FuncEnviron(func(string) string { return unknown }),
		ProcSubst: func(*syntax.ProcSubst) (string, error) { return unknown, nil },
		CmdSubst: func(out io.Writer, _ *syntax.CmdSubst) error {
			_, err := io.WriteString(out, unknown)
			return err
		},
	}
	for node := range syntax.Preorder(file) {
		call, ok := node.(*syntax.CallExpr)
		if !ok {
			continue
		}
		for i, word := range call.Args {
			// It also runs as `go run ./cmd/waybill` and as `kubectl exec POD -- waybill`.
			if path.Base(word.Lit()) == "waybill" && (i == 0 || slices.Contains([]string{"run", "--"}, call.Args[i-1].Lit())) {
				args, err := expand.Fields(config, call.Args[i+1:]...)
				if err != nil {
					return nil, err
				}
				all = append(all, args)
			}
		}
	}
	return all, nil
}

// parseLine does all that the program does with its arguments, short of running the command.
func parseLine(args []string) (*cobra.Command, error) {
	command, args, err := newRootCommand().Find(args)
	if err != nil {
		return nil, err
	}
	command.InitDefaultVersionFlag()
	if err := command.ParseFlags(args); errors.Is(err, pflag.ErrHelp) {
		return command, nil
	} else if err != nil {
		return command, err
	}
	if args = command.Flags().Args(); command.HasSubCommands() && len(args) > 0 {
		return command, fmt.Errorf("unknown command %q", args[0])
	}
	return command, cmp.Or(command.ValidateArgs(args), command.ValidateRequiredFlags(), command.ValidateFlagGroups())
}

// checkScript holds a script's calls of waybill to the command tree, and returns the commands called.
func checkScript(t *testing.T, place, script string) (paths []string) {
	t.Helper()
	lines, err := invocations(script)
	if err != nil {
		t.Errorf("%s: %v", place, err)
	}
	for _, args := range lines {
		if command, err := parseLine(args); err != nil {
			t.Errorf("%s: waybill %s: %v", place, strings.Join(args, " "), err)
		} else {
			paths = append(paths, command.CommandPath())
		}
	}
	return paths
}

func TestABadExampleWouldBeCaught(t *testing.T) {
	for _, script := range []string{
		"waybill recipts",
		"waybill receipts lst",
		"waybill apply",
		`x=$(waybill get policies --nope)`,
		"cat x | go run ./cmd/waybill get a b c",
		"kubectl exec pod -- waybill receipts list --outcome perhaps",
	} {
		lines, err := invocations(script)
		if err != nil || len(lines) != 1 {
			t.Fatalf("%s: found %q, %v", script, lines, err)
		}
		if _, err := parseLine(lines[0]); err == nil {
			t.Errorf("%s passed", script)
		}
	}
}

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	for _, command := range everyCommand(newRootCommand()) {
		name := command.CommandPath()
		shown := checkScript(t, name+" --help", command.Example)
		if command.Short == "" || !slices.ContainsFunc(shown, func(called string) bool { return strings.HasPrefix(called, name) }) {
			t.Errorf("%s lacks a summary, or an example of itself", name)
		}
	}
}

func TestEveryFlagHasAVariable(t *testing.T) {
	for _, command := range everyCommand(newRootCommand()) {
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			variable := flag.Annotations[variableKey][0]
			t.Run(command.CommandPath()+" --"+flag.Name, func(t *testing.T) {
				if !strings.HasPrefix(variable, "WAYBILL_") || !strings.Contains(flag.Usage, "[$"+variable+"]") {
					t.Errorf("the help does not name %s", variable)
				}
				// The flag either takes this value or refuses it by the variable's name.
				t.Setenv(variable, "1")
				if err := command.Root().PersistentPreRunE(command, nil); !flag.Changed && !strings.Contains(fmt.Sprint(err), variable) {
					t.Errorf("%s is not read", variable)
				}
			})
		})
	}
}

func output(t *testing.T, args ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	if status := run(t.Context(), args, strings.NewReader(""), &stdout, &stderr); status != 0 {
		t.Fatalf("waybill %s: %s", args, stderr.String())
	}
	return stdout.String()
}

func TestVersion(t *testing.T) {
	if command, flag := output(t, "version"), output(t, "--version"); command != flag || len(strings.Fields(command)) != 4 {
		t.Errorf("version printed %q, and --version %q", command, flag)
	}
}

func TestCompletion(t *testing.T) {
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		if script := output(t, "completion", shell); !strings.Contains(script, shell+" completion") {
			t.Errorf("the script for %s is:\n%s", shell, script)
		}
	}
	// An answer ends in :0 if the shell should offer files, and in :4 if not.
	for line, want := range map[string]string{
		"receipts tr":              "trace\t",
		"get ":                     "replicas\n",
		"delete ":                  "policy\n",
		"get policy ":              ":4\n",
		"completion ":              "zsh\n",
		"serve ":                   ":4\n",
		"serve --tls-":             "--tls-key-file\t",
		"apply -f ":                ":0\n",
		"receipts list --subject ": ":4\n",
		"receipts list --outcome ": "allow\ndeny\n",
	} {
		if got := output(t, strings.Split(cobra.ShellCompRequestCmd+" "+line, " ")...); !strings.Contains(got, want) {
			t.Errorf("%q is completed with %q, not %q", line, got, want)
		}
	}
}
