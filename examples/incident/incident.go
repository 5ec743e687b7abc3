// Package incident holds the resources that `waybill demo` runs on.
package incident

import "embed"

// Files are the resource files. The demo puts its own addresses in place of
// those under example.com.
//
//go:embed *.yaml
var Files embed.FS
