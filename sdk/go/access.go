package waybill

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// accessWaitSeconds is how long the gateway holds each question before it is asked again.
const accessWaitSeconds = 20

// An Access describes a call that is yet to be made.
type Access struct {
	// Reason tells the approver why. It is required.
	Reason string
	// AccessType is "agent", with a Bridge, or "tool", "prompt" or "resource", with a Server.
	AccessType, Bridge, Server, Name string
	// Arguments are a tool's or a prompt's, and Message and Metadata an agent's, as
	// policies see them. Each must encode as a JSON object, or be nil.
	Arguments, Message, Metadata any
	// Skill, Action and Resource are only for a guarded agent: what its guard will ask.
	Skill, Action, Resource string
}

// A NotApprovedError says that a request ended without a grant.
type NotApprovedError struct {
	// State is "denied", "expired" or "void".
	State, RequestID, Detail string
}

func (e *NotApprovedError) Error() string { return "waybill: not approved: " + e.Detail }

// RequestAccess asks for whatever approvals a call needs, and waits for them or for
// ctx. It returns nil once the call may be made, which is at once if no review holds
// it. A refusal by an approver, or no answer in time, is a *NotApprovedError.
func (s *TokenSource) RequestAccess(ctx context.Context, access Access) error {
	return requestAccess(ctx, s.Client(), s.gateway.GatewayURL, access)
}

// RequestAccess is [TokenSource.RequestAccess] for the invocation that ctx belongs to.
func (a *Actor) RequestAccess(ctx context.Context, access Access) error {
	return requestAccess(ctx, a.Client(), a.GatewayURL, access)
}

func requestAccess(ctx context.Context, client *http.Client, gatewayURL string, access Access) error {
	request := &waybillv1.RequestAccessRequest{
		Target: &waybillv1.Target{AccessType: access.AccessType, Bridge: access.Bridge, Server: access.Server, Name: access.Name},
		Skill:  access.Skill, Action: access.Action, Resource: access.Resource, Reason: access.Reason, WaitSeconds: accessWaitSeconds,
	}
	for field, value := range map[**structpb.Struct]any{&request.Arguments: access.Arguments, &request.Message: access.Message, &request.Metadata: access.Metadata} {
		text, err := json.Marshal(value)
		if err == nil {
			err = json.Unmarshal(text, field)
		}
		if err != nil {
			return fmt.Errorf("waybill: describe the call: %w", err)
		}
	}
	grants := waybillv1connect.NewGrantServiceClient(servicesAt(withoutRedirects(client), strings.TrimRight(gatewayURL, "/")))
	for {
		switch answer, err := grants.RequestAccess(ctx, request); {
		case err != nil:
			return fmt.Errorf("waybill: request access: %w", err)
		case answer.GetState() == receipt.RequestApproved:
			return nil
		case answer.GetState() == receipt.RequestOpen:
			request.RequestId = answer.GetRequestId()
		default:
			return &NotApprovedError{State: answer.GetState(), RequestID: answer.GetRequestId(), Detail: answer.GetDetail()}
		}
	}
}
