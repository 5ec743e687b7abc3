package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/waybill-gateway/waybill/internal/listener"
	"github.com/waybill-gateway/waybill/internal/quota"
)

// replicaDrainDelay is long enough for Kubernetes, or a probe every second or two, to
// take a replica out of its load balancer.
const replicaDrainDelay = 5 * time.Second

func addServingFlags(command *cobra.Command, serving *listener.Serving, drainDelay time.Duration) {
	flags := command.Flags()
	flags.IntVar(&serving.MaxConnections, "max-connections", 0, "the most connections to serve, if not what memory and open files allow")
	flags.DurationVar(&serving.DrainDelay, "drain-delay", drainDelay, "how long after SIGTERM calls are still taken, while /readyz fails")
	flags.DurationVar(&serving.DrainTimeout, "drain-timeout", listener.DefaultDrainTimeout, "how long calls in flight then have to finish")
	refuseNegative(flags, "max-connections", "drain-delay", "drain-timeout")
}

func addQuotaFlags(command *cobra.Command, limits *quota.Limits) {
	flags := command.Flags()
	flags.Int64Var(&limits.CallsPerCaller, "max-calls-per-caller", quota.DefaultCallsPerCaller, "the most calls in flight for one subject and actor, streams aside")
	flags.Int64Var(&limits.CallsPerUpstream, "max-calls-per-upstream", quota.DefaultCallsPerUpstream, "the most calls in flight to one agent or MCP server, streams aside")
	flags.Float64Var(&limits.CallerRate, "caller-rate", 0, "the most calls a second for one subject and actor at this replica, if any")
	flags.IntVar(&limits.CallerBurst, "caller-burst", 0, "how many calls may come at once under --caller-rate, if not a second's worth")
	refuseNegative(flags, "max-calls-per-caller", "max-calls-per-upstream", "caller-rate", "caller-burst")
}
