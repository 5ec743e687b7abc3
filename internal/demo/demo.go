// Package demo plays the incident story on loopback with the real components: a
// controller, a replica, two agents on a2a-go and a server on the MCP Go SDK.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/waybill-gateway/waybill/controlplane"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/listener"
	"github.com/waybill-gateway/waybill/internal/manifest"
	"github.com/waybill-gateway/waybill/internal/standalone"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

// Config says how to run the demo.
type Config struct {
	Out    io.Writer
	Logger *slog.Logger
	// Keep leaves everything up after the story, until the context ends.
	Keep bool
}

// A stage is a running gateway and cast.
type stage struct {
	*Cast
	out                io.Writer
	dir, controllerURL string
	log                waybillv1connect.ReceiptServiceClient
}

// Run plays the story in a temporary folder. It fails if the receipts or the
// ticket system do not bear the story out.
func Run(ctx context.Context, config Config) (err error) {
	s := &stage{out: config.Out}
	if s.dir, err = os.MkdirTemp("", "waybill-demo-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(s.dir)) }()
	var admin, gateway *listener.Listener
	for _, port := range []**listener.Listener{&admin, &gateway} {
		if *port, err = listener.Listen(listener.Config{Address: "127.0.0.1:0"}); err != nil {
			return err
		}
		defer (*port).Close()
	}
	if s.Cast, err = StartCast(gateway.URL(), nil); err != nil {
		return err
	}
	defer s.Close()
	s.controllerURL = admin.URL()

	controller := controlplane.Config{DataDir: s.path("data"), GatewayURL: gateway.URL(), URL: admin.URL(), Logger: config.Logger}
	return standalone.Run(ctx, standalone.Config{Controller: controller, Admin: admin, Gateway: gateway}, func(ctx context.Context) error {
		client, err := apiclient.New(s.path("data", controlplane.AdminTokenFile), "")
		if err != nil {
			return err
		}
		// A server that stops waits a while for its clients to hang up.
		defer client.CloseIdleConnections()
		defer s.transport.CloseIdleConnections()
		s.log = waybillv1connect.NewReceiptServiceClient(apiclient.At(client, admin.URL()))
		if err := s.apply(ctx, waybillv1connect.NewResourceServiceClient(apiclient.At(client, admin.URL()))); err != nil {
			return fmt.Errorf("apply the demo's resources: %w", err)
		}
		if err := s.play(ctx); err != nil {
			return err
		}
		if config.Keep {
			return s.keep(ctx)
		}
		s.say("\nRun it with --keep to leave it up and try your own calls.")
		return nil
	})
}

func (s *stage) apply(ctx context.Context, resources waybillv1connect.ResourceServiceClient) error {
	if err := s.WriteResources(s.path("resources")); err != nil {
		return err
	}
	for name, text := range map[string]string{"review.yaml": review, "roles.yaml": roles} {
		if err := os.WriteFile(s.path("resources", name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	documents, err := manifest.Load(s.path("resources"))
	if err != nil {
		return err
	}
	_, err = resources.ApplyResources(ctx, &waybillv1.ApplyResourcesRequest{Resources: manifest.Resources(documents)})
	return err
}

func (s *stage) path(names ...string) string {
	return filepath.Join(s.dir, filepath.Join(names...))
}

func (s *stage) say(format string, args ...any) {
	fmt.Fprintln(s.out, termtext.Lines(fmt.Sprintf(format, args...)))
}
