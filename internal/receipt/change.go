package receipt

import (
	"cmp"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// VersionBefore returns the policy version that a change must follow. It is always
// less than the change's own.
func VersionBefore(change *waybillv1.Change) int64 {
	last := change.GetVersion() - 1
	return min(cmp.Or(change.GetRestoredVersion(), last), last)
}
