package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/waybill-gateway/waybill/controlplane/console"
	"github.com/waybill-gateway/waybill/internal/standalone"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

func newServeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run a controller and one replica in one process",
		Long: `Run a whole gateway in one process. With no flags it listens on loopback, and
the other commands find it from any folder.

The first start gives the Gateway "default" the address that it listens on, or
--gateway-url. Tokens and agent cards carry that URL, so apply a new one if the
gateway moves.`,
		Example: `  waybill serve
  waybill serve --listen :443 --tls-cert-file tls.crt --tls-key-file tls.key \
    --gateway-url https://gateway.example.com`,
		Args: argumentCount(0, 0),
	}
	controller, replica := addControllerSettings(command), addReplicaSettings(command)
	adminAddress := addListenFlags(command, "controller", "controller-", defaultControllerAddress)
	gatewayAddress := addListenFlags(command, "gateway", "", defaultGatewayAddress)
	addServingFlags(command, &gatewayAddress.Serving, 0)
	logs, metrics := addLogFlags(command), addMetricsFlags(command)

	command.RunE = func(command *cobra.Command, _ []string) error {
		tuneMemory(command.Context())
		if controller.DataDir == "" {
			return errNoDataDir
		}
		admin, err := adminAddress.listen()
		if err != nil {
			return err
		}
		defer admin.Close()
		gateway, err := gatewayAddress.listen()
		if err != nil {
			return err
		}
		defer gateway.Close()

		controller.ReplicaURL = anyHostToLoopback.Replace(gateway.URL())
		controller.URL = consoleURL(controller.URL, adminAddress, admin)
		controller.Logger = logs.logger(command)
		replica.Logger = controller.Logger
		stopMonitoring, err := metrics.monitor(command, replica)
		if err != nil {
			return err
		}
		defer stopMonitoring()
		controller.Metrics = replica.Metrics
		config := standalone.Config{Controller: *controller, Replica: *replica, Admin: admin, Gateway: gateway}
		return standalone.Run(command.Context(), config, func(ctx context.Context) error {
			fmt.Fprintln(command.OutOrStdout(), "data in", termtext.Line(controller.DataDir))
			if controller.URL != "" {
				fmt.Fprintf(command.OutOrStdout(), "console at %s%s (`waybill console` prints a link that signs you in)\n", controller.URL, console.Root)
			}
			adminAddress.announce(command, admin)
			gatewayAddress.announce(command, gateway)
			<-ctx.Done()
			return nil
		})
	}
	return command
}

// anyHostToLoopback turns the URL of a listener on all addresses into one to call.
var anyHostToLoopback = strings.NewReplacer("//[::]:", "//127.0.0.1:", "//0.0.0.0:", "//127.0.0.1:")
