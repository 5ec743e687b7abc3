package main

import (
	"context"
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/waybill-gateway/waybill/internal/telemetry"
)

// metricsFlags say where metrics are served. With no address they are off.
type metricsFlags struct{ *listenFlags }

func addMetricsFlags(command *cobra.Command) metricsFlags {
	f := metricsFlags{addListenFlags(command, "metrics endpoint", "metrics-", "")}
	command.Flags().Lookup("metrics-listen").Usage = "a `HOST:PORT` at which to serve Prometheus /metrics; port 0 takes a free one"
	return f
}

// start returns the registry to fill, or nil. It is served until stop, so that a
// drain can be watched.
func (f metricsFlags) start(command *cobra.Command, logger *slog.Logger) (_ prometheus.Registerer, stop func(), err error) {
	if f.Address == "" {
		return nil, func() {}, nil
	}
	port, err := f.listen()
	if err != nil {
		return nil, nil, err
	}
	registry, handler := telemetry.NewMetrics()
	ctx, cancel := context.WithCancel(context.WithoutCancel(command.Context()))
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := port.Serve(ctx, handler, logger); err != nil {
			logger.Error("cannot serve metrics", "error", err)
		}
	})
	f.announce(command, port)
	return registry, func() { cancel(); serving.Wait() }, nil
}
