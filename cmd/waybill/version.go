package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print this build's version",
		Example: `  waybill version`,
		Args:    argumentCount(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			// The Go tool stamps the module's tag, or the commit that was built.
			build, _ := debug.ReadBuildInfo()
			version := cmp.Or(build, &debug.BuildInfo{}).Main.Version
			_, err := fmt.Fprintf(command.OutOrStdout(), "waybill %s %s %s/%s\n", cmp.Or(version, "(devel)"), runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}
