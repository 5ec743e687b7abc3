package doctor

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"connectrpc.com/connect"

	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// checkController takes a snapshot from a controller, and compiles it.
func checkController(ctx context.Context, f *Finding, client *http.Client, url string) view {
	update, err := firstUpdate(ctx, f, waybillv1connect.NewReplicaServiceClient(client, url))
	switch code := connect.CodeOf(err); {
	case code == connect.CodeUnauthenticated || code == connect.CodePermissionDenied:
		f.note(Failed, "it refuses the token, which must be a replica's: %v", err)
		return view{}
	case err != nil:
		f.note(Failed, "it gives no snapshot: %v", err)
		return view{}
	}
	compiled, err := snapshot.NewBuilder(slog.New(slog.DiscardHandler)).Apply(update, true)
	if err != nil {
		f.note(Failed, "a replica of this release cannot enforce policy version %d: %v", update.GetVersion(), err)
		return view{}
	}
	f.note(OK, "policy version %d compiles", compiled.Version)
	return view{compiled.Version, compiled, update.GetResources()}
}

func firstUpdate(ctx context.Context, f *Finding, controller waybillv1connect.ReplicaServiceClient) (*waybillv1.WatchSnapshotsResponse, error) {
	instance, asked := receipt.NewID(), time.Now()
	stream, err := controller.WatchSnapshots(ctx, &waybillv1.WatchSnapshotsRequest{Replica: "doctor", Instance: instance})
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	if !stream.Receive() {
		return nil, cmp.Or(stream.Err(), errors.New("it ended the stream"))
	}
	if f.checkClock(stream.ResponseHeader(), asked) {
		f.note(OK, "its clock agrees with this machine's")
	}
	// Otherwise the next revocation would wait for this replica to confirm it.
	_, err = controller.Confirm(ctx, &waybillv1.ConfirmRequest{Instance: instance, Leaving: true})
	return stream.Msg(), err
}
