package approval

import (
	"context"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

func TestAStuckWebhookDelaysNoOtherGateway(t *testing.T) {
	db, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	announced, stopped := make(chan string, 2), make(chan struct{})
	clerk := &Clerk{DB: db, Logger: slog.New(slog.DiscardHandler), Now: time.Now, Webhook: func(ctx context.Context, gateway string) (*waybillv1.Webhook, string, error) {
		if announced <- gateway; gateway == "stuck" {
			<-ctx.Done()
		}
		return nil, "", nil
	}}
	go func() {
		defer close(stopped)
		clerk.Run(ctx)
	}()
	defer func() {
		stop()
		<-stopped
	}()

	for _, gateway := range []string{"stuck", "other"} {
		request := &waybillv1.AccessRequest{
			Id: receipt.NewID(), Gateway: gateway, State: receipt.RequestOpen, Binding: []byte{1},
			Chain: []*waybillv1.Principal{{Subject: "dana"}}, ExpireTime: timestamppb.New(time.Now().Add(OpenFor)),
		}
		if err := db.Write(ctx, func(tx store.Tx) error { return put(ctx, tx, request) }); err != nil {
			t.Fatal(err)
		}
		select {
		case <-announced:
		case <-stopped:
			t.Fatalf("the request at %q was not announced", gateway)
		}
	}
}
