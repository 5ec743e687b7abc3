package console

import (
	"bytes"
	"context"
	"io"
	"net/http"

	api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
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
	direct := apiclient.At(inProcess{handler}, "http://controller.invalid")
	return clients{
		access:      api.NewAccessServiceClient(direct),
		activity:    api.NewActivityServiceClient(direct),
		approvals:   api.NewApprovalServiceClient(direct),
		policies:    api.NewPolicyServiceClient(direct),
		receipts:    api.NewReceiptServiceClient(direct),
		resources:   api.NewResourceServiceClient(direct),
		revocations: api.NewRevocationServiceClient(direct),
		roster:      api.NewRosterServiceClient(direct),
		secrets:     api.NewSecretServiceClient(direct),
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
