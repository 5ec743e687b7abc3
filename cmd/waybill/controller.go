package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/waybill-gateway/waybill/controlplane"
)

func newControllerCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "controller",
		Short: "Run a controller, which holds the resources and the receipt log",
		Long: `Run a controller. It serves Connect, gRPC, reflection and health on one port,
with /healthz, /readyz and the web console at /console/.

Its first start makes the Gateway "default", and two files in the data folder:
admin.token for the command line, and replica.token for that gateway's replicas.`,
		Example: `  waybill controller --data-dir /var/lib/waybill --gateway-url https://gateway.example.com
  waybill controller --database postgres://waybill@db.internal/waybill --key-file encryption.key
  waybill controller --listen :8420 --tls-cert-file tls.crt --tls-key-file tls.key`,
		Args: argumentCount(0, 0),
	}
	config := addControllerSettings(command)
	address := addListenFlags(command, "controller", "", defaultControllerAddress)
	addServingFlags(command, &address.Serving, 0)
	logs, metrics := addLogFlags(command), addMetricsFlags(command)

	command.RunE = func(command *cobra.Command, _ []string) error {
		tuneMemory(command.Context())
		if config.DataDir == "" {
			return errNoDataDir
		}
		port, err := address.listen()
		if err != nil {
			return err
		}
		defer port.Close()
		config.Logger, config.URL = logs.logger(command), consoleURL(config.URL, address, port)
		var stopMetrics func()
		if config.Metrics, stopMetrics, err = metrics.start(command, config.Logger); err != nil {
			return err
		}
		defer stopMetrics()
		controller, err := controlplane.Open(command.Context(), *config)
		if err != nil {
			return err
		}
		address.announce(command, port)
		return errors.Join(port.Serve(command.Context(), controller, config.Logger), controller.Close())
	}
	return command
}

// addControllerSettings adds the flags that `controller` and `serve` share.
func addControllerSettings(command *cobra.Command) *controlplane.Config {
	config, flags := &controlplane.Config{}, command.Flags()
	flags.StringVar(&config.DataDir, "data-dir", defaultDataDir(), "the `DIR` for the database and the tokens")
	flags.StringVar(&config.Database, "database", "", "the `URL` of a PostgreSQL database, which several controllers may share, if not SQLite in --data-dir")
	addKeyFileFlag(command, config)
	addFirstTokenFlags(command, config)
	urlFlag(flags, &config.GatewayURL, "gateway-url", "", "the `URL` that the first start gives the Gateway \"default\", if not a local replica's; apply changes it later")
	urlFlag(flags, &config.URL, "console-url", "", "the `URL` at which browsers reach the controller, for links to the console, if not on loopback")
	return config
}

func addKeyFileFlag(command *cobra.Command, config *controlplane.Config) {
	command.Flags().StringVar(&config.KeyFile, "key-file", "", "the `FILE` with the key that encrypts keys and secrets in the database, if not in --data-dir")
}

func addFirstTokenFlags(command *cobra.Command, config *controlplane.Config) {
	flags := command.Flags()
	flags.StringVar(&config.FirstAdminTokenFile, "first-admin-token-file", "", "a `FILE` with the token to begin with, in place of making admin.token")
	flags.StringVar(&config.FirstReplicaTokenFile, "first-replica-token-file", "", "a `FILE` with the token to begin with, in place of making replica.token")
}
