package receipt

import (
	"bytes"
	"slices"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// AwaitedRetry returns the place of retry among those that a grant awaits, or -1.
func AwaitedRetry(grant *waybillv1.AccessRequest, retry []byte) int {
	return slices.IndexFunc(grant.GetAwaitedRetries(), func(awaited []byte) bool { return len(retry) > 0 && bytes.Equal(awaited, retry) })
}
