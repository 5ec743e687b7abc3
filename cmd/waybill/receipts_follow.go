package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/spf13/cobra"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/durable"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

const (
	reconnectPause = time.Second
	// followSilence is three times the longest that a live stream stays quiet.
	followSilence = 30 * time.Second
)

// A follower prints decisions as they are committed.
type follower struct {
	on                 bool
	cursor, cursorFile string
	// heard is set once a controller has answered, after which it is waited for.
	heard, away bool
}

func addFollowFlags(command *cobra.Command) *follower {
	f := new(follower)
	command.Flags().BoolVar(&f.on, "follow", false, "keep printing decisions as they are committed")
	command.Flags().StringVar(&f.cursor, "cursor", "", "with --follow, resume from this `CURSOR`")
	savedFileFlag(command, &f.cursorFile, "cursor-file", "with --follow, resume from the cursor in `FILE`, and keep it up to date")
	command.MarkFlagsMutuallyExclusive("cursor", "cursor-file")
	return f
}

func (f *follower) follow(command *cobra.Command, client waybillv1connect.ReceiptServiceClient, filter *waybillv1.ReceiptFilter, printPage func([]*waybillv1.Decision) error) error {
	if f.cursorFile != "" {
		saved, err := os.ReadFile(f.cursorFile)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		f.cursor = strings.TrimSpace(string(saved))
	}
	ctx, notes := command.Context(), command.ErrOrStderr()
	defer func() {
		if f.heard && f.cursorFile == "" {
			fmt.Fprintln(notes, "to resume: --cursor", termtext.Line(f.cursor))
		}
	}()
	for ctx.Err() == nil {
		err := f.stream(ctx, client, filter, printPage)
		lost := errors.Is(err, errNoAnswer) || connect.CodeOf(err) == connect.CodeUnavailable
		switch {
		case ctx.Err() != nil:
			return nil
		case !lost || !f.heard:
			return err
		case !f.away:
			f.away = true
			fmt.Fprintln(notes, "waiting for the controller:", errorText(err))
		}
		select {
		case <-ctx.Done():
		case <-time.After(reconnectPause):
		}
	}
	return nil
}

// stream moves the cursor only past what it has printed, so a crash may repeat
// decisions but never skips one.
func (f *follower) stream(ctx context.Context, client waybillv1connect.ReceiptServiceClient, filter *waybillv1.ReceiptFilter, printPage func([]*waybillv1.Decision) error) error {
	for page, err := range apiclient.Messages(client.FollowReceipts(ctx, &waybillv1.FollowReceiptsRequest{Filter: filter, Cursor: f.cursor})) {
		if err != nil {
			return err
		}
		if len(page.GetDecisions()) > 0 {
			if err := printPage(page.GetDecisions()); err != nil {
				return err
			}
		}
		moved := page.GetCursor() != f.cursor
		if f.heard, f.away, f.cursor = true, false, page.GetCursor(); moved && f.cursorFile != "" {
			if err := durable.WriteLine(f.cursorFile, f.cursor); err != nil {
				return err
			}
		}
	}
	return nil
}
