package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/waybill-gateway/waybill/internal/textfile"
)

// Where `waybill serve` listens, and so where the other commands look.
const (
	defaultControllerAddress = "127.0.0.1:8420"
	defaultGatewayAddress    = "127.0.0.1:8421"
)

// maxCredentialBytes bounds a file that holds a token or a secret.
const maxCredentialBytes = 64 << 10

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
	if address, err := url.Parse(text); err != nil || address.Host == "" || (address.Scheme != "http" && address.Scheme != "https") {
		return "", errors.New("must start with http:// or https:// and name a host")
	}
	return strings.TrimRight(text, "/"), nil
}

// readCA returns the certificates in a --ca-file, or "" for the system's.
func readCA(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	ca, err := textfile.Read(path)
	return string(ca), err
}

// readCredential returns the text of the file that a flag names, less its last
// line break. The path "-" is standard input.
func readCredential(command *cobra.Command, flag, path string) (string, error) {
	in := command.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return "", credentialFileError(flag, err)
		}
		defer file.Close()
		in = file
	}
	data, readErr := io.ReadAll(io.LimitReader(in, maxCredentialBytes+1))
	decoded, err := textfile.Decode(data)
	text := strings.TrimRight(string(decoded), "\r\n")
	switch err = cmp.Or(readErr, err); {
	case err != nil:
		return "", credentialFileError(flag, err)
	case len(data) > maxCredentialBytes:
		return "", fmt.Errorf("--%s: the input is over %d KiB", flag, maxCredentialBytes>>10)
	case strings.TrimSpace(text) == "":
		return "", fmt.Errorf("--%s: the input is empty", flag)
	}
	return text, nil
}

// credentialFileError leaves out a path that could be a token given by mistake.
func credentialFileError(flag string, err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok && filepath.Base(failure.Path) == failure.Path {
		return fmt.Errorf("--%s takes the name of a file: %w", flag, failure.Err)
	}
	return fmt.Errorf("--%s: %w", flag, err)
}
