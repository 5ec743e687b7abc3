package main

import (
	"context"
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/waybill-gateway/waybill/dataplane"
	"github.com/waybill-gateway/waybill/internal/telemetry"
)

// metricsFlags say where metrics are served. With no address they are off.
type metricsFlags struct{ *listenFlags }

func addMetricsFlags(command *cobra.Command) metricsFlags {
	f := metricsFlags{addListenFlags(command, "metrics", "metrics-", "")}
	for name, usage := range map[string]string{
		"metrics-listen":        "a `HOST:PORT` at which to serve Prometheus /metrics; port 0 takes a free one",
		"metrics-tls-cert-file": "a PEM `FILE` with the certificate chain for --metrics-listen",
		"metrics-behind-tls":    "TLS ends in front of --metrics-listen, so it may serve plain HTTP beyond loopback",
	} {
		command.Flags().Lookup(name).Usage = usage
	}
	return f
}

// monitor gives a replica its metrics and traces, which last until stop.
func (f metricsFlags) monitor(command *cobra.Command, config *dataplane.Config) (stop func(), err error) {
	var stopTraces, stopMetrics func()
	if config.Tracer, stopTraces, err = telemetry.StartTraces(command.Context(), config.Logger); err != nil {
		return nil, err
	}
	if config.Metrics, stopMetrics, err = f.start(command, config.Logger); err != nil {
		stopTraces()
		return nil, err
	}
	return func() { stopTraces(); stopMetrics() }, nil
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
