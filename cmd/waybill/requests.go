package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/waybill-gateway/waybill/controlplane/approval"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/narrate"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

func newRequestsCommand() *cobra.Command {
	command := group("requests", "Answer requests for calls that a review holds",
		newRequestsListCommand(), newRequestsShowCommand(),
		newAnswerCommand("approve", "Let a held call through", receipt.RequestApproved),
		newAnswerCommand("deny", "Refuse a held call", receipt.RequestDenied))
	command.Example = `  waybill requests list --token-file me.jwt
  waybill requests approve ID --token-file me.jwt`
	return command
}

func newRequestsListCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "list",
		Short: "List open requests, newest first",
		Long: `List open requests, newest first. Admins and auditors see them all, and others
those whose approvers they match. CALL is all that a grant would be for, and
REASON is only the caller's word.`,
		Example: `  waybill requests list --all -o json`,
		Args:    argumentCount(0, 0),
	}
	admin, format := addAdminFlags(command), addListFormat(command)
	all := command.Flags().Bool("all", false, "also list those that are answered, expired or void")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if *all {
			return listRequests(command, admin, "", *format)
		}
		return listRequests(command, admin, receipt.RequestOpen, *format)
	}
	return command
}

func newRequestsShowCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "show ID",
		Short:   "Print one request or grant",
		Example: `  waybill requests show ID`,
		Args:    argumentCount(1, 1),
	}
	admin, format := addAdminFlags(command), addListFormat(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		return showRequest(command, admin, args[0], *format)
	}
	return command
}

func newAnswerCommand(verb, short, answer string) *cobra.Command {
	command := &cobra.Command{
		Use:   verb + " ID",
		Short: short,
		Long: short + `. This is for a person who matches the review's
approvers and is nowhere in the chain. Sign in with "waybill login", or put your
provider's JWT for waybill-admin in --token-file: admin.token cannot answer.`,
		Example: `  waybill requests ` + verb + ` ID --token-file me.jwt --comment "spoke to the owner"`,
		Args:    argumentCount(1, 1),
	}
	admin, format := addAdminFlags(command), addListFormat(command)
	comment := command.Flags().String("comment", "", "`TEXT` to log with the answer")
	command.RunE = func(command *cobra.Command, args []string) error {
		client, err := dial(admin, waybillv1connect.NewApprovalServiceClient)
		if err != nil {
			return err
		}
		response, err := client.AnswerAccessRequest(command.Context(), &waybillv1.AnswerAccessRequestRequest{Id: args[0], Answer: answer, Comment: *comment})
		if err != nil {
			return err
		}
		return printRequest(command.OutOrStdout(), response.GetRequest(), *format)
	}
	return command
}

func isGrantKind(argument string) bool {
	return strings.EqualFold(argument, "grant") || strings.EqualFold(argument, "grants")
}

func getGrants(command *cobra.Command, admin *adminFlags, ids []string, format string) error {
	switch {
	case format == formatYAML || command.Flags().Changed("version") || command.Flags().Changed("export"):
		return errors.New("a grant is no resource: it has no YAML and no versions, and cannot be applied")
	case len(ids) > 0:
		return showRequest(command, admin, ids[0], format)
	}
	return listRequests(command, admin, receipt.RequestApproved, format)
}

func deleteGrant(command *cobra.Command, admin *adminFlags, id string) error {
	client, err := dial(admin, waybillv1connect.NewApprovalServiceClient)
	if err != nil {
		return err
	}
	if _, err := client.DeleteGrant(command.Context(), &waybillv1.DeleteGrantRequest{Id: id}); err != nil {
		return err
	}
	_, err = fmt.Fprintf(command.OutOrStdout(), "grant %s deleted\n", id)
	return err
}

func showRequest(command *cobra.Command, admin *adminFlags, id, format string) error {
	client, err := dial(admin, waybillv1connect.NewApprovalServiceClient)
	if err != nil {
		return err
	}
	response, err := client.GetAccessRequest(command.Context(), &waybillv1.GetAccessRequestRequest{Id: id})
	if err != nil {
		return err
	}
	return printRequest(command.OutOrStdout(), response.GetRequest(), format)
}

func listRequests(command *cobra.Command, admin *adminFlags, state, format string) error {
	client, err := dial(admin, waybillv1connect.NewApprovalServiceClient)
	if err != nil {
		return err
	}
	headings := []string{"ID", "STATE", "EXPIRES", "USES", "APPROVER", "POLICY", "CHAIN", "TARGET", "CALL", "REASON"}
	printPage := listPrinter(command.OutOrStdout(), format, headings, func(table *termtext.Table, r *waybillv1.AccessRequest) {
		table.Row(r.GetId(), r.GetState(), timeCell(r.GetExpireTime()), usesText(r), narrate.Name(r.GetApprover()), r.GetPolicy(),
			receipt.ChainText(r.GetChain()), receipt.TargetText(r.GetTarget()), strings.Join(boundValues(r, "="), " "), reasonText(r))
	})
	return eachPage(0, func(size int32, token string) (int, string, error) {
		page, err := client.ListAccessRequests(command.Context(), &waybillv1.ListAccessRequestsRequest{State: state, PageSize: size, PageToken: token})
		if err != nil {
			return 0, "", err
		}
		return len(page.GetRequests()), page.GetNextPageToken(), printPage(page.GetRequests())
	})
}

func printRequest(out io.Writer, r *waybillv1.AccessRequest, format string) error {
	if format == formatJSON {
		return printJSONLine(out, r)
	}
	table := termtext.NewTable(out, "request", r.GetId())
	table.Row("state", r.GetState())
	table.Row("approver", narrate.Name(r.GetApprover()))
	table.Row("expires", timeCell(r.GetExpireTime()))
	table.Row("policy", r.GetPolicy())
	table.Row("chain", receipt.ChainText(r.GetChain()))
	table.Row("target", receipt.TargetText(r.GetTarget()))
	for _, value := range boundValues(r, " = ") {
		table.Row("only if", value)
	}
	table.Row("uses", usesText(r))
	table.Row("duration", cmp.Or(r.GetReview().GetDuration(), approval.DefaultDuration))
	table.Row("caller's reason", reasonText(r))
	table.Row("receipt", r.GetReceiptId())
	return table.Flush()
}

// boundValues words what a grant is for. A value is quoted, so none can pass for unknown.
func boundValues(r *waybillv1.AccessRequest, equals string) (values []string) {
	for _, fact := range [][2]string{{"operation", r.GetOperation()}, {"skill", r.GetSkill()}, {"action", r.GetAction()}, {"resource", r.GetResource()}} {
		value := "unknown"
		if fact[1] != "" {
			value = strconv.Quote(fact[1])
		}
		values = append(values, fact[0]+equals+value)
	}
	for _, shown := range r.GetShown() {
		values = append(values, "show("+shown.GetName()+")"+equals+cmp.Or(shown.GetJson(), "unknown"))
	}
	return values
}

// reasonText quotes the caller's words, without the padding that could wrap them
// into what looks like another row.
func reasonText(r *waybillv1.AccessRequest) string {
	if words := strings.Fields(r.GetReason()); len(words) > 0 {
		return strconv.Quote(strings.Join(words, " "))
	}
	return ""
}

func usesText(r *waybillv1.AccessRequest) string {
	uses := strconv.Itoa(int(approval.UsesOf(r)))
	if r.GetState() == receipt.RequestApproved || r.GetState() == receipt.RequestSpent {
		return fmt.Sprintf("%d of %s left", r.GetUsesLeft(), uses)
	}
	return uses
}
