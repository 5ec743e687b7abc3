// Logbench fills a real controller's log through the commit stream that replicas
// use, and measures searches, verification and export at each size. It needs Linux.
//
//	go run ./test/logbench -receipts 1000000,10000000
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/waybill-gateway/waybill/controlplane"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/manifest"
	"github.com/waybill-gateway/waybill/test/process"
)

// A bench is a controller in its own process, and clients of it.
type bench struct {
	dir, program, url string
	// maxBundle is the most receipts that are exported to a file.
	maxBundle int

	receipts waybillv1connect.ReceiptServiceClient
	replica  waybillv1connect.ReplicaServiceClient
	traffic
}

func main() {
	sizes := flag.String("receipts", "1000000,10000000", "the `sizes` to measure at, rising; each receipt also has a result entry")
	parent := flag.String("dir", "", "the `folder` to work in, if not the temporary one; it needs 2 KB for each receipt, and room for a bundle")
	maxBundle := flag.Int("max-bundle", 1_000_000, "beyond this many `receipts`, pipe the bundle (4 KB for each) in place of writing it")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, &bench{maxBundle: *maxBundle}, *parent, *sizes)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "logbench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, b *bench, parent, sizeList string) (err error) {
	var sizes []int
	for text := range strings.SplitSeq(sizeList, ",") {
		size, err := strconv.Atoi(text)
		if err != nil || size < receiptsPerBatch || len(sizes) > 0 && size <= sizes[len(sizes)-1] {
			return fmt.Errorf("-receipts must be rising numbers of at least %d", receiptsPerBatch)
		}
		sizes = append(sizes, size)
	}
	if b.dir, err = os.MkdirTemp(parent, "waybill-logbench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.dir)) }()
	if b.program, err = process.Build(b.dir); err != nil {
		return err
	}
	controller, err := process.Start(process.Command(b.program, "controller", "--data-dir", b.path("data"), "--listen", "127.0.0.1:0"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, controller.Stop(syscall.SIGTERM)) }()
	if b.url, err = controller.URL("controller"); err != nil {
		return err
	}
	if err := b.connect(ctx); err != nil {
		return err
	}
	for _, size := range sizes {
		fmt.Printf("\n## %d receipts\n\n", size)
		if err := b.measureFill(ctx, size); err != nil {
			return err
		}
		for _, measure := range []func(context.Context) error{b.measureSearches, b.measureConsole, b.measureEvidence, b.measureCommits} {
			if err := measure(ctx); err != nil {
				return err
			}
		}
		fmt.Printf("\nThe controller's peak memory so far: %.0f MB\n", peakMegabytes(controller.PID()))
	}
	return nil
}

func (b *bench) connect(ctx context.Context) error {
	admin, adminErr := apiclient.New(b.path("data", controlplane.AdminTokenFile), "")
	replica, replicaErr := apiclient.New(b.path("data", controlplane.ReplicaTokenFile), "")
	documents, err := manifest.Parse("resources", []byte(resources()))
	if err := errors.Join(adminErr, replicaErr, err); err != nil {
		return err
	}
	b.receipts, b.replica = waybillv1connect.NewReceiptServiceClient(apiclient.At(admin, b.url)), waybillv1connect.NewReplicaServiceClient(apiclient.At(replica, b.url))
	applied, err := waybillv1connect.NewResourceServiceClient(apiclient.At(admin, b.url)).ApplyResources(ctx, &waybillv1.ApplyResourcesRequest{Resources: manifest.Resources(documents)})
	if err != nil {
		return err
	}
	b.version = applied.GetVersion()
	head, err := b.receipts.GetCheckpoint(ctx, new(waybillv1.GetCheckpointRequest))
	return errors.Join(err, os.WriteFile(b.path("log.key"), []byte(head.GetLogKey()), 0o600))
}

func (b *bench) path(names ...string) string { return filepath.Join(b.dir, filepath.Join(names...)) }
