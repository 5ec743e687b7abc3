// Package proto holds the API's source text, for its comments: compiled descriptors have none.
package proto

import "embed"

// Sources are the files of package waybill.v1.
//
//go:embed waybill/v1/*.proto
var Sources embed.FS
