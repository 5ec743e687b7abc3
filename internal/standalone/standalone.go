// Package standalone runs a controller and one replica in one process.
package standalone

import (
	"context"
	"errors"
	"net/http"
	"path/filepath"
	"time"

	"github.com/waybill-gateway/waybill/controlplane"
	"github.com/waybill-gateway/waybill/dataplane"
	"github.com/waybill-gateway/waybill/internal/listener"
)

// readyTimeout is how long the replica has to get its first snapshot.
const readyTimeout = time.Minute

// Config holds the settings of both parts.
type Config struct {
	// Controller needs a Logger, which the replica shares.
	Controller controlplane.Config
	// Replica needs no controller address or token.
	Replica dataplane.Config
	// Admin and Gateway are where the controller and the replica are served.
	Admin, Gateway *listener.Listener
}

// Run starts both parts, calls use once they serve, and stops them when it
// returns. The context that use gets also ends if a listener fails.
//
// The replica stops first, so that calls in flight still get their receipts.
func Run(ctx context.Context, config Config, use func(context.Context) error) (err error) {
	logger := config.Controller.Logger
	ctx, fail := context.WithCancel(ctx)
	defer fail()
	serve := func(port *listener.Listener, handler http.Handler) (stop func()) {
		serving, cancel := context.WithCancel(context.WithoutCancel(ctx))
		done := make(chan error)
		go func() {
			failure := port.Serve(serving, handler, logger)
			fail()
			done <- failure
		}()
		return func() {
			cancel()
			err = errors.Join(err, <-done)
		}
	}

	controller, err := controlplane.Open(ctx, config.Controller)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, controller.Close()) }()
	// The replica has a port of its own, because Admin's certificate may name another host.
	private, err := listener.Listen(listener.Config{Address: "127.0.0.1:0"})
	if err != nil {
		return err
	}
	defer serve(private, controller)()
	defer serve(config.Admin, controller)()

	config.Replica.ControllerURL = private.URL()
	config.Replica.TokenFile = filepath.Join(config.Controller.DataDir, controlplane.ReplicaTokenFile)
	config.Replica.Logger = logger
	replica, err := dataplane.Start(config.Replica)
	if err != nil {
		return err
	}
	defer replica.Close()
	starting, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	if err := replica.Ready(starting); err != nil {
		return err
	}
	defer serve(config.Gateway, replica)()
	return use(ctx)
}
