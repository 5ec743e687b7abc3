package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/waybill-gateway/waybill/internal/release"
)

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print this build's version",
		Example: `  waybill version`,
		Args:    argumentCount(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(command.OutOrStdout(), versionLine())
			return err
		},
	}
}

func versionLine() string {
	return fmt.Sprintf("waybill %s %s %s/%s", release.Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
