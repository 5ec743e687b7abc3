package main

import (
	"github.com/spf13/cobra"

	"github.com/waybill-gateway/waybill/controlplane"
	"github.com/waybill-gateway/waybill/dataplane"
)

func newDataplaneCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "dataplane",
		Short: "Run a replica, which decides and forwards calls",
		Long: `Run a replica of the gateway that its token belongs to. It writes nothing to
disk, and any replica can serve any call. /healthz answers while it runs, and
/readyz while a controller can record its calls. SIGTERM drains it.`,
		Example: `  waybill dataplane --listen 127.0.0.1:8422
  waybill dataplane --controller https://controller.internal:8420 \
    --token-file replica.token --listen :8421 --behind-tls`,
		Args: argumentCount(0, 0),
	}
	var controller controllerFlags
	controller.add(command, controlplane.ReplicaTokenFile)
	config := addReplicaSettings(command)
	address := addListenFlags(command, "gateway", "", defaultGatewayAddress)
	addServingFlags(command, &address.Serving, replicaDrainDelay)
	logs, metrics := addLogFlags(command), addMetricsFlags(command)

	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		tuneMemory(command.Context())
		config.ControllerURL, config.FallbackURLs, config.Logger = controller.urls.list[0], controller.urls.list[1:], logs.logger(command)
		if config.TokenFile, config.CA, err = controller.credentials(); err != nil {
			return err
		}
		port, err := address.listen()
		if err != nil {
			return err
		}
		defer port.Close()
		stopMonitoring, err := metrics.monitor(command, config)
		if err != nil {
			return err
		}
		defer stopMonitoring()
		replica, err := dataplane.Start(*config)
		if err != nil {
			return err
		}
		defer replica.Close()
		address.announce(command, port)
		return port.Serve(command.Context(), replica, config.Logger)
	}
	return command
}

// addReplicaSettings adds the flags that `dataplane` and `serve` share.
func addReplicaSettings(command *cobra.Command) *dataplane.Config {
	config, flags := &dataplane.Config{}, command.Flags()
	flags.StringVar(&config.Name, "replica-name", "", "the replica's `NAME` in receipts, if not the host's name and a random suffix")
	flags.DurationVar(&config.Wait, "controller-wait", dataplane.DefaultWait, "how long a call waits for a controller before it gets 503")
	flags.Int64Var(&config.MaxBodyBytes, "max-body-bytes", dataplane.DefaultMaxBodyBytes, "the largest request, reply or stream event")
	flags.DurationVar(&config.Heartbeat, "heartbeat", dataplane.DefaultHeartbeat, "how often a quiet event stream gets a comment; negative for never")
	addQuotaFlags(command, &config.Limits)
	requirePositive(flags, "controller-wait", "max-body-bytes")
	return config
}
