// Package evidence checks the log without trusting whoever holds it. One streaming
// verifier reads a run of entries, from a controller or from a bundle, rebuilds the
// Merkle tree, and holds it to the signed checkpoints. Its memory does not grow
// with the run.
package evidence

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"runtime"
	"sync"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// Options say what to hold a log to.
type Options struct {
	// Key is the log's public key. Without it, a controller's word for it is taken.
	Key string
	// Saved are checkpoints from earlier, which the log must extend.
	Saved []string
	// Progress, if set, is told how many of the run's entries are done.
	Progress func(done, total int64)
}

// A Report describes a run in which no damage was found.
type Report struct {
	// Key signed Checkpoint, which is of a log of Size entries.
	Key, Checkpoint string
	Size            int64
	// The run is [Start, Stop). Its oldest and newest entries that are not pruned
	// were committed at First and Last.
	Start, Stop int64
	First, Last time.Time

	Receipts, Changes, Pruned int64
	// Decisions is set only for a bundle.
	Decisions *Decisions
}

// Damage is the error that names the first bad entry.
type Damage struct {
	// First and Last are the same, unless the evidence only places it between them.
	First, Last int64
	Problem     string
}

func (d *Damage) Error() string {
	if d.First == d.Last {
		return fmt.Sprintf("entry %d is the first bad entry: %s", d.First, d.Problem)
	}
	return fmt.Sprintf("the first bad entry is one of %d to %d: %s", d.First, d.Last, d.Problem)
}

func damageAt(index int64, format string, args ...any) error {
	return &Damage{First: index, Last: index, Problem: fmt.Sprintf(format, args...)}
}

// A part is the next piece of a run.
type part struct {
	*waybillv1.ReadLogResponse
	// link leads by its path from an older checkpoint to the header's.
	link *waybillv1.Proof
}

// VerifyLog verifies the whole of a controller's log.
func VerifyLog(ctx context.Context, log waybillv1connect.LogServiceClient, options Options) (*Report, error) {
	v := &verifier{Options: options, whole: true}
	return v.run(readLog(ctx, log, &waybillv1.ReadLogRequest{CheckIndex: true}, nil), nil)
}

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

// VerifyBundle verifies a bundle, and decides its calls again.
func VerifyBundle(ctx context.Context, bundle io.Reader, options Options) (*Report, error) {
	if options.Key == "" {
		return nil, errors.New("a bundle cannot vouch for its own key")
	}
	v := &verifier{Options: options, everySignature: true, retrial: new(retrial)}
	return v.run(readBundle(ctx, bundle), nil)
}

// Export writes a run of a controller's log as a bundle, verifying it on the way.
// The bundle can later be held to the saved checkpoints, even those outside the
// run. After an error, what was written is no bundle.
func Export(ctx context.Context, log waybillv1connect.LogServiceClient, request *waybillv1.ReadLogRequest, bundle io.Writer, options Options) (*Report, error) {
	v, w := &verifier{Options: options}, &bundleWriter{out: bundle}
	report, err := v.run(readLog(ctx, log, request, options.Saved), w.write)
	if err != nil {
		return nil, err
	}
	return report, w.close()
}

// readLog yields a run from a controller, with a link after the header for each
// saved checkpoint that lies outside it.
func readLog(ctx context.Context, log waybillv1connect.LogServiceClient, request *waybillv1.ReadLogRequest, saved []string) iter.Seq2[part, error] {
	return ahead(ctx, func(ctx context.Context, yield func(part) bool) error {
		for message, err := range apiclient.Messages(log.ReadLog(ctx, request)) {
			if err != nil || !yield(part{ReadLogResponse: message}) {
				return err
			}
			header := message.GetHeader()
			for _, checkpoint := range saved {
				size, newest := receipt.ClaimedSize(checkpoint), receipt.ClaimedSize(header.GetCheckpoint())
				if size <= 0 || size >= newest || header.GetStart() <= size && size <= header.GetStop() {
					continue
				}
				proven, err := log.ProveConsistency(ctx, &waybillv1.ProveConsistencyRequest{OldSize: size, NewSize: newest})
				if err != nil || !yield(part{link: &waybillv1.Proof{Checkpoint: checkpoint, Path: proven.GetProof()}}) {
					return err
				}
			}
		}
		return nil
	})
}

// ahead runs read a little ahead of whoever ranges over its parts, and yields its
// error after them.
func ahead(ctx context.Context, read func(ctx context.Context, yield func(part) bool) error) iter.Seq2[part, error] {
	return func(yield func(part, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		var reading sync.WaitGroup
		defer reading.Wait()
		defer cancel()

		parts := make(chan part, 2)
		var err error
		reading.Go(func() {
			defer close(parts)
			err = read(ctx, func(p part) bool {
				select {
				case parts <- p:
					return ctx.Err() == nil
				case <-ctx.Done():
					return false
				}
			})
		})
		for p := range parts {
			if !yield(p, nil) {
				return
			}
		}
		if ctx.Err() != nil {
			err = ctx.Err()
		}
		if err != nil {
			yield(part{}, err)
		}
	}
}

// shares is how many goroutines inShares uses at most.
func shares() int { return min(runtime.GOMAXPROCS(0), 8) }

// inShares splits [0, n) into runs, works on them at once, and waits.
func inShares(n, shares int, work func(share, start, stop int)) {
	var working sync.WaitGroup
	for share := range shares {
		working.Go(func() { work(share, n*share/shares, n*(share+1)/shares) })
	}
	working.Wait()
}
