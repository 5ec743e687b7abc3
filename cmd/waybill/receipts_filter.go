package main

import (
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// addFilterFlags adds the flags that select decisions.
func addFilterFlags(command *cobra.Command) *waybillv1.ReceiptFilter {
	filter, flags := new(waybillv1.ReceiptFilter), command.Flags()
	flags.StringVar(&filter.Resource, "resource", "", "only calls on this `RESOURCE`")
	flags.StringVar(&filter.Subject, "subject", "", "only chains begun by `NAME`, a subject or a display name")
	flags.StringVar(&filter.Actor, "actor", "", "only calls made by `NAME`")
	flags.StringVar(&filter.Involving, "involving", "", "only calls with `NAME` anywhere in the chain, or as the target")
	flags.StringVar(&filter.Target, "target", "", "only calls to `NAME`: a bridge or server, what is behind it, or both as in ops/incident")
	flags.StringVar(&filter.Skill, "skill", "", "only calls for this `SKILL`")
	flags.StringVar(&filter.Reason, "reason", "", "only decisions with this `REASON`, such as no_matching_policy")
	flags.StringVar(&filter.Task, "task", "", "only calls about the task with this `ID`")
	flags.StringVar(&filter.Message, "message", "", "only the message with this `ID`, and its retries")
	flags.StringVar(&filter.Chain, "chain", "", "only the chain with this `ID`")
	flags.StringVar(&filter.Observed, "observed", "", "only calls that this `POLICY` would have stopped, had it not been observing")
	choiceFlag(command, &filter.Outcome, "outcome", "", "only decisions with this `OUTCOME`", receipt.Allow, receipt.Deny)
	addTimeRange(command, &filter.Since, &filter.Until)
	return filter
}

func addTimeRange(command *cobra.Command, since, until **timestamppb.Timestamp) {
	timeFlag(command, since, "since", "start at this `TIME`: an age such as 7d or 90m, a date in UTC, or RFC 3339")
	timeFlag(command, until, "until", "stop before this `TIME`")
}

func timeFlag(command *cobra.Command, value **timestamppb.Timestamp, name, usage string) {
	command.Flags().Var(checked{new(string), func(text string) error {
		at, err := receipt.ParseTime(text, time.Now())
		*value = timestamppb.New(at)
		return err
	}}, name, usage)
}
