package console

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"

	"connectrpc.com/connect"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
)

// clients call the API as whoever their context names.
type clients struct {
	access      api.AccessServiceClient
	activity    api.ActivityServiceClient
	approvals   api.ApprovalServiceClient
	policies    api.PolicyServiceClient
	receipts    api.ReceiptServiceClient
	resources   api.ResourceServiceClient
	revocations api.RevocationServiceClient
	roster      api.RosterServiceClient
	secrets     api.SecretServiceClient
}

func newClients(handler http.Handler) clients {
	const address = "http://controller.invalid"
	direct := inProcess{handler}
	return clients{
		access:      api.NewAccessServiceClient(direct, address),
		activity:    api.NewActivityServiceClient(direct, address),
		approvals:   api.NewApprovalServiceClient(direct, address),
		policies:    api.NewPolicyServiceClient(direct, address),
		receipts:    api.NewReceiptServiceClient(direct, address),
		resources:   api.NewResourceServiceClient(direct, address),
		revocations: api.NewRevocationServiceClient(direct, address),
		roster:      api.NewRosterServiceClient(direct, address),
		secrets:     api.NewSecretServiceClient(direct, address),
	}
}

type credentialKey struct{}

func withCredential(ctx context.Context, credential string) context.Context {
	return context.WithValue(ctx, credentialKey{}, credential)
}

// inProcess hands requests to a handler, and returns each answer once it is whole.
type inProcess struct{ handler http.Handler }

func (p inProcess) Do(request *http.Request) (*http.Response, error) {
	defer request.Body.Close()
	if credential, ok := request.Context().Value(credentialKey{}).(string); ok {
		request.Header.Set("Authorization", "Bearer "+credential)
	}
	answer := &answer{header: http.Header{}, status: http.StatusOK}
	p.handler.ServeHTTP(answer, request)
	return &http.Response{StatusCode: answer.status, Header: answer.header, Body: io.NopCloser(answer), ContentLength: -1, Request: request}, nil
}

type answer struct {
	bytes.Buffer
	header http.Header
	status int
}

func (a *answer) Header() http.Header    { return a.header }
func (a *answer) WriteHeader(status int) { a.status = status }
func (a *answer) Flush()                 {}

// problemsIn returns what the API found wrong with a request, field by field.
func problemsIn(err error) []*waybillv1.Problem {
	if refusal, ok := errors.AsType[*connect.Error](err); ok {
		for _, detail := range refusal.Details() {
			value, _ := detail.Value()
			if problems, ok := value.(*waybillv1.Problems); ok {
				return problems.GetProblems()
			}
		}
	}
	return nil
}
