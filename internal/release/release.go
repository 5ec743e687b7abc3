// Package release says which build of Waybill this is.
package release

import (
	"runtime/debug"
)

// Version returns the module's tag or the commit that was built, as the Go tool stamped it.
func Version() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}
