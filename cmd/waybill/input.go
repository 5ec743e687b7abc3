package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/waybill-gateway/waybill/internal/textfile"
)

// maxCredentialBytes bounds a file that holds a token or a secret.
const maxCredentialBytes = 64 << 10

// openInput opens a file, or for "-" standard input, whose reads a signal can then end.
func openInput(command *cobra.Command, path string) (io.ReadCloser, error) {
	if path != "-" {
		return os.Open(path)
	}
	ctx := command.Context()
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(writer, command.InOrStdin())
		writer.CloseWithError(err)
	}()
	return reader, nil
}

// readCA returns the certificates in a --ca-file, or "" for the system's.
func readCA(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	ca, err := textfile.Read(path)
	return string(ca), err
}

// readCredential returns the text of the input that a flag names, less its last line break.
func readCredential(command *cobra.Command, flag, path string) (string, error) {
	in, err := openInput(command, path)
	if err != nil {
		return "", err
	}
	defer in.Close()
	data, readErr := io.ReadAll(io.LimitReader(in, maxCredentialBytes+1))
	decoded, err := textfile.Decode(data)
	text := strings.TrimRight(string(decoded), "\r\n")
	switch err = cmp.Or(readErr, err); {
	case err != nil:
		return "", fmt.Errorf("--%s: %w", flag, err)
	case len(data) > maxCredentialBytes:
		return "", fmt.Errorf("--%s: the input is over %d KiB", flag, maxCredentialBytes>>10)
	case strings.TrimSpace(text) == "":
		return "", fmt.Errorf("--%s: the input is empty", flag)
	}
	return text, nil
}
