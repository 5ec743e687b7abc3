package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// addFilterFlags adds the flags that select decisions.
func addFilterFlags(command *cobra.Command) *waybillv1.ReceiptFilter {
	filter := new(waybillv1.ReceiptFilter)
	textFlag(command, &filter.Resource, "resource", "only calls on this `RESOURCE`")
	textFlag(command, &filter.Subject, "subject", "only chains begun by `NAME`, a subject or a display name")
	textFlag(command, &filter.Actor, "actor", "only calls made by `NAME`")
	textFlag(command, &filter.Involving, "involving", "only calls with `NAME` anywhere in the chain, or as the target")
	textFlag(command, &filter.Target, "target", "only calls to `NAME`: a bridge or server, what is behind it, or both as in ops/incident")
	textFlag(command, &filter.Skill, "skill", "only calls for this `SKILL`")
	textFlag(command, &filter.Reason, "reason", "only decisions with this `REASON`, such as no_matching_policy")
	textFlag(command, &filter.Task, "task", "only calls about the task with this `ID`")
	textFlag(command, &filter.Message, "message", "only the message with this `ID`, and its retries")
	textFlag(command, &filter.Chain, "chain", "only the chain with this `ID`")
	textFlag(command, &filter.Observed, "observed", "only calls that this `POLICY` would have stopped, had it not been observing")
	choiceFlag(command, &filter.Outcome, "outcome", "", "only decisions with this `OUTCOME`", receipt.Allow, receipt.Deny)
	addTimeRange(command, &filter.Since, &filter.Until)
	return filter
}

// textFlag adds a flag that may not be empty, as it is when a script's variable is unset.
func textFlag(command *cobra.Command, value *string, name, usage string) {
	command.Flags().Var(checked{value, notEmpty}, name, usage)
}

func notEmpty(text string) error {
	if text == "" {
		return errors.New("must not be empty")
	}
	return nil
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
