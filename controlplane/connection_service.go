package controlplane

import (
	"context"
	"errors"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/controlplane/connection"
	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

type connectionService struct{ *Controller }

// connectionsOf returns the filter for a person such as "corp/dana", or else for the
// caller. To name anyone else takes a role.
func connectionsOf(ctx context.Context, server, person string, needed role) (store.ConnectionFilter, error) {
	switch self := caller(ctx); {
	case self != nil && (person == "" || person == author(ctx)):
		return store.ConnectionFilter{Server: server, Issuer: self.Issuer, Subject: self.Subject}, nil
	case person == "":
		return store.ConnectionFilter{}, invalidArgument("%s is nobody, so name the person", author(ctx))
	case !holds(ctx, needed):
		return store.ConnectionFilter{}, permissionDenied("another person's connections need the role %s, which %s does not have", needed, author(ctx))
	}
	provider, subject, _ := strings.Cut(person, "/")
	return store.ConnectionFilter{Server: server, Provider: provider, Subject: subject}, nil
}

func (s connectionService) ListConnections(ctx context.Context, request *waybillv1.ListConnectionsRequest) (_ *waybillv1.ListConnectionsResponse, err error) {
	filter := store.ConnectionFilter{Server: request.GetServer()}
	if request.GetPerson() != "" || !holds(ctx, auditor) {
		if filter, err = connectionsOf(ctx, request.GetServer(), request.GetPerson(), auditor); err != nil {
			return nil, err
		}
	}
	var after store.ConnectionKey
	if err := readPageToken(request.GetPageToken(), &after); err != nil {
		return nil, err
	}
	size := pageSize(request.GetPageSize())
	rows, err := s.db.Connections(ctx, filter, after, size+1)
	response := new(waybillv1.ListConnectionsResponse)
	if len(rows) > size {
		rows, response.NextPageToken = rows[:size], pageToken(rows[size-1].ConnectionKey)
	}
	for _, row := range rows {
		response.Connections = append(response.Connections, &waybillv1.Connection{
			Server: row.Server, Person: row.Provider + "/" + row.Subject, Issuer: row.Issuer,
			CreateTime: timestamppb.New(time.Unix(0, row.Created)), RefreshTime: timestamppb.New(time.Unix(0, row.Refreshed)),
		})
	}
	return response, err
}

func (s connectionService) DeleteConnection(ctx context.Context, request *waybillv1.DeleteConnectionRequest) (*waybillv1.DeleteConnectionResponse, error) {
	filter, err := connectionsOf(ctx, request.GetServer(), request.GetPerson(), admin)
	if err != nil {
		return nil, err
	}
	version, err := s.catalog.DeleteConnection(ctx, author(ctx), filter)
	return &waybillv1.DeleteConnectionResponse{Version: version}, err
}

func (s replicaService) CreateConnection(ctx context.Context, request *waybillv1.CreateConnectionRequest) (*waybillv1.CreateConnectionResponse, error) {
	err := s.connections.Connect(ctx, gatewayOf(ctx), request)
	if refusal, ok := errors.AsType[*receipt.Refusal](err); ok {
		return &waybillv1.CreateConnectionResponse{Reason: string(refusal.Reason), Detail: refusal.Detail}, nil
	}
	return &waybillv1.CreateConnectionResponse{}, err
}

func (s replicaService) BorrowToken(ctx context.Context, request *waybillv1.BorrowTokenRequest) (*waybillv1.BorrowTokenResponse, error) {
	key := store.ConnectionKey{Server: request.GetServer(), Issuer: request.GetIssuer(), Subject: request.GetSubject()}
	token, loan, err := s.connections.Lend(ctx, gatewayOf(ctx), key, request.GetRejectedHash())
	if refusal, ok := errors.AsType[*receipt.Refusal](err); ok {
		return &waybillv1.BorrowTokenResponse{Trouble: refusal.Detail}, nil
	}
	if errors.Is(err, connection.ErrNone) {
		return &waybillv1.BorrowTokenResponse{}, nil
	}
	return &waybillv1.BorrowTokenResponse{AccessToken: token, Loan: durationpb.New(loan)}, err
}
