package evidence

import (
	"context"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// VerifyLocal verifies the whole of a log in this process, which read sends as
// LogService.ReadLog would.
func VerifyLocal(ctx context.Context, read func(context.Context, func(*waybillv1.ReadLogResponse) error) error, options Options) (*Report, error) {
	v := &verifier{Options: options, whole: true}
	return v.run(ahead(ctx, func(ctx context.Context, yield func(part) bool) error {
		return read(ctx, func(response *waybillv1.ReadLogResponse) error {
			yield(part{ReadLogResponse: response})
			return ctx.Err()
		})
	}), nil)
}
