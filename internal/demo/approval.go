package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"connectrpc.com/connect/v2"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/identity"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// review is applied beside the example's own resources.
const review = `# Closing an incident also takes a second responder's approval, each time.
kind: Policy
name: second-look
subject: {any: true}
actor: {any: true}
target: {accessType: tool, server: tickets, names: [close_incident]}
effect: review
review:
  approvers: {provider: corp, groups: [responders]}
  show: [id]
`

// roles is too.
const roles = `# Approving takes no role. This one lets Lee use the rest of the console.
kind: RoleBinding
name: demo-admins
role: admin
subject: {provider: corp, subjects: [lee]}
`

// approve has Dana try to approve her own request, and then Lee approve it.
func (s *stage) approve(ctx context.Context) error {
	receipts, err := s.receipts(ctx)
	if err != nil {
		return err
	}
	var id string
	for _, r := range receipts {
		for _, id = range r.GetRequestIds() {
			s.say("   $ waybill requests approve %s\n", id)
		}
	}
	refusal := s.answer(ctx, "dana", id)
	if connect.CodeOf(refusal) != connect.CodePermissionDenied {
		return errors.Join(errors.New("approving one's own request was not refused"), refusal)
	}
	s.say("   As dana   refused and logged: she is in the chain")
	if err := s.answer(ctx, "lee", id); err != nil {
		return fmt.Errorf("approve as lee: %w", err)
	}
	s.say("   As lee    approved, for one call on this incident\n")
	return nil
}

// answer approves a request as a responder, whose JWT it leaves in NAME-admin.jwt.
func (s *stage) answer(ctx context.Context, name, id string) error {
	jwt, err := s.People.Sign(map[string]any{
		"sub": name, "aud": identity.AdminAudience, "groups": []string{"responders"}, "exp": time.Now().Add(jwtLifetime).Unix(),
	})
	file := s.path(name + "-admin.jwt")
	if err := errors.Join(err, os.WriteFile(file, []byte(jwt), 0o600)); err != nil {
		return err
	}
	client, err := apiclient.New(file, "")
	if err != nil {
		return err
	}
	defer client.CloseIdleConnections()
	_, err = waybillv1connect.NewApprovalServiceClient(apiclient.At(client, s.controllerURL)).
		AnswerAccessRequest(ctx, &waybillv1.AnswerAccessRequestRequest{Id: id, Answer: receipt.RequestApproved})
	return err
}
