package doctor

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const leaveTimeout = 2 * time.Second

// checkController takes a snapshot from a controller, and compiles it.
func checkController(ctx context.Context, f *Finding, client *http.Client, url string) view {
	update, err := firstUpdate(ctx, f, waybillv1connect.NewReplicaServiceClient(apiclient.At(client, url)))
	switch code := connect.CodeOf(err); {
	case code == connect.CodeUnauthenticated || code == connect.CodePermissionDenied:
		f.note(Failed, "it refuses the token, which must be a replica's: %v", err)
		return view{}
	case err != nil:
		f.note(Failed, "it gives no snapshot: %v", err)
		return view{}
	}
	if fault := update.GetLogFault(); fault != "" {
		f.note(Failed, "it can record no call: %s", fault)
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
	defer leave(ctx, controller, instance)
	watching, call := connect.NewClientContext(ctx)
	for update, err := range apiclient.Messages(controller.WatchSnapshots(watching, &waybillv1.WatchSnapshotsRequest{Replica: "doctor", Instance: instance})) {
		if err == nil && f.checkClock(call.ResponseHeader().Get("Date"), asked) {
			f.note(OK, "its clock agrees with this machine's")
		}
		return update, err
	}
	return nil, errors.New("it ended the stream")
}

// leave takes the doctor off the controller's roster, even if the check was cut short.
// For a minute, each revocation would otherwise wait for it to confirm, and then fail.
func leave(ctx context.Context, controller waybillv1connect.ReplicaServiceClient, instance string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
	defer cancel()
	_, _ = controller.Confirm(ctx, &waybillv1.ConfirmRequest{Instance: instance, Leaving: true})
}
