package main

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Where `waybill serve` listens, and so where the other commands look.
const (
	defaultControllerAddress = "127.0.0.1:8420"
	defaultGatewayAddress    = "127.0.0.1:8421"
)

var errNoDataDir = errors.New("there is no home folder to keep data in; set --data-dir")

// defaultDataDir follows the XDG Base Directory specification on every system.
// It is empty for a user with no home.
func defaultDataDir() string {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "waybill")
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, ".local", "state", "waybill")
}

// A checked is a string flag that refuses a bad value before the command runs.
type checked struct {
	value *string
	check func(string) error
}

func (c checked) String() string { return *c.value }
func (c checked) Type() string   { return "string" }

func (c checked) Set(value string) error {
	*c.value = value
	return c.check(value)
}

// choiceFlag adds a flag that takes one of a few words. Its default is *value.
func choiceFlag(command *cobra.Command, value *string, name, shorthand, usage string, choices ...string) {
	list := strings.Join(choices, ", ")
	command.Flags().VarP(checked{value, func(value string) error {
		if !slices.Contains(choices, value) {
			return fmt.Errorf("must be one of %s", list)
		}
		return nil
	}}, name, shorthand, usage+": "+list)
	_ = command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

// urlFlag adds a flag that takes a base URL.
func urlFlag(flags *pflag.FlagSet, value *string, name, fallback, usage string) {
	*value = fallback
	flags.Var(checked{value, func(text string) (err error) {
		*value, err = baseURL(text)
		return err
	}}, name, usage)
}

func baseURL(text string) (string, error) {
	address, err := url.Parse(text)
	if err != nil || address.Host == "" || (address.Scheme != "http" && address.Scheme != "https") {
		return "", errors.New("must start with http:// or https:// and name a host")
	}
	// A base URL is printed in errors and links, and has paths added to it.
	if address.User != nil || strings.ContainsAny(text, "?#") {
		return "", errors.New("must have no user name, password, query or fragment")
	}
	return strings.TrimRight(text, "/"), nil
}

// savedFileFlag adds a flag for a file that the command replaces with a new one.
// That would also do away with a link, a pipe or a device such as /dev/stdout.
func savedFileFlag(command *cobra.Command, path *string, name, usage string) {
	command.Flags().Var(checked{path, func(path string) error {
		if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
			return errors.New("must be a plain file or a new one, not a link, a pipe, a device or a folder")
		}
		return nil
	}}, name, usage)
}

// A notNegative is a flag for a number or a duration. If positive is set, it refuses zero too.
type notNegative struct {
	pflag.Value
	positive bool
}

func (v notNegative) Set(text string) error {
	if err := v.Value.Set(text); err != nil {
		return err
	}
	switch value := v.String(); {
	case value == "NaN" || strings.HasPrefix(value, "-"):
		return errors.New("must not be negative")
	case v.positive && (value == "0" || value == "0s"):
		return errors.New("must be positive")
	}
	return nil
}

func refuseNegative(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flag := flags.Lookup(name)
		flag.Value = notNegative{Value: flag.Value}
	}
}

func requirePositive(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flag := flags.Lookup(name)
		flag.Value = notNegative{Value: flag.Value, positive: true}
	}
}
