package console

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// quickRead keeps a page prompt, and longRead is for one who asks to look further back.
const quickRead, longRead = 80 * time.Millisecond, 10 * time.Second

func readTime(further bool) *durationpb.Duration {
	if further {
		return durationpb.New(longRead)
	}
	return durationpb.New(quickRead)
}

// A cutoff is where a sum stopped short, and how long ago that is.
type cutoff struct {
	*waybillv1.Coverage
	Age string
}

// cutoffOf returns nil if nothing was left out.
func (v *visit) cutoffOf(coverage *waybillv1.Coverage) *cutoff {
	if coverage.GetCutoffTime() == nil {
		return nil
	}
	return &cutoff{coverage, spanText(v.config.Now().Sub(coverage.GetCutoffTime().AsTime()))}
}
