package controlplane

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/controlplane/ledger"
)

const defaultPageSize = 100

func pageSize(asked int32) int { return int(cmp.Or(asked, defaultPageSize)) }

// pageToken returns where a listing goes on, as text that means nothing to its caller.
func pageToken(place any) string {
	encoded, _ := json.Marshal(place) // places are numbers and strings
	return base64.RawURLEncoding.EncodeToString(encoded)
}

// readPageToken fills in place, unless token is empty.
func readPageToken(token string, place any) error {
	if token == "" {
		return nil
	}
	if encoded, err := base64.RawURLEncoding.DecodeString(token); err != nil || json.Unmarshal(encoded, place) != nil {
		return invalidArgument("the page token or cursor did not come from this procedure")
	}
	return nil
}

// page returns the head of the log, and the run between two times that a listing,
// newest first, has yet to go through. Its token is the position to stop before.
func (c *Controller) page(ctx context.Context, since, until *timestamppb.Timestamp, token string) (*ledger.Head, ledger.Run, error) {
	head, err := c.log.Head(ctx)
	if err != nil {
		return nil, ledger.Run{}, err
	}
	stop := head.Size
	if err := readPageToken(token, &stop); err != nil {
		return nil, ledger.Run{}, err
	}
	run, err := c.log.Between(ctx, head, since, until)
	run.Stop = min(run.Stop, stop)
	return head, run, err
}
