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
			_, err := fmt.Fprintf(command.OutOrStdout(), "waybill %s %s %s/%s\n", release.Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}
