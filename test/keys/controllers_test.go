package keys

import (
	"context"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/waybill-gateway/waybill/controlplane"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/listener"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/postgres"
	"github.com/waybill-gateway/waybill/test/rig"
)

func serveController(t *testing.T, config controlplane.Config) (url string) {
	controller, port := must.Get(controlplane.Open(t.Context(), config)), must.Get(listener.Listen(listener.Config{Address: "127.0.0.1:0"}))
	var serving sync.WaitGroup
	serving.Go(func() { _ = port.Serve(t.Context(), controller, config.Logger) })
	t.Cleanup(func() {
		serving.Wait()
		must.Do(controller.Close())
	})
	return port.URL()
}

func TestTwoControllersRotateOnceAndRevokeEverywhere(t *testing.T) {
	t.Parallel()
	var ahead atomic.Int64
	ctx, cancel := context.WithTimeout(t.Context(), 2*rig.Patience)
	defer cancel()
	dir := t.TempDir()
	config := controlplane.Config{
		DataDir: dir, KeyFile: filepath.Join(dir, controlplane.KeyFile), Database: postgres.URL(t),
		Logger: slog.New(slog.DiscardHandler), Now: func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) },
	}
	urls := []string{serveController(t, config)}
	config.DataDir = t.TempDir()
	urls = append(urls, serveController(t, config))
	admin, replica := must.Get(apiclient.New(filepath.Join(dir, controlplane.AdminTokenFile), "")), must.Get(apiclient.New(filepath.Join(dir, controlplane.ReplicaTokenFile), ""))
	defer admin.CloseIdleConnections()
	defer replica.CloseIdleConnections()
	keysAt := func(url string) (ids []string) {
		for _, key := range must.Get(api.NewKeyServiceClient(apiclient.At(admin, url)).ListKeys(ctx, &waybillv1.ListKeysRequest{})).GetKeys() {
			ids = append(ids, key.GetId())
		}
		return ids
	}

	// The schedule falls due at both, while both are asked to rotate. Only one of the four may.
	for range 3 {
		before := keysAt(urls[0])
		ahead.Add(int64(31 * 24 * time.Hour))
		var asking sync.WaitGroup
		for _, url := range urls {
			asking.Go(func() {
				_, err := api.NewKeyServiceClient(apiclient.At(admin, url)).RotateKeys(ctx, &waybillv1.RotateKeysRequest{Gateway: "default"})
				if err != nil && connect.CodeOf(err) != connect.CodeFailedPrecondition {
					t.Errorf("rotate at %s: %v", url, err)
				}
			})
		}
		asking.Wait()
		if after := keysAt(urls[1]); !slices.Equal(after[1:3], before[:2]) {
			t.Fatalf("the keys went from %v to %v", before, after)
		}
	}
	before := keysAt(urls[0])
	ahead.Add(int64(31 * 24 * time.Hour))
	rig.Eventually(t, "the schedule", func() bool { return keysAt(urls[0])[0] != before[0] })

	snapshots := must.Get(api.NewReplicaServiceClient(apiclient.At(replica, urls[1])).WatchSnapshots(ctx, &waybillv1.WatchSnapshotsRequest{}))
	// Two heartbeats later, both controllers have looked at the schedule again.
	for range 3 {
		must.Get(snapshots.Receive())
	}
	if after := keysAt(urls[1]); !slices.Equal(after[1:], before[:2]) {
		t.Errorf("the schedule took the keys from %v to %v", before, after)
	}

	commits := must.Get(api.NewReplicaServiceClient(apiclient.At(replica, urls[1])).Commit(ctx))
	defer commits.Close()
	must.Do(commits.Send(&waybillv1.CommitRequest{}))
	must.Get(commits.Receive())
	revoked := must.Get(api.NewReplicaTokenServiceClient(apiclient.At(admin, urls[0])).RevokeReplicaToken(ctx, &waybillv1.RevokeReplicaTokenRequest{Name: controlplane.ReplicaTokenFile}))
	update, ended := snapshots.Receive()
	for ; ended == nil; update, ended = snapshots.Receive() {
		if update.GetVersion() >= revoked.GetVersion() {
			t.Fatal("a revoked token got a newer snapshot")
		}
	}
	if _, err := commits.Receive(); connect.CodeOf(err) != connect.CodeUnauthenticated || connect.CodeOf(ended) != connect.CodeUnauthenticated {
		t.Errorf("at the other controller, its streams ended with %v and %v", err, ended)
	}
}
