package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/waybill-gateway/waybill/internal/termtext"
)

// A mistake on a command line may be a credential in the wrong place, so the errors
// here name the place and do not repeat what was typed.

// errorText gives each of several joined errors a line. A line break inside one
// is escaped, because an error may quote what a caller sent.
func errorText(err error) string {
	joined, ok := err.(interface{ Unwrap() []error })
	// Errorf wraps several too, but in words of its own.
	if !ok || err.Error() != errors.Join(joined.Unwrap()...).Error() {
		return termtext.Line(err.Error())
	}
	var lines []string
	for _, err := range joined.Unwrap() {
		lines = append(lines, errorText(err))
	}
	return strings.Join(lines, "\n")
}

// withoutFalsePaths puts a flag's name in place of its value where an error says that
// no file has that name. The value may be a key that was given in place of its file.
func withoutFalsePaths(command *cobra.Command, text string) string {
	command.Flags().Visit(func(flag *pflag.Flag) {
		if path := flag.Value.String(); strings.HasSuffix(flag.Name, "-file") {
			if _, err := os.Lstat(path); err != nil && !errors.Is(err, fs.ErrPermission) {
				for _, verb := range []string{"open ", "stat "} {
					text = strings.ReplaceAll(text, verb+termtext.Line(path)+":", "--"+flag.Name+" takes the name of a file:")
				}
			}
		}
	})
	return text
}

func usageError(command *cobra.Command, err error) error {
	return fmt.Errorf("%w; see %s --help", err, command.CommandPath())
}

func flagError(command *cobra.Command, err error) error {
	unknown, _ := errors.AsType[*pflag.NotExistError](err)
	_, malformed := errors.AsType[*pflag.InvalidSyntaxError](err)
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		err = fmt.Errorf("--%s: %w", invalid.GetFlag().Name, invalid.Unwrap())
	} else if malformed || unknown != nil && len(unknown.GetSpecifiedShortnames()) > 1 {
		err = errors.New("an argument starts with a dash, but is no flag")
	}
	return usageError(command, err)
}

// argumentCount checks the number of arguments.
func argumentCount(least, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("wrong number of arguments; usage: %s", command.UseLine())
		}
		return nil
	}
}
